"""The whole analysis, and the lighter ones that rules and `validate` ask for."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.plugin import Context, Problem, listing
from mixfw_vigor.features import ProjectedFeatures
from mixfw_vigor.folds import outer_folds, search_of
from mixfw_vigor.labels import Rows, results, validation_results
from mixfw_vigor.learners import Ensemble, FeatureLearner, KernelLearner
from mixfw_vigor.options import VigorOptions
from mixfw_vigor.posterior import posteriors
from mixfw_vigor.solver import solve
from mixfw_vigor.training import Fit, Projection, starting_priors, train
from mixfw_vigor.validation import cross_validate, train_part, tune

ROUGH_TOL = 0.03
ROUGH_SWEEPS = 50
SHOWN_NAMES = 5


def analyse(options: VigorOptions, problem: Problem, ctx: Context) -> xr.DataTree:
    ensemble = Ensemble.of(options, problem)
    rows, search = Rows.of(ensemble), search_of(ensemble)
    choice = tune(rows.observed, search, ctx)
    folds = outer_folds(options, problem, ctx.rng("folds"), ctx.warn)
    validation = {}
    if folds:
        tested = cross_validate(rows.observed, rows.unobserved, search, folds, ctx)
        validation = validation_results(rows, folds, tested)
    fit = train(Projection.of(rows.observed), search.settings[choice.best], search.effort, ctx)
    for message in (*options.idle_options(), *_cautions(ensemble, fit)):
        ctx.warn(message)
    return results(rows, fit, choice, validation)


def predict(options: VigorOptions, training: Problem, held_out: Problem, ctx: Context) -> Floats:
    ensemble = Ensemble.of(options, training)
    fit, _ = train_part(ensemble.sample(training), search_of(ensemble), ctx)
    return fit.predict(ensemble.sample(held_out))


def rough_statistics(options: VigorOptions, problem: Problem, ctx: Context) -> Floats:
    """From one loosely converged start, with the first set of hyperparameters."""
    if not (lead := options.lead()):
        return np.full(len(problem.features), np.nan)
    ensemble = Ensemble.of(options, problem)
    projection = Projection.of(ensemble.sample(problem))
    priors = starting_priors(projection.regression, ensemble.settings[0], wide=False)
    solution = solve(projection.regression, priors, ROUGH_TOL, ROUGH_SWEEPS, ctx.rng())
    return posteriors(ensemble, Fit(projection, solution, np.empty(0)))[lead.name].statistic()


def _cautions(ensemble: Ensemble, fit: Fit) -> Iterator[str]:
    if not fit.solution.converged:
        yield f"The fit had not converged after {ensemble.options.max_iter} sweeps. Raise `max_iter`."
    for learner in ensemble.learners:
        if isinstance(learner, KernelLearner):
            if unused := learner.file.unused(ensemble.table_rows + ensemble.new_rows):
                shown = listing(unused, SHOWN_NAMES)
                yield f"The kernel {learner.file.source} has ids that match no row used ({len(unused)}): {shown}."
        elif len(constant := np.delete(np.arange(len(learner.block)), learner.features.columns)):
            shown = _named(learner, constant)
            yield f"The learner {learner.stated.name} set aside constant features ({len(constant)}): {shown}."
    designs, beliefs = fit.projection.regression.designs, fit.solution.state.beliefs
    for learner, design, belief in zip(ensemble.shrunk, designs, beliefs, strict=True):
        name = learner.stated.name
        if isinstance(learner, FeatureLearner) and isinstance(design, ProjectedFeatures) and not design.squares.all():
            repeated = _named(learner, learner.features.columns[design.squares == 0])
            yield f"The fixed effects give {repeated} exactly, so the learner {name} can find no effect there."
        if belief.prior.kappa == 1:
            yield f"With `kappa: 1`, every pip of the learner {name} is 1 by assumption, whatever the data."


def _named(learner: FeatureLearner, columns: Ints) -> str:
    return listing((learner.block.names[column] for column in columns), SHOWN_NAMES)
