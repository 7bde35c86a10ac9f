"""What every method must do, whatever its capabilities."""

import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from mixfw import api
from mixfw.base.errors import AnalysisWarning
from mixfw.engine import store
from mixfw.engine.cache import Cache
from mixfw.numerics.arrays import Floats
from mixfw.plugin.context import Context
from mixfw.plugin.declarations import estimates_in, is_row_level, undeclared_parts
from mixfw.plugin.labels import Labels
from mixfw.plugin.options import help_of
from mixfw.plugin.results import DRAW
from mixfw.spec.entries import method_entries
from mixfw.spec.registry import installed
from mixfw.testing.trial import Trial

Value = TypeVar("Value")

ROUNDING = 1e-5
MOST_SEEDS = 12
NOISE_ALLOWED = 2
"""As a multiple of the largest difference between seeds."""


def options_are_declared(trial: Trial) -> None:
    """It and its options have docstrings, and its entry reads back the same."""
    method = trial.method
    assert type(method).__doc__, "The class needs a docstring: its first line is the method's summary."
    undocumented = [name for name, text in help_of(type(method)).items() if not text]
    assert not undocumented, f"These options need a docstring: {undocumented}."
    (again,) = method_entries([method.entry()], installed())
    assert again.method.entry() == method.entry(), "Its entry with the defaults filled in reads back as another."


def fits_can_be_resumed(trial: Trial) -> None:
    """Its options and inputs are plain data, from which the cache can make a key."""
    first, again = (Cache(Path()).key(trial.method, trial.problem()) for _ in range(2))
    assert first == again, "No fit could be kept, as an option or an input is no plain data. Use models and lists."


def one_seed_gives_one_answer(trial: Trial) -> None:
    """Its result is the same when its tasks run elsewhere, and in another order."""

    def as_on_workers(tasks: Sequence[Callable[[], Value]]) -> Iterator[Value]:
        values = [cloudpickle.dumps(pickle.loads(cloudpickle.dumps(task))()) for task in reversed(tasks)]
        return map(pickle.loads, reversed(values))

    first, again = trial.result, trial.fit(trial.problem(), executor=as_on_workers)
    assert first.identical(again), (
        "Two fits with one seed differ. Draw from ctx.rng alone, and let the tasks of a map share nothing."
    )


def input_is_untouched(trial: Trial) -> None:
    """A fit leaves the problem as it was."""

    def contents() -> list[bytes]:
        arrays = (problem.outcome.values, problem.features.values, problem.feature_matrix, problem.design, problem.rows)
        return [array.tobytes() for array in arrays] + [repr(problem.features.names).encode()]

    problem = trial.problem()
    before = contents()
    trial.fit(problem)
    assert contents() == before, "The fit changed its problem, which other methods share. Work on copies."


def results_use_the_vocabulary(trial: Trial) -> None:
    """Its variables have meanings and declare their roles, and its scores are in range."""
    for group in trial.result.subtree:
        result = group.to_dataset()
        unexplained = [name for name, array in result.data_vars.items() if not array.attrs.get("long_name")]
        assert not unexplained, f"These variables need a meaning, as `variable` gives them: {unexplained}."
        undeclared = list(undeclared_parts(result))
        assert not undeclared, f"These look like parts of estimates, but declare no `role` or `pool`: {undeclared}."
        for name, parts in estimates_in(result).items():
            assert ("lower" in parts) == ("upper" in parts), f"{name} has only one of its limits."
            is_swapped = "lower" in parts and (result[parts["lower"]] > result[parts["upper"]]).any()
            assert not is_swapped, f"{name}'s limits are swapped."
        by_row = [name for name in result.data_vars if len(trial.table) in result[name].shape]
        unmarked = [
            name for name in by_row if not is_row_level(result, name) and not {"feature", DRAW} & {*result[name].dims}
        ]
        assert not unmarked, f"These have a value for each row. Give their axis the role `rows`: {unmarked}."
    score, kind = _scores(trial.result), trial.method.capabilities().score_kind
    highest = np.inf if kind == "abs_z" else 1 + ROUNDING
    assert not ((score < 0) | (score > highest)).any(), f"A score of kind {kind} lies from 0 to {highest:.0f}."


def results_can_be_told_and_drawn(trial: Trial) -> None:
    """Its sentences, tables and figures work, also with labelled columns."""
    method = trial.method
    findings = method.findings(trial.result)
    assert not isinstance(findings, str), "`findings` gives several sentences. Yield each, or return a list."
    assert not isinstance(method.citations, str), "`citations` is a tuple. Put a comma after a single one."
    sentences = [method.methods_text(trial.problem()), method.rough_text(), *findings]
    assert all(isinstance(text, str) and text for text in sentences), "Its texts must be sentences."
    tables = method.extra_tables(trial.result)
    assert all(isinstance(one, pd.DataFrame) for one in tables.values()), "`extra_tables` gives data frames by name."
    shown = Labels({str(name): f"Label of {name}" for name in trial.table}).applied_to(trial.result)
    names = [plot.name for plot in method.plots(shown)]
    assert len(list(method.findings(shown))) == len(sentences) - 2, "Labels for the columns change its findings."
    assert len(set(names)) == len(names), f"Its plots need names of their own, not {names}."


def results_survive_netcdf(trial: Trial) -> None:
    """Its result is the same after it is saved and loaded."""
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", AnalysisWarning)
        tree = api.run(trial.spec(), trial.table, jobs=1)
        assert not (errors := [group.attrs["error"] for group in tree.subtree if "error" in group.attrs]), errors[0]
        Path(folder, store.FILE_NAME).write_bytes(store.as_bytes(tree))
        xr.testing.assert_identical(store.load(Path(folder)), tree)


def order_does_not_matter(trial: Trial) -> None:
    """The order of the rows and features moves a score no more than another seed does."""
    problem, scores = trial.problem(), _scores(trial.result)
    shuffled = trial.table.sample(frac=1, random_state=0)
    moved = _scores(trial.fit(trial.problem(shuffled, features=problem.feature_names[::-1])))[::-1]
    change = np.nanmax(np.abs(moved - scores))
    by_seed = (np.nanmax(np.abs(_scores(trial.fit(problem, seed)) - scores)) for seed in range(1, MOST_SEEDS))
    assert change <= ROUNDING * max(1.0, float(np.nanmax(scores))) or any(
        change <= NOISE_ALLOWED * own for own in by_seed
    ), f"The order of the rows or the features moves a score by {change:.2g}, far more than another seed does."


def rough_scores_cover_the_features(trial: Trial) -> None:
    """`rough_scores` gives one repeatable number for each feature."""
    problem = trial.problem()
    first, again = (trial.method.rough_scores(problem, Context(0)) for _ in range(2))
    assert first.shape == (len(problem.features),), "rough_scores must give one number for each feature."
    np.testing.assert_array_equal(first, again, err_msg="rough_scores gives two answers for one seed.")


def _scores(result: xr.DataTree) -> Floats:
    return result.to_dataset()["score"].values


CHECKS = (
    options_are_declared,
    fits_can_be_resumed,
    one_seed_gives_one_answer,
    input_is_untouched,
    results_use_the_vocabulary,
    results_can_be_told_and_drawn,
    results_survive_netcdf,
    order_does_not_matter,
    rough_scores_cover_the_features,
)
