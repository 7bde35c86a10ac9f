"""The methods text, the findings and the warnings."""

import json
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import xarray as xr

from mixfw.plugin import Column, Problem, interval_text, labels_of, listing
from mixfw.plugin.figures import strongest
from mixfw.plugin.helpers import folds_text
from mixfw.plugin.results import limits_text
from mixfw_mlcov.model.boruta import DEPTH, LEARNING_RATE, TREES, Decision
from mixfw_mlcov.model.search import CovariateSearch, ScreeningData
from mixfw_mlcov.options import MlcovOptions
from mixfw_mlcov.results import OF_LEVEL

FEWEST_IN_LEVEL = 5
CODE_COUNTS = range(3, 7)
"""So few distinct whole values are more often codes than amounts."""
HIGH_SHRINKAGE, LEAST_SHRINKAGE = 0.3, -0.1
BENDS_BELOW = 0.01
ENDS = ("", "_lower", "_upper")


def findings(result: xr.Dataset) -> Iterator[str]:
    """Sentences on the discoveries and their effects, the shrinkage, the final model and the residual trends."""
    is_pooled = "imputation" in result.dims
    if "effect" in result:
        yield from _discoveries(result)
        yield _shrinkage(result)
    yield from _final_model(result)
    if is_pooled:
        yield "Each imputation had its own votes and its own fit of the final model. Their means are shown."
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


def _discoveries(result: xr.Dataset) -> Iterator[str]:
    signal, names = result["signal"].values, result["feature"].values
    discoveries = [names[signal == number] for number in np.unique(signal[signal > 0])]

    def effects(features: Iterable[str]) -> str:
        return "; ".join(_effect(result.sel(feature=name)) for name in features)

    if alone := [members[0] for members in discoveries if len(members) == 1]:
        yield f"Effects in one joint fit, with 95% intervals: {effects(alone)}."
    for members in (members for members in discoveries if len(members) > 1):
        yield (
            f"At least one of {listing(members, len(members))} matters, and the data cannot say which. Choose on "
            f"physiological grounds. Each without the others: {effects(members)}."
        )
        if len(discoveries) > 1 and (standing := members[result["adjusted_for"].sel(feature=members).values > 0]).size:
            yield f"The effects outside that set are adjusted for {listing(standing)}."
    if bent := listing(names[(result["curvature_p"] < BENDS_BELOW).values]):
        yield f"One number does not describe the effect of {bent}, which bends. See the figure of the covariates."


def _effect(own: xr.Dataset) -> str:
    name, form = own["feature"].item(), own["effect_form"].item()
    if form != OF_LEVEL:
        return f"{name}, {form} {interval_text(own, 'effect')}"
    reference, *levels = levels_of(own)[name]
    ratios = [
        f"level {level} has {limits_text(*(np.exp(float(own['term_effect' + end].sel(term=term))) for end in ENDS))}"
        for level in levels
        if (term := f"{name}[{level}]") in own["term"]
    ]
    return f"{name}, as a ratio to level {reference}, {' and '.join(ratios)}"


def levels_of(result: xr.Dataset) -> dict[str, list[str]]:
    """Each factor's levels, by the factor's label."""
    by_name = json.loads(result["feature_value"].attrs["levels"])
    return {labels_of(result)(name): levels for name, levels in by_name.items()}


def _shrinkage(result: xr.Dataset) -> str:
    if "shrinkage" not in result:
        return "The shrinkage is unknown, and this screening means little if it is high. State `omega` to see it."
    shrinkage = float(result["shrinkage"])
    if shrinkage <= 0:
        return f"The shrinkage is {shrinkage:z.0%}."
    verdict = "too high to trust this screening" if shrinkage > HIGH_SHRINKAGE else "low enough for this screening"
    bias = f" It leaves an effect about {(1 - shrinkage) ** 2:.0%} of its true size." if result["signal"].any() else ""
    return f"The shrinkage is {shrinkage:.0%}, which is {verdict}.{bias}"


def shrinkage_warnings(outcome: str, shrinkage: float) -> Iterator[str]:
    """A warning of a shrinkage that is high, or so far below 0 that `omega` cannot be the outcome's."""
    if shrinkage > HIGH_SHRINKAGE:
        yield (
            f"The shrinkage of {outcome} is {shrinkage:.0%}. Above {HIGH_SHRINKAGE:.0%}, individual estimates can hide "
            "true covariates and show false ones. Test covariates in the population model itself."
        )
    elif shrinkage < LEAST_SHRINKAGE:
        yield (
            f"{outcome} varies more than `omega` allows (a shrinkage of {shrinkage:.0%}). Check that `omega` is its "
            "variance, and that the model has no covariates on it. If it has, screen the ETA."
        )


def _final_model(result: xr.Dataset) -> Iterator[str]:
    chosen = strongest(result.isel(feature=result["in_model"].values), result.sizes["feature"])
    rmse, baseline, scale = float(result["rmse"]), float(result["rmse_baseline"]), scale_text(result)
    if not chosen.sizes["feature"]:
        is_pruned = result.get("signal", result["selected"]).any()
        cause = "No trees on the discoveries predict better than the mean" if is_pruned else "Nothing was selected"
        yield f"{cause}, so the final model is the mean, with an RMSE of {baseline:.3g} for {scale}."
        return
    folds = result.sizes["fold"]
    votes = listing(f"{name} ({share * folds:.3g})" for name, share in chosen["score"].to_series().items())
    yield f"The final model holds {votes}, with their votes from {folds} folds."
    verdict = "That is a little optimistic, since the selection saw every subject."
    if rmse >= baseline:
        verdict = "It predicts no better than the mean, so do not use it. `prune: true` cuts such a model back."
    yield f"Its cross-validated RMSE for {scale} is {rmse:.3g}, against {baseline:.3g} for the mean alone. {verdict}"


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
    pruned = "; fewer trees if these predicted no better than the mean" if options.prune else ""
    averaged = " (the mean of its rows)" if options.varying == "mean" else ""
    shrinkage = " Shrinkage was 1 - sd(eta) / sqrt(omega)." if options.omega else ""
    offered = ""
    if (names := options.stated_candidates(problem)) is not None:
        offered = f" The candidates were limited to {listing(map(problem.labels, names), len(names))}."
    return (
        f"Covariates of {logged}the individual parameter were screened by the mlcov procedure{forced}, with one row "
        f"for each subject{averaged}. The subjects were split into {folds}. Leaving out each fold in turn, a "
        f"lasso (its penalty chosen by the one-standard-error rule over {lasso_folds}) was "
        f"followed by Boruta (level {options.alpha:g}, at most {options.max_rounds} rounds) on XGBoost's total gain "
        f"({TREES} trees of depth {DEPTH}, learning rate {LEARNING_RATE}). The covariates that were then "
        f"selected, with any sets, entered a final XGBoost model ({final.trees} trees of depth "
        f"{final.max_depth}, learning rate {final.learning_rate:g}{pruned}). Its out-of-fold residuals were tested "
        "against each other candidate, by Pearson's correlation or the Kruskal-Wallis test, with Holm's adjustment at "
        f"the level {options.trend_level:g}. Effect sizes came from one joint linear regression, as exponents of "
        "power models centred at the median and as log ratios between levels; their intervals do not allow for the "
        f"selection.{shrinkage}{offered}"
    )


def data_warnings(
    options: MlcovOptions, subjects: Problem, data: ScreeningData, varying: Collection[str]
) -> Iterator[str]:
    """Warnings about the subjects' columns. `varying` names the columns that change within a subject."""
    if varying and options.varying == "first":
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
