"""A shortcut for many regressions that each add one column to the same covariates, and so lie near the fit without it.

Newton's method runs on each whole likelihood, with one saving: the information among the covariates keeps its value at
the null fit. The column is first made orthogonal to the covariates in that information, so the saving enters the
slope's variance only at the third order, and the estimate not at all. Where it could matter, a column is left undone.
"""

from typing import Literal, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.cox import Hazards
from mixfw.numerics.proportional_hazards import NO_INFORMATION, kaplan_meier_time
from mixfw.numerics.regression import CoxRegression, GlmRegression, Regression
from mixfw.numerics.wald import two_sided_p

TOLERANCE = 2e-3
"""The most that a fit's last step may move the linear predictor, and the most that the saving may change a variance."""
MOST_STEPS = 5
LEAST_UNEXPLAINED = 1e-3
"""The share of a column's information that the covariates must leave, so that rounding cannot count."""


class NearSlopes(NamedTuple):
    """One entry for each column. The slope and its variance are NaN where the shortcut does not serve."""

    value: Floats
    variance: Floats
    df: Floats
    hazards_p: Floats
    spread: Floats
    reach: Floats
    """How far the column's furthest value lies from its mean. It is needed only where the outcome has events."""


def suits_shortcut(regression: Regression) -> bool:
    """Whether it has one predictor, the model's own variances, no matched sets, and no need of a penalty."""
    is_plain = not regression.sampling.robust and regression.sets is None and regression.roles == ("mean",)
    is_linear = isinstance(regression, GlmRegression) and regression.distribution.quadratic
    if not is_plain or is_linear or regression.has_few_events(added=1):
        return False
    return not (regression.terms and regression.fit().penalized)


class NearNull:
    """Call it with columns (column, row) to get their `NearSlopes`. Raises `NoMaximum` if the null fit has none."""

    def __init__(self, regression: Regression) -> None:
        design, rows = regression.columns, len(regression.outcome)
        eta = design @ (regression.fit().coef if regression.terms else np.empty(0)) + regression.offset
        self.model: _CoxRows | _GlmRows
        self.model = _CoxRows(regression) if isinstance(regression, CoxRegression) else _GlmRows(regression)
        terms = regression.likelihood.columns[0].T if regression.terms else np.empty((0, rows))
        null = self.model.at(eta[None])
        curved = null.curvature(terms)
        whitening = np.linalg.inv(np.linalg.cholesky(curved @ terms.T))
        self.terms, self.curved_terms, self.score, self.diagonal, self.eta = (
            array.astype(self.model.dtype)
            for array in (whitening @ terms, whitening @ curved, null.score[0], null.diagonal[0], eta)
        )
        self.shares, self.itemsize = np.full(rows, 1 / rows), self.eta.itemsize
        self.information = float(self.diagonal.sum())

    def __call__(self, columns: Floats) -> NearSlopes:
        centred = np.empty(columns.shape, self.model.dtype, self.model.order)
        with np.errstate(all="ignore"):  # what overflows or is constant ends as NaN
            np.subtract(columns, (columns @ self.shares)[:, None], out=centred, casting="same_kind")
            explained = centred @ self.curved_terms.T
            own = np.matmul(-explained, self.terms, out=np.empty_like(centred))
            own += centred
            information = (own * own) @ self.diagonal
            found = NearSlopes(
                value=np.full(len(columns), np.nan),
                variance=np.full(len(columns), np.nan),
                df=np.full(len(columns), np.inf),
                hazards_p=np.full(len(columns), np.nan),
                spread=np.sqrt(_dot(centred, centred) / centred.shape[1]),
                reach=np.maximum(centred.max(axis=1), -centred.min(axis=1)),
            )
            start = np.where(
                information > LEAST_UNEXPLAINED * np.vecdot(explained, explained), own @ self.score, np.nan
            )
            self._climb(start / information, own, centred, found)
        return found

    def _climb(self, slope: Floats, own: Floats, centred: Floats, found: NearSlopes) -> None:
        """Fill in `found`. `own` are the columns less what the covariates explain."""
        running, others = np.arange(len(own)), None
        for _ in range(MOST_STEPS):
            eta = slope[:, None] * own
            eta += self.eta if others is None else self.eta + np.matmul(others, self.terms, out=np.empty_like(own))
            point = self.model.at(eta)
            curved = point.curvature(own)
            across, gradient = curved @ self.terms.T, point.score @ self.terms.T
            shared = np.vecdot(across, across)
            information = _dot(curved, own) - shared
            step = (_dot(point.score, own) - np.vecdot(across, gradient)) / information
            others_step = gradient - step[:, None] * across
            slope, others = slope + step, others_step if others is None else others + others_step

            move = np.abs(step) * found.reach[running] + np.linalg.norm(others_step, axis=1) / np.sqrt(self.information)
            is_near = shared * np.abs(slope) < TOLERANCE * np.sqrt(information * self.information)
            done, going = is_near & (move < TOLERANCE), is_near & (move >= TOLERANCE)
            found.value[running[done]], found.variance[running[done]] = slope[done], 1 / information[done]
            if isinstance(point, _CoxPoint) and done.any():
                score, timed, variance = point.against_time(np.asarray(centred[running], order="F"))
                with_others = timed @ self.terms.T
                with_own = _dot(timed, own) - np.vecdot(with_others, across)
                score -= np.vecdot(with_others, gradient) + with_own * step
                variance -= np.vecdot(with_others, with_others) + with_own**2 / information
                z = score / np.sqrt(np.where(variance > NO_INFORMATION * information, variance, np.nan))
                found.hazards_p[running[done]] = two_sided_p(z[done])
            if not going.any():
                return
            if not going.all():
                running, slope, others = running[going], slope[going], others[going]
                own = np.asarray(own[going], order=self.model.order)


def _dot(left: Floats, right: Floats) -> Floats:
    """Along the rows of (fit, row). vecdot is the faster only where they lie side by side in memory."""
    return np.vecdot(left, right) if left.flags.c_contiguous else np.einsum("ij,ij->i", left, right)


class _GlmPoint(NamedTuple):
    """The log likelihood's first and negated second derivatives in the linear predictors (fit, row)."""

    score: Floats
    diagonal: Floats

    def curvature(self, columns: Floats) -> Floats:
        return self.diagonal * columns


class _GlmRows:
    order: Literal["C", "F"] = "C"
    dtype: type[np.floating] = np.float32  # twice as fast, and its rounding is a thousandth of the tolerance

    def __init__(self, regression: Regression) -> None:
        assert isinstance(regression, GlmRegression)
        self.distribution, self.outcome = regression.distribution, regression.likelihood.outcome.astype(self.dtype)

    def at(self, eta: Floats) -> _GlmPoint:
        terms = self.distribution.terms(self.outcome, [eta])
        return _GlmPoint(terms.score[0], terms.information[0][0])


class _CoxPoint:
    """As `_GlmPoint`. The risk sets tie the rows together, so the curvature is more than its diagonal."""

    def __init__(self, hazards: Hazards, time: Floats) -> None:
        self.hazards, self.time = hazards, time
        self.score, self.diagonal = hazards.scores.T, hazards.expected.T

    def curvature(self, columns: Floats) -> Floats:
        return self.hazards.curvature(columns.T).T

    def against_time(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """For each column's product with time: its score, its curvature (fit, row), and its information."""
        timed, twice = self.hazards.weighted(self.time), self.hazards.weighted(self.time**2)
        means = self.hazards.means(columns.T)
        information = _dot(twice.expected.T, columns**2) - twice.event_weight[:, 0] @ means**2
        return _dot(timed.scores.T, columns), timed.curvature(columns.T, means).T, information


class _CoxRows:
    order: Literal["C", "F"] = "F"  # risk sets sum whole rows of all the fits at a time
    dtype: type[np.floating] = np.float64  # sums over risk sets are differences of running totals

    def __init__(self, regression: CoxRegression) -> None:
        self.sets, self.weights = regression.risk_sets, regression.sampling.weights
        self.time = kaplan_meier_time(regression)

    def at(self, eta: Floats) -> _CoxPoint:
        return _CoxPoint(Hazards(self.sets, eta.T, self.weights), self.time)
