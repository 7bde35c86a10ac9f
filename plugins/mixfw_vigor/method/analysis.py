"""The whole analysis, and the lighter ones that rules and `validate` ask for."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.linear import independent_columns
from mixfw.plugin import Context, InputError, Problem, at_key, listing
from mixfw_vigor.method.folds import outer_folds, search_of
from mixfw_vigor.method.learners import Ensemble, FeatureLearner, KernelLearner
from mixfw_vigor.model.features import ProjectedFeatures
from mixfw_vigor.model.posterior import posteriors
from mixfw_vigor.model.solver import solve
from mixfw_vigor.model.training import (
    Fit,
    Projection,
    Search,
    cross_validate,
    starting_priors,
    train,
    train_part,
    tune,
    varying_part,
)
from mixfw_vigor.options import VigorOptions
from mixfw_vigor.results.tree import Rows, results, validation_results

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


def refuse_unfit(options: VigorOptions, problem: Problem) -> None:
    ensemble = Ensemble.of(options, problem)
    _check_other_rows(ensemble)
    if ensemble.flat:
        _check_fixed(ensemble)
    _check_folds(ensemble)


def _check_other_rows(ensemble: Ensemble) -> None:
    everyone = ensemble.table_rows + ensemble.new_rows
    for learner in ensemble.learners:
        if isinstance(learner, KernelLearner):
            for rows in ensemble.new_rows:
                with at_key("predict"):
                    learner.file.places(rows)
            with at_key(*learner.stated.place, "kernel"):
                learner.file.refuse_unless_covariance(everyone)
        elif learner.stated.options.coding == "dominance":
            for rows in everyone:
                with at_key(*learner.stated.place, "coding"):
                    learner.on(rows)


def _check_fixed(ensemble: Ensemble) -> None:
    problem, terms, place = ensemble.training, ensemble.terms, (*ensemble.flat[-1].stated.place, "model")
    if len(terms) >= problem.n_rows:
        raise InputError(
            f"the model fixed and the covariates take {len(terms)} coefficients, too many for {problem.n_rows} rows. "
            "Give it fewer features, or choose a model with a prior.",
            *place,
        )
    fixed = ensemble.fixed(problem)
    if len(later := np.delete(terms, independent_columns(fixed))):
        raise InputError(
            f"{listing(later)} is collinear with the covariates and the fixed features before it. "
            "Remove it, or choose a model with a prior.",
            *place,
        )
    if varying_part(np.linalg.qr(fixed)[0], problem.outcome.values) is None:
        raise InputError(
            f"the fixed features give {problem.outcome.name} exactly. Remove those that restate it.", *place
        )


def _check_folds(ensemble: Ensemble) -> None:
    options, problem, search = ensemble.options, ensemble.training, search_of(ensemble)
    everyone = np.arange(problem.n_rows)
    if isinstance(options.cv, int):
        _refuse_more_folds_than_rows(options.cv, problem.n_rows, "cv")
    _check_tuning(search, everyone, len(ensemble.terms))
    for fold in outer_folds(options, problem, np.random.default_rng(0), lambda _: None):
        _refuse_small_training_set(problem.n_rows - len(fold.observed), len(ensemble.terms), "cv")
        if len(search.settings) > 1:
            _check_tuning(search, np.delete(everyone, fold.observed), len(ensemble.terms))


def _check_tuning(search: Search, rows: Ints, terms: int) -> None:
    if len(search.settings) == 1:
        return
    if isinstance(search.folds, int):
        _refuse_more_folds_than_rows(search.folds, len(rows), "tune_folds")
        largest = -(-len(rows) // search.folds)
    else:
        largest = int(np.bincount(search.folds[rows]).max())
    _refuse_small_training_set(len(rows) - largest, terms, "tune_folds")


def _refuse_more_folds_than_rows(folds: int, rows: int, option: str) -> None:
    if folds > rows:
        raise InputError(f"`{option}` asks for {folds} folds of {rows} rows. Ask for fewer.", option)


def _refuse_small_training_set(rows: int, terms: int, option: str) -> None:
    if rows <= terms:
        raise InputError(
            f"a fold of `{option}` leaves {rows} rows to train on, too few for {terms} fixed effects and the noise. "
            "Use more and smaller folds.",
            option,
        )
