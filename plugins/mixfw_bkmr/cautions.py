"""What a reader of the results must know."""

from collections.abc import Iterator, Sequence

import numpy as np

from mixfw.plugin import Problem, listing
from mixfw_bkmr.inference import Run
from mixfw_bkmr.priors import Slab
from mixfw_bkmr.readout import Readout

FAR_FROM_ZERO_SDS = 2
# A prior allows only noise where r times the feature's variance passes the second even at this logit of its quantile.
SMOOTH_LOGIT, MOST_ROUGHNESS = -3, 2


def about_run(run: Run, stated_draws: bool) -> Iterator[str]:
    if not run.diagnostics.converged:
        remedy = "Raise `draws`, or leave it unset" if stated_draws else "Set more `draws` and a longer `warmup`"
        yield f"The chains have not converged: {'; '.join(run.diagnostics.failures())}. {remedy}."
    if refused := int(run.draws.out_of_reach.sum()):
        yield (
            f"{refused} of {run.draws.out_of_reach.size:,} proposals were refused because their kernel was too "
            "rough for the memory limit, so the posterior leaves such surfaces out. `knots` avoids that."
        )


def about_missing_intercept(problem: Problem) -> Iterator[str]:
    outcome = problem.outcome.values
    if problem.family == "gaussian" and abs(outcome.mean()) > FAR_FROM_ZERO_SDS * outcome.std(ddof=1):
        yield (
            "With `intercept: false` the surface has to carry the outcome's mean, "
            "which is far from 0, and that moves the PIPs."
        )


def about_raw_units(problem: Problem, slabs: Sequence[Slab]) -> Iterator[str]:
    roughness = problem.feature_matrix.var(axis=0) * [slab.quantile(SMOOTH_LOGIT) for slab in slabs]
    if (rough := np.array(problem.feature_names)[roughness > MOST_ROUGHNESS]).size:
        yield (
            f"In the units of {listing(rough)}, the prior of r allows only surfaces so rough that they look like "
            "noise, so any effect is missed. Remove `standardize: false`, or rescale them."
        )


def about_readout(problem: Problem, readout: Readout) -> Iterator[str]:
    names = np.array(problem.feature_names)
    if (flat := names[np.ptp(readout.at(readout.contrast), axis=0) == 0]).size:
        low, high = readout.contrast
        yield f"The percentiles {low:g} and {high:g} of {listing(flat)} coincide, so `single` is 0 there."
    if readout.new_rows:
        outside = (readout.new_rows[0] < readout.grid[0]) | (readout.new_rows[0] > readout.grid[-1])
        if outside.any():
            yield (
                f"{outside.any(axis=1).sum()} of the rows of `predict` lie outside the fitted range of "
                f"{listing(names[outside.any(axis=0)])}, so their predictions are extrapolations."
            )
