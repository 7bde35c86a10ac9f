"""A study's finished work in the cache: one entry for each slot of each block of replicates."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from mixfw.engine.cache import Cache
from mixfw.engine.fitting import first_alike
from mixfw.plugin.options import FeatureFile
from mixfw.study.planning import Scenario, Study
from mixfw.study.replicate import Replicate, ReplicateRecord, ReplicateTask, Slot

BLOCK_REPLICATES = 50
SECONDS_WORTH_WRITING = 2.0
# After writing, the driver goes this many times as long without, so that it keeps up with any number of workers.
PAUSE_PER_WRITING = 20

ReplicateBlock = tuple[int, int]
"""A scenario, and a run of its replicates."""
Pages = dict[Slot, dict[str, Any]]
"""What each slot of a block holds, by replicate."""


class Ledger:
    """Only the blocks with replicates under way are in memory."""

    def __init__(self, study: Study, cache: Cache) -> None:
        self._study, self._cache = study, cache
        self._fit_of = first_alike(study.entries)
        self._selections = [
            Slot("selection", outcome, model) for outcome in study.outcomes for model in range(len(study.entries))
        ]
        self._slots = [*(Slot("truth", outcome) for outcome in study.outcomes), *self._selections]
        self._keys = [self._keys_of(scenario) for scenario in study.scenarios]
        self._unfinished: Counter[ReplicateBlock] = Counter()
        self._open: dict[ReplicateBlock, Pages] = {}
        self._changed: dict[ReplicateBlock, set[Slot]] = {}
        self._unwritten_seconds = self._next_write = 0.0

    def earlier(self) -> Iterator[Replicate]:
        """What earlier runs finished. Go through it before asking for `tasks`."""
        for scenario in range(len(self._study.scenarios)):
            for first in range(0, self._study.replicates, BLOCK_REPLICATES):
                block = scenario, first
                pages = self._read(block, self._slots)
                for number in self._numbers(block):
                    found = {
                        slot: ReplicateRecord(*own[str(number)]) for slot, own in pages.items() if str(number) in own
                    }
                    self._unfinished[block] += len(found) < len(self._slots)
                    yield Replicate(scenario, number, found, {})
                for slot in self._fit_slots():
                    self._cache.spare(self._key(block, slot))

    @property
    def n_tasks(self) -> int:
        """The number of replicates that are not finished."""
        return self._unfinished.total()

    def tasks(self) -> Iterator[ReplicateTask]:
        """A task for each replicate that is not finished, with any fits that it can reuse."""
        for block in [block for block, count in self._unfinished.items() if count]:
            scenario, fit_slots = block[0], self._fit_slots()
            pages = self._open[block] = self._read(block, [*self._slots, *fit_slots])
            for number in self._numbers(block):
                if wanted := [slot for slot in self._slots if str(number) not in pages[slot]]:
                    kept = {slot: pages[slot][str(number)] for slot in fit_slots if str(number) in pages[slot]}
                    recipe = self._study.scenarios[scenario].recipe
                    yield ReplicateTask(recipe, scenario, number, wanted, self._fit_of, kept if self._cache else None)

    def add(self, done: Replicate) -> None:
        """Keep a finished replicate. Writing waits until enough work has gathered."""
        block = done.scenario, (done.number - 1) // BLOCK_REPLICATES * BLOCK_REPLICATES
        final = {slot: record for slot, record in done.records.items() if record.is_final}
        for slot, value in (*final.items(), *done.fits.items()):
            self._open[block][slot][str(done.number)] = value
            self._changed.setdefault(block, set()).add(slot)
        self._unfinished[block] -= 1
        if not self._unfinished[block]:
            self._write(block)
            del self._open[block]
        self._unwritten_seconds += sum(record.seconds for record in final.values())
        if self._unwritten_seconds >= SECONDS_WORTH_WRITING and time.monotonic() >= self._next_write:
            self.write_all()

    def write_all(self) -> None:
        """Write all that is not yet in the cache."""
        started = time.monotonic()
        for block in self._open:
            self._write(block)
        now = time.monotonic()
        self._unwritten_seconds, self._next_write = 0.0, now + PAUSE_PER_WRITING * (now - started)

    def _keys_of(self, scenario: Scenario) -> dict[Slot, str]:
        """A data set is known by what it is drawn from, so that a finished one need not be drawn again."""
        recipe, key = scenario.recipe, self._cache.key
        data = recipe.data.model_dump(exclude={"simulate", "labels"})
        read = {option: recipe.files.table(file) for option, file in scenario.simulator.inputs().items()}
        asked = [list(entry.method.inputs().values()) for entry in recipe.entries]
        # Features from a file drop, for all methods alike, the rows that it lacks.
        joined = [own for each in asked for own in each if isinstance(getattr(own, "stated", None), FeatureFile)]
        sources = read, joined, recipe.files.sha256 if joined else None
        drawn = key(recipe.seed, data, scenario.simulator, scenario.transforms, scenario.columns, sources)
        keys = {Slot("truth", outcome): key("truth", drawn, outcome) for outcome in self._study.outcomes}
        for slot in self._selections:
            entry = recipe.entries[slot.model]
            files = None if all(isinstance(own, Sequence) for own in asked[slot.model]) else recipe.files.sha256
            fit = key("fit", drawn, slot.outcome, entry.method, sorted(entry.ignore), files)
            keys |= {slot._replace(kind="fit"): fit, slot: key("selection", fit, entry.rule)}
        return keys

    def _fit_slots(self) -> list[Slot]:
        return [slot._replace(kind="fit") for slot in self._selections if self._fit_of[slot.model] == slot.model]

    def _numbers(self, block: ReplicateBlock) -> range:
        return range(block[1] + 1, min(block[1] + BLOCK_REPLICATES, self._study.replicates) + 1)

    def _key(self, block: ReplicateBlock, slot: Slot) -> str:
        return f"{self._keys[block[0]][slot]}-{block[1]}"

    def _read(self, block: ReplicateBlock, slots: list[Slot]) -> Pages:
        return {slot: self._cache.read(self._key(block, slot)) or {} for slot in slots}

    def _write(self, block: ReplicateBlock) -> None:
        for slot in self._changed.pop(block, ()):
            self._cache.write(self._key(block, slot), self._open[block][slot])
