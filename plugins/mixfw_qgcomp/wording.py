"""The analysis in words, for a paper's methods paragraph."""

from collections.abc import Iterator

from mixfw.plugin import Problem
from mixfw_qgcomp.model import sampling_for
from mixfw_qgcomp.options import QgcompOptions

GROUPS = {2: "halves", 3: "tertiles", 4: "quartiles", 5: "quintiles", 10: "deciles"}
PRODUCTS = {"squares": "the squares of the scores", "pairs": "all products of two scores"}
ZERO_MODELS = {"full": "the same terms", "covariates": "the covariates alone", "constant": "an intercept alone"}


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
