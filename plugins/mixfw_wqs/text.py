"""The words of the three methods: citations, methods paragraphs, findings and warnings."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.quantiles import count_groups
from mixfw.plugin import FAMILIES, Design, FitError, Problem, interval_text, labels_of, listing
from mixfw.plugin.helpers import chains_text, quantile_groups_text
from mixfw_wqs.model.holdout import Holdout, SplitFit
from mixfw_wqs.model.sample import ScoredProblem
from mixfw_wqs.model.validation import DescriptiveFit, ValidationFit
from mixfw_wqs.options import BwqsOptions, HoldoutOptions, IndexOptions, LwqsOptions, WqsOptions
from mixfw_wqs.results import slices

_CARRICO = (
    "Carrico C, Gennings C, Wheeler DC, Factor-Litvak P (2015). Characterization of weighted quantile sum regression "
    "for highly correlated data in a risk analysis setting. Journal of Agricultural, Biological, and Environmental "
    "Statistics 20(1), 100-120."
)
_TANNER = (
    "Tanner EM, Bornehag CG, Gennings C (2019). Repeated holdout validation for weighted quantile sum regression. "
    "MethodsX 6, 2855-2860."
)
WQS_CITATIONS = (
    _CARRICO,
    _TANNER,
    "Renzetti S, Gennings C, Calza S (2023). A weighted quantile sum regression with penalized weights and two "
    "indices. Frontiers in Public Health 11, 1151821.",
)
BWQS_CITATIONS = (
    "Colicino E, Pedretti NF, Busgang SA, Gennings C (2020). Per- and poly-fluoroalkyl substances and bone mineral "
    "density: results from the Bayesian weighted quantile sum regression. Environmental Epidemiology. "
    "doi:10.1097/EE9.0000000000000092.",
)
LWQS_CITATIONS = (
    "Gennings C, Curtin P, Bello G, Wright R, Arora M, Austin C (2020). Lagged WQS regression for mixtures with many "
    "components. Environmental Research 186, 109529.",
    _CARRICO,
    _TANNER,
)

SIGNALS = {"t2": "by t squared", "t": "by |t|", "t3": "by |t| cubed", "exp": "by exp|t| - 1", "equal": "equally"}
ZERO_PARTS = {"full": "the index and the covariates", "covariates": "the covariates", "constant": "an intercept alone"}

JACKKNIFE = "the jackknife sandwich estimator over the {units}, with t on Satterthwaite's degrees of freedom"
TESTED_IN_STRATA = (
    "The tests were also made in each stratum. Simes's method combined them, with half of the level for all the rows."
)
TESTED_IN_WINDOWS = (
    "The tests took one row for each subject. They used each feature's mean normal score over all the times, and then "
    "in each window of 1, 2, 4 or more times, given the means at the other times. Simes's method combined them, with "
    "half of the level for the mean over all the times."
)

MOST_UNCONVERGED_FITS = 0.5
MOST_FAILED_SPLITS = 0.1
MOST_DISPERSION = 1.5


def wqs_methods(options: WqsOptions, problem: Problem, is_approximate: bool) -> Iterator[str]:
    """The sentences on `wqs` for a paper's methods paragraph."""
    if isinstance(options.direction, dict):
        indices = "an index for each level (" + listing(map(": ".join, options.direction.items())) + ")"
    else:
        indices = "a positive and a negative index" if options.direction == "both" else f"a {options.direction} index"
    yield f"Weighted quantile sum regression estimated {indices} {_setting(options, problem)}."
    if options.modifier:
        yield f"The index's slope, but not its weights, could change with {problem.labels(options.modifier)}."
    if options.stratify:
        yield f"Each level of {problem.labels(options.stratify)} had its own weights and slope."
    yield from _holdout(options, problem, options.subset)
    if is_approximate or problem.family.has_time or problem.matched:
        yield "Those fits used the normal approximation to the likelihood of the training rows."
    if options.penalty:
        yield f"Each fit had a lasso penalty of {options.penalty:g} times the smallest that would empty it."
    if not options.constrain:
        yield "A fit counted only if the stated direction fitted better than the other."
    if options.zero_model:
        yield f"The validation model was zero-inflated, with a zero part on {ZERO_PARTS[options.zero_model]}."
    if options.permutations:
        yield f"The slope had a one-sided test by {options.permutations:,} permutations, each with its own weights."
        return
    if _n_splits(options, problem) > 1:
        yield f"Estimates are {options.average}s over the splits, with standard errors that allow for their overlap."
    sampling = problem.sampling.with_sandwich() if options.robust else problem.sampling
    if sampling.variance == "sandwich":
        clustered = f", clustered by {problem.labels(problem.cluster.name)}" if problem.cluster else ""
        yield f"Variances were of the sandwich kind (HC1){clustered}."
    elif sampling.variance == "jackknife":
        yield f"In each split, standard errors came from {JACKKNIFE.format(units=sampling.unit_name)}."
    else:
        yield f"In each split, standard errors {sampling.variance_text()}."


def bwqs_methods(options: BwqsOptions, problem: Problem) -> Iterator[str]:
    """The sentences on `bwqs` for a paper's methods paragraph."""
    yield f"Bayesian weighted quantile sum regression estimated one index {_setting(options, problem)}."
    stated = options.concentration if isinstance(options.concentration, list) else [options.concentration]
    side = "could have either sign" if options.direction == "either" else f"was held {options.direction}"
    concentration = listing((f"{value:g}" for value in stated), len(stated))
    yield f"The weights had a Dirichlet prior of concentration {concentration}, and the slope {side}."
    if problem.sampling.robust:
        yield (
            "The likelihood was raised to the power that gives the slope of a fixed index the interval of "
            f"{JACKKNIFE.format(units='rows')}."
        )
    chains = "One chain" if options.chains == 1 else f"Each of {options.chains} chains"
    yield f"{chains} gave {options.draws:,} draws, after a warm-up of {options.warmup:,}."


def lwqs_methods(options: LwqsOptions, problem: Problem) -> Iterator[str]:
    """The sentences on `lwqs` for a paper's methods paragraph."""
    time, index = problem.labels(options.time), f"a {options.direction} index {_setting(options, problem)}"
    yield f"Lagged weighted quantile sum regression estimated, at each {time}, {index}."
    yield from _holdout(options, problem)
    knots = min(options.knots, len(set(problem.inputs["time"][0].values)))
    variances = JACKKNIFE.format(units="subjects") if problem.robust else "a sandwich estimator over the subjects"
    yield (
        "On the validation subjects the index was then regressed on the standardised outcome, with a slope that "
        f"followed a natural cubic spline of {knots} knots in {time}. Standard errors came from {variances}."
    )


def _setting(options: IndexOptions, problem: Problem) -> str:
    scores = f"the features' scores in {quantile_groups_text(options.q)}" if options.q else "the features as they were"
    weighted = f" weighted by {problem.labels(problem.weights.name)}" if problem.weights else ""
    offset = f" with the offset {problem.labels(problem.offset.name)}" if problem.offset else ""
    return f"of {scores}, in a {problem.model_name}{weighted}{offset}"


def _holdout(options: HoldoutOptions, problem: Problem, subset: int | None = None) -> Iterator[str]:
    count, units = _n_splits(options, problem), problem.sampling.unit_name
    kind = "random" if isinstance(options.split, float) else "given"
    splits = f"each of {count:,} {kind} splits" if count > 1 else f"one {kind} split"
    if options.split == 1:
        yield "All rows gave both the weights and the slope."
    elif isinstance(options.split, float):
        yield f"In {splits}, {100 * options.split:g}% of the {units} gave the weights and the rest the slope."
    else:
        yield f"In {splits}, the training rows gave the weights and the rest the slope."
    if options.bootstrap:
        size = "" if subset is True else f"{subset} of "
        fits = f"random subsets of {size}the features" if subset else "bootstrap samples"
        yield f"The weights averaged fits to {options.bootstrap:,} {fits}, weighted {SIGNALS[options.signal]}."


def _n_splits(options: HoldoutOptions, problem: Problem) -> int:
    return options.repeats or len(problem.inputs["split"])


def wqs_findings(options: WqsOptions, result: xr.Dataset) -> Iterator[str]:
    """The total effect in each category and stratum, the two indices' slopes, and any interaction."""
    target = FAMILIES[result.attrs["family"]].linked_outcome + (" of the count part" if "zero_coef" in result else "")
    label, step = labels_of(result), options.step_name
    for labels, part in slices(result, ("category", "stratum")):
        where = f" where {label(options.stratify)} is {labels['stratum']}" if options.stratify else ""
        if options.modifier:
            where = f" where {label(options.modifier)} is 0 or at its first level"
        of = f" of {labels['category']}" if "category" in labels else ""
        test = " (one-sided, by permutation; the slope itself is inflated)" if "statistic" in result else ""
        yield (
            f"Raising every feature by one {step} changes {target}{of} by {interval_text(part, 'beta_total')}{where}, "
            f"p = {float(part['beta_total_p']):.2g}{test}."
        )
        indices = {labels["direction"]: index for labels, index in slices(part, ("direction",))}
        if len(indices) == 2:
            up, down = (interval_text(index, "beta") for index in indices.values())
            yield f"The positive index has the slope {up}, and the negative index {down}."
        elif "category" in labels:
            yield f"Its index was sought in the {listing(indices)} direction only."
    if result.sizes["direction"] == 1 and "category" not in result.dims:
        yield f"The index was sought in the {result['direction'].item()} direction only."
    if "interaction" in result:
        for labels, part in slices(result, ("direction", "category", "modifier_term"), "interaction"):
            of = f" of {labels['category']}" if "category" in labels else ""
            change = interval_text(part, "interaction")
            yield f"The {labels['direction']} index's slope{of} changes by {change} with {labels['modifier_term']}."


def bwqs_findings(options: BwqsOptions, result: xr.DataTree) -> Iterator[str]:
    """The slope, and whether the chains converged."""
    found, step = result.to_dataset(), options.step_name
    target = FAMILIES[found.attrs["family"]].linked_outcome
    yield f"Raising every feature by one {step} changes {target} by {interval_text(found, 'beta')}."
    yield f"{chains_text(result)}."


def lwqs_findings(options: LwqsOptions, result: xr.Dataset) -> Iterator[str]:
    """The times at which the lag effect is clear, and the time at which it is largest."""
    time = labels_of(result)(options.time)
    for side, clear in (("higher", result["lag_effect_lower"] > 0), ("lower", result["lag_effect_upper"] < 0)):
        if clear.any():
            times = listing(f"{value:g}" for value in result["time"].values[clear])
            yield f"The index goes with a {side} outcome at {time} {times} (pointwise 95% intervals)."
    strongest = result.isel(time=abs(result["lag_effect"]).argmax("time"))
    yield (
        f"The lag effect is largest at {time} {strongest['time'].item():g}: the index changes by "
        f"{interval_text(strongest, 'lag_effect')} per standard deviation of the outcome."
    )


def about_splits(scored: ScoredProblem, holdout: Holdout, splits: Sequence[SplitFit]) -> Iterator[str]:
    """Warnings on fits that did not converge and splits that gave no slope. Raises `FitError` if they are too many."""
    unconverged = float(np.mean([split.learned.unconverged_share for split in splits]))
    cause = "Mostly the features separate the outcome in so few rows: raise `split`, or use fewer features in a fit."
    if unconverged > MOST_UNCONVERGED_FITS:
        features = listing(scored.problem.feature_names)
        raise FitError(f"{unconverged:.0%} of the fits for the weights of {features} did not converge. {cause}")
    if unconverged:
        yield f"{100 * unconverged:.2g}% of the fits for the weights did not converge, and count for nothing. {cause}"
    failures = [failure for split in splits if (failure := _failure(scored, holdout, split.regression))]
    summary = f"{len(failures)} of {len(splits)} splits the validation model gave no slope"
    if len(failures) > MOST_FAILED_SPLITS * len(splits):
        raise FitError(f"in {summary}: {failures[0]}")
    if failures:
        yield f"In {summary}, so the slopes pool the others: {failures[0]}"


def _failure(scored: ScoredProblem, holdout: Holdout, regression: ValidationFit | str) -> str | None:
    if isinstance(regression, str):
        hint = " With few excess zeros, choose a simpler `zero_model`, or remove `zeros`."
        return regression + (hint if holdout.validation.zero_model else "")
    sample = scored.sample
    wanted = np.repeat(holdout.ensemble.present.T, sample.n_slopes, axis=1)
    lacking = (wanted & ~regression.estimable[: sample.n_categories, sample.n_terms :]).any(axis=0)
    if not lacking.any():
        return None
    return (
        f"{listing(np.array(holdout.validation.names[sample.n_terms :])[lacking])} is constant, or collinear with the "
        "covariates, on the validation rows. Remove features that barely vary or that restate a covariate."
    )


def about_scores(scored: ScoredProblem) -> Iterator[str]:
    """Warnings on empty quantile groups, on unscored features of unlike spread, and on identical scores."""
    names, sample, cuts = np.array(scored.problem.feature_names), scored.sample, scored.cuts
    if cuts is not None and (tied := names[count_groups(sample.scores) <= cuts.shape[1]]).size:
        yield f"Tied values leave some quantile groups empty for {listing(tied)}."
    if cuts is None and (sd := sample.scores.std(axis=0)).max() > 2 * sd.min():
        yield "The features' spreads differ more than twofold, so their weights do not compare. Scale them, or set `q`."
    if (twins := names[np.bincount(sample.twin_group)[sample.twin_group] > 1]).size:
        yield f"Features with identical scores share their weight equally: {listing(twins)}."


def about_result(result: xr.Dataset, against_opposed: str) -> Iterator[str]:
    """Warnings on an unclear effect, opposed features (with the remedy `against_opposed`) and missing coefficients."""
    if not result["supported"]:
        yield (
            "No index as a whole has a clear effect in its direction, so the weights mean nothing. "
            "Tests of the features themselves do not rest on them."
        )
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


def about_dispersion(fit: DescriptiveFit | None) -> Iterator[str]:
    """A warning where Poisson counts are overdispersed, for a fit that was told to take the model's variance."""
    if fit and fit.dispersion and fit.dispersion > MOST_DISPERSION:
        excess = f"The counts vary {fit.dispersion:.1f} times as much as a Poisson distribution allows"
        yield f"{excess}, so the intervals are too narrow. Set `data.variance: robust`."


def about_clusters(name: str, sampling: Design, splits: Sequence[Bools]) -> Iterator[str]:
    """Warnings where a split divides a cluster of the column `name`, or validates on few clusters.

    `splits` holds each split's training rows.
    """
    if any(sampling.count_divided(training.astype(int)) for training in splits):
        yield f"`split` puts rows of one {name} on both sides, so the slope's test is too optimistic."
    smallest = min((sampling.take(np.flatnonzero(~rows)) for rows in splits), key=lambda design: design.n_units)
    yield from (f"{caution} This counts the clusters that validate in a split." for caution in smallest.cautions())


def about_chains(result: xr.Dataset, beta: Floats) -> Iterator[str]:
    """A warning where the chains of `bwqs` have not converged. `beta` holds the slope's draws (chain, draw)."""
    if not result["converged"]:
        effective = np.minimum(result["ess_bulk"].values, result["ess_tail"].values)
        worst = result["parameter"].values[np.argmax(result["rhat"].values)]
        apart = (beta > 0).all(axis=1).any() and (beta < 0).all(axis=1).any()
        yield (
            f"The chains have not converged: R-hat of {worst} is {result['rhat'].max():.3f}, and the fewest "
            f"effective draws are {effective.min():.0f}. "
            + ("They settled on slopes of opposite signs: set `direction`." if apart else "Raise `draws`.")
        )
