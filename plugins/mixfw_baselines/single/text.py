"""The words of `single`: its methods paragraph, findings and warnings."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from mixfw.numerics.slopes import Slopes
from mixfw.numerics.splines import KNOT_PERCENTILES
from mixfw.plugin import OUTCOME_SCALE, FitError, Problem, interval_text, labels_of, listing
from mixfw.plugin.family import ratio_name
from mixfw.plugin.figures import strongest
from mixfw.plugin.helpers import HAZARDS_TEXT, hazards_findings, quantile_groups_text
from mixfw_baselines.model.structure import are_markers
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.results import OWN_STEP
from mixfw_baselines.single.steps import Steps, steps_of

MOST_WORDED = 3
LEVEL = 0.05


def sentences(options: SingleOptions, problem: Problem) -> Iterator[str]:
    """The analysis as a paper's methods paragraph states it, a sentence at a time."""
    adjusted = ", with the covariates but without the other features" if problem.covariates else ""
    yield f"Each feature was entered on its own in a {problem.model_name}{adjusted}."
    if steps := dict.fromkeys(name for name in steps_of(problem, options.per).names if name):
        yield f"Effects were given per {' or per '.join(steps)}, with Benjamini and Hochberg's q-values."
    if options.genomic_control and are_markers(problem.features):
        yield "Where the genomic inflation factor exceeded chance, the effects' variances were multiplied by it."
    if problem.features.levels:
        yield "The levels of a categorical feature were compared with its first, and tested together."
    if options.q:
        yield (
            f"Features were also cut into {quantile_groups_text(options.q)}, which were compared with the lowest. "
            "The test for trend gave each row the median of its group."
        )
    if options.knots:
        percentiles = ", ".join(f"{own:g}" for own in KNOT_PERCENTILES[options.knots])
        yield (
            f"Restricted cubic splines had {options.knots} knots, at the percentiles {percentiles}. "
            "Wald tests of all their terms and of the curved terms tested for association and for non-linearity."
        )
    if options.modifier:
        yield (
            f"All these models adjusted for {problem.labels(options.modifier)}, and its products with each feature "
            "were added for a Wald test of interaction."
        )
    yield f"Standard errors {problem.sampling.variance_text()}."
    if problem.firth and problem.family.has_levels and not (problem.sampling.robust or problem.matched):
        yield "Any penalised slope was tested by its likelihood ratio."
    if problem.family.has_time:
        yield HAZARDS_TEXT


def findings(options: SingleOptions, result: xr.Dataset) -> Iterator[str]:
    """The strongest features with their effects, and the features that the further tests single out."""
    top, scale = strongest(result, MOST_WORDED).dropna("feature", subset=["score"]), result["effect"].attrs["scale"]
    if "category" in top.dims:
        yield f"Over all categories, the evidence is strongest for {listing(top['feature'].values)}."
    else:
        name, what = ("effect", "change") if scale == OUTCOME_SCALE else ("effect_ratio", ratio_name(scale) or "ratio")
        each = "; ".join(_effect_text(top.isel(feature=place), name) for place in range(top.sizes["feature"]))
        per = "" if (step := step_of(result)) in ("", OWN_STEP) else f" per {step}"
        yield f"The {what}{per}, for the strongest features, each without the others: {each}."
    tests = {
        "trend_p": "trend over the quantile groups",
        "nonlinear_p": "non-linearity",
        "interaction_zero_p": f"interaction with {labels_of(result)(options.modifier or '')}",
    }
    for name, what in tests.items():
        if name in result and len(p := result[name].to_series().dropna().sort_values()):
            named = listing(f"{feature} (p = {own:.2g})" for feature, own in p[p < LEVEL].items())
            yield f"Tests of {what}, each on its own: {named or f'none has p < {LEVEL}'}."
    yield from hazards_findings(result)


def step_of(result: xr.Dataset) -> str:
    """What one step is, or `OWN_STEP`. Empty if all the features are categorical."""
    return str(result["effect"].attrs.get("per", "unit"))


def _effect_text(own: xr.Dataset, name: str) -> str:
    feature, levels = own["feature"].item(), int(own.get("n_levels", 0))
    if levels:
        first, *_, last = (own.isel(level=at) for at in np.flatnonzero(own["level_feature"].values == feature))
        overall = f", with p = {float(own['effect_p']):.2g} over all {levels} levels" if levels > 2 else ""
        return f"{last['level'].item()} against {first['level'].item()} {interval_text(last, f'level_{name}')}{overall}"
    return f"{feature} {interval_text(own, name)}" + (f" per {own['step_name'].item()}" if "step_name" in own else "")


def warnings_about(
    options: SingleOptions, problem: Problem, slopes: Slopes, steps: Steps, result: xr.Dataset
) -> Iterator[str]:
    """They name each feature that lacks something that was asked for. Raises `FitError` if none has an estimate."""
    names, sets = np.array(problem.feature_names), " and the matched sets" if problem.matched else ""
    constant, failed = slopes.spread == 0, np.isnan(result.variables["score"].values)
    has_several = np.asarray(result.variables.get("n_levels", 0)) > 2
    faults = {
        "constant in the rows used": constant,
        f"given exactly by the covariates{sets}": failed & slopes.aliased & ~constant,
        "separating or giving the outcome, so that the likelihood has no maximum": (
            failed & ~slopes.aliased & ~has_several
        ),
        "with levels that cannot be estimated or tested together": failed & ~slopes.aliased & has_several,
    }
    causes = "; ".join(f"{has.sum()} {fault} ({listing(names[has])})" for fault, has in faults.items() if has.any())
    if failed.all():
        raise FitError(f"no feature has an estimate: {causes}. Choose other features or covariates.")
    if failed.any():
        yield f"There is no estimate for {failed.sum()} of the {len(names)} features: {causes}."
    if steps.without_spread:
        yield f"The interquartile range of {listing(steps.without_spread)} is 0, so the effect there is per unit."
    numeric = ~failed & (np.asarray(result.variables.get("n_levels", 0)) == 0)
    if options.q:
        empty = (result["quantile_n"] == 0).any("quantile").values
        lacking = result["quantile_effect"].isnull().all(set(result["quantile_effect"].dims) - {"feature"}).values
        if (short := names[numeric & empty & ~lacking]).size:
            yield f"Ties, non-detects or the choice of rows leave fewer than {options.q} groups for {listing(short)}."
        if (none := names[numeric & lacking]).size:
            yield f"The quantile groups of {listing(none)} cannot be compared: too few hold rows, or one has no events."
    if options.knots and (none := names[numeric & result["nonlinear_p"].isnull().values]).size:
        yield f"There is no test of a spline for {listing(none)}: too few distinct values, events or clusters."
    if options.modifier and (none := names[~failed & result["interaction_zero_p"].isnull().values]).size:
        yield f"There is no test of interaction for {listing(none)}: a stratum has too few values, events or clusters."


def about_inflation(factor: float, is_controlled: bool) -> str:
    """The warning for markers whose tests are inflated."""
    done = "Each effect's variance was multiplied by it, which costs power" if is_controlled else "No error rate holds"
    return (
        f"The genomic inflation factor is {factor:.2f}, as happens with kinship, ancestry or very many effects. "
        f"{done}. The method vigor allows for relatedness in a mixed model."
    )
