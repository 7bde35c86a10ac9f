"""What a reader of the results must know, and the faults that leave no result."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import count_levels
from mixfw.plugin import FitError, listing
from mixfw_wqs.holdout import Holdout, Split
from mixfw_wqs.model import Model
from mixfw_wqs.validation import ValidationFit

MOST_UNCONVERGED_FITS = 0.5
MOST_FAILED_SPLITS = 0.1
MOST_DISPERSION = 1.5
FEW_CLUSTERS = 20


def about_splits(model: Model, holdout: Holdout, splits: Sequence[Split]) -> Iterator[str]:
    """Raises `FitError` where too many fits failed."""
    unconverged = float(np.mean([split.learned.unconverged_share for split in splits]))
    cause = "Mostly the features separate the outcome in so few rows: raise `split`, or use fewer features in a fit."
    if unconverged > MOST_UNCONVERGED_FITS:
        features = listing(model.problem.feature_names)
        raise FitError(f"{unconverged:.0%} of the fits for the weights of {features} did not converge. {cause}")
    if unconverged:
        yield f"{100 * unconverged:.2g}% of the fits for the weights did not converge, and count for nothing. {cause}"
    failures = [failure for split in splits if (failure := _failure(model, holdout, split.regression))]
    summary = f"{len(failures)} of {len(splits)} splits the validation model gave no slope"
    if len(failures) > MOST_FAILED_SPLITS * len(splits):
        raise FitError(f"in {summary}: {failures[0]}")
    if failures:
        yield f"In {summary}, so the slopes pool the others: {failures[0]}"


def _failure(model: Model, holdout: Holdout, regression: ValidationFit | str) -> str | None:
    if isinstance(regression, str):
        hint = " With few excess zeros, choose a simpler `zero_model`, or remove `zeros`."
        return regression + (hint if holdout.validation.zero_model else "")
    sample = model.sample
    wanted = np.repeat(holdout.ensemble.present.T, sample.n_slopes, axis=1)
    lacking = (wanted & ~regression.estimable[: sample.n_categories, sample.n_terms :]).any(axis=0)
    if not lacking.any():
        return None
    return (
        f"{listing(np.array(holdout.validation.names[sample.n_terms :])[lacking])} is constant, or collinear with the "
        "covariates, on the validation rows. Remove features that barely vary or that restate a covariate."
    )


def about_scores(model: Model) -> Iterator[str]:
    names, sample, cuts = np.array(model.problem.feature_names), model.sample, model.scoring.cuts
    if cuts is not None and (tied := names[count_levels(sample.scores) <= cuts.shape[1]]).size:
        yield f"Tied values leave some quantile groups empty for {listing(tied)}."
    if cuts is None and (sd := sample.scores.std(axis=0)).max() > 2 * sd.min():
        yield "The features' spreads differ more than twofold, so their weights do not compare. Scale them, or set `q`."
    if (twins := names[np.bincount(sample.twin)[sample.twin] > 1]).size:
        yield f"Features with identical scores share their weight equally: {listing(twins)}."


def about_result(result: xr.Dataset, against_opposed: str) -> Iterator[str]:
    if not result["supported"]:
        yield "No index has a clear effect in its direction, so the weights mean nothing."
    if "opposed" in result and result["opposed"].any():
        opposed = listing(result["feature"].values[result["opposed"]])
        yield f"These features act against the index's direction, which biases it: {opposed}. {against_opposed}"
    if "split_coef" in result:
        unknown = result["split_coef"].isnull() & result["split_beta"].notnull().any("direction")
        others = [dim for dim in unknown.dims if dim != "term"]
        if (terms := result["term"].values[unknown.any(others)]).size:
            yield (
                f"The validation rows of some splits cannot estimate {listing(terms)}: a level is absent or separates "
                "the outcome, or a term is collinear. Such a coefficient pools the other splits, or is NaN."
            )


def about_dispersion(dispersion: Floats | float, remedy: str) -> Iterator[str]:
    if dispersion > MOST_DISPERSION:
        yield (
            f"The counts vary {dispersion:.1f} times as much as a Poisson law allows, "
            f"so the intervals are too narrow. {remedy}"
        )
