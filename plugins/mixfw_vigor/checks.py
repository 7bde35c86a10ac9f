"""The refusals that need the data."""

import numpy as np

from mixfw.numerics.arrays import Ints
from mixfw.numerics.linear import independent_columns
from mixfw.plugin import InputError, Problem, at_key, listing
from mixfw_vigor.folds import outer_folds, search_of
from mixfw_vigor.learners import Ensemble, KernelLearner
from mixfw_vigor.options import VigorOptions
from mixfw_vigor.training import varying_part
from mixfw_vigor.validation import Search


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
