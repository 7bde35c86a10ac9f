"""Tests that a feature, or a set of features, adds nothing to a regression on all the others.

A bystander goes with the outcome through whatever the regression leaves unadjusted of its partners. So each feature
enters by up to three kinds of term: its line (for a skewed feature, its logarithm or its normal score), that line's
square, and what is left of its raw values. A feature that may act also gets terms for what any floor of it hides.
A test asks whether the slope of the line is 0, or that of the square.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.jackknife import at_least
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.linear import independent_columns, orthonormal_basis, residualize
from mixfw.numerics.matched import within_sets
from mixfw.numerics.ranks import LINE, RAW, ROWS_PER_TERM, curve_terms, has_floor, standardised
from mixfw.numerics.regression import Regression
from mixfw.numerics.shared_work import shareable
from mixfw.numerics.wald import SMALLEST_P, Coefficients, Estimate, all_zero_p, combine, normal_score
from mixfw.plugin import Block, Column
from mixfw_rules.floors import as_if_left_out, floor_terms, precision_of
from mixfw_rules.many_rows import slopes_in_many_rows

FULLEST = 0.6
"""One regression holds all the features if their terms are no more than this share of the rows, or of the events."""
NEIGHBOURS, COMPONENTS = 20, 3
FAR_FROM_SELECTION = 1.8
"""Of too many features, those whose rough |z| is under this keep it, and get no regression of their own."""
FLOOR = RAW + 1
"""The kind of the `floor_terms`."""
MAY_ACT = 2
"""A floor is adjusted for if the |z| of its feature, or of a set with it, is over this. Otherwise it hides little."""
MOST_CELLS_KEPT = 10**7
"""Terms up to this size are kept for the next fit. Larger ones would add to its memory."""
NOTHING_LEFT = 1e-6
"""A term that others explain but for this share of its variance cannot be tested."""


class Statistics(NamedTuple):
    """(kind of term, candidate). `z` is NaN where there is no test."""

    z: Floats
    is_joint: Bools
    """Whether the test was of several slopes. Its z then has no direction, and its p-value is the upper tail."""


class LargerVariance(NamedTuple):
    """Slopes whose tests take the larger of the robust and the model's variance, on the model's degrees of freedom.

    A robust variance alone rests on few rows where it tests a square or a rare level. It then costs most of the
    power, or is too small by chance. Angrist and Pischke (2009, section 8.1) suggest the larger of the two.
    """

    value: Floats
    robust: Floats
    model: Floats
    df: float

    def combine(self, weights: Floats) -> Estimate:
        """The linear combinations `weights` (combination, term)."""
        robust, model = (combine(weights, self.value, own).se for own in (self.robust, self.model))
        return Estimate(weights @ self.value, np.fmax(robust, model), self.df)

    def zero_p(self, weights: Floats) -> float:
        """The Wald p-value that the combinations are all 0."""
        weights = weights[np.sum(weights @ self.model * weights, axis=1) > 0]
        robust, model = (weights @ own @ weights.T for own in (self.robust, self.model))
        try:
            return all_zero_p(weights @ self.value, at_least(robust, model), self.df)
        except np.linalg.LinAlgError:  # a combination follows from the others
            return np.nan


@dataclass(frozen=True)
class FeatureTerms:
    """The features' terms, each with a mean of 0 and a variance of 1, in the order of their kinds."""

    values: Floats
    """(row, term)"""
    feature: Ints
    kind: Ints

    @classmethod
    def of(cls, features: Block) -> "FeatureTerms":
        """A factor's indicators all count as lines. A constant feature has no terms."""
        if (known := _LATEST.get(features)) is not None:
            return known
        _LATEST.clear()
        terms = [(kind, place, values) for place, own in enumerate(features) for kind, values in _terms(own)]
        kind, feature, values = zip(*sorted(terms, key=lambda term: term[:2]), strict=True)
        found = cls(np.array(values).T, np.array(feature), np.array(kind))
        if found.values.size <= MOST_CELLS_KEPT:
            _LATEST[features] = found
        return found

    @cached_property
    def floored(self) -> list[int]:
        """The lines that have a floor."""
        return [term for term in np.flatnonzero(self.kind == LINE).tolist() if has_floor(self.values[:, term])]

    def with_floors(self, features: Collection[int], covariates: Floats) -> Self:
        """With the `floor_terms` of those of these features that have a floor."""
        if not features or not (floored := [term for term in self.floored if self.feature[term] in features]):
            return self
        columns = np.column_stack([self.values[:, self.kind == LINE], standardised(covariates)])
        precision = precision_of(columns)
        fitted = columns - columns @ precision / np.diagonal(precision)  # each by all the others
        added = np.hstack([floor_terms(columns[:, term], fitted[:, term]) for term in floored])
        feature, kind = np.append(self.feature, self.feature[floored].repeat(2)), np.full(added.shape[1], FLOOR)
        return type(self)(np.hstack([self.values, added]), feature, np.append(self.kind, kind))

    def pick(self, chosen: Bools) -> Self:
        """These terms."""
        return self if chosen.all() else type(self)(self.values[:, chosen], self.feature[chosen], self.kind[chosen])


_LATEST: WeakKeyDictionary[Block, FeatureTerms] = WeakKeyDictionary()
"""The terms of the last features, which the next method or the next of many outcomes is likely to share."""


class GivenOthers:
    """The features' tests in one table.

    Args:
        regression: That of the outcome on the covariates.
        features: All of them, whether they are to be tested or not.
        kinds: How many kinds of term to test: 1 for the lines, and 2 for their squares too.
        larger: Whether each test takes the `LargerVariance`, and not that of the sampling design.
        side: For an outcome of several categories, 1 or -1 asks for a slope of that sign in at least one of them.
    """

    def __init__(
        self, regression: Regression, features: Block, kinds: int, larger: bool = False, side: int = 0
    ) -> None:
        self.regression, self.kinds, self.count, self.larger = regression, kinds, len(features), larger
        self.side = side
        self.terms = FeatureTerms.of(features)
        intercepts = 0 if regression.sets is None else regression.sets.max() + 1
        self.size = min(len(regression.outcome) - intercepts, regression.count_events())
        """The rows, or the events, that limit the number of terms."""
        tested = np.count_nonzero(self.terms.kind < kinds)
        self.is_wide = tested > NEIGHBOURS and tested + len(regression.terms) > FULLEST * self.size
        """Whether the features are too many for one regression."""

    @cached_property
    def correlations(self) -> Floats:
        """Of the features' lines, given the covariates. For a factor it is that of its closest level."""
        owner, correlations = self.terms.feature[self.terms.kind == LINE], np.zeros((self.count, self.count))
        present, first = np.unique(owner, return_index=True)
        of_terms = self._lines.T @ self._lines
        highest, lowest = (
            extreme.reduceat(extreme.reduceat(of_terms, first), first, axis=1) for extreme in (np.maximum, np.minimum)
        )
        correlations[np.ix_(present, present)] = np.where(highest > -lowest, highest, lowest)
        return correlations

    def statistics(self, candidates: Sequence[Ints]) -> Statistics:
        """The tests of these sets of features. Where a regression has no maximum, there are none."""
        tests = self._among_neighbours if self.is_wide else self._in_one_regression
        found = tests(candidates, set())
        strong = [own for own, z in zip(candidates, found.z.T, strict=True) if (np.abs(z) > MAY_ACT).any()]
        hiding = set(chain(*strong)).intersection(self.terms.feature[self.terms.floored])
        return tests(candidates, hiding) if hiding else found

    def _in_one_regression(self, candidates: Sequence[Ints], hiding: Collection[int]) -> Statistics:
        """With terms for the floors of the features `hiding`."""
        for kinds in (RAW + 1, self.kinds):  # squares can separate an outcome that the lines do not
            with suppress(NoMaximum):
                return self._tests(self.regression, self.terms.pick(self.terms.kind < kinds), candidates, hiding)
        return _untested(self.kinds, len(candidates))

    def _among_neighbours(self, candidates: Sequence[Ints], hiding: Collection[int]) -> Statistics:
        """As `_in_one_regression`, but each candidate has a regression of its own."""
        found = _untested(self.kinds, len(candidates))
        for index, members in enumerate(candidates):
            regression, terms = self._neighbourhood(members)
            rough = np.array([self._rough_z(regression, terms, members, kind) for kind in range(self.kinds)])
            if (np.abs(rough) < FAR_FROM_SELECTION).all():
                found.z[:, index] = rough
                continue
            with suppress(NoMaximum):
                own = self._tests(regression, terms, [members], hiding)
                found.z[:, index], found.is_joint[:, index] = own.z[:, 0], own.is_joint[:, 0]
        return found

    @cached_property
    def _residuals(self) -> Floats | None:
        """Those of the regression on the covariates, if it has one for each row."""
        regression = self.regression
        if regression.sets is not None or regression.roles.count("mean") > 1:
            return None
        with suppress(NoMaximum):
            return regression.residuals(regression.fit().coef if regression.terms else np.empty(0))[:, 0]
        return None

    def _rough_z(self, regression: Regression, terms: FeatureTerms, members: Ints, kind: int) -> float:
        """From the partial correlation of the members' sum with `_residuals`. NaN if that cannot stand for a test."""
        is_own = np.isin(terms.feature, members)
        own = terms.values[:, is_own & (terms.kind == kind)]
        if self._residuals is None or own.shape[1] != len(members):
            return np.nan
        others = np.column_stack([regression.columns, terms.values[:, ~is_own & (terms.kind < self.kinds)]])
        others -= others.mean(axis=0)
        both = standardised(np.column_stack([own @ np.sign(own[:, 0] @ own), self._residuals]))
        gram, across = others.T @ others, others.T @ both
        gram += np.diag(NOTHING_LEFT * np.diagonal(gram) + NOTHING_LEFT)
        (xx, xy), (_, yy) = both.T @ both - across.T @ np.linalg.solve(gram, across)
        return float(xy * np.sqrt((len(both) - len(gram)) / (xx * yy))) if min(xx, yy) > 1 else np.nan

    @cached_property
    def _lines(self) -> Floats:
        """The lines without what the covariates and any matched sets explain, each of length 1 or 0."""
        return _unit_residuals(
            self.terms.values[:, self.terms.kind == LINE], self.regression.columns, self.regression.sets
        )

    @cached_property
    def _loadings(self) -> Floats:
        return np.linalg.svd(self._lines, full_matrices=False).Vh[:COMPONENTS].T

    def _neighbourhood(self, members: Ints) -> tuple[Regression, FeatureTerms]:
        """The members and their closest correlates, beside the leading principal components of all the rest."""
        closeness = np.abs(self.correlations[members]).max(axis=0)
        closeness[members] = np.inf
        room = (self.size / ROWS_PER_TERM - len(self.regression.terms) - COMPONENTS) / self.kinds
        near = np.argsort(-closeness, kind="stable")[: len(members) + int(np.clip(room, 2, NEIGHBOURS))]
        is_near = np.isin(self.terms.feature, near)
        components = self._lines @ (self._loadings * ~is_near[self.terms.kind == LINE, None])
        return self.regression.adding(components, ["a component"] * components.shape[1]), self.terms.pick(is_near)

    def _tests(
        self, regression: Regression, terms: FeatureTerms, candidates: Sequence[Ints], hiding: Collection[int]
    ) -> Statistics:
        up_to_kind = np.bincount(terms.kind, minlength=RAW + 1).cumsum() + len(regression.terms)
        has_room = up_to_kind * ROWS_PER_TERM <= self.size
        terms = terms.pick((terms.kind < self.kinds) | has_room[terms.kind]).with_floors(hiding, regression.columns)
        in_tests = (terms.kind < self.kinds) | (terms.kind == FLOOR)
        quickly = None if self.larger else slopes_in_many_rows(regression, terms.values, in_tests)
        slopes, found = quickly or _slopes(regression, terms, self.larger), _untested(self.kinds, len(candidates))
        for kind in range(self.kinds):
            contrasts = list(_contrasts(regression, terms, kind, candidates))
            has_direction = [len(own) == 1 and bool((own >= 0).all()) for own in contrasts]
            if (terms.kind == FLOOR).any():
                contrasts = list(_without_own_floors(contrasts, regression, terms, candidates))
            is_single = np.array([len(own) == 1 and slopes.value.ndim == 1 for own in contrasts], dtype=bool)
            if is_single.any():
                estimate = slopes.combine(np.vstack([contrasts[index] for index in np.flatnonzero(is_single)]))
                found.z[kind, is_single] = np.sign(estimate.value) * normal_score(estimate)
            for index in np.flatnonzero(~is_single):
                if len(contrasts[index]):
                    p = np.clip(self._joint_p(slopes, contrasts[index], has_direction[index]), SMALLEST_P, 1 - 1e-9)
                    found.z[kind, index], found.is_joint[kind, index] = -special.ndtri(p), True
        return found

    def _joint_p(self, slopes: Coefficients | LargerVariance, contrasts: Floats, has_direction: bool) -> float:
        """Wald's test or, for one combination with a side, the least one-sided p-value times the categories."""
        if not (self.side and has_direction):
            return slopes.zero_p(contrasts)
        each = slopes.combine(contrasts)
        return float(np.min(np.where(self.side * each.value > 0, each.p / 2, 1)) * each.value.size)


def _untested(kinds: int, candidates: int) -> Statistics:
    return Statistics(np.full((kinds, candidates), np.nan), np.zeros((kinds, candidates), dtype=bool))


def _terms(feature: Column) -> Iterator[tuple[int, Floats]]:
    if feature.levels:
        yield from ((LINE, own) for own in standardised(feature.without_absent_levels().design).T)
        return
    yield from curve_terms(feature.values)


def _slopes(regression: Regression, terms: FeatureTerms, larger: bool) -> Coefficients | LargerVariance:
    """([category,] term). A term that follows from earlier ones has a slope of exactly 0."""
    whole = regression.adding(terms.values, [f"feature {place + 1}" for place in terms.feature])
    try:
        fit = whole.fit()
    except NoMaximum:
        fit = whole.without_aliased_terms().fit()
    held, coefficients = fit.regression.held[: whole.roles.count("mean")], fit.coefficients
    place = np.where(held, held.cumsum().reshape(held.shape) - 1, -1)[:, len(regression.terms) :]
    picks = (place.reshape(-1, 1) == np.arange(len(fit.coef))).astype(float)
    own_df = coefficients.own_df and (lambda rows: np.asarray(coefficients.df_of(rows @ picks)))
    value = (picks @ fit.coef).reshape(place.shape if len(place) > 1 else -1)
    if larger:
        # The jackknife overstates a variance by about the rows over the residual degrees of freedom.
        robust = coefficients.covariance * min(1, fit.df / len(terms.values))
        return LargerVariance(value, picks @ robust @ picks.T, picks @ fit.maximum.covariance @ picks.T, fit.df)
    return Coefficients(value, picks @ coefficients.covariance @ picks.T, coefficients.df, own_df)


def _contrasts(regression: Regression, terms: FeatureTerms, kind: int, candidates: Sequence[Ints]) -> Iterator[Floats]:
    """For each candidate, the combinations (combination, term) of the slopes to test, if any can be.

    A set has one: that which the features alone determine best, which is about the sum of its members' slopes.
    """
    own = np.flatnonzero(terms.kind == kind)
    inverse = _precision_beside(terms.values[:, own], regression.columns, regression.sets)
    for members in candidates:
        places = np.flatnonzero(np.isin(terms.feature[own], members))
        variances, directions = np.linalg.eigh(inverse[np.ix_(places, places)])
        directions = directions[:, variances < 1 / NOTHING_LEFT][:, : 1 if len(members) > 1 else None]
        contrasts = np.zeros((directions.shape[1], len(terms.kind)))
        contrasts[:, own[places]] = (directions * np.copysign(1, directions[:1])).T
        yield contrasts


def _centred(terms: Floats, covariates: Floats, sets: Ints | None) -> tuple[Floats, Floats]:
    """Within any matched sets. Without those, the terms are centred already."""
    if sets is None:
        return terms, within_sets(covariates, np.zeros(len(terms), dtype=int))
    return within_sets(terms, sets), within_sets(covariates, sets)


@shareable
def _unit_residuals(terms: Floats, covariates: Floats, sets: Ints | None) -> Floats:
    terms, covariates = _centred(terms, covariates, sets)
    rest = residualize(orthonormal_basis(covariates[:, independent_columns(covariates)]), terms)
    squares = np.vecdot(rest.T, rest.T)
    return rest / np.sqrt(np.where(squares > NOTHING_LEFT * len(rest), squares, np.inf))


@shareable
def _precision_beside(terms: Floats, covariates: Floats, sets: Ints | None) -> Floats:
    """The inverse of the covariance of the terms, and then of the standardised covariates."""
    terms, covariates = _centred(terms, covariates, sets)
    covariates = covariates[:, covariates.any(axis=0)]
    columns = np.column_stack([terms, covariates / covariates.std(axis=0)])
    return np.linalg.inv(columns.T @ columns / len(columns) + NOTHING_LEFT**2 * np.eye(columns.shape[1]))


def _without_own_floors(
    contrasts: Sequence[Floats], regression: Regression, terms: FeatureTerms, candidates: Sequence[Ints]
) -> Iterator[Floats]:
    """Each candidate's contrasts, as if the regression lacked the terms for that candidate's own floors.

    If the candidate does not act, those floors hide nothing. So its test need not lose power to their terms.
    """
    size = len(terms.kind)
    precision = precision_of(np.column_stack([terms.values, standardised(regression.columns)]))[:size, :size]
    for own, members in zip(contrasts, candidates, strict=True):
        yield as_if_left_out(own, (terms.kind == FLOOR) & np.isin(terms.feature, members), precision)
