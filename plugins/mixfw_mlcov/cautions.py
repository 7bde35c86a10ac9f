"""What a reader of the results must be told."""

from collections.abc import Iterator

import numpy as np

from mixfw.plugin import Column, Problem, listing
from mixfw_mlcov.boruta import Decision
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.sample import Sample, varying_columns
from mixfw_mlcov.search import Search

FEWEST_IN_LEVEL = 5
CODE_COUNTS = range(3, 7)
"""So few distinct whole values are more often codes than amounts."""
MISSING_CODE = -99


def about_data(problem: Problem, sample: Sample) -> Iterator[str]:
    subjects = sample.subjects
    if varying := varying_columns(problem):
        yield f"Each subject's first complete row stands for {listing(varying)}, which changes within subjects."
    has_own_part = sample.by_feature(np.ptp(sample.lasso_terms, axis=0)) > 0
    for index in np.flatnonzero(sample.candidate).tolist():
        feature = subjects.features[index]
        if np.ptp(feature.values) == 0:
            yield f"{feature.name} is constant, so it scores 0 and has no trend test."
        elif not has_own_part[index]:
            yield f"{feature.name} follows exactly from `data.covariates`, so it scores 0."
        else:
            yield from _about_coding(feature)
    for column in (subjects.outcome, *subjects.covariates):
        yield from _about_missing_code(column)


def _about_coding(feature: Column) -> Iterator[str]:
    values, sizes = np.unique(feature.values, return_counts=True)
    if feature.levels is None:
        if len(values) in CODE_COUNTS and not (values % 1).any():
            yield (
                f"{feature.name} takes only the values {listing(f'{value:g}' for value in values)}, and is fitted as "
                "an amount. If they are codes, list it under `data.categorical`."
            )
    elif (rare := np.flatnonzero(sizes < FEWEST_IN_LEVEL)).size:
        levels = listing(f"{feature.levels[int(values[place])]} ({sizes[place]})" for place in rare)
        yield f"Under {FEWEST_IN_LEVEL} subjects have the level {levels} of {feature.name}. Consider merging levels."
    yield from _about_missing_code(feature)


def _about_missing_code(column: Column) -> Iterator[str]:
    if MISSING_CODE in column.values or str(MISSING_CODE) in (column.levels or ()):
        yield f"{column.name} holds {MISSING_CODE}, which counts as a value. If it is a gap, list it in `data.missing`."


def about_search(options: MlcovOptions, found: Search) -> Iterator[str]:
    if not all(screen.converged for screen in found.screens):
        yield "The lasso did not converge at every penalty. Remove candidates that nearly repeat one another."
    most_kept = max(np.count_nonzero(screen.decision != Decision.DROPPED) for screen in found.screens)
    if most_kept * 0.5**options.max_rounds >= options.alpha:
        yield (
            f"In at least one fold, {options.max_rounds} rounds are too few for Boruta to confirm any term at the "
            f"level {options.alpha:g}. Raise `max_rounds`."
        )
