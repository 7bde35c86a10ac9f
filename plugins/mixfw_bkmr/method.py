"""The method's options, refusals and warnings."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import Field

from mixfw.plugin import Capabilities, Context, InputError, Method, Plot, Problem, listing
from mixfw_bkmr import plots
from mixfw_bkmr.convergence import Diagnostics, diagnose
from mixfw_bkmr.inference import run_chains, summarise
from mixfw_bkmr.labels import labelled
from mixfw_bkmr.landmarks import CONTRAST, LEVELS, Landmarks
from mixfw_bkmr.likelihood import Data
from mixfw_bkmr.priors import SIGMA2_RATE, SIGMA2_SHAPE, Prior
from mixfw_bkmr.sampler import Draws, Model


class Bkmr(Method):
    """Bayesian kernel machine regression: a flexible exposure-response surface, with variable selection."""

    use = "bkmr"

    intercept: bool = True
    """Without one, as R's bkmr is usually called, the surface has to carry the outcome's mean."""
    standardize: bool = True
    """Centre each feature and divide it by its standard deviation, so that its unit cannot matter."""
    chains: int = Field(default=4, ge=1, le=64)
    """The number of Markov chains."""
    draws: Annotated[int, Field(ge=10, le=1_000_000)] | None = None
    """Draws per chain. Default: as many as `precision` needs."""
    warmup: int = Field(default=150, ge=10, le=1_000_000)
    """Iterations per chain that tune the sampler and are not kept."""
    precision: float = Field(default=0.01, gt=0, le=0.2)
    """The Monte Carlo error of the PIPs at which sampling stops. The other criteria loosen with it."""

    def capabilities(self) -> Capabilities:
        return Capabilities("probability")

    def default_rule(self) -> dict[str, Any]:
        return {"use": "fixed", "threshold": 0.5}

    def check(self, problem: Problem) -> None:
        if problem.n_rows <= len(problem.terms) + 2:
            raise InputError(
                f"{problem.n_rows} rows are too few for {len(problem.terms)} coefficients and a surface. "
                "Use fewer covariates."
            )

    def fit(self, problem: Problem, ctx: Context) -> xr.DataTree:
        landmarks = Landmarks(problem.feature_matrix, self.standardize)
        first_term = 0 if self.intercept else 1
        points = landmarks.scaled(problem.feature_matrix)
        data = Data.of(points, problem.design[:, first_term:], problem.outcome.values, SIGMA2_SHAPE, SIGMA2_RATE)
        model = Model(data, Prior(len(problem.features)), landmarks.watched())
        draws, diagnostics = run_chains(model, self.chains, self.warmup, self.draws, self._diagnose, ctx)
        laws = summarise(model, draws, landmarks.contrasts(), ctx)
        for message in self._warnings(problem, landmarks, diagnostics):
            ctx.warn(message)
        return labelled(problem, problem.terms[first_term:], landmarks, draws, diagnostics, laws)

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        posterior = result["posterior"]
        yield (
            f"{posterior.sizes['chain']} chains of {posterior.sizes['draw']:,} draws "
            f"{'converged' if result['converged'] else 'DID NOT CONVERGE'}: R-hat is at most "
            f"{float(result['rhat'].max()):.3f}, and the PIPs' Monte Carlo error at most "
            f"{float(result['pip_mcse'].max()):.3f}."
        )
        yield f"The probability that no feature matters is {float(result['p_empty']):.2f}."

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        yield from plots.all_plots(result)

    def _diagnose(self, draws: Draws) -> Diagnostics:
        overall = {f"overall[{level}]": draws.watched[..., index] for index, level in enumerate(LEVELS)}
        parameters = {"lambda_h": draws.lambda_h, "sigma2": draws.sigma2, **overall}
        return diagnose(parameters, (draws.r > 0).astype(float), self.precision)

    def _warnings(self, problem: Problem, landmarks: Landmarks, diagnostics: Diagnostics) -> Iterator[str]:
        if not diagnostics.converged:
            remedy = "Raise `draws`, or leave it unset" if self.draws else "Set more `draws` and a longer `warmup`"
            yield f"The chains have not converged: {'; '.join(diagnostics.failures())}. {remedy}."
        outcome = problem.outcome.values
        if not self.intercept and abs(outcome.mean()) > 2 * outcome.std(ddof=1):
            yield (
                "With `intercept: false` the surface has to carry the outcome's mean, "
                "which is far from 0, and that moves the PIPs."
            )
        if (flat := np.array(problem.feature_names)[np.ptp(landmarks.at(CONTRAST), axis=0) == 0]).size:
            yield f"The 25th and 75th percentiles of {listing(flat)} coincide, so `single` is 0 there."
