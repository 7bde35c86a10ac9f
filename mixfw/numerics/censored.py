"""Normal regression of values of which some are known only to lie under a limit (Tobin, 1958)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.newton import Surface, maximise
from mixfw.numerics.ranks import standardised

SLOPE_PRIOR_SD = 2.5
"""In residual SDs for one SD of a predictor. It keeps a fit finite where all the rows of a level are censored."""


class Normals(NamedTuple):
    """A normal distribution for each row."""

    means: Floats
    sds: Floats

    def moments_under(self, limits: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of each, given that it lies under its limit."""
        z = (limits - self.means) / self.sds
        ratio = np.exp(_log_density(z) - special.log_ndtr(z))
        return self.means - self.sds * ratio, self.sds**2 * np.maximum(1 - ratio * (z + ratio), 1e-6)

    def slices_under(self, limits: Floats, count: int) -> Floats:
        """(row, slice): the means of `count` equally likely slices of each distribution under its limit.

        A standard normal has the mean (φ(a) - φ(b)) / (Φ(b) - Φ(a)) between a and b. The mean of a row's slices is
        exactly its expected value under the limit.
        """
        log_mass = special.log_ndtr((limits - self.means) / self.sds)[:, None]
        upper_ends = special.ndtri_exp(log_mass + np.log(np.arange(1, count + 1) / count))
        densities = np.exp(_log_density(upper_ends) - log_mass)
        return self.means[:, None] - self.sds[:, None] * count * np.diff(densities, prepend=0)

    def draw_under(self, limits: Floats, rng: np.random.Generator) -> Floats:
        """One draw for each row, given that it lies under its limit. A limit may be infinite."""
        log_mass = special.log_ndtr((limits - self.means) / self.sds)
        return self.means + self.sds * special.ndtri_exp(log_mass - rng.exponential(size=len(limits)))


@dataclass(frozen=True)
class CensoredFit:
    """A fit of y = a + x'b + s e, in Olsen's (1978) parameters (a/s, b/s, 1/s), in which the likelihood is concave.

    The parameters are those of y less `centre`, over `spread`.
    """

    parameters: Floats
    centre: float
    spread: float

    def predict(self, predictors: Floats) -> Normals:
        """The distribution of y in each of these rows, before it is known whether y is censored."""
        sd = float(self.spread / self.parameters[-1])
        return Normals(
            self.centre + sd * (self.parameters[0] + predictors @ self.parameters[1:-1]), np.full(len(predictors), sd)
        )


class CensoredRegression:
    """`values` holds the limit in the rows that are `under` it. The predictors (row, term) should be standardised."""

    def __init__(self, predictors: Floats, values: Floats, under: Bools, weights: Floats) -> None:
        self.centre, self.spread = float(values.mean()), float(values.std())
        # The parameters times a row of this matrix give the row's standardised residual.
        self.matrix = np.column_stack([-np.ones(len(values)), -predictors, (values - self.centre) / self.spread])
        self.under, self.weights = under, weights / weights.mean()
        self.prior_precision = np.r_[0, np.full(predictors.shape[1], SLOPE_PRIOR_SD**-2), 0]

    def fit(self) -> CensoredFit:
        """The maximum of the likelihood, under a weak normal prior on the slopes."""
        start = np.eye(1, self.matrix.shape[1], self.matrix.shape[1] - 1)
        parameters = maximise(self._surface, start).position[0]
        if np.isnan(parameters).any():
            raise np.linalg.LinAlgError("the censored regression has no maximum")
        return CensoredFit(parameters, self.centre, self.spread)

    def draw(self, rng: np.random.Generator) -> CensoredFit:
        """Parameters from the normal approximation to their posterior, in which log(1/s) is normal."""
        best = self.fit().parameters
        root = np.linalg.cholesky(self._surface(best[None]).information[0])
        step = np.linalg.solve(root.T, rng.normal(size=len(best)))
        drawn = np.r_[best[:-1] + step[:-1], best[-1] * np.exp(step[-1] / best[-1])]
        return CensoredFit(drawn, self.centre, self.spread)

    def _surface(self, position: Floats) -> Surface:
        """A seen row adds log(1/s) - u²/2 to the log likelihood, and a censored row log Φ(u), with u its residual."""
        parameters, under, weights = position[0], self.under, self.weights
        residuals, seen, precision = self.matrix @ parameters, weights[~under].sum(), parameters[-1]
        terms, slopes, curvatures = -(residuals**2) / 2, -residuals, np.ones(len(residuals))
        terms[under] = special.log_ndtr(residuals[under])
        slopes[under] = np.exp(_log_density(residuals[under]) - terms[under])
        curvatures[under] = slopes[under] * (slopes[under] + residuals[under])

        value = weights @ terms + seen * np.log(precision) - self.prior_precision @ parameters**2 / 2
        gradient = (weights * slopes) @ self.matrix - self.prior_precision * parameters
        scaled = self.matrix * np.sqrt(weights * curvatures)[:, None]
        information = scaled.T @ scaled + np.diag(self.prior_precision)
        gradient[-1] += seen / precision
        information[-1, -1] += seen / precision**2
        return Surface(np.array([value]), gradient[None], information[None])


def strongest_predictors(candidates: Floats, target: Floats, most: int, allowed: Bools) -> Ints:
    """The places of the `allowed` among standardised candidates (row, column), if they are `most` or fewer.

    Otherwise the most correlated with the target, of those whose z is beyond what chance gives: √(2 log candidates).
    """
    if (count := allowed.sum()) <= most:
        return np.flatnonzero(allowed)
    z = np.abs(standardised(target) @ candidates) / np.sqrt(len(target))
    clear = np.flatnonzero(allowed & (z > np.sqrt(2 * np.log(count))))
    return clear[np.argsort(-z[clear], kind="stable")[:most]]


def _log_density(z: Floats) -> Floats:
    return -(z**2 + np.log(2 * np.pi)) / 2
