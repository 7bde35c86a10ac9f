"""Fits one model to a batch of resamples at once: by least squares, or by IRLS with each step a least-squares fit.

Where neither serves, a normal approximation stands in for each resample's likelihood.
A constraint says what the scores' slopes may be, and minimises a stack of quadratics over the slopes that it allows.
Each quadratic is the Gram matrix of the scores and then the outcome, with the covariates swept out.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import LARGEST_THETA
from mixfw.numerics.glm import LARGEST_TABLE, CrossProducts
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.newton import halve_until
from mixfw.numerics.regression import GlmRegression, Regression
from mixfw_wqs.model.solver import signed_least_squares, sweep_out, weighted_grams

SETTLED = 1e-7
MOST_ALTERNATIONS = 1000

MOST_STEPS = 50
LONGEST_LOG_THETA_STEP = 2
LEAST_GAIN = 1e-9
"""A gain in log likelihood too small to count."""
RESAMPLE_SLACK = 0.01
"""Each of many fits ends on a step that moves and gains less than this. Its error is then about the square."""


class SlopeConstraint:
    """Holds every slope at 0, so that the covariates alone are fitted. Other constraints override what differs."""

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        """The best slopes (fit, column), or NaN where none were found.

        `fits` says which fits of the batch the stack `grams` holds, and `current` has their slopes so far.
        """
        return np.zeros((len(grams), grams.shape[1] - 1))

    def cost(self, slopes: Floats, fits: Ints) -> Floats | float:
        """What the penalty adds to the negated log likelihood."""
        return 0.0


@dataclass(frozen=True)
class SignedSlopes(SlopeConstraint):
    """Each slope has its sign or, for the sign 0, either. Each fit has a lasso `penalty`."""

    signs: Floats
    penalty: Floats

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        """The exact minimum, by an active set."""
        return signed_least_squares(grams.copy(), self.signs, self.penalty[fits])

    def cost(self, slopes: Floats, fits: Ints) -> Floats:
        """penalty * sum(|slope|)"""
        return self.penalty[fits] * np.abs(slopes).sum(axis=1)


@dataclass(frozen=True)
class ModifiedSlopes(SlopeConstraint):
    """The columns come in blocks: the scores times a constant, then times each of a modifier's orthonormal terms.

    All blocks share one set of weights. The first block's slope, at the modifier's mean, has `sign`. The other
    slopes are free: were all free, the fit could turn round and learn the weights of the other direction.
    """

    sign: float
    blocks: int
    penalty: Floats

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        """Alternate between the shared weights and the blocks' slopes, until both settle."""
        size = (grams.shape[1] - 1) // self.blocks
        found = np.full((len(grams), self.blocks, size), np.nan)
        running, penalty, weights = np.arange(len(grams)), self.penalty[fits], np.zeros((len(grams), size))
        # There can be several minima, and IRLS settles only if each of its steps stays by the last one's.
        slopes = current.reshape(found.shape).sum(axis=2)
        slopes[~slopes.any(axis=1), 0] = self.sign
        for _ in range(MOST_ALTERNATIONS):
            profile = shares(slopes, np.linalg.norm(slopes, axis=1))
            by_feature = (profile[:, :, None, None] * np.eye(size)).reshape(len(grams), -1, size)
            amounts = signed_least_squares(_restricted(grams, by_feature), np.ones(size), penalty)
            total = amounts.sum(axis=1)
            previous, weights = weights, shares(amounts, total)
            refit = _restricted(grams, IndexSlopes(np.repeat(weights[:, None, None], self.blocks, axis=2)).basis)
            # This ridge touches the penalty at the current slopes and lies above it, so the refit descends too.
            refit[:, :-1, :-1] += shares(penalty[:, None], total)[..., None] * np.eye(self.blocks)
            slopes = signed_least_squares(refit, self.sign * np.eye(self.blocks)[0], 0 * penalty)
            going = np.abs(weights - previous).max(axis=1) >= SETTLED
            if penalty.any():
                going |= np.abs(np.linalg.norm(slopes, axis=1) - total) > SETTLED * total
            found[running[~going]] = (slopes[:, :, None] * weights[:, None])[~going]
            if not going.any():
                break
            running, grams, penalty = running[going], grams[going], penalty[going]
            weights, slopes = weights[going], slopes[going]
        return found.reshape(len(found), -1)

    def cost(self, slopes: Floats, fits: Ints) -> Floats:
        """penalty * the sum over the features of the length of their slopes across the blocks."""
        return self.penalty[fits] * np.linalg.norm(slopes.reshape(len(slopes), self.blocks, -1), axis=1).sum(axis=1)


class IndexSlopes(SlopeConstraint):
    """The slopes are any combination of fixed indices, whose weights are (fit, direction, block, feature)."""

    def __init__(self, weights: Floats) -> None:
        fits, _, blocks, size = weights.shape
        self.basis = np.einsum("fdbp,bc->fbpdc", weights, np.eye(blocks)).reshape(fits, blocks * size, -1)
        """(fit, block and feature, direction and block)"""

    def solve(self, grams: Floats, current: Floats, fits: Ints) -> Floats:
        """The features' slopes at the least-squares fit of the indices."""
        return np.vecdot(self.basis[fits], self.refit(grams, fits)[0][:, None])

    def refit(self, grams: Floats, fits: Ints) -> tuple[Floats, Floats, Ints]:
        """The indices' slopes, their variances per unit of dispersion, and how many are independent."""
        small = _restricted(grams, self.basis[fits])
        rank = sweep_out(small, self.basis.shape[2])
        return small[:, :-1, -1], np.diagonal(small, axis1=1, axis2=2)[:, :-1], rank


def _restricted(grams: Floats, basis: Floats) -> Floats:
    """The Gram matrices of the columns' combinations (fit, column, combination) and the outcome."""
    fits, columns, combinations = basis.shape
    extended = np.zeros((fits, columns + 1, combinations + 1))
    extended[:, :-1, :-1], extended[:, -1, -1] = basis, 1
    return np.ascontiguousarray(extended.mT @ grams @ extended)


def shares(amounts: Floats, total: Floats) -> Floats:
    """Divide along the last axis, and leave zeros where the total is 0."""
    return amounts / np.where(total == 0, np.inf, total)[..., None]


class ChosenColumns:
    """Each fit takes the columns `chosen` (fit, column), which ascend, of one table. Only their products are formed."""

    def __init__(self, table: Floats, chosen: Ints) -> None:
        self.table, self.chosen = table, chosen
        self.is_whole = chosen.shape[1] == table.shape[1]
        """Whether every fit takes every column."""
        fits_share_products = self.is_whole and table.size * table.shape[1] <= LARGEST_TABLE
        self._products = CrossProducts(table, table) if fits_share_products else None

    def grams(self, weights: Floats, fits: Ints) -> Floats:
        """X' diag(weights) X for each of `fits`, where X holds the fit's columns and `weights` is (fit, row)."""
        if self._products:
            return np.ascontiguousarray(self._products(weights))
        return weighted_grams(self.table, self.chosen[fits], weights)

    def sums(self, weights: Floats, fits: Ints) -> Floats:
        """X' weights for each of `fits`."""
        return (weights @ self.table)[np.arange(len(fits))[:, None], self.chosen[fits]]

    def combined(self, coef: Floats, fits: Ints) -> Floats:
        """(fit, row): X coef for each of `fits`."""
        spread = np.zeros((len(fits), self.table.shape[1]))
        spread[np.arange(len(fits))[:, None], self.chosen[fits]] = coef
        return spread @ self.table.T


class BatchOptimum(NamedTuple):
    """The optimum of each fit in a batch. A fit that did not converge has the loss NaN."""

    free: Floats
    """The covariates' coefficients, then log theta: a start for another fit."""
    slopes: Floats
    grams: Floats
    """The loss near the optimum, as a quadratic in the slopes."""
    loss: Floats


class LinearResamples:
    """Weighted least squares, with the outcome as the last column. The loss is the residual sum of squares."""

    def __init__(self, columns: ChosenColumns, n_terms: int, weights: Floats, n_rows: Floats) -> None:
        self._fits = np.arange(len(weights))
        grams = columns.grams(weights, self._fits)
        self._rounding = 1e-14 * grams[:, -1, -1] + np.finfo(float).tiny
        self._df = n_rows - sweep_out(grams, n_terms)
        self._grams = grams[:, n_terms:, n_terms:].copy()

    def minimise(self, constraint: SlopeConstraint, free: Floats, slopes: Floats) -> BatchOptimum:
        """Solve each fit under the constraint, from the given `slopes`. `free` is passed through."""
        slopes = constraint.solve(self._grams, slopes, self._fits)
        return BatchOptimum(free, slopes, self._grams, np.maximum(_squares(self._grams, slopes), self._rounding))

    def dispersion(self, optimum: BatchOptimum, n_indices: Ints) -> Floats:
        """Each fit's residual variance, after the covariates and `n_indices` slopes."""
        return optimum.loss / np.maximum(self._df - n_indices, 1)


def _squares(grams: Floats, slopes: Floats) -> Floats:
    """Each quadratic's value at its slopes."""
    residual = np.column_stack([slopes, np.full(len(slopes), -1.0)])
    return np.vecdot(residual, (grams @ residual[..., None])[..., 0])


class NormalResamples:
    """Any regression, by the normal approximation to its likelihood (Wang and Leng, 2007).

    The regression is fitted once to the rows as they are, with any Firth's penalty, which gives slopes with the
    covariance V. A resample moves them to b*, by the sum over the rows of (`multipliers` - 1) times the row's
    influence. Its loss is (b - b*)' V⁻¹ (b - b*) / 2.
    """

    def __init__(self, columns: ChosenColumns, regression: Regression, multipliers: Floats) -> None:
        n_terms, width = len(regression.terms), columns.chosen.shape[1]
        self._is_slope = np.tile(np.arange(width) >= n_terms, len(regression.held))
        self._grams = np.zeros((len(multipliers), self._is_slope.sum() + 1, self._is_slope.sum() + 1))
        self._failed = np.ones(len(multipliers), dtype=bool)
        alike: dict[tuple[int, ...], list[int]] = {}
        for fit, chosen in enumerate(columns.chosen.tolist()):
            alike.setdefault(tuple(chosen), []).append(fit)
        for chosen, fits in alike.items():
            own = regression.on(columns.table.take(chosen, axis=1), [""] * width).without_aliased_terms()
            with suppress(NoMaximum):
                self._grams[fits] = self._approximate(own, multipliers[fits])
                self._failed[fits] = False

    def minimise(self, constraint: SlopeConstraint, free: Floats, slopes: Floats) -> BatchOptimum:
        """Solve each fit under the constraint, from the given `slopes`. `free` is passed through."""
        slopes = constraint.solve(self._grams, slopes, np.arange(len(slopes)))
        loss = np.where(self._failed, np.nan, _squares(self._grams, slopes) / 2)
        return BatchOptimum(free, slopes, self._grams, loss)

    def _approximate(self, regression: Regression, multipliers: Floats) -> Floats:
        held = regression.held.ravel()
        if not held.any():
            raise NoMaximum("no column varies among the rows that are compared.")
        maximum, slopes = regression.fit().maximum, np.flatnonzero(self._is_slope[held])
        influence = maximum.influence[:, slopes]
        moved = maximum.coef[slopes] + multipliers @ influence - influence.sum(axis=0)
        # Each resample's slopes stand as the outcome, beside a unit column for each slope that is not aliased.
        units = np.eye(self._is_slope.sum())[held[self._is_slope]]
        table = np.concatenate([np.broadcast_to(units, (len(moved), *units.shape)), moved[..., None]], axis=2)
        return table.mT @ np.linalg.inv(maximum.covariance[np.ix_(slopes, slopes)]) @ table


class _Local(NamedTuple):
    """The negated log likelihood at some coefficients, and what a step from there needs."""

    loss: Floats
    system: Floats
    """The information matrix, with the gradient as a last column."""
    theta_step: Floats


class IteratedResamples:
    """Iteratively reweighted least squares. The loss is the negated log likelihood.

    A position holds each predictor's covariates, then each predictor's scores, then log theta if there is one.
    """

    def __init__(self, columns: ChosenColumns, regression: GlmRegression, weights: Floats) -> None:
        self._columns, self._weights, self._distribution = columns, weights, regression.distribution
        # Theta takes steps of its own, so a fit that has one converges too slowly to end early.
        ends_early = len(weights) > 1 and "dispersion" not in regression.roles
        self._least_move, self._least_gain = (RESAMPLE_SLACK, RESAMPLE_SLACK) if ends_early else (SETTLED, LEAST_GAIN)
        self._outcome, self._offset = regression.distribution.coded(regression.outcome), regression.offset
        predictors, n_terms, width = len(regression.held), len(regression.terms), columns.chosen.shape[1]
        self._n_free, self._size = predictors * n_terms, predictors * width
        order = np.argsort(np.tile(np.arange(width) >= n_terms, predictors), kind="stable")
        self._places = np.argsort(order).reshape(predictors, width)
        self._spread = np.abs(columns.table[:, n_terms:]).mean()

    def minimise(self, constraint: SlopeConstraint, free: Floats, slopes: Floats) -> BatchOptimum:
        """Solve each fit, from the covariates' coefficients `free` and from `slopes` that meet the constraint."""
        scores = slice(self._n_free, self._size)
        position = np.column_stack([free[:, : self._n_free], slopes, free[:, self._n_free :]])
        fits, size = np.arange(len(position)), slopes.shape[1] + 1
        found, loss = np.full(position.shape, np.nan), np.full(len(fits), np.nan)
        grams = np.zeros((len(fits), size, size))
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
            local = self._local(position, fits)
            for _ in range(MOST_STEPS):
                step, distance = self._step(constraint, position, local, fits)
                done, going = distance < 1, (distance >= 1) & np.isfinite(distance)
                found[fits[done]], loss[fits[done]] = (position + step)[done], local.loss[done]
                grams[fits[done]] = local.system[done, self._n_free :, self._n_free :]
                if not going.any():
                    break
                fits = fits[going]
                position, local = self._descend(constraint, position[going], step[going], local.loss[going], fits)
        return BatchOptimum(np.delete(found, scores, axis=1), found[:, scores], grams, loss)

    def _local(self, position: Floats, fits: Ints) -> _Local:
        log_theta, weights = position[:, self._size :], self._weights[fits]
        # Fits that start together take their first step by their mean information, which needs one Gram matrix.
        is_shared = self._columns.is_whole and (position == position[0]).all()
        distinct, curving = (slice(1), weights.mean(axis=0, keepdims=True)) if is_shared else (slice(None), weights)
        eta = [self._columns.combined(position[distinct, place], fits[distinct]) for place in self._places]
        eta[0] += self._offset
        rows = self._distribution.terms(self._outcome, [*eta, log_theta[distinct]] if log_theta.size else eta)
        system = np.zeros((len(fits), self._size + 1, self._size + 1))
        for j, own in enumerate(self._places):
            system[:, own, -1] = self._columns.sums(weights * rows.score[j], fits)
            for k, other in enumerate(self._places[: j + 1]):
                block = self._columns.grams(curving * rows.information[j][k], fits[distinct])
                system[:, own[:, None], other] = block
                if k < j:
                    system[:, other[:, None], own] = block
        theta_step = log_theta
        if log_theta.size:
            # The likelihood is not concave in log theta, but the size of its curvature still gives a step that climbs.
            newton = np.vecdot(weights, rows.score[-1]) / np.abs(np.vecdot(weights, rows.information[-1][-1]))
            newton = np.clip(newton, -LONGEST_LOG_THETA_STEP, LONGEST_LOG_THETA_STEP)
            theta_step = np.minimum(newton[:, None], np.log(LARGEST_THETA) - log_theta)
        return _Local(-np.vecdot(weights, rows.value), system, theta_step)

    def _step(self, constraint: SlopeConstraint, position: Floats, local: _Local, fits: Ints) -> tuple[Floats, Floats]:
        """The step to the minimum of the local quadratic, and its size in tolerances. Sweeps `local.system`."""
        system, n_free = local.system, self._n_free
        slopes, gradient = position[:, n_free : self._size], system[:, :n_free, -1].copy()
        # Solving for the covariates' change, not their values, leaves an aliased one where it is.
        system[:, :-1, -1] += (system[:, :-1, n_free:-1] @ slopes[..., None])[..., 0]
        sweep_out(system, n_free)
        target = constraint.solve(system[:, n_free:, n_free:], slopes, fits)
        change = system[:, :n_free, -1] - (system[:, :n_free, n_free:-1] @ target[..., None])[..., 0]
        # A level with no events in a resample sends its coefficient off without end, and yet the slopes settle.
        # So the covariates answer for their gain in likelihood, and not for their move.
        gain = np.vecdot(change, gradient) / self._least_gain
        theta_move = np.exp(-position[:, self._size :]) * np.expm1(-local.theta_step) / self._least_move
        distance = np.column_stack([gain, (target - slopes) * self._spread / self._least_move, theta_move])
        return np.column_stack([change, target - slopes, local.theta_step]), np.abs(distance).max(axis=1)

    def _descend(
        self, constraint: SlopeConstraint, position: Floats, step: Floats, loss: Floats, fits: Ints
    ) -> tuple[Floats, _Local]:
        """Take each step, halved until it does not raise the penalised loss."""
        scores = slice(self._n_free, self._size)

        def evaluate(step: Floats, some: Bools | slice) -> tuple[Floats, ...]:
            trial = position[some] + step
            local = self._local(trial, fits[some])
            return -local.loss - constraint.cost(trial[:, scores], fits[some]), *local

        ceiling = loss + constraint.cost(position[:, scores], fits) + LEAST_GAIN * (1 + np.abs(loss))
        _, *local = halve_until(-ceiling, evaluate, step)
        return position + step, _Local(*local)
