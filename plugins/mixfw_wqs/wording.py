"""What a paper would say of each method."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mixfw.plugin import Problem, listing
from mixfw_wqs.options import HoldoutMethod, IndexMethod

if TYPE_CHECKING:
    from mixfw_wqs.bayesian import Bwqs
    from mixfw_wqs.lagged import Lwqs
    from mixfw_wqs.method import Wqs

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


def of_wqs(method: "Wqs", problem: Problem) -> Iterator[str]:
    if isinstance(method.direction, dict):
        indices = "an index for each level (" + listing(map(": ".join, method.direction.items())) + ")"
    else:
        indices = "a positive and a negative index" if method.direction == "both" else f"a {method.direction} index"
    yield f"Weighted quantile sum regression estimated {indices} {_setting(method, problem)}."
    if method.modifier:
        yield f"The index's slope, but not its weights, could change with {method.modifier}."
    if method.stratify:
        yield f"Each level of {method.stratify} had its own weights and slope."
    yield from _holdout(method, problem, method.subset)
    if method.penalty:
        yield f"Each fit had a lasso penalty of {method.penalty:g} times the smallest that would empty it."
    if not method.constrain:
        yield "A fit counted only if the stated direction fitted better than the other."
    if method.zero_model:
        yield f"The validation model was zero-inflated, with a zero part on {ZERO_PARTS[method.zero_model]}."
    if method.permutations:
        yield f"The slope had a one-sided test by {method.permutations:,} permutations, each with its own weights."
        return
    if _n_splits(method, problem) > 1:
        yield f"Estimates are {method.average}s over the splits, with standard errors that allow for their overlap."
    if method.robust or problem.sampling.robust:
        clustered = f", clustered by {problem.cluster.name}" if problem.cluster else ""
        yield f"Variances were of the sandwich kind (HC1){clustered}."


def of_bwqs(method: "Bwqs", problem: Problem) -> Iterator[str]:
    yield f"Bayesian weighted quantile sum regression estimated one index {_setting(method, problem)}."
    stated = method.concentration if isinstance(method.concentration, list) else [method.concentration]
    side = "could have either sign" if method.direction == "either" else f"was held {method.direction}"
    concentration = listing((f"{value:g}" for value in stated), len(stated))
    yield f"The weights had a Dirichlet prior of concentration {concentration}, and the slope {side}."
    chains = "One chain" if method.chains == 1 else f"Each of {method.chains} chains"
    yield f"{chains} gave {method.draws:,} draws, after a warm-up of {method.warmup:,}."


def of_lwqs(method: "Lwqs", problem: Problem) -> Iterator[str]:
    yield (
        f"Lagged weighted quantile sum regression estimated, at each {method.time}, a {method.direction} index "
        f"{_setting(method, problem)}."
    )
    yield from _holdout(method, problem)
    knots = min(method.knots, len(set(problem.inputs["time"][0].values)))
    yield (
        "On the validation subjects the index was then regressed on the standardised outcome, with a slope that "
        f"followed a natural cubic spline of {knots} knots in {method.time}, and sandwich variances by subject."
    )


def _setting(method: IndexMethod, problem: Problem) -> str:
    scores = f"the features' scores in {method.q} quantile groups" if method.q else "the features as they were"
    weighted = f" weighted by {problem.weights.name}" if problem.weights else ""
    offset = f" with the offset {problem.offset.name}" if problem.offset else ""
    return f"of {scores}, in a {problem.family.model_name}{weighted}{offset}"


def _holdout(method: HoldoutMethod, problem: Problem, subset: int | None = None) -> Iterator[str]:
    count, units = _n_splits(method, problem), problem.sampling.unit_name
    splits = f"each of {count:,} {{}} splits" if count > 1 else "one {} split"
    if method.split == 1:
        yield "All rows gave both the weights and the slope."
    elif isinstance(method.split, float):
        share = f"{100 * method.split:g}% of the {units}"
        yield f"In {splits.format('random')}, {share} gave the weights and the rest the slope."
    else:
        yield f"In {splits.format('given')}, the training rows gave the weights and the rest the slope."
    if method.bootstrap:
        size = "" if subset is True else f"{subset} of "
        fits = f"random subsets of {size}the features" if subset else "bootstrap samples"
        yield f"The weights averaged fits to {method.bootstrap:,} {fits}, weighted {SIGNALS[method.signal]}."


def _n_splits(method: HoldoutMethod, problem: Problem) -> int:
    return method.repeats or len(problem.inputs["split"])
