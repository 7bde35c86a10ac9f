"""Sampling weights, survey designs, and counts whose variance the model does not know.

The weighted likelihood is no likelihood: it claims more information than the sample holds. So it is tempered by the
design effect, which keeps the inclusion probabilities honest, and the estimates take their variance from a sandwich.
"""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regression import jackknife_of
from mixfw_bkmr.model.kernel import solve
from mixfw_bkmr.model.posterior import KernelBasis, NormalFit


def design_effect(fit: NormalFit) -> float:
    """How many times the design's variance of h exceeds the model's, as it is tempered so far.

    It is trace(A⁻¹J) / (sigma2 trace(A⁻¹G)) over the basis functions with the covariates projected out, where G is
    their information, A adds the prior's precision, and J is the design's covariance of their scores. This is the
    first-order correction of Rao and Scott (1984), with each direction counted as far as the data determine it.
    """
    n_terms, root = len(fit.model.covariates), np.tril(fit.root)
    observed = np.square((_errors(fit) @ root)[:, n_terms:]).sum()
    expected = np.trace(solve(root, solve(root, fit.gram).T)[n_terms:, n_terms:])
    sigma2 = fit.sum_squares / (2 * fit.model.noise_shape) if fit.model.outcome.is_gaussian else 1
    return float(observed / (sigma2 * expected)) if expected > 1e-6 else 1.0


def sandwich_draws(fit: NormalFit, pairs: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Antithetic pairs of the functions' weights (draw, function) about their posterior mean, and sigma.

    The posterior covariance A⁻¹ is the sum of the noise's part A⁻¹ G A⁻¹ and the prior's part A⁻¹ (A - G) A⁻¹. Here
    the design's sandwich A⁻¹ J A⁻¹ takes the place of the first, with Student's t on the design's degrees of freedom.
    """
    assert fit.model.sampling
    errors, df, sigma = _errors(fit), fit.model.sampling.df(), fit.draw(pairs, rng)[1]
    noise = rng.standard_normal((pairs, len(errors))) @ errors
    if np.isfinite(df):
        noise /= np.sqrt(rng.chisquare(df, size=(pairs, 1)) / df)
    prior_root = np.linalg.cholesky(fit.basis.precision)
    pull = np.zeros((len(fit.root), pairs))
    pull[len(fit.model.covariates) :] = prior_root @ rng.standard_normal((len(prior_root), pairs)) * sigma[:pairs]
    noise += solve(fit.root, solve(fit.root, pull), transposed=True).T
    return fit.mean + np.concatenate([noise, -noise]), sigma


def _errors(fit: NormalFit) -> Floats:
    """(unit, function): what each sampled unit adds to the error of the weights."""
    model, sampling = fit.model, fit.model.sampling
    assert sampling
    if isinstance(fit.basis, KernelBasis):
        columns = fit.basis.functions.T.astype(float, copy=False)
    else:
        columns = np.concatenate([model.covariates, fit.basis.at(model.points)]).T
    scores, roots = model.outcome.influence(columns, columns @ fit.mean, fit.nuisance)
    inverse = solve(fit.root, solve(fit.root, np.eye(len(fit.root))), transposed=True)
    if sampling.jackknife:
        jackknife = jackknife_of(roots[:, None], inverse, sampling.units, sampling.weights)
        return jackknife.deviations(sampling.deviations(scores))
    return sampling.deviations(scores) @ inverse
