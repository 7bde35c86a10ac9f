"""The methods text's sentences on values that were filled in."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from mixfw.base.wording import counted, series
from mixfw.data.prepare.transforms import limit_columns
from mixfw.data.provenance import Analysis
from mixfw.plan import OutcomePlan
from mixfw.plugin.transform import FillsNonDetects

MOST_NAMED = 30
CHAINED_EQUATIONS = (
    "White IR, Royston P, Wood AM (2011). Multiple imputation using chained equations: issues and guidance for "
    "practice. Statistics in Medicine 30, 377-399."
)
SURVIVAL = (
    "White IR, Royston P (2009). Imputing missing covariate values for the Cox model. Statistics in Medicine 28, "
    "1982-1998."
)


def non_detect_sentences(plan: OutcomePlan) -> Iterator[str]:
    """How the non-detects were found, how many there were, and what they became."""
    analysis, counts = plan.analysis, plan.analysis.non_detects
    if analysis.prefilled:
        yield (
            f"The lowest value of {_named(analysis.prefilled, analysis)} was taken to mark non-detects that the "
            "laboratory had filled in, since many rows shared it and the next value was about √2 or 2 times as large."
        )
    shares = {name: f"{1 - rate:.1%}" for name, rate in analysis.detection_rates.items()}
    if len(counts) > MOST_NAMED:
        lowest, highest = (shares[end(counts, key=counts.__getitem__)] for end in (min, max))
        yield f"In {len(counts):,} columns, from {lowest} to {highest} of the values were under the limit of detection."
    elif counts:
        each = series(f"{share} for {analysis.shown(name)}" for name, share in shares.items())
        yield f"The share of values under the limit of detection was {each}."
    if analysis.expected:
        yield from _expected_values(plan)
    for transform in plan.transforms:
        if isinstance(transform, FillsNonDetects) and transform.wants_regression():
            substituted = {*plan.prepared[0].wanting_regression}.difference(analysis.expected)
            if names := [name for name in transform.columns or () if name in substituted]:
                yield f"Non-detects of {_named(names, analysis)} were set to {transform.substitute}."


def _expected_values(plan: OutcomePlan) -> Iterator[str]:
    yield (
        f"Each non-detect of {_named(plan.analysis.expected, plan.analysis)} was replaced by its expected value after "
        "any transform, or by its expected quantile score, from a censored log-normal regression on the covariates "
        "and the other features."
    )
    if alone := [fit.entry.name for fit in plan.fits if fit.entry.method.capabilities().one_at_a_time]:
        yield f"For {series(alone)}, where each feature is fitted alone, that regression left out the other features."


def imputation_sentences(
    plan: OutcomePlan, design: Sequence[str], cite: Callable[[Iterable[str]], str]
) -> Iterator[str]:
    """What `impute` drew, and from which models. `design` words the parts of the design, and `cite` numbers sources."""
    analysis, prepared = plan.analysis, plan.prepared[0]
    if not analysis.imputed:
        return
    gaps = {name: count for name, count in analysis.imputed.items() if count}
    listed = [f"{analysis.shown(name)} ({count / analysis.rows_used:.1%})" for name, count in gaps.items()]
    unknown = [f"missing values of {series(listed, MOST_NAMED)}"] if gaps else []
    unknown += [f"non-detects of {_named([*prepared.drawn], analysis)}"] if prepared.drawn else []
    yield (
        f"We imputed the {', and the '.join(unknown)} {analysis.imputations} times by chained equations"
        f"{cite([CHAINED_EQUATIONS])}, assuming that any gaps arose at random given the columns used."
    )
    outcome = f"the event and the Nelson-Aalen cumulative hazard{cite([SURVIVAL])}" if analysis.event else "the outcome"
    further = [name for name in prepared.raw if not prepared.roles.role_of(name)]
    further = [analysis.shown(name) for name in further if name not in limit_columns(prepared.transforms)]
    yield f"The imputation models held {series([outcome, 'the features', 'the covariates', *design, *further])}."
    if any(name not in prepared.drawn for name in gaps):
        yield "Numbers came from predictive mean matching, and categories from logistic or multinomial regression."
    if prepared.drawn:
        yield "Non-detects were drawn under their limits from a censored log-normal regression."


def _named(names: Sequence[str], analysis: Analysis) -> str:
    return series(map(analysis.shown, names)) if len(names) <= MOST_NAMED else counted(len(names), "column")
