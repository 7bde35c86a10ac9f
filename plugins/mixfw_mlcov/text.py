"""The methods text, the findings and the warnings."""

from collections.abc import Collection, Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Column, Problem, labels_of, listing
from mixfw.plugin.figures import strongest
from mixfw.plugin.helpers import folds_text
from mixfw_mlcov.model.boruta import DEPTH, LEARNING_RATE, TREES, Decision
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData
from mixfw_mlcov.options import MlcovOptions

FEWEST_IN_LEVEL = 5
CODE_COUNTS = range(3, 7)
"""So few distinct whole values are more often codes than amounts."""
MISSING_CODE = -99


def findings(result: xr.Dataset) -> Iterator[str]:
    """Sentences on the final model, the residual trends, and the features that were undecided or not offered."""
    is_pooled = "imputation" in result.dims
    if is_pooled:
        yield "Each imputation had a search and a final model of its own. The score is their mean share of the votes."
    else:
        yield from _final_model(result)
    flagged = result["trend_p_adjusted"][result["trend"].values].to_series().sort_values()
    if trends := listing(f"{name} (adjusted p = {p:.2g})" for name, p in flagged.items()):
        yield f"The residuals still have a trend with {trends}. Look at it: the selection misses modest effects."
    elif tested := int(result["trend_p"].count()):
        yield f"No residual trend is flagged among the candidates outside the model ({tested} tested)."
    tentative = listing(result["term"].values[(result["decision"] == Decision.TENTATIVE).any("fold").values])
    if tentative and not is_pooled:
        yield f"Boruta left {tentative} undecided in at least one fold, which counts as no vote there."
    if withheld := listing(result["feature"].values[~result["candidate"].values]):
        yield f"Not among this outcome's `candidates`, and so not screened: {withheld}."


def scale_text(result: xr.Dataset) -> str:
    """The scale of the residuals, such as `log Clearance, adjusted`, with the outcome under its label."""
    scale, name = result["rmse"].attrs["scale"], result["rmse"].attrs.get("outcome", "")
    before = scale.removesuffix(", adjusted").removesuffix(name)
    return before + labels_of(result)(name) + scale.removeprefix(before + name)


def _final_model(result: xr.Dataset) -> Iterator[str]:
    chosen = strongest(result.isel(feature=result["in_model"].values), result.sizes["feature"])
    baseline, scale = float(result["rmse_baseline"]), scale_text(result)
    if chosen.sizes["feature"]:
        votes = listing(f"{name} ({count})" for name, count in chosen["confirmed"].sum("fold").to_series().items())
        yield f"The final model holds {votes}, with their votes from {result.sizes['fold']} folds."
        yield (
            f"Its cross-validated RMSE for {scale} is {float(result['rmse']):.3g}, against {baseline:.3g} for the mean "
            "alone. That is a little optimistic, since the selection saw every subject."
        )
    else:
        yield f"No feature won the vote, so the model is the mean, with an RMSE of {baseline:.3g} for {scale}."


def methods_text(options: MlcovOptions, problem: Problem) -> str:
    """How the search was run with these options, for a paper's methods paragraph."""
    final = options.final_model
    logged = "the logarithm of " if options.is_logged(problem) else ""
    covariates = listing(problem.labels(column.name) for column in problem.covariates)
    forced = f", after regression on {covariates}" if covariates else ""
    folds, lasso_folds = (
        folds_text(problem.labels(stated) if isinstance(stated, str) else stated)
        for stated in (options.folds, options.lasso_folds)
    )
    offered = ""
    if (names := options.stated_candidates(problem)) is not None:
        offered = f" The candidates were limited to {listing(map(problem.labels, names), len(names))}."
    return (
        f"Covariates of {logged}the individual parameter were screened by the mlcov procedure{forced}, with one row "
        f"for each subject. The subjects were split into {folds}. Leaving out each fold in turn, a "
        f"lasso (its penalty chosen by the one-standard-error rule over {lasso_folds}) was "
        f"followed by Boruta (level {options.alpha:g}, at most {options.max_rounds} rounds) on XGBoost's total gain "
        f"({TREES} trees of depth {DEPTH}, learning rate {LEARNING_RATE}). Covariates confirmed in at least "
        f"{options.min_votes} of the folds entered a final XGBoost model ({final.trees} trees of depth "
        f"{final.max_depth}, learning rate {final.learning_rate:g}). Its out-of-fold residuals were tested against "
        "each other candidate, by Pearson's correlation or the Kruskal-Wallis test, with Holm's adjustment at the "
        f"level {options.trend_level:g}.{offered}"
    )


def data_warnings(subjects: Problem, data: ScreeningData, varying: Collection[str]) -> Iterator[str]:
    """Warnings about the subjects' columns. `varying` names the columns that change within a subject."""
    if varying:
        yield f"Each subject's first complete row stands for {listing(varying)}, which changes within subjects."
    has_own_part = data.by_feature(np.ptp(data.lasso_terms, axis=0)) > 0
    for index in np.flatnonzero(data.candidate).tolist():
        feature = subjects.features[index]
        if np.ptp(feature.values) == 0:
            yield f"{feature.name} is constant, so it scores 0 and has no trend test."
        elif not has_own_part[index]:
            yield f"{feature.name} follows exactly from `data.covariates`, so it scores 0."
        else:
            yield from _about_coding(feature)
    for column in (subjects.outcome, *subjects.covariates):
        yield from _about_missing_code(column)


def _about_coding(feature: Column) -> Iterator[str]:
    values, sizes = np.unique(feature.values, return_counts=True)
    if feature.levels is None:
        if len(values) in CODE_COUNTS and not (values % 1).any():
            yield (
                f"{feature.name} takes only the values {listing(f'{value:g}' for value in values)}, and is fitted as "
                "an amount. If they are codes, list it under `data.categorical`."
            )
    elif (rare := np.flatnonzero(sizes < FEWEST_IN_LEVEL)).size:
        levels = listing(f"{feature.levels[int(values[place])]} ({sizes[place]})" for place in rare)
        yield f"Under {FEWEST_IN_LEVEL} subjects have the level {levels} of {feature.name}. Consider merging levels."
    yield from _about_missing_code(feature)


def _about_missing_code(column: Column) -> Iterator[str]:
    if MISSING_CODE in column.values or str(MISSING_CODE) in (column.levels or ()):
        yield f"{column.name} holds {MISSING_CODE}, which counts as a value. If it is a gap, list it in `data.missing`."


def search_warnings(options: MlcovOptions, found: CovariateSearch) -> Iterator[str]:
    """Warnings that the lasso did not converge, or that Boruta had too few rounds to confirm a term."""
    if not found.converged.all():
        yield "The lasso did not converge at every penalty. Remove candidates that nearly repeat one another."
    most_kept = np.count_nonzero(found.decision != Decision.DROPPED, axis=1).max()
    if most_kept * 0.5**options.max_rounds >= options.alpha:
        yield (
            f"In at least one fold, {options.max_rounds} rounds are too few for Boruta to confirm any term at the "
            f"level {options.alpha:g}. Raise `max_rounds`."
        )
