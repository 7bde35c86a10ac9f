"""The method as the core sees it: from a problem to its models, their checks and their fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product, zip_longest
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.distributions import Hurdle, ZeroInflated
from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import (
    FAMILIES,
    Capabilities,
    Column,
    Context,
    InputError,
    Plot,
    Problem,
    at_key,
    listing,
    named_columns,
)
from mixfw.plugin.helpers import at_joint_percentiles, scoring_variables
from mixfw_qgcomp.model.inference import given_training_rows, infer, lacks_events, partial_effects, random_training_rows
from mixfw_qgcomp.model.marginal import modified, polynomial, saturated
from mixfw_qgcomp.model.outcome import LOG_RISK_RATIO, LogBinomial, OutcomeModel, Tobit
from mixfw_qgcomp.model.scores import ScoreDesign, Scoring, strata_of
from mixfw_qgcomp.options import SURVIVAL_REPLICATES, QgcompOptions, Term, sampling_for
from mixfw_qgcomp.plots import all_plots
from mixfw_qgcomp.results import Results
from mixfw_qgcomp.text import cautions, findings, sentences

# Below this share of a column's length left by the columns before it, normal equations lose too many digits.
WELL_CONDITIONED = 1e-4

FAMILIES_OF_OPTION = {"risk_ratio": ("binomial",), "zeros": ("poisson", "negative_binomial"), "censor": ("gaussian",)}


class Qgcomp(QgcompOptions):
    """Quantile g-computation: the effect of raising every feature by one quantile, with no constraint on signs."""

    use = "qgcomp"
    drafted_for: ClassVar = {"exposures": {}}
    citations = (
        "Keil AP, Buckley JP, O'Brien KM, Ferguson KK, Zhao S, White AJ (2020). A quantile-based g-computation "
        "approach to addressing the effects of exposure mixtures. Environmental Health Perspectives 128(4), 047004.",
    )

    def capabilities(self) -> Capabilities:
        return Capabilities(
            "abs_z",
            families=tuple(FAMILIES),
            honours=("weights", "offset", "cluster", "strata"),
            scores_quantiles=self.q is not None or self.breaks is not None,
        )

    def default_rule(self) -> str:
        return "fdr"

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(modifier=self.modifier, split=self.split)

    def check(self, problem: Problem) -> None:
        refuse_unfit(self, problem)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        return analyse(self, problem, ctx)

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        if "interaction_p" in result and result["interaction_p"].size == 1:  # one hypothesis must have one p-value
            result["interaction_zero_p"] = result["interaction_zero_p"].copy(data=result["interaction_p"].squeeze())
        return result

    def rough_scores(self, problem: Problem, ctx: Context) -> Floats:
        return rough_scores(self, problem, ctx)

    def rough_text(self) -> str:
        return "the feature's |z| in a fit without the bootstrap"

    def without_extras(self) -> Self:
        return self.model_copy(update={"split": None})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        return predict(self, training, held_out)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset())


def analyse(options: QgcompOptions, problem: Problem, ctx: Context) -> xr.Dataset:
    scoring = scoring_for(options, problem)
    model, modifier = outcome_model(options, problem, scoring), modifier_of(problem)
    for caution in cautions(options, problem, scoring, model):
        ctx.warn(caution)

    at_percentiles = scoring(at_joint_percentiles(problem))
    wanted = {}
    if options.marginal:
        wanted["psi"] = polynomial(scoring.together(len(problem.features)), options.degree)
        if modifier:
            wanted["strata"] = modified(wanted["psi"], modifier)
    if (options.marginal or options.zeros) and not model.categories:
        wanted["joint"] = saturated(at_percentiles)
    replicates = options.replicates(problem)
    results = Results(model, scoring, infer(model, wanted, replicates, ctx, "bootstrap"), options.degree)

    if results.collinearity.unstable.any():
        ctx.warn(results.collinearity.warning(problem.feature_names))
    variables = results.mixture() | results.features() | results.outcome_model()
    variables |= scoring_variables(model.design.scores, scoring.cuts)
    if options.degree > 1 and not variables["psi_se"].values.all():
        ctx.warn("The outcome model cannot bend as `degree` allows, so some powers are 0 by construction. Add `terms`.")
    if not model.categories:
        variables |= results.joint(at_percentiles) | results.bounds()
    if modifier:
        variables |= results.by_stratum(strata_of(modifier, (problem.whole_inputs or problem.inputs)["modifier"][0]))
    if options.split is not None:
        training = (
            given_training_rows(problem.inputs["split"][0])
            if isinstance(options.split, str)
            else random_training_rows(model, options.split, ctx.rng("split"))
        )
        variables |= results.split(*partial_effects(model, results.slopes, training, replicates, ctx))
    return xr.Dataset(variables, {"feature": problem.feature_names, "feature2": problem.feature_names})


def modifier_of(problem: Problem) -> Column | None:
    return problem.inputs["modifier"][0] if "modifier" in problem.inputs else None


def outcome_model(options: QgcompOptions, problem: Problem, scoring: Scoring) -> OutcomeModel:
    design = build_design(problem, scoring(problem.feature_matrix), options.terms, modifier_of(problem))
    regression = replace(problem.regression().on(design.matrix, design.terms), sampling=sampling_for(options, problem))
    scale, marginal = problem.family.scale, None
    if isinstance(regression, GlmRegression):
        marginal = LogBinomial() if options.risk_ratio else regression.distribution.for_the_mean
        regression = _with_options(regression, options, design)
    marginal_scale = LOG_RISK_RATIO if options.risk_ratio else scale
    return OutcomeModel(regression, design, problem.categories, scale, marginal_scale, marginal)


def _with_options(regression: GlmRegression, options: QgcompOptions, design: ScoreDesign) -> GlmRegression:
    """With the distribution that `censor` or `zeros` asks for."""
    if options.censor:
        left, right = options.censor.left, options.censor.right
        tobit = Tobit(-np.inf if left is None else left, np.inf if right is None else right)
        return replace(regression, distribution=tobit)
    if not options.zeros:
        return regression
    term = np.arange(len(design.terms))
    in_zero_part = {"full": term >= 0, "covariates": design.free_of_scores, "constant": term == 0}[options.zero_model]
    distribution = (Hurdle if options.zeros == "hurdle" else ZeroInflated)(regression.distribution)
    return replace(regression, distribution=distribution, used=np.array([term >= 0, in_zero_part]))


def scoring_for(options: QgcompOptions, problem: Problem) -> Scoring:
    if isinstance(options.breaks, dict):
        return Scoring.by_cuts(_cuts_by_feature(options.breaks, problem.feature_names))
    if options.breaks is not None:
        return Scoring.by_cuts(np.tile(options.breaks, (len(problem.features), 1)))
    if options.q is None:
        return Scoring.unscored(problem.reference_matrix)
    return Scoring.by_quantiles(problem.reference_matrix, options.q)


def _cuts_by_feature(breaks: Mapping[str, list[float]], features: list[str]) -> Floats:
    if unknown := [name for name in breaks if name not in features]:
        raise InputError(f"{listing(unknown)} is not a feature. The features are {listing(features)}.", "breaks")
    if absent := [name for name in features if name not in breaks]:
        raise InputError(f"there are no cuts for {listing(absent)}. Give every feature a list.", "breaks")
    if len({len(cuts) for cuts in breaks.values()}) > 1:
        raise InputError("the lists differ in length. Give every feature the same number of cuts.", "breaks")
    return np.array([breaks[name] for name in features])


def build_design(problem: Problem, scores: Floats, terms: Sequence[Term], modifier: Column | None) -> ScoreDesign:
    features, count = problem.feature_names, len(problem.features)
    modifiers = [modifier] if modifier else []
    covariates = [column for column in problem.covariates if not modifier or column.name != modifier.name] + modifiers
    labels: list[str] = []
    places: dict[str, range] = {}
    for column in (*problem.features, *covariates):
        places[column.name] = range(len(labels), len(labels) + len(column.terms))
        labels += column.terms
    named = [
        *([] if problem.family.has_time else [()]),
        *((column.name,) for column in (*covariates, *problem.features)),
        *_spelt_out(terms, features),
        *((feature, column.name) for column in modifiers for feature in features),
    ]
    if unknown := dict.fromkeys(name for names in named for name in names if name not in places):
        raise InputError(
            f"{listing(unknown)} is neither a feature nor a covariate. Add it to one, or use {listing(places)}.",
            "terms",
        )
    columns = dict.fromkeys(tuple(sorted(each)) for names in named for each in product(*map(places.__getitem__, names)))
    return ScoreDesign(
        [":".join(labels[place] for place in column) or "Intercept" for column in columns],
        scores,
        np.column_stack([np.empty((len(scores), 0)), *(column.design for column in covariates)]),
        _padded([place for place in column if place < count] for column in columns),
        _padded([place - count for place in column if place >= count] for column in columns),
    )


def _spelt_out(terms: Sequence[Term], features: list[str]) -> Iterator[Sequence[str]]:
    for term in terms:
        if term == "squares":
            yield from zip(features, features, strict=True)
        elif term == "pairs":
            yield from combinations(features, 2)
        else:
            yield term


def _padded(factors: Iterable[list[int]]) -> Ints:
    return np.array(list(zip_longest(*(places or [-1] for places in factors), fillvalue=-1)))


def rough_scores(options: QgcompOptions, problem: Problem, ctx: Context) -> Floats:
    """The scores of a fit without the bootstrap."""
    scoring = scoring_for(options, problem)
    if problem.family == "gaussian" and not (options.terms or options.modifier or options.censor):
        scores = _least_squares_scores(options, problem, scoring(problem.feature_matrix))
        if scores is not None:
            return scores
    model = outcome_model(options, problem, scoring)
    effects = model.design.slopes(float(scoring.levels.mean())) * model.mean_carriers()
    return infer(model, {}, 0, ctx, "").coef.abs_z(effects)


def _least_squares_scores(options: QgcompOptions, problem: Problem, scores: Floats) -> Floats | None:
    """By the normal equations; None where they are not to be trusted."""
    sampling, count = sampling_for(options, problem), scores.shape[1]
    outcome = problem.outcome.values - (problem.offset.values if problem.offset else 0)
    columns = np.column_stack([problem.design[:, 1:], scores, outcome])
    columns = (columns - sampling.weights @ columns / len(columns)) * np.sqrt(sampling.weights)[:, None]
    design, outcome = columns[:, :-1], columns[:, -1]
    information = design.T @ design
    try:
        inverse = np.linalg.inv(information)
    except np.linalg.LinAlgError:
        return None
    inflation = np.diagonal(inverse) * np.diagonal(information)
    if not np.all((inflation > 0) & (inflation < WELL_CONDITIONED**-2)):
        return None
    coef = inverse @ (outcome @ design)
    residuals = outcome - design @ coef
    if sampling.robust:
        variance = np.sum(sampling.deviations(design @ inverse[:, -count:] * residuals[:, None]) ** 2, axis=0)
    else:
        variance = np.diagonal(inverse)[-count:] * (residuals @ residuals) / (len(design) - len(coef) - 1)
    return np.abs(coef[-count:]) / np.sqrt(variance)


def predict(options: QgcompOptions, training: Problem, held_out: Problem) -> Floats | None:
    """The cuts are those of the training rows. A term that those cannot determine, as of a level they lack, is 0."""
    if not training.family.predictable:
        return None
    scoring = scoring_for(options, training)
    known, new = (outcome_model(options, rows, scoring).regression for rows in (training, held_out))
    fit = known.without_aliased_terms().fit()
    if isinstance(new, GlmRegression) and isinstance(new.distribution, Tobit):
        return new.distribution.censored_mean(replace(new, used=fit.regression.used).predictors(fit.coef))
    return fit.predict(new)


def refuse_unfit(options: QgcompOptions, problem: Problem) -> None:
    _check_family(options, problem)
    _check_modifier(problem)
    scoring = scoring_for(options, problem)
    model = outcome_model(options, problem, scoring)
    if (flat := np.array(problem.feature_names)[np.ptp(model.design.scores, axis=0) == 0]).size:
        raise InputError(
            f"every row gets the same score for {listing(flat)}, since no cut parts its values. "
            "Use `q: null`, give `breaks` that do, or remove the feature."
        )
    if options.marginal and options.degree >= (levels := len(scoring.levels)):
        raise InputError(
            f"a polynomial of degree {options.degree} needs more than the {levels} levels at which the features "
            "are set. Lower `degree`, or make more levels with `q` or `breaks`.",
            "degree",
        )
    _check_rows(model, "")
    problem.sampling.check()
    with at_key("split"):
        _check_split(options, problem, model)


def _check_family(options: QgcompOptions, problem: Problem) -> None:
    for option, families in FAMILIES_OF_OPTION.items():
        if getattr(options, option) and problem.family not in families:
            raise InputError(
                f"`{option}` is for the family {' or '.join(families)}, and this outcome's is {problem.family}. "
                "Remove the option, or state another `family` under `data`.",
                option,
            )
    if problem.categories and options.split is not None:
        raise InputError("`split` needs one sign for each feature, which a multinomial fit lacks. Remove it.", "split")
    if problem.family.has_time and options.marginal and options.bootstrap == 0:
        raise InputError(
            f"a marginal survival fit takes its variance from the bootstrap. Ask for {SURVIVAL_REPLICATES} "
            "replicates or more, or leave `bootstrap` out.",
            "bootstrap",
        )


def _check_modifier(problem: Problem) -> None:
    if not (modifier := modifier_of(problem)):
        return
    if modifier.name in problem.feature_names:
        raise InputError(
            f"{modifier.name} is a feature. Remove it from `features`, or give its products under `terms`.", "modifier"
        )
    if modifier.name in [column.name for column in (problem.outcome, problem.event) if column]:
        raise InputError(f"{modifier.name} is the outcome. Name another column.", "modifier")
    if np.ptp(modifier.values) == 0:
        raise InputError(f"{modifier.name} has one value in all the rows used. Name another column.", "modifier")


def _check_rows(model: OutcomeModel, where: str) -> None:
    """`where` names the rows, if they are not all."""
    regression = model.regression
    if (parameters := len(regression.parameter_names)) >= len(regression.outcome):
        raise InputError(
            f"{where}qgcomp has {parameters} coefficients to fit and only {len(regression.outcome)} rows. "
            "Use fewer features, covariates or terms."
        )
    varying = np.array(model.design.terms) != "Intercept"
    if (collinear := np.array(model.design.terms)[varying][collinear_columns(model.design.matrix[:, varying])]).size:
        fault = "are collinear: one follows exactly from the rest. Remove one"
        fault = fault if collinear.size > 1 else "is constant. Remove it, or merge its level with another"
        raise InputError(f"{where}once scored, {listing(collinear)} {fault}.")
    if lacks_events(regression):
        raise InputError(f"{where}there are no events. Choose other rows.")
    if "zero" in regression.roles and regression.outcome.all():
        raise InputError(f"{where}the outcome has no zeros to model. Remove `zeros`.", *([] if where else ["zeros"]))
    distribution = regression.distribution if isinstance(regression, GlmRegression) else None
    if isinstance(distribution, Tobit) and not distribution.seen(regression.outcome).any():
        raise InputError(
            f"{where}the limits in `censor` leave no outcome uncensored. Give them on the transformed scale."
        )


def _check_split(options: QgcompOptions, problem: Problem, model: OutcomeModel) -> None:
    if isinstance(options.split, str):
        training = given_training_rows(problem.inputs["split"][0])
        units = [len(np.unique(problem.sampling.units[side])) for side in (training, ~training)]
    elif options.split is not None:
        total = problem.sampling.n_units
        units = [round(options.split * total), total - round(options.split * total)]
        if (rows := min(units) * problem.n_rows // total) <= (parameters := len(model.regression.parameter_names)):
            raise InputError(
                f"this share leaves about {rows} rows on one side, for {parameters} coefficients. "
                "Use a share nearer to 0.5, or fewer terms."
            )
    else:
        return
    if units[0] < 1 or units[1] < 2:
        kind = problem.sampling.unit_name
        raise InputError(f"{units[0]} {kind} would train, and {units[1]} would be left. Give each side more.")
    if isinstance(options.split, str):
        for code, side in ((1, training), (0, ~training)):
            _check_rows(model.take(np.flatnonzero(side)), f"where {options.split} is {code}, ")
