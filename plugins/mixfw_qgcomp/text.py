"""The analysis in words: the methods paragraph, the findings and the warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.quantiles import count_levels
from mixfw.plugin import OUTCOME_SCALE, Problem, interval_text, listing
from mixfw_qgcomp.model.inference import given_training_rows
from mixfw_qgcomp.model.outcome import OutcomeModel
from mixfw_qgcomp.model.scores import Scoring
from mixfw_qgcomp.options import QgcompOptions, sampling_for

GROUPS = {2: "halves", 3: "tertiles", 4: "quartiles", 5: "quintiles", 10: "deciles"}
PRODUCTS = {"squares": "the squares of the scores", "pairs": "all products of two scores"}
ZERO_MODELS = {"full": "the same terms", "covariates": "the covariates alone", "constant": "an intercept alone"}

FEW_REPLICATES = 100


def sentences(options: QgcompOptions, problem: Problem) -> Iterator[str]:
    yield f"In quantile g-computation, {_scoring(options)} entered together in a {_model(options, problem)}."
    if options.zeros:
        yield f"The logistic model of the zeros held {ZERO_MODELS[options.zero_model]}."
    if options.terms:
        products = (PRODUCTS[term] if isinstance(term, str) else " times ".join(term) for term in options.terms)
        yield f"The model also held {' and '.join(products)}."
    if options.modifier:
        yield f"Each feature's effect could vary with {options.modifier}."
    yield f"The mixture effect, of raising every feature by one {options.step}, {_estimand(options, problem)}."
    if options.split is not None:
        training = f"the rows marked by {options.split}"
        if not isinstance(options.split, str):
            training = f"a random {options.split:.0%} of the {problem.sampling.unit_name}"
        yield f"For partial effects, signs were chosen in {training}, and the effects of each sign summed in the rest."
    yield f"Standard errors {_variance(options, problem)}."


def _scoring(options: QgcompOptions) -> str:
    if options.q:
        return f"the features were scored in {GROUPS.get(options.q, f'{options.q} quantile groups')} and"
    return "the features were scored by fixed cuts and" if options.breaks else "the features were left unscored and"


def _model(options: QgcompOptions, problem: Problem) -> str:
    if options.censor:
        limits = [f"on the {side} at {limit:g}" for side, limit in options.censor if limit is not None]
        return f"tobit regression, censored {' and '.join(limits)}"
    return {None: "", "inflated": "zero-inflated ", "hurdle": "hurdle "}[options.zeros] + problem.family.model_name


def _estimand(options: QgcompOptions, problem: Problem) -> str:
    if not options.marginal:
        return "was the sum of the features' effects" + (", conditional on the covariates" * bool(problem.covariates))
    shape = "linear" if options.degree == 1 else f"a polynomial of degree {options.degree}"
    ratio = ", as a risk ratio" * options.risk_ratio
    return f"came from a marginal structural model that was {shape} in the common score{ratio}"


def _variance(options: QgcompOptions, problem: Problem) -> str:
    sampling = sampling_for(options, problem)
    if not (replicates := options.replicates(problem)):
        return sampling.variance_text()
    return f"came from {replicates} {sampling.bootstrap_text()}"


def scale_of(result: xr.Dataset, name: str) -> str:
    """The scale of a variable, once one part has been selected."""
    attrs = result[name].attrs
    in_zero_part = "zero_scale" in attrs and result["part"].values.tolist() == "zero"
    return attrs["zero_scale" if in_zero_part else "scale"]


def pieces(result: xr.Dataset, name: str, *besides: str) -> Iterator[tuple[str, xr.Dataset]]:
    """The result at each label of the variable's dimensions, other than `besides`, with a few words for it."""
    wording = {"category": "category {}", "part": "{} part", "power": "level^{}", "direction": "{} signs"}
    dims = [str(dim) for dim in result[name].dims if dim not in besides]
    for place in np.ndindex(*(result.sizes[dim] for dim in dims)):
        piece = result.isel(dict(zip(dims, place, strict=True)))
        yield ", ".join(wording.get(dim, "{}").format(piece[dim].item()) for dim in dims), piece


def findings(options: QgcompOptions, result: xr.Dataset) -> Iterator[str]:
    raising = f"Raising every feature by one {options.step}"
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
    if options.modifier:
        yield (
            f"By {options.modifier}: {_each(result, 'stratum_psi')}. "
            f"The test of no modification has p = {_p(result, 'interaction_zero')}."
        )
    if options.split is not None:
        yield f"Partial effects, with each feature's sign chosen in the training rows: {_each(result, 'split_psi')}."


def _each(result: xr.Dataset, name: str) -> str:
    return "; ".join(f"{_worded(piece, name)} for {label}" for label, piece in pieces(result, name))


def _worded(result: xr.Dataset, name: str) -> str:
    if np.isnan(result[name]):
        return "no feature in some imputation" if "imputation" in result.dims else "no feature"
    if f"{name}_ratio" not in result:
        return interval_text(result, name)
    return f"{scale_of(result, name).removeprefix('log ')} {interval_text(result, f'{name}_ratio')}"


def _p(result: xr.Dataset, name: str) -> str:
    return f"{float(result[f'{name}_p']):.2g}"


def cautions(options: QgcompOptions, problem: Problem, scoring: Scoring, model: OutcomeModel) -> Iterator[str]:
    names, scores, levels = np.array(problem.feature_names), model.design.scores, scoring.levels
    if scoring.cuts is not None and (short := names[count_levels(scores) < len(levels)]).size:
        yield f"Fewer than {len(levels)} distinct scores occur for {listing(short)}, so psi extrapolates their effects."
    outside = names[(scores.min(axis=0) > levels[0]) | (scores.max(axis=0) < levels[-1])]
    if scoring.cuts is None and options.marginal and outside.size:
        yield (
            f"The marginal model sets every feature from {levels[0]:.3g} to {levels[-1]:.3g}, beyond the range of "
            f"{listing(outside)}. Put the features on one scale, or score them with `q`."
        )
    yield from problem.cautions(len(model.design.terms) - (not problem.family.has_time))
    if 0 < (replicates := options.replicates(problem)) < FEW_REPLICATES:
        yield f"With {replicates} replicates, standard errors vary by {(2 * replicates) ** -0.5:.0%} from seed to seed."
    if isinstance(options.split, str):
        training = given_training_rows(problem.inputs["split"][0])
        if shared := problem.sampling.count_divided(training.astype(int)):
            yield (
                f"{shared} clusters have rows on both sides of {options.split}, so split_psi is not free of the "
                "choice of signs. Give `split` a share, which keeps clusters whole."
            )
