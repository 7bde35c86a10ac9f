"""The lines of a draft's `data`, each under a comment that says how it was guessed."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from mixfw.base.wording import listing, quoted
from mixfw.commands.draft.parts import Parts
from mixfw.commands.draft.profile import Profile
from mixfw.data.prepare.events import MOST_CODES
from mixfw.numerics.arrays import Floats
from mixfw.plugin.columns import level_order, number_label

_FEATURES = {"genotypes": "the columns of 0, 1 and 2", "parameters": "all that is fixed within a subject"}
_FEATURES["random effects"] = _FEATURES["parameters"]

WIDTH = 100
SHORTEST_RANGE = 7
BEYOND_LOGARITHMS, SMALL_COUNT = 40, 10
_REFERENCE = re.compile(
    r"(control|ctrl|normal|healthy|wt|wild.?type|vehicle|dmso|mock|placebo|baseline|none|no)\b|un[a-z]+ed|non", re.I
)


def data_lines(parts: Parts, names: Sequence[str], matrix_entry: str | None) -> Iterator[str]:
    """The keys under `data`, from `imputations` on. `names` are the table's columns in order."""

    def columns(opening: str, chosen: Sequence[Profile], closing: str = "") -> list[str]:
        return listed(opening, selectors((column.name for column in chosen), names), closing)

    if parts.imputations:
        yield from comment("A guess: this numbers the imputed tables in a stack.")
        yield f"  imputations: {quoted(parts.imputations)}"
    if parts.id:
        yield from comment("Joins the rows to the features." if matrix_entry else "Labels the rows.")
        yield f"  id: {quoted(parts.id.name)}"
    if parts.id and parts.has_occasions:
        yield from comment("An id such as 12#1 is Monolix's for the first occasion of subject 12.")
        yield f"""  derive: {{subject: 'before({parts.id.name}, "#")'}}"""
        yield "  cluster: subject"
    elif parts.cluster:
        yield from comment(f"A guess: the rows belong to {len(parts.cluster.keys()):,} subjects or clusters.")
        yield f"  cluster: {quoted(parts.cluster.name)}"
    yield from _missing(parts)
    yield from _outcome(parts)
    if matrix_entry:
        yield from comment("The candidates to select among.")
        yield f"  features: {matrix_entry}"
    else:
        guess = _FEATURES.get(parts.kind, "the other measurements")
        yield from comment(f"The candidates to select among. A guess: {guess}.")
        yield from columns("  features: ", parts.features)
    yield from comment("Adjusted for, and never selected. Keep the confounders, and nothing that the features cause.")
    yield from columns("  covariates: ", parts.covariates)
    candidates = parts.covariates if parts.kind == "genotypes" else (*parts.features, *parts.covariates)
    factors = {own.name for own in parts.covariates if not own.is_text and own.count <= MOST_CODES and own.is_whole}
    coded = [column for column in candidates if column.is_coded or column.name in factors]
    if parts.kind == "omics":
        yield from _omics_levels(parts)
    elif coded:
        yield from comment("A guess: these hold a few whole numbers, so they are codes and not amounts.")
        if factors:
            yield from comment("To give such a covariate one slope, move it to `numeric`.")
        yield from columns("  categorical: ", coded)
    if steps := [*_non_detects(parts), *_logarithm(parts)]:
        yield "  transform:"
    for remark, entry, chosen in steps:
        yield from comment(remark, indent=4)
        yield from columns(f"    - {{{entry}, columns: ", chosen, "}") if chosen else [f"    - {{{entry}}}"]
    for reason, left_out in parts.left_out.items():
        yield from comment(f"Left out ({reason}): {listing(left_out, 20)}")


def _omics_levels(parts: Parts) -> Iterator[str]:
    """The reference level of each outcome of text, beside the covariates that are codes."""
    entries = [f"{quoted(column.name)}: null" for column in parts.covariates if column.is_coded]
    for column in (column for column in parts.outcomes if column.is_text and column.words):
        levels = column.cells.order or sorted(column.words, key=level_order)
        reference = next(filter(_REFERENCE.match, levels), levels[0])
        entries.insert(0, f"{quoted(column.name)}: {quoted(reference)}")
    if entries:
        yield from comment("A guess: columns of groups, with the level that the others are compared with.")
        yield f"  categorical: {{{', '.join(entries)}}}"


def _missing(parts: Parts) -> Iterator[str]:
    if coded := [column for column in parts.used if column.missing_codes]:
        yield from comment("A guess: these values stand apart from the rest, as codes for a gap do.")
        yield "  missing:"
    for column in coded:
        yield from listed(f"    {quoted(column.name)}: ", (number_label(float(code)) for code in column.missing_codes))


def _outcome(parts: Parts) -> Iterator[str]:
    first, names = parts.outcomes[0], [quoted(column.name) for column in parts.outcomes]
    yield from comment(f"What is to be explained ({parts.why_outcome}).")
    if parts.event:
        yield f"  outcome: {{time: {names[0]}, event: {quoted(parts.event.name)}}}"
    else:
        yield from listed("  outcome: ", names) if len(names) > 1 else [f"  outcome: {names[0]}"]
    if first.is_text and first.count > 2:
        yield "  family: multinomial"


DraftedTransform = tuple[str, str, Sequence[Profile]]
"""A comment, a transform's entry, and its columns if they are not all the features."""


def _non_detects(parts: Parts) -> Iterator[DraftedTransform]:
    censored = [column for column in parts.used if column.limits]
    if stated := [column for column in censored if not np.isnan(column.limits).any()]:
        yield "Cells such as <0.05 get their expected value under that limit.", "use: lod", stated
    for column in censored:
        if np.isnan(column.limits).any():
            lowest = number_label(float(column.distinct[np.argmax(column.distinct > 0)]))
            remark = "A guess: the lowest value detected, as some cells state no limit. Put in the true one."
            yield remark, f"use: lod, limit: {lowest}", [column]


def _logarithm(parts: Parts) -> Iterator[DraftedTransform]:
    if parts.kind == "omics":
        yield from _omics_scale(parts.levels[np.isfinite(parts.levels)])
    if parts.kind not in ("exposures", "many features"):
        return
    positive = [column for column in parts.features if column.distinct[0] > 0]
    skewed = [column for column in parts.features if column.distinct[0] >= 0 and column.is_skewed]
    are_mostly_skewed = 2 * len(skewed) > len(parts.features)
    if are_mostly_skewed and len(positive) == len(parts.features):
        yield "Most features are skewed to the right, and all are positive.", "use: log", []
    elif are_mostly_skewed and all(column.is_whole and column.distinct[0] >= 0 for column in parts.features):
        yield "The features are skewed counts, with zeros.", "use: log, shift: 1", []
    elif parts.kind == "exposures" and (chosen := [column for column in skewed if column.distinct[0] > 0]):
        yield "These are positive, and skewed to the right.", "use: log", chosen


def _omics_scale(levels: Floats) -> Iterator[DraftedTransform]:
    if not levels.size or levels.min() < 0 or levels.max() < BEYOND_LOGARITHMS:
        return
    if levels.min() < SMALL_COUNT and np.median(levels[levels > 0] % 1) == 0:
        yield "A guess: the features are counts of reads, and the samples may differ in depth.", "use: log_cpm", []
    else:
        shift = ", shift: 1" if levels.min() == 0 else ""
        yield "A guess: the features are intensities, and not yet logarithms.", f"use: log, base: 2{shift}", []


def comment(text: str, indent: int = 2) -> list[str]:
    """The text as lines of a YAML comment."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    start = " " * indent + "# "
    return textwrap.wrap(printable, WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def listed(opening: str, items: Iterable[str], closing: str = "") -> list[str]:
    """`opening[a, b, ...]closing`, over as many lines as it takes."""
    lines, indent = [f"{opening}["], " " * (len(opening) - len(opening.lstrip()) + 4)
    for item in items:
        if len(lines[-1]) + len(item) > WIDTH:
            lines.append(indent)
        lines[-1] += f"{item}, "
    lines[-1] = f"{lines[-1].removesuffix(', ')}]{closing}"
    return [line.rstrip() for line in lines]


def selectors(chosen: Iterable[str], names: Sequence[str]) -> list[str]:
    """The chosen names in the file's order, with a range for each long run of neighbours."""
    wanted, found = set(chosen), []
    for is_chosen, neighbours in groupby(names, wanted.__contains__):
        run = list(neighbours) if is_chosen else []
        span = ":".join(run[:1] + run[-1:])
        found += [span] if len(run) >= SHORTEST_RANGE and span.count(":") == 1 and span not in names else run
    return [quoted(selector) for selector in found]
