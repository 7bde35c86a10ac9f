"""The analysis in words: the methods paragraph, the findings and the warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools
from mixfw.numerics.quantiles import count_groups
from mixfw.plugin import OUTCOME_SCALE, Problem, interval_text, labels_of, listing
from mixfw.plugin.helpers import HAZARDS_TEXT, hazards_findings, quantile_groups_text
from mixfw_qgcomp.model.outcome import OutcomeModel
from mixfw_qgcomp.model.scores import Collinearity
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.results import scale_of, slices_of

PRODUCTS = {"squares": "the squares of the scores", "pairs": "all products of two scores"}
ZERO_MODELS = {"full": "the same terms", "covariates": "the covariates alone", "constant": "an intercept alone"}

FEW_REPLICATES = 100
CANNOT_BEND = "The outcome model cannot bend as `degree` allows, so some powers are 0 by construction. Add `terms`."


def sentences(options: QgcompOptions, problem: Problem) -> Iterator[str]:
    """The analysis as a paper's methods paragraph states it, a sentence at a time."""
    label, sampling, replicates = problem.labels, options.sampling(problem), options.replicates(problem)
    scored = "scored by fixed cuts" if options.breaks else "left unscored"
    if options.q:
        scored = f"scored in {quantile_groups_text(options.q)}"
    yield f"In quantile g-computation, the features were {scored} and entered together in a {_model(options, problem)}."
    if options.zeros:
        yield f"The logistic model of the zeros held {ZERO_MODELS[options.zero_model]}."
    if options.terms:
        products = [PRODUCTS[own] if isinstance(own, str) else " times ".join(map(label, own)) for own in options.terms]
        yield f"The model also held {' and '.join(products)}."
    if options.modifier:
        yield f"Each feature's effect could vary with {label(options.modifier)}."
    yield f"The mixture effect, of raising every feature by one {options.step_name}, {_estimand(options, problem)}."
    if options.split is not None:
        if isinstance(options.split, str):
            training = f"the rows marked by {label(options.split)}"
        else:
            training = f"a random {options.split:.0%} of the {sampling.unit_name}"
        yield f"For partial effects, signs were chosen in {training}, and the effects of each sign summed in the rest."
        if options.n_splits > 1:
            yield f"The sums and their variances were averaged over {options.n_splits} such splits."
    if groups := options.members(problem.feature_names):
        listed = "; ".join(f"{name}: {listing(map(label, own), most=len(own))}" for name, own in groups.items())
        yield f"The effects were also summed within groups, with the other features held fixed ({listed})."
    variance = f"came from {replicates} {sampling.bootstrap_text()}" if replicates else sampling.variance_text()
    if replicates and sampling.variance == "jackknife":
        variance += ", corrected for leverage, with t on Satterthwaite's degrees of freedom"
    yield f"Standard errors {variance}."
    if problem.family.has_time:
        yield HAZARDS_TEXT


def _model(options: QgcompOptions, problem: Problem) -> str:
    if options.censor:
        limits = [f"on the {side} at {limit:g}" for side, limit in options.censor if limit is not None]
        return f"tobit regression, censored {' and '.join(limits)}"
    return {None: "", "inflated": "zero-inflated ", "hurdle": "hurdle "}[options.zeros] + problem.model_name


def _estimand(options: QgcompOptions, problem: Problem) -> str:
    if not options.marginal:
        given = ", conditional on the covariates" if problem.covariates else ""
        return f"was the sum of the features' effects{given}"
    shape = "linear" if options.degree == 1 else f"a polynomial of degree {options.degree}"
    ratio = ", as a risk ratio" if options.risk_ratio else ""
    return f"came from a marginal structural model that was {shape} in the common score{ratio}"


def findings(options: QgcompOptions, result: xr.Dataset) -> Iterator[str]:
    """The main results in words. An estimate that is the logarithm of a ratio is also given as the ratio."""
    raising = f"Raising every feature by one {options.step_name}"
    if options.degree > 1:
        yield f"The marginal curve has the coefficients {_each(result, 'psi')}."
    elif result["psi"].ndim:
        against = ", each against the first category" if "category" in result.dims else ""
        yield f"{raising} gives {_each(result, 'psi')}{against}."
    else:
        verb = "changes the outcome by psi =" if result["psi"].attrs["scale"] == OUTCOME_SCALE else "gives the"
        estimand = "" if "psi_ratio" not in result else f" {result['psi'].attrs['estimand']}"
        of_counts = " in the count part" if options.zeros and not options.marginal else ""
        log = f"; psi, its log, is {interval_text(result, 'psi')}" if estimand else ""
        yield f"{raising} {verb}{estimand} {_worded(result, 'psi')}{of_counts}{log}, p = {_p(result, 'psi')}."
    if "psi_zero_p" in result:
        equal = f", and that they are equal p = {_p(result, 'psi_equal')}" if "psi_equal_p" in result else ""
        yield f"The test that all are null has p = {_p(result, 'psi_zero')}{equal}."
    yield from hazards_findings(result)
    if options.modifier:
        yield (
            f"By {labels_of(result)(options.modifier)}: {_each(result, 'stratum_psi')}. "
            f"The test of no modification has p = {_p(result, 'interaction_zero')}."
        )
    if options.groups:
        yield f"Raising one group by one {options.step_name}, given the other features: {_each(result, 'group_psi')}."
    if options.split is not None:
        yield from _partial_findings(result)


def _partial_findings(result: xr.Dataset) -> Iterator[str]:
    splits = int(result.get("n_splits", 1))
    over = f"averaged over {splits} splits" if splits > 1 else "from one split"
    yield f"Partial effects {over}, with each feature's sign chosen in the training rows: {_each(result, 'split_psi')}."
    for direction in result["direction"].values[result["split_psi"].values * [1, -1] < 0]:
        yield f"The other rows did not bear out the {direction} signs, so they show no {direction} partial effect."


def _each(result: xr.Dataset, name: str) -> str:
    return "; ".join(f"{_worded(piece, name)} for {label}" for label, piece in slices_of(result, name))


def _worded(result: xr.Dataset, name: str) -> str:
    if np.isnan(result[name]):
        return "no feature in some imputation" if "imputation" in result.dims else "no feature"
    if f"{name}_ratio" not in result:
        return interval_text(result, name)
    return f"{scale_of(result, name).removeprefix('log ')} {interval_text(result, f'{name}_ratio')}"


def _p(result: xr.Dataset, name: str) -> str:
    return f"{float(result[f'{name}_p']):.2g}"


def cautions(options: QgcompOptions, problem: Problem, model: OutcomeModel, trainings: list[Bools]) -> Iterator[str]:
    """The warnings that need no fit. `trainings` mark the rows that choose the signs in each split."""
    names, scores, levels = np.array(problem.feature_names), model.design.scores, model.scoring.levels
    reach = np.ceil(scores.max(axis=0)) - np.floor(scores.min(axis=0)) + 1
    spans = reach if options.ties == "keep" and options.q else count_groups(scores)
    if model.scoring.cuts is not None and (short := names[spans < len(levels)]).size:
        yield f"Fewer than {len(levels)} distinct scores occur for {listing(short)}, so psi extrapolates their effects."
    outside = names[(scores.min(axis=0) > levels[0]) | (scores.max(axis=0) < levels[-1])]
    if model.scoring.cuts is None and options.marginal and outside.size:
        yield (
            f"The marginal model sets every feature from {levels[0]:.3g} to {levels[-1]:.3g}, beyond the range of "
            f"{listing(outside)}. Put the features on one scale, or score them with `q`."
        )
    yield from problem.cautions(len(model.design.terms) - model.regression.has_intercept)
    if 0 < (replicates := options.replicates(problem)) < FEW_REPLICATES:
        yield f"With {replicates} replicates, standard errors vary by {(2 * replicates) ** -0.5:.0%} from seed to seed."
    if trainings and (shared := problem.sampling.count_divided(trainings[0].astype(int))):
        yield (
            f"{shared} clusters have rows on both sides of {options.split}, so split_psi is not free of the "
            "choice of signs. Give `split` a share, which keeps clusters whole."
        )


def collinearity_warning(found: Collinearity, names: list[str]) -> str:
    """Names each unstable feature, with the other feature that it correlates with the most."""
    partners = np.argmax(np.abs(found.correlation) - 2 * np.eye(len(names)), axis=1)
    described = [
        name if names[partner] == name else f"{name} (r = {correlations[partner]:.2f} with {names[partner]})"
        for name, partner, correlations in zip(names, partners, found.correlation, strict=True)
    ]
    unstable = listing(np.array(described)[found.unstable], most=len(names))
    return f"Collinearity makes these weights and signs unstable: {unstable}. Their sum, psi, is not harmed."
