"""Likelihoods within matched sets. Each set has an intercept of its own, which is never estimated."""

from collections.abc import Iterator, Sequence

import numpy as np

from mixfw.numerics.arrays import Floats, Ints, group_sums
from mixfw.numerics.distributions import Distribution
from mixfw.numerics.likelihood import Likelihood
from mixfw.numerics.newton import Surface

CONSTANT = 1e-10
"""A column with less than this share of its spread within the sets has none."""
CELLS_AT_A_TIME = 2**17


def within_sets(columns: Floats, sets: Ints, weights: Floats | None = None) -> Floats:
    """The columns (row, term) less their weighted means in each set."""
    shares = np.ones((len(sets), 1)) if weights is None else weights[:, None] + 1e-300
    centred = columns - (group_sums(shares * columns, sets) / group_sums(shares, sets))[sets]
    return centred * (np.ptp(centred, axis=0) > CONSTANT * np.abs(columns).max(axis=0))


class SetIntercepts(Likelihood):
    """Least squares or Poisson regression, with each set's intercept at its best value for the coefficients.

    For these two distributions that is also the likelihood given each set's total.
    """

    def __init__(
        self,
        distribution: Distribution,
        outcome: Floats,
        design: Floats,
        offset: Floats,
        sets: Ints,
        terms: Sequence[str],
    ) -> None:
        super().__init__([within_sets(design, sets)], terms)
        self.distribution, self.outcome, self.offset, self.sets = distribution, outcome, offset, sets
        self.quadratic, self.absorbed = distribution.quadratic, int(sets.max()) + 1

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        each = map(self._rows, position, weights)
        fits = [(value, score @ x, (curvature[:, None] * x).T @ x) for value, score, curvature, x in each]
        return Surface(*map(np.array, zip(*fits, strict=True)))

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        _, score, _, x = self._rows(position, weights)
        return score[:, None] * x

    def roots(self, position: Floats, weights: Floats) -> Floats:
        _, _, curvature, x = self._rows(position, weights)
        return (np.sqrt(curvature)[:, None] * x)[:, None]

    def _rows(self, position: Floats, weights: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log likelihood, each row's weighted score and curvature, and the columns centred by that curvature."""
        eta, link = self.columns[0] @ position + self.offset, self.distribution.link
        sizes = np.bincount(self.sets, weights) + 1e-300
        observed, expected = (
            np.bincount(self.sets, weights * own) / sizes + 1e-300
            for own in (self.outcome, self.distribution.mean([eta]))
        )
        rows = self.distribution.terms(self.outcome, [eta + (link(observed) - link(expected))[self.sets]])
        curvature = weights * rows.information[0][0]
        return (
            float(weights @ rows.value),
            weights * rows.score[0],
            curvature,
            within_sets(self.columns[0], self.sets, curvature),
        )


class CaseChoices:
    """The ways to choose each set's cases among its rows. A choice has a chance proportional to exp(sum of its eta).

    Attributes:
        is_informative: For each set, whether it has both cases and controls.
    """

    def __init__(self, outcome: Floats, sets: Ints) -> None:
        sizes, cases = np.bincount(sets), np.bincount(sets, outcome).astype(int)
        self.outcome, self.is_informative = outcome, (cases > 0) & (cases < sizes)
        by_set, starts = np.argsort(sets, kind="stable"), sizes.cumsum() - sizes
        self._alike = [
            (by_set[starts[(sizes == size) & (cases == count)] + np.arange(size)[:, None]], int(count))
            for size, count in np.unique([sizes[self.is_informative], cases[self.is_informative]], axis=1).T
        ]
        """The rows (place, set) of all the sets that have one size and one number of cases, with that number."""

    def log_likelihood(self, predictors: Floats, weights: Floats) -> Floats:
        """The weighted log chance of the observed cases, at each of the predictors (fit, row)."""
        total = np.zeros(len(predictors))
        for rows, count in self._alike:
            eta = predictors.T[rows]
            log_total = _running_choices(eta, count)[0]
            total += weights[rows[0]] @ (np.sum(self.outcome[rows, None] * eta, axis=0) - log_total)
        return total

    def chances(self, predictor: Floats) -> Floats:
        """Each row's chance of being a case."""
        chance = self.outcome.copy()
        for rows, _, _, takes, needed in self.by_kind(predictor):
            chance[rows] = np.clip(np.sum(takes * needed, axis=-1), 0, 1)
        return chance

    def by_kind(self, predictor: Floats) -> Iterator[tuple[Ints, Floats, Floats, Floats, Floats]]:
        """For each kind of set: its rows, their eta, the log of its denominator, and two arrays (place, set, k - 1).

        The first is the chance that a row is a case if k of the rows up to it are, and the second that k are.
        With several predictors (fit, row), the fits come before the sets.
        """
        for rows, count in self._alike:
            eta = np.moveaxis(predictor[..., rows], -2, 0)
            log_total, takes = _running_choices(eta, count)
            needed = np.zeros_like(takes)
            needed[-1, ..., -1] = 1
            for place in range(len(rows) - 1, 0, -1):
                needed[place - 1] = needed[place] * (1 - takes[place])
                needed[place - 1, ..., :-1] += (needed[place] * takes[place])[..., 1:]
            yield rows, eta, log_total, takes, needed


def _running_choices(eta: Floats, count: int) -> tuple[Floats, Floats]:
    """From eta (place, ...): the log denominator, and a row's chance of being a case if k of those up to it are."""
    log_sums = np.tile(np.r_[0, np.full(count, -1e300)], (*eta.shape[1:], 1))
    takes = np.zeros((*eta.shape, count))
    for take, own in zip(takes, eta, strict=True):
        with_row = own[..., None] + log_sums[..., :-1]
        log_sums[..., 1:] = np.logaddexp(log_sums[..., 1:], with_row)
        take[:] = np.exp(with_row - log_sums[..., 1:])
    return log_sums[..., -1], takes


class ConditionalLogistic(Likelihood):
    """The exact likelihood of which rows of each set are its cases, given how many are (Gail and others, 1981).

    A set adds exp(sum of its cases' eta) over the sum of that for every choice of as many rows. Its rows must share
    one weight.
    """

    def __init__(self, outcome: Floats, design: Floats, offset: Floats, sets: Ints, terms: Sequence[str]) -> None:
        self._choices = CaseChoices(outcome, sets)
        super().__init__([within_sets(design, sets) * self._choices.is_informative[sets, None]], terms)
        self.outcome, self.offset, self.sets = outcome, offset, sets

    def start(self) -> Floats:
        return np.zeros(len(self.basis))

    def surface(self, position: Floats, weights: Floats) -> Surface:
        step = max(1, CELLS_AT_A_TIME // self.columns[0].size)
        batches = (slice(first, first + step) for first in range(0, len(position), step))
        surfaces = [self._surfaces(position[batch], weights[batch]) for batch in batches]
        return Surface(*map(np.concatenate, zip(*surfaces, strict=True)))

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        chance, x = self._centred(position)
        return (weights * (self.outcome - chance))[:, None] * x

    def roots(self, position: Floats, weights: Floats) -> Floats:
        """Exact for pairs, and otherwise near enough for a leverage."""
        (chance, x), sizes = self._centred(position), np.bincount(self.sets)[self.sets]
        return (np.sqrt(weights * chance * (1 - chance) * sizes / np.maximum(sizes - 1, 1))[:, None] * x)[:, None]

    def _centred(self, position: Floats) -> tuple[Floats, Floats]:
        """Each row's chance of being a case, and the columns centred by its variance."""
        chance = self._choices.chances(self.columns[0] @ position + self.offset)
        return chance, within_sets(self.columns[0], self.sets, chance * (1 - chance))

    def _surfaces(self, position: Floats, weights: Floats) -> Surface:
        fits, size = position.shape
        value, gradient, information = np.zeros(fits), np.zeros((fits, size)), np.zeros((fits, size, size))
        for rows, eta, log_total, takes, needed in self._choices.by_kind(position @ self.columns[0].T + self.offset):
            x, weight, cases = self.columns[0][rows], weights[:, rows[0]], self.outcome[rows][:, None]
            value += np.vecdot(weight, np.sum(cases * eta, axis=0) - log_total)
            gradient += np.sum(weight * (cases - np.sum(takes * needed, axis=-1)) @ x, axis=0)
            # The variance of the cases' sum of x is that of each row's choice, added up from the last row to the first.
            spreads = np.sqrt(weight[..., None] * needed * takes * (1 - takes))
            means = np.zeros((*weight.shape, takes.shape[-1] + 1, size))
            for row, take, spread in zip(x, takes, spreads, strict=True):
                step = means[:, :, :-1] + row[:, None] - means[:, :, 1:]
                root = (spread[..., None] * step).reshape(fits, -1, size)
                information += root.mT @ root
                means[:, :, 1:] += take[..., None] * step
        return Surface(value, gradient, information)
