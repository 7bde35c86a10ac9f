"""Generalised linear models: a distribution's row terms, summed over the designs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Distribution, RowTerms
from mixfw.numerics.likelihood import DIFFERENCE_STEP, Likelihood, half_log_determinant
from mixfw.numerics.newton import Surface
from mixfw.numerics.shared_work import shareable

LARGEST_TABLE = 2**22


class Glm(Likelihood):
    """The likelihood of a generalised linear model. `Glm(...).fit(weights)` maximises it.

    The parameters are the coefficients of `design` (once for each category but the first), then the log of the
    dispersion if there is one, then the coefficients of `zero_design` for a two-part distribution. `terms` names them
    all, for messages. The offset enters the first predictor. A list of designs gives each category its own.
    """

    def __init__(
        self,
        distribution: Distribution,
        outcome: Floats,
        design: Floats | Sequence[Floats],
        *,
        zero_design: Floats | None = None,
        offset: Floats | None = None,
        terms: Sequence[str] | None = None,
    ) -> None:
        means = [design] * distribution.roles.count("mean") if isinstance(design, np.ndarray) else design
        others = {"dispersion": np.ones((len(means[0]), 1)), "zero": means[0] if zero_design is None else zero_design}
        super().__init__([*means, *(others[role] for role in distribution.roles[len(means) :])], terms)
        self.distribution, self.outcome, self.offset = distribution, distribution.coded(outcome), offset
        self.quadratic = distribution.quadratic
        self._products: dict[tuple[int, int], CrossProducts] = {}
        if "dispersion" in distribution.roles:
            self.ceiling[self.parts[distribution.roles.index("dispersion")]] = np.log(distribution.largest_dispersion)

    def dispersion(self, coef: Floats) -> float:
        """Such as the negative binomial's theta."""
        return float(np.exp(coef[self.parts[self.distribution.roles.index("dispersion")].start]))

    def start(self) -> Floats:
        rough = [np.broadcast_to(eta, self.n_rows) for eta in self.distribution.start(self.outcome)]
        if self.offset is not None:
            rough[0] = rough[0] - self.offset
        return np.concatenate(list(map(np.matmul, rough, self.columns))) / self.n_rows

    def surface(self, position: Floats, weights: Floats, outcome: Floats | None = None) -> Surface:
        """With `outcome`, each fit has one of its own."""
        eta = self.predictors(position[:1] if (position == position[0]).all() else position)  # refits share a start
        return self.summed(self.distribution.terms(self.outcome if outcome is None else outcome, eta), weights)

    def summed(self, rows: RowTerms, weights: Floats) -> Surface:
        """The surface that these row terms give, for each row of `weights`."""
        gradient = np.empty((len(weights), len(self.basis)))
        information = np.empty((len(weights), *self.basis.shape))
        for j, own in enumerate(self.parts):
            gradient[:, own] = (weights * rows.score[j]) @ self.columns[j]
            for k, other in enumerate(self.parts[: j + 1]):
                information[:, own, other] = block = self._cross(j, k, weights * rows.information[j][k])
                information[:, other, own] = block.mT
        return Surface(np.vecdot(weights, rows.value), gradient, information)

    def row_scores(self, position: Floats, weights: Floats) -> Floats:
        scores = self.distribution.terms(self.outcome, self.predictors(position)).score
        return np.hstack([(weights * score)[:, None] * self.columns[j] for j, score in enumerate(scores)])

    def roots(self, position: Floats, weights: Floats) -> Floats:
        return information_roots(
            self.distribution.terms(self.outcome, self.predictors(position)), self.designs, weights
        )

    def penalized_surface(self, position: Floats, weights: Floats) -> Surface:
        return self.with_penalty(self.surface(position, weights), self.predictors(position), self.designs, weights)

    @property
    def designs(self) -> list[Floats]:
        """Each predictor's columns among all the parameters (row, parameter), with 0 for those of the others."""
        if len(self.parts) == 1:
            return self.columns
        width = len(self.basis)
        return [
            np.pad(own, ((0, 0), (part.start, width - part.stop)))
            for own, part in zip(self.columns, self.parts, strict=True)
        ]

    def with_penalty(self, plain: Surface, eta: list[Floats], designs: Sequence[Floats], weights: Floats) -> Surface:
        """A batch of surfaces with Firth's penalty on all but a dispersion. `designs` may differ between the fits.

        The penalty's gradient is half the sum over the rows of their variance of eta times their curvature's slope.
        """
        roles, free = self.distribution.roles, np.ones(plain.gradient.shape[1], dtype=bool)
        if "dispersion" in roles:
            free[self.parts[roles.index("dispersion")]] = False
        both = np.outer(free, free)
        value, inverse = half_log_determinant(np.where(both, plain.information, np.eye(len(free))))
        pairs = [(j, k) for j in range(len(roles)) for k in range(j + 1)]
        variances = [(1 + (j != k)) * weights * np.vecdot(designs[j] @ (inverse * both), designs[k]) for j, k in pairs]

        def leverages(predictor: int, shift: float) -> Floats:
            moved = [own + shift * (j == predictor) for j, own in enumerate(eta)]
            curvature = self.distribution.terms(self.outcome, moved).information
            return sum((own * curvature[j][k] for own, (j, k) in zip(variances, pairs, strict=True)), np.zeros(1))

        gradient = plain.gradient.copy()
        for j, design in enumerate(designs):
            slope = (leverages(j, DIFFERENCE_STEP) - leverages(j, -DIFFERENCE_STEP)) / (2 * DIFFERENCE_STEP)
            gradient += (slope[:, None] @ design)[:, 0] / 2
        # The penalty curves about as the rows would if each had its leverage added to its weight.
        added = weights * np.clip(leverages(0, 0), 0, 1)
        roots = information_roots(self.distribution.terms(self.outcome, eta), designs, added)
        roots = roots.reshape(len(gradient), -1, len(free))
        return Surface(plain.value + value, gradient, plain.information + roots.mT @ roots)

    def predictors(self, position: Floats) -> list[Floats]:
        """The linear predictors at a position, or at each of several, with the offset in the first."""
        eta = [
            position[..., part] if role == "dispersion" else position[..., part] @ columns.T
            for role, part, columns in zip(self.distribution.roles, self.parts, self.columns, strict=True)
        ]
        if self.offset is not None:
            eta[0] += self.offset
        return eta

    def _cross(self, j: int, k: int, values: Floats) -> Floats:
        if self.quadratic and len(values) == 1:
            return _least_squares_information(self.columns[0], values)
        j, k = (0 if self.columns[index] is self.columns[0] else index for index in (j, k))
        return self._products.setdefault((j, k), CrossProducts(self.columns[j], self.columns[k]))(values)


def information_roots(rows: RowTerms, designs: Sequence[Floats], weights: Floats) -> Floats:
    """(..., row, root, parameter), as `Likelihood.roots`, by Cholesky's factor of each row's curvature.

    Where a curvature is not positive definite, its diagonal is raised to 0 and its correlations are cut to 1.
    """
    left = [[weights * entry for entry in row] for row in rows.information]
    factor = np.zeros((*np.broadcast_shapes(*(row[0].shape for row in left)), len(left), len(left)))
    for j in range(len(left)):
        factor[..., j, j] = pivot = np.sqrt(np.fmax(left[j][j], 0))
        for k in range(j + 1, len(left)):
            most = np.sqrt(np.fmax(left[k][k], 0))
            factor[..., j, k] = np.clip(np.nan_to_num(left[k][j]) / np.where(pivot > 0, pivot, np.inf), -most, most)
            for m in range(j + 1, k + 1):
                left[k][m] = left[k][m] - factor[..., j, k] * factor[..., j, m]
    if len(designs) == 1:
        return factor * designs[0][..., None, :]
    return factor @ np.stack(np.broadcast_arrays(*designs), axis=-2)


class CrossProducts:
    """left' diag(v) right, for each row v of a matrix (fit, row)."""

    def __init__(self, left: Floats, right: Floats) -> None:
        self.left, self.right = left, right

    def __call__(self, values: Floats) -> Floats:
        if len(values) < 8 or self.left.size * self.right.shape[1] > LARGEST_TABLE:
            return np.stack([(self.left.T * row) @ self.right for row in values])
        products, place = self._table
        return (products @ values.T).T[:, place]

    @cached_property
    def _table(self) -> tuple[Floats, Ints]:
        """Each distinct product of two columns, so that all fits take one matrix product, and where it belongs."""
        left, right = np.ascontiguousarray(self.left.T), np.ascontiguousarray(self.right.T)
        is_formed = np.ones((len(left), len(right)), dtype=bool)
        is_formed = np.tril(is_formed) if self.left is self.right else is_formed
        place, products = is_formed.cumsum().reshape(is_formed.shape) - 1, np.empty((is_formed.sum(), len(self.left)))
        for column, first, count in zip(left, place[:, 0], is_formed.sum(axis=1), strict=True):
            np.multiply(column, right[:count], out=products[first : first + count])
        return products, np.where(is_formed, place, place.T) if self.left is self.right else place


@shareable
def _least_squares_information(columns: Floats, weights: Floats) -> Floats:
    """It is the same at every position, and for every outcome."""
    return CrossProducts(columns, columns)(weights)
