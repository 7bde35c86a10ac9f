"""One feature in other shapes than a straight line: by its levels, in quantile groups, as a spline, and by a modifier.

Each function adds the feature's terms to the regression on the covariates. Its estimates lie over (predictor, entry),
and are NaN where the terms have no estimate.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.proportional_hazards import hazards_p
from mixfw.numerics.quantiles import quantile_scores
from mixfw.numerics.regression import Regression
from mixfw.numerics.splines import knots_of, spline_basis
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Block, Column

GRID = np.array([1, *range(2, 99, 2), 99])
"""The percentiles at which a curve is given."""
FEWEST_KNOTS = 3


class JointTest(NamedTuple):
    """A Wald test that some coefficients are all 0."""

    p: float = np.nan
    constraints: int = 1


class AddedTerms:
    """The fit with a feature's columns (row, term) after the covariates. It is None where there is no maximum."""

    def __init__(self, covariates: Regression, columns: Floats) -> None:
        self.columns, self.predictors, self.fit = columns, covariates.roles.count("mean"), None
        if count := columns.shape[1]:
            with suppress(NoMaximum):
                self.fit = covariates.adding(columns, ["feature"] * count).fit()
                parts = self.fit.regression.likelihood.parts[: self.predictors]
                self.coef = self.fit.coefficients[np.array([np.r_[part][-count:] for part in parts])]

    @property
    def penalized(self) -> bool:
        """Whether the fit had Firth's penalty."""
        return self.fit is not None and self.fit.penalized

    def contrasts(self, weights: Floats) -> Estimate:
        """Linear combinations (entry, term) of the added coefficients."""
        shape = self.predictors, len(weights)
        if self.fit is None:
            return Estimate(*np.full((3, *shape), np.nan))
        found = self.coef.combine(weights)
        return Estimate(found.value, found.se, np.where(np.isnan(found.value), np.nan, found.df))

    def test(self, first: int = 0) -> JointTest:
        """That the added coefficients are 0, from the term `first` on."""
        weights = np.eye(self.columns.shape[1])[first:]
        p = np.nan if self.fit is None else self.coef.zero_p(weights)
        return JointTest(p, max(1, len(weights)) * self.predictors)

    def hazards(self) -> JointTest:
        """For a Cox regression, that the added coefficients are constant over time."""
        return JointTest(hazards_p(self.fit, [self.columns])[0], self.columns.shape[1]) if self.fit else JointTest()


class Groups(NamedTuple):
    """Groups of rows, each compared with the first."""

    effect: Estimate
    totals: Floats
    """(quantity, group): the sums of `counted` in each group."""
    overall: JointTest
    penalized: bool


class QuantileGroups(NamedTuple):
    """A feature's quantile groups. One that ties or non-detects have left empty has NaN."""

    groups: Groups
    ranges: Floats
    """(3, group): the lowest, the median and the highest value."""
    trend: JointTest


class Spline(NamedTuple):
    """A feature's curve at the percentiles `GRID`, against its median."""

    curve: Estimate
    values: Floats
    overall: JointTest
    nonlinear: JointTest
    penalized: bool


class Modified(NamedTuple):
    """A feature's slope in each stratum of a modifier."""

    effect: Estimate
    interaction: JointTest
    penalized: bool


def by_level(covariates: Regression, factor: Column, counted: Floats, is_cox: bool) -> tuple[Groups, JointTest]:
    """Each level against the first, and any test of proportional hazards. `counted` is (quantity, row)."""
    members = 1.0 * (factor.values[:, None] == np.arange(len(factor.levels or ())))
    groups, added = _against_first(covariates, members, counted)
    return groups, added.hazards() if is_cox else JointTest()


def by_quantile(
    covariates: Regression, feature: Block, reference: Floats, cuts: Floats, counted: Floats
) -> QuantileGroups:
    """The groups between the cuts (1, cut), and the test of a slope in their medians, which come from `reference`.

    A non-detect belongs to each group with its chance of lying there. The groups that hold only non-detects cannot be
    told apart, and join the first.
    """
    numbers = np.arange(cuts.shape[1] + 1)
    members = feature.expectation(lambda values: 1.0 * (quantile_scores(values, cuts) == numbers))
    labels = quantile_scores(reference[:, None], cuts)[:, 0]
    if (undetected := _non_detects(feature[0])).any():
        unseen = (numbers > 0) & (numbers < np.argmax(members[~undetected].any(axis=0)))
        members[:, 0] += members[:, unseen].sum(axis=1)
        members[:, unseen] = 0
        labels[np.isin(labels, numbers[unseen])] = 0
    ranges = np.full((3, len(numbers)), np.nan)
    for number in np.unique(labels).astype(int):
        ranges[:, number] = np.percentile(reference[labels == number], [0, 50, 100])
    members[:, np.isnan(ranges[1])] = 0
    groups, _ = _against_first(covariates, members, counted)
    trend = AddedTerms(covariates, members @ np.nan_to_num(ranges[1])[:, None]) if members.any(0).sum() > 1 else None
    return QuantileGroups(groups, ranges, trend.test() if trend else JointTest())


def as_spline(covariates: Regression, feature: Block, reference: Floats, count: int) -> Spline:
    """With `count` knots at percentiles of `reference`. A non-detect has the expected values of the terms.

    Knots that tie count once. Of those among the non-detects, where the shape cannot be seen, only the highest stays.
    """
    knots, values = knots_of(reference, count), np.percentile(reference, GRID)
    if (undetected := _non_detects(feature[0])).any():
        unseen = np.count_nonzero(knots < feature[0].values[~undetected].min(initial=np.inf))
        knots = knots[max(unseen - 1, 0) :]

    def basis(own: Floats) -> Floats:
        return spline_basis(own.ravel(), knots) if len(knots) >= FEWEST_KNOTS else np.empty((len(own), 0))

    added = AddedTerms(covariates, feature.expectation(basis))
    curve = added.contrasts(basis(values) - basis(values[GRID == 50]))
    return Spline(curve, values, added.test(), added.test(first=1), added.penalized)


def by_modifier(covariates: Regression, terms: Floats, modifier: Floats, strata: Floats) -> Modified:
    """With the products of a feature's terms and the modifier's (row, column), at `strata` (stratum, column).

    A feature with several terms has no single slope, and gets the test alone.
    """
    products = (modifier[:, :, None] * terms[:, None]).reshape(len(terms), -1)
    added = AddedTerms(covariates, np.hstack([terms, products]))
    weights = np.column_stack([np.ones(len(strata)), strata])
    if terms.shape[1] != 1:
        weights = np.full((len(strata), added.columns.shape[1]), np.nan)
    return Modified(added.contrasts(weights), added.test(first=terms.shape[1]), added.penalized)


def _against_first(covariates: Regression, members: Floats, counted: Floats) -> tuple[Groups, AddedTerms]:
    """`members` is (row, group). Where the first group is empty, there is nothing to compare with."""
    has_rows = members.sum(axis=0) > 0
    compared = np.flatnonzero(has_rows & has_rows[0])[1:]
    added = AddedTerms(covariates, members[:, compared])
    weights = np.where(has_rows[:, None], np.eye(len(has_rows))[:, compared], np.nan)
    return Groups(added.contrasts(weights), counted @ members, added.test(), added.penalized), added


def _non_detects(column: Column) -> Bools:
    return column.non_detects.among(column.values)[0] if column.non_detects else np.zeros(len(column.values), bool)
