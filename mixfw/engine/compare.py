"""The group `comparison`: the methods' results side by side, and their prediction errors on common folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import FitError
from mixfw.base.wording import listing
from mixfw.data.prepare.prepared import Prepared
from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.regression import GlmRegression
from mixfw.plan import OutcomePlan
from mixfw.plugin.blocks import Block, Column
from mixfw.plugin.context import Context
from mixfw.plugin.declarations import tie_breaks
from mixfw.plugin.problem import Problem
from mixfw.plugin.results import JOINT_PERCENTILES, JOINT_VARIABLES, MEANINGS, Variables, caveats_of, variable

FIRST_FEW, BEST_OF_EACH = 20, 5
SHRINKAGE = 1e-6
"""Of the baseline's outcome toward its mean, so that a level with no event in a fold still has an estimate."""

Predictor = Callable[[Problem, Problem, Context], Floats | None]


def compare(results: Mapping[str, xr.Dataset], truth: xr.Dataset | None = None) -> xr.Dataset:
    """The group `comparison`, from each method's result by its name. With `truth` it counts hits and misses."""
    fitted = [result.variables for result in results.values()]
    by_feature = {
        name: variable(("model", "feature"), [result[name].values for result in fitted], MEANINGS[name])
        for name in ("score", "sign", "selected", "signal")
    }
    rank = pd.DataFrame(by_feature["score"].values).rank(axis=1, ascending=False, method="min").to_numpy(copy=True)
    for own, result in zip(rank, results.values(), strict=True):
        if np.count_nonzero(is_first := own == 1) > 1:
            own[is_first] = pd.Series(tie_breaks(result)[is_first]).rank(ascending=False, method="min")
    variables = {
        **by_feature,
        "rank": variable(("model", "feature"), rank, "rank of the score within its model; 1 is strongest"),
        "votes": variable("feature", by_feature["selected"].values.sum(axis=0), "models that selected the feature"),
    }
    absent = np.full(len(JOINT_PERCENTILES), np.nan)
    for name in JOINT_VARIABLES:
        values = [result[name].values if name in result else absent for result in fitted]
        variables[name] = variable(("model", "percentile"), values, MEANINGS[name])
    if truth is not None:
        variables |= _hits_and_misses(by_feature["selected"].values, truth["truth"].values)
    coords = {
        "model": list(results),
        "feature": fitted[0]["feature"].values,
        "percentile": list(JOINT_PERCENTILES),
        "kind": ("model", [result["score"].attrs["kind"] for result in fitted]),
        "caveats": ("model", [", ".join(caveats_of(result)) for result in results.values()]),
        "scale": ("model", [result["joint"].attrs["scale"] if "joint" in result else "" for result in fitted]),
    }
    return xr.Dataset(variables, coords)


def _hits_and_misses(selected: Bools, acts: Bools) -> Variables:
    return {
        "true_positives": variable("model", (selected & acts).sum(axis=1), "selected features that act"),
        "false_positives": variable("model", (selected & ~acts).sum(axis=1), "selected features that do not act"),
        "false_negatives": variable("model", (~selected & acts).sum(axis=1), "features that act and were not selected"),
    }


def strongest_features(comparison: xr.Dataset, truth: xr.Dataset | None) -> Ints:
    """The features' positions: by votes, then by the sets that hold them, by the truth, and by mean rank.

    The first few always hold each method's own best selections, whatever the other methods make of them.
    """
    votes = comparison["votes"].values
    mean_rank = np.nan_to_num(comparison["rank"].values, nan=len(votes)).mean(axis=0)
    acts = truth["truth"].values if truth else np.zeros(len(votes), dtype=bool)
    discovered = (comparison.get("signal", comparison["selected"]).values > 0).sum(axis=0)
    order = np.lexsort((mean_rank, ~acts, -discovered, -votes))
    is_best = (comparison["selected"].values & (comparison["rank"].values <= BEST_OF_EACH)).any(axis=0)
    leads = np.zeros(len(order), dtype=bool)
    leads[np.argsort(~is_best[order], kind="stable")[:FIRST_FEW]] = True
    return np.concatenate([order[leads], order[~leads]])


def cv_errors(plan: OutcomePlan, predictions: Mapping[str, list[Floats] | None], ctx: Context) -> Variables:
    """The held-out errors of each model, and of the covariates alone. `predictions` are in the comparison's order."""
    splits = [partial(_as_it_is, replace(prepared.problem, weights=_weights(prepared))) for prepared in plan.prepared]
    baseline = held_out_predictions(_covariates_alone, splits, plan.folds, ctx)
    (whole, by_fold), *models = (_errors(plan, each) for each in (baseline, *predictions.values()))
    meaning = "root mean squared error of held-out predictions"
    return {
        "cv_error": variable("model", [error for error, _ in models], meaning),
        "cv_error_baseline": variable((), whole, f"{meaning} from the covariates alone"),
        "cv_fold_error": variable(("model", "fold"), [errors for _, errors in models], f"{meaning} in each fold"),
        "cv_fold_error_baseline": variable("fold", by_fold, f"{meaning} from the covariates alone in each fold"),
        "fold": variable("fold", np.arange(len(by_fold)) + 1, "the fold held out"),
    }


def _weights(prepared: Prepared) -> Column:
    """The sampling weights, if any. Where each cluster has one outcome, its rows share one row's weight."""
    problem, subject = prepared.problem, prepared.subject_rows
    weights = problem.weights.values if problem.weights else np.ones(problem.n_rows)
    return Column("weights", weights if subject is None else weights / np.bincount(subject)[subject])


def _as_it_is(problem: Problem, training: Ints) -> Problem:
    """Centring or scaling a covariate changes no prediction, so the baseline has nothing to learn anew."""
    return problem


def held_out_predictions(
    predictor: Predictor, splits: Sequence[Callable[[Ints], Problem]], folds: Sequence[Ints], ctx: Context
) -> list[Floats] | None:
    """For each imputation, every row's prediction from the other folds. None if the predictor gives none.

    Each of `splits` makes an imputation's problem with the transforms learnt on the training rows that it is given.
    """
    predictions: list[Floats] = []
    for imputation, (split, fold_of_row) in enumerate(zip(splits, folds, strict=True)):
        held_out = [fold_of_row == fold for fold in range(fold_of_row.max() + 1)]
        pairs = [training_and_held_out(split(np.flatnonzero(~rows)), rows, ctx) for rows in held_out]
        label = "held-out folds" + (f" of imputation {imputation + 1}" if len(folds) > 1 else "")
        predicted = np.empty(len(fold_of_row))
        for rows, values in zip(held_out, ctx.map(label, partial(_predicted, predictor), pairs), strict=True):
            if values is None:
                return None
            if np.shape(values) != (rows.sum(),):
                raise FitError(f"it gave predictions of shape {np.shape(values)} for {rows.sum()} held-out rows.")
            predicted[rows] = values
        if not np.isfinite(predicted).all():
            raise FitError("some of its held-out predictions are not finite.")
        predictions.append(predicted)
    return predictions


def _predicted(predictor: Predictor, pair: tuple[Problem, Problem], ctx: Context) -> Floats | None:
    return predictor(*pair, ctx)


def training_and_held_out(problem: Problem, held_out: Bools, ctx: Context) -> tuple[Problem, Problem]:
    """The training rows, and the others in their terms and without their outcome."""
    training, rest = problem.subset(np.flatnonzero(~held_out)), problem.take(np.flatnonzero(held_out))

    def like(column: Column, levels: tuple[str, ...] | None) -> Column:
        if levels is None or column.levels is None:
            return column
        codes = np.array([levels.index(level) if level in levels else np.nan for level in column.levels])
        if unseen := [level for level in column.without_absent_levels().levels or () if level not in levels]:
            ctx.warn(f"Only one fold has {column.name} {listing(unseen)}, so there it counts as {levels[0]}.")
        return Column(column.name, np.nan_to_num(codes[column.values.astype(int)]), levels)

    def block_like(block: Block, fitted: Block) -> Block:
        return Block.of(like(column, fitted.levels.get(column.name)) for column in block) if block.levels else block

    covariates = {column.name: column for column in rest.covariates}
    return training, replace(
        rest,
        outcome=replace(rest.outcome, values=np.full(rest.n_rows, np.nan)),
        features=block_like(rest.features, training.features),
        inputs={option: block_like(block, training.inputs[option]) for option, block in rest.inputs.items()},
        covariates=tuple(like(covariates[column.name], column.levels) for column in training.covariates),
    )


def _covariates_alone(training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
    known, new = training.regression(), held_out.regression()
    assert isinstance(known, GlmRegression)
    assert isinstance(new, GlmRegression)
    distribution, observed = known.distribution.for_the_mean, known.outcome
    outcome = observed if distribution.quadratic else observed + SHRINKAGE * (observed.mean() - observed)
    fit = replace(known, outcome=outcome, distribution=distribution).without_aliased_terms().fit()
    return fit.predict(replace(new, distribution=distribution))


def _errors(plan: OutcomePlan, predictions: list[Floats] | None) -> tuple[float, Floats]:
    """Over all the rows, and in each fold. Imputations are averaged."""
    squares = weights = np.zeros(plan.folds[0].max() + 1)
    if predictions is None:
        return np.nan, squares * np.nan
    for prepared, fold, predicted in zip(plan.prepared, plan.folds, predictions, strict=True):
        problem, weight = prepared.problem, _weights(prepared).values
        squares = squares + np.bincount(fold, weight * (problem.outcome.values - predicted) ** 2)
        weights = weights + np.bincount(fold, weight)
    return float(np.sqrt(squares.sum() / weights.sum())), np.sqrt(squares / weights)
