"""The model, and the posterior of h and beta given one state.

    eta = h + X beta + u,    h ~ N(0, sigma2 lambda_h K),    u ~ N(0, sigma2 lambda_cluster) for each cluster

sigma2 is a Gaussian outcome's residual variance, and otherwise 1 (Bobb and others, 2015). Given a state, h is a
weighted sum of basis functions. Arrays over *functions* hold the covariates first, and then those of the basis.

A `cost` is about the seconds that a step takes. Tuning goes by costs and not by a clock, so that a seed fixes the
results.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import Design
from mixfw_bkmr.model.kernel import Anchors, cholesky, log_product, pivoted_factor, solve
from mixfw_bkmr.model.outcomes import IndependentRows, Outcome, Quadratic, theta_log_prior
from mixfw_bkmr.model.priors import LOWEST_LOG_LAMBDA, GammaDistribution, KernelPrior
from mixfw_bkmr.model.series import MOST_TERMS_IN_STATE, Dictionary, Series
from mixfw_bkmr.model.sweeps import prior_precision

# The factor of K ends where the data could notice so little of what it leaves out, as lambda_h trace(W (K - L'L)).
# The tolerance is interpolated between these numbers of rows. The log likelihood then errs by about 0.04.
TOLERANCE_ROWS, TOLERANCES = (100, 300, 500, 1000, 5000), (0.02, 0.1, 0.6, 0.8, 2)
MOST_RANK, FACTOR_CELLS = 2500, 60_000_000
# Above so many rows, a series stands in for the factor. Its terms end where the data could notice so little of one.
MANY_ROWS, FINEST_TERM = 20_000, 0.003
# In single precision: the rounding error in K's trace for each row, and the largest feature value that keeps to it.
SINGLE_ERROR_PER_ROW, LARGEST_SINGLE_VALUE = 2e-6, 1e3
# The share of the tolerance that rounding may take.
ROUNDING_SHARE = 0.25
# The draws that correct the quadratic take about so many cells, within these numbers of antithetic pairs.
CORRECTION_CELLS, CORRECTION_PAIRS = 6000, (2, 8)
DRAWS_PER_RESAMPLED = 3


class KernelBasis(NamedTuple):
    """h = L'w with w ~ N(0, sigma2 lambda_h I), where K ~ L'L. `functions` is (function, row)."""

    functions: Floats
    anchors: Anchors
    lambda_h: float
    left_out: float
    """lambda_h trace(W (K - L'L))"""

    @property
    def precision(self) -> Floats:
        """The prior precision of the basis functions' weights."""
        return np.eye(len(self.anchors.root)) / self.lambda_h

    @property
    def half_log_det(self) -> float:
        """Of the inverse of `precision`."""
        return len(self.anchors.root) * log(self.lambda_h) / 2

    @property
    def cost(self) -> float:
        """That of making the basis and one likelihood with it."""
        size, rows = self.functions.shape
        return 4e-4 + 1e-9 * size * (rows * (3 + size / 40) * self.functions.itemsize / 4 + size**2 / 80)

    def at(self, points: Floats) -> Floats:
        """The basis functions at the points (feature, point)."""
        return self.anchors.loadings(points)

    def predictors(self, weights: Floats) -> Floats:
        """(draw, row): h + X beta, for the functions' weights (draw, function)."""
        return (weights.astype(self.functions.dtype) @ self.functions).astype(float, copy=False)


class SeriesBasis(NamedTuple):
    """h as a sum of the terms `used` of a dictionary. Its other fields mean what those of `KernelBasis` do."""

    dictionary: Dictionary
    used: Ints
    precision: Floats
    half_log_det: float
    left_out: float = 0.0

    @property
    def cost(self) -> float:
        """That of making the basis and one likelihood with it."""
        return 1e-3 + 1e-9 * len(self.used) ** 2 * (15 + len(self.used) / 80)

    def at(self, points: Floats) -> Floats:
        """The basis functions at the points (feature, point)."""
        return self.dictionary.at(points, self.used)


Basis = KernelBasis | SeriesBasis


@dataclass(frozen=True)
class BkmrModel:
    """The data and the priors, which together state the posterior, and what warm-up has worked out from them."""

    points: Floats
    """The features (feature, row), in the kernel's units."""
    covariates: Floats
    """(term, row): orthogonal, with a mean square of 1."""
    outcome: Outcome
    prior: KernelPrior
    precision_prior: tuple[float, float]
    """The gamma shape and rate of 1 / sigma2."""
    quadratic: Quadratic
    """Close to the outcome's log likelihood, given any random intercepts."""
    clusters: Ints | None = None
    """Each row's cluster, counted from 0, if rows share random intercepts."""
    cluster_prior: GammaDistribution = GammaDistribution(10, 10)  # noqa: RUF009 (it is frozen)
    knots: Floats | None = None
    """(feature, knot), if the kernel is replaced by a predictive process."""
    sampling: Design | None = None
    """The design, if it and not the model is to give the estimates' variances."""
    design_effect: float = 1.0
    """The factor by which the outcome's weights have been divided."""
    series: Series | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.points.shape[1]

    @property
    def has_nuisance(self) -> bool:
        """Whether there is a dispersion, or a variance of random intercepts."""
        return self.clusters is not None or self.outcome.has_dispersion

    @property
    def is_series(self) -> bool:
        """Whether the rows are so many that the series is the model, and no step reads them."""
        return self.n_rows > MANY_ROWS and not self.has_nuisance and self.knots is None

    @cached_property
    def information(self) -> float:
        """The rows' total curvature: for a Gaussian outcome, their number."""
        return float(self.quadratic.curvature.sum())

    @cached_property
    def gentle_logits(self) -> Floats:
        """For each slot, the logit of an r that gives a gentle curve."""
        return np.array([slot.gentle_logit(self.points) for slot in self.prior.slots])

    @property
    def noise_shape(self) -> float:
        """The shape of the gamma posterior of 1 / sigma2, or 0 where sigma2 is 1."""
        residual_df = (self.outcome.n_free - len(self.covariates)) / self.design_effect
        return self.precision_prior[0] + residual_df / 2 if self.outcome.is_gaussian else 0.0

    @cached_property
    def tolerance(self) -> float:
        """The most that a factor may leave out."""
        return float(np.interp(self.n_rows, TOLERANCE_ROWS, TOLERANCES))

    def nuisance_log_prior(self, nuisance: float) -> float:
        """Up to a constant."""
        if self.clusters is None:
            return theta_log_prior(nuisance)
        return self.cluster_prior.log_density_of_log(nuisance) if nuisance > LOWEST_LOG_LAMBDA else -inf

    def quadratic_at(self, nuisance: float) -> Quadratic:
        """The quadratic with any random intercepts integrated out."""
        return self.quadratic if self.clusters is None else self.quadratic.absorbing(self.clusters, exp(-nuisance))

    def log_likelihood(self, eta: Floats, nuisance: float) -> Floats:
        """That of an outcome which is not Gaussian, at each of the predictors h + X beta (draw, row)."""
        if self.clusters is None:
            return self.outcome.log_likelihood(eta, nuisance)
        assert isinstance(self.outcome, IndependentRows)
        by_node = self.outcome.integrated(eta, self.clusters, nuisance, self.quadratic)[1]
        highest = by_node.max(axis=0)
        return np.sum(highest + np.log(np.exp(by_node - highest).sum(axis=0)), axis=1)

    def draw_intercepts(self, eta: Floats, sigma: Floats, nuisance: float, rng: np.random.Generator) -> Floats:
        """(draw, row): each row's random intercept given h + X beta, or 0."""
        if self.clusters is None:
            return np.zeros((len(eta), 1))
        if self.outcome.is_gaussian:
            mean, sd = self.quadratic.intercepts(self.clusters, exp(-nuisance), eta)
            return rng.normal(mean, np.outer(sigma, sd))[:, self.clusters]
        assert isinstance(self.outcome, IndependentRows)
        nodes, by_node = self.outcome.integrated(eta, self.clusters, nuisance, self.quadratic)
        chosen = np.argmax(by_node + rng.gumbel(size=by_node.shape), axis=0)
        return np.take_along_axis(nodes, chosen[None], axis=0)[0][:, self.clusters]

    def basis(self, state: Floats) -> Basis:
        """The basis of h in a state."""
        if not self.is_series:
            return self.factor(*self.prior.parameters(state), self.tolerance, highest_rank(self.n_rows))
        assert self.series
        dictionary, least = self.series.dictionary, FINEST_TERM / self.information
        used, lower, half_log_det = prior_precision(
            dictionary.axes.covariances, dictionary.tree, state, least, MOST_TERMS_IN_STATE
        )
        return SeriesBasis(dictionary, used, (lower + np.tril(lower, -1).T)[:-1, :-1], half_log_det)

    def factor(self, r: Floats, lambda_h: float, tolerance: float, most: int) -> KernelBasis:
        """The basis from the knots, or else from a pivoted Cholesky factor of at most `most` rows.

        The factor has single precision where that is enough.
        """
        if self.knots is not None:
            anchors = Anchors.on_knots(self.knots, r)
            return KernelBasis(np.concatenate([self.covariates, anchors.loadings(self.points)]), anchors, lambda_h, 0)
        rounding = SINGLE_ERROR_PER_ROW * self.information * lambda_h
        points = self._single_points if rounding < tolerance * ROUNDING_SHARE else self.points
        scale = lambda_h * self.information / self.n_rows
        n_terms, functions = len(self.covariates), np.empty((len(self.covariates) + most, self.n_rows), points.dtype)
        functions[:n_terms] = self.covariates
        factor = pivoted_factor(points, r, tolerance / scale, functions[n_terms:])
        return KernelBasis(functions[: n_terms + len(factor.rows)], factor.anchors, lambda_h, scale * factor.shortfall)

    @cached_property
    def _single_points(self) -> Floats:
        return self.points.astype(np.float32) if np.abs(self.points).max() < LARGEST_SINGLE_VALUE else self.points


def highest_rank(n_rows: int) -> int:
    """The highest rank that memory and time allow a factor of so many rows."""
    return min(n_rows, MOST_RANK, FACTOR_CELLS // n_rows)


class NormalFit:
    """The normal posterior of the functions' weights under the model's quadratic, given a basis and the nuisance.

    Attributes:
        gram: F H F', for the functions F.
        root: The Cholesky factor of the weights' posterior precision A, which is `gram` plus the prior's.
        sum_squares: What the weights' posterior mean leaves of the quadratic's squares, with the prior's penalty.
        log_likelihood: Under the quadratic, with the weights and sigma2 integrated out, up to a constant.
    """

    def __init__(self, model: BkmrModel, basis: Basis, nuisance: float) -> None:
        self.model, self.basis, self.nuisance = model, basis, nuisance
        self._quadratic = quadratic = model.quadratic_at(nuisance)
        n_terms = len(model.covariates)
        if isinstance(basis, KernelBasis):
            self.gram = quadratic.gram(basis.functions)
            self._linear = (basis.functions @ quadratic.linear.astype(basis.functions.dtype)).astype(float)
        else:
            assert model.series
            functions = np.append(np.arange(n_terms), n_terms + basis.used)
            self.gram, self._linear = model.series.gram[np.ix_(functions, functions)], model.series.linear[functions]
        precision = self.gram.copy()
        precision[n_terms:, n_terms:] += basis.precision
        self.root = cholesky(precision)
        self._whitened = solve(self.root, self._linear)
        self.sum_squares = quadratic.squares - float(self._whitened @ self._whitened)
        misfit = model.noise_shape * log(self._noise_rate) if model.outcome.is_gaussian else self.sum_squares / 2
        self.log_likelihood = -quadratic.half_log_det - basis.half_log_det - log_product(self.root.diagonal()) - misfit

    @property
    def mean(self) -> Floats:
        """The weights' posterior mean."""
        return solve(self.root, self._whitened, transposed=True)

    def draw(self, pairs: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Antithetic pairs of draws: the weights (draw, function), and sigma."""
        sigma = np.ones(pairs)
        if self.model.outcome.is_gaussian:
            sigma = np.sqrt(self._noise_rate / rng.gamma(self.model.noise_shape, size=pairs))
        noise = sigma * rng.standard_normal((len(self.root), pairs))
        whitened = self._whitened[:, None] + np.concatenate([noise, -noise], axis=1)
        return solve(self.root, whitened, transposed=True, overwrite=True).T, np.concatenate([sigma, sigma])

    def log_corrections(self, weights: Floats) -> Floats:
        """The outcome's own log likelihood less the quadratic, at each draw of the weights."""
        assert isinstance(self.basis, KernelBasis)
        eta = self.basis.predictors(weights)
        squares = self._quadratic.squares + np.vecdot(weights @ self.gram - 2 * self._linear, weights)
        with np.errstate(all="ignore"):  # a draw far out may overflow, and then counts for nothing
            exact = self.model.log_likelihood(eta, self.nuisance)
        return np.where(np.isfinite(exact), exact, -1e300) + self._quadratic.half_log_det + squares / 2

    @property
    def _noise_rate(self) -> float:
        return self.model.precision_prior[1] + max(self.sum_squares, 0) / 2


class ConditionalPosterior:
    """The posterior of the functions' weights under the outcome's own likelihood.

    For a Gaussian outcome, or very many rows, that is the normal fit. Otherwise the normal fit is corrected by
    importance sampling. The likelihood's estimate is unbiased, so a Metropolis chain that keeps it with the state has
    the exact posterior (Andrieu and Roberts, 2009).

    Attributes:
        log_likelihood: Of the state and the nuisance, up to a constant.
    """

    def __init__(self, fit: NormalFit, rng: np.random.Generator, wanted: int = 0) -> None:
        """`wanted` is the number of draws that will be asked for, if more than one."""
        self.fit, self.log_likelihood, self._shares = fit, fit.log_likelihood, None
        if not fit.model.outcome.is_gaussian and isinstance(fit.basis, KernelBasis):
            pairs = min(max(CORRECTION_CELLS // fit.model.n_rows, CORRECTION_PAIRS[0]), CORRECTION_PAIRS[1])
            self._weights = fit.draw(max(pairs, DRAWS_PER_RESAMPLED * wanted // 2), rng)[0]
            corrections = fit.log_corrections(self._weights)
            ratios = np.exp(corrections - corrections.max())
            self.log_likelihood += corrections.max() + log(ratios.mean())
            self._shares = ratios / ratios.sum()

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The weights (draw, function), and sigma."""
        if self._shares is None:
            weights, sigma = self.fit.draw((count + 1) // 2, rng)
            return weights[:count], sigma[:count]
        chosen = np.searchsorted(self._shares.cumsum()[:-1], (np.arange(count) + rng.random()) / count)
        return self._weights[chosen], np.ones(count)
