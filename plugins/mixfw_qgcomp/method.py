"""The method as the core sees it: from a problem to its models, their checks and their fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import Hurdle, ZeroInflated
from mixfw.numerics.linear import collinear_columns
from mixfw.numerics.matched import within_sets
from mixfw.numerics.quantiles import kept_cuts, useful_cuts
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import (
    FAMILIES,
    OUTCOME_SCALE,
    Capabilities,
    Context,
    Family,
    InputError,
    Plot,
    Problem,
    at_key,
    listing,
    named_columns,
)
from mixfw.plugin.helpers import SCORE_TEST, at_joint_percentiles, score_test, scoring_variables
from mixfw.plugin.modifiers import adjusted_for_modifier, check_modifier, modifier_of, modifier_strata
from mixfw.plugin.problem import DESIGN_KEYS
from mixfw.plugin.tables import EstimateTable
from mixfw_qgcomp.model.inference import fit_models
from mixfw_qgcomp.model.marginal import modified_design, polynomial_design, saturated_design
from mixfw_qgcomp.model.outcome import LogBinomial, OutcomeModel, Tobit
from mixfw_qgcomp.model.scores import (
    FeatureScoring,
    ScoreDesign,
    build_design,
    unscored_levels,
)
from mixfw_qgcomp.model.splits import partial_effects
from mixfw_qgcomp.options import SURVIVAL_REPLICATES, QgcompOptions
from mixfw_qgcomp.plots import all_plots
from mixfw_qgcomp.results import QgcompResults
from mixfw_qgcomp.tables import all_tables
from mixfw_qgcomp.text import CANNOT_BEND, cautions, collinearity_warning, findings, sentences

OPTION_SUITS: dict[str, Callable[[Family], bool]] = {
    "risk_ratio": lambda family: family.has_levels and family.has_event,
    "zeros": lambda family: family.is_count,
    "censor": lambda family: family.scale == OUTCOME_SCALE,
}
"""For each option that only some families can take, the test of a family."""
NEED_INTERCEPTS = ("marginal", "zeros", "censor")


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
            honours=DESIGN_KEYS,
            scores_quantiles=self.q is not None or self.breaks is not None,
        )

    def default_rule(self) -> str | Mapping[str, str]:
        bends = any(term == "squares" or (isinstance(term, list) and len(set(term)) < len(term)) for term in self.terms)
        return {"use": "conditional", "shape": "any"} if bends else "conditional"

    def published_rule(self) -> str:
        return "fdr"

    def as_tested(self, problem: Problem) -> Problem:
        return adjusted_for_modifier(problem)

    def inputs(self) -> Mapping[str, Sequence[str]]:
        return named_columns(modifier=self.modifier, split=self.split)

    def check(self, problem: Problem) -> None:
        self._check_family(problem)
        check_modifier(problem)
        self.members(problem.feature_names)
        model = self._outcome_model(problem, self._scoring(problem))
        if (flat := np.array(problem.feature_names)[np.ptp(model.design.scores, axis=0) == 0]).size:
            raise InputError(
                f"every row gets the same score for {listing(flat)}, since no cut parts its values. "
                "Use `q: null`, give `breaks` that do, or remove the feature."
            )
        if self.marginal and self.degree >= (levels := len(model.scoring.levels)):
            raise InputError(
                f"a polynomial of degree {self.degree} needs more than the {levels} levels at which the features "
                "are set. Lower `degree`, or make more levels with `q` or `breaks`.",
                "degree",
            )
        _check_rows(model)
        problem.sampling.check()
        if self.split is not None:
            with at_key("split"):
                self._check_split(problem, model)

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        model, modifier = self._outcome_model(problem, self._scoring(problem)), modifier_of(problem)
        rng = ctx.rng("split")
        trainings = [self._training_rows(problem, rng) for _ in range(self.n_splits)]
        for caution in cautions(self, problem, model, trainings):
            ctx.warn(caution)

        at_percentiles, designs = model.scoring(at_joint_percentiles(problem)), {}
        if self.marginal:
            designs["psi"] = polynomial_design(model.settings, self.degree)
            if modifier:
                designs["strata"] = modified_design(designs["psi"], modifier)
        if (self.marginal or self.zeros) and not model.categories:
            designs["joint"] = saturated_design(at_percentiles)
        replicates = self.replicates(problem)
        results = QgcompResults(fit_models(model, designs, replicates, ctx), problem.family.scale, self.degree)

        variables = results.mixture() | results.features(problem.feature_names) | results.outcome_model()
        if problem.family.has_time:
            variables |= results.proportional_hazards()
        variables |= scoring_variables(model.design.scores, model.scoring.cuts)
        if results.collinearity.unstable.any():
            ctx.warn(collinearity_warning(results.collinearity, problem.feature_names))
        if self.degree > 1 and not variables["psi_se"].values.all():
            ctx.warn(CANNOT_BEND)
        if not model.categories:
            variables |= results.joint(at_percentiles) | results.by_level()
        if modifier:
            variables |= results.by_stratum(modifier_strata(problem))
        if groups := self.members(problem.feature_names):
            variables |= results.by_group(groups, problem.feature_names)
        if trainings:
            variables |= results.split(partial_effects(model, trainings, replicates, ctx))
        return xr.Dataset(variables, {"feature": problem.feature_names})

    def after_pooling(self, result: xr.Dataset) -> xr.Dataset:
        if "interaction_p" in result and result["interaction_p"].size == 1:  # one hypothesis must have one p-value
            result["interaction_zero_p"] = result["interaction_zero_p"].copy(data=result["interaction_p"].squeeze())
        return result

    def redrawn_score(self, problem: Problem, feature: int, ctx: Context) -> Callable[[Ints], float]:
        return score_test(self.as_tested(problem), feature)

    def rough_text(self) -> str:
        return SCORE_TEST

    def without_extras(self) -> Self:
        return self.model_copy(update={"split": None, "splits": None, "groups": {}})

    def predict_held_out(self, training: Problem, held_out: Problem, ctx: Context) -> Floats | None:
        """Scores by the training rows' cuts. A term that the training rows cannot determine counts as 0."""
        if not training.family.predictable:
            return None
        scoring = self._scoring(training)
        known, new = (self._outcome_model(rows, scoring).regression for rows in (training, held_out))
        fit = known.without_aliased_terms().fit()
        if isinstance(new, GlmRegression) and isinstance(new.distribution, Tobit):
            return new.distribution.censored_mean(replace(new, used=fit.regression.used).predictors(fit.coef))
        return fit.predict(new)

    def methods_text(self, problem: Problem) -> str:
        return " ".join(sentences(self, problem))

    def findings(self, result: xr.DataTree) -> Iterator[str]:
        return findings(self, result.to_dataset())

    def plots(self, result: xr.DataTree) -> Iterator[Plot]:
        return all_plots(result.to_dataset(), self.step_name)

    def paper_tables(self, result: xr.Dataset) -> Iterator[EstimateTable]:
        return all_tables(self, result)

    def _scoring(self, problem: Problem) -> FeatureScoring:
        if isinstance(self.breaks, dict):
            cuts = _cuts_by_feature(self.breaks, problem.feature_names)
        elif self.breaks is not None:
            cuts = np.tile(self.breaks, (len(problem.features), 1))
        elif self.q is not None:
            cuts = (kept_cuts if self.ties == "keep" else useful_cuts)(problem.reference_matrix, self.q)
        else:
            return FeatureScoring(None, unscored_levels(problem.reference_matrix))
        return FeatureScoring(cuts, np.arange(cuts.shape[1] + 1))

    def _design(self, problem: Problem, scores: Floats) -> ScoreDesign:
        features, modifier, covariates = problem.feature_names, modifier_of(problem), list(problem.covariates)
        if modifier:
            covariates = [*(column for column in covariates if column.name != modifier.name), modifier]
        products: list[Sequence[str]] = [()] if (regression := problem.regression()).has_intercept else []
        # Matched sets absorb a modifier that they were matched on, but not its products.
        sets = regression.sets
        alone = (own.name for own in covariates if sets is None or within_sets(own.values[:, None], sets).any())
        products += [[name] for name in (*alone, *features)]
        for term in self.terms:
            if isinstance(term, list):
                products.append(term)
            else:
                products += combinations(features, 2) if term == "pairs" else zip(features, features, strict=True)
        if modifier:
            products += [[feature, modifier.name] for feature in features]
        return build_design(features, scores, covariates, products)

    def _outcome_model(self, problem: Problem, scoring: FeatureScoring) -> OutcomeModel:
        design = self._design(problem, problem.features.expectation(scoring))
        regression = replace(problem.regression().on(design.matrix, design.terms), sampling=self.sampling(problem))
        if isinstance(regression, GlmRegression) and self.censor:
            left, right = self.censor.left, self.censor.right
            tobit = Tobit(-np.inf if left is None else left, np.inf if right is None else right)
            regression = replace(regression, distribution=tobit)
        elif isinstance(regression, GlmRegression) and self.zeros:
            term = np.arange(len(design.terms))
            of_zeros = {"full": term >= 0, "covariates": design.free_of_scores, "constant": term == 0}[self.zero_model]
            two_part = (Hurdle if self.zeros == "hurdle" else ZeroInflated)(regression.distribution)
            regression = replace(regression, distribution=two_part, used=np.array([term >= 0, of_zeros]))
        marginal = LogBinomial() if self.risk_ratio else problem.family.distribution(problem.outcome).for_the_mean
        return OutcomeModel(regression, scoring, design, problem.categories, marginal)

    def _training_rows(self, problem: Problem, rng: np.random.Generator) -> Bools:
        """The rows that choose the signs under `split`: a random share of whole units, or the 1s of a column."""
        if isinstance(self.split, float):
            total = problem.sampling.n_units
            return (rng.permutation(total) < round(self.split * total))[problem.sampling.units]
        column = problem.inputs["split"][0]
        labels = np.array(column.levels)[column.values.astype(int)] if column.levels else column.values
        training, other = (labels == "1", labels == "0") if column.levels else (labels == 1, labels == 0)
        if (strays := labels[~(training | other)]).size:
            raise InputError(f"{column.name} holds {strays[0]}. Code the training rows 1, and the others 0.")
        return training

    def _check_family(self, problem: Problem) -> None:
        for option, suits in OPTION_SUITS.items():
            if getattr(self, option) and not suits(problem.family):
                suited = " or ".join(name for name, family in FAMILIES.items() if suits(family))
                raise InputError(
                    f"`{option}` is for the family {suited}, and this outcome's is {problem.family}. "
                    "Remove the option, or state another `family` under `data`.",
                    option,
                )
        if problem.categories and self.split is not None:
            message = "`split` needs one sign for each feature, which a multinomial fit lacks. Remove it."
            raise InputError(message, "split")
        if problem.matched and (key := next((own for own in NEED_INTERCEPTS if getattr(self, own)), None)):
            remedy = "State `marginal: false`, with no `risk_ratio` or `degree`" if key == "marginal" else "Remove it"
            raise InputError(f"`{key}` needs the intercepts that matched sets condition away. {remedy}.", key)
        if problem.family.has_time and self.marginal and self.bootstrap == 0:
            raise InputError(
                f"a marginal survival fit takes its variance from the bootstrap. Ask for {SURVIVAL_REPLICATES} "
                "replicates or more, or leave `bootstrap` out.",
                "bootstrap",
            )

    def _check_split(self, problem: Problem, model: OutcomeModel) -> None:
        training = self._training_rows(problem, np.random.default_rng(0))  # every draw has as many units on each side
        sampling, parameters = problem.sampling, len(model.regression.parameter_names)
        units = [len(np.unique(sampling.units[side])) for side in (training, ~training)]
        if isinstance(self.split, float) and (rows := min(units) * problem.n_rows // sampling.n_units) <= parameters:
            raise InputError(
                f"this share leaves about {rows} rows on one side, for {parameters} coefficients. "
                "Use a share nearer to 0.5, or fewer terms."
            )
        if units[0] < 1 or units[1] < 2:
            kind = sampling.unit_name
            raise InputError(f"{units[0]} {kind} would train, and {units[1]} would be left. Give each side more.")
        if isinstance(self.split, str):
            for code in (1, 0):
                _check_rows(model.take(np.flatnonzero(training == code)), f"where {self.split} is {code}, ")


def _check_rows(model: OutcomeModel, where: str = "") -> None:
    """`where` names the rows, if they are not all."""
    regression = model.regression
    if (parameters := len(regression.parameter_names)) >= len(regression.outcome):
        raise InputError(
            f"{where}qgcomp has {parameters} coefficients to fit and only {len(regression.outcome)} rows. "
            "Use fewer features, covariates or terms."
        )
    varying = np.array(model.design.terms) != "Intercept"
    matrix, sets = model.design.matrix[:, varying], regression.sets
    if sets is not None:
        matrix, where = within_sets(matrix, sets), f"{where}within the matched sets and "
    if (collinear := np.array(model.design.terms)[varying][collinear_columns(matrix)]).size:
        fault = "are collinear: one follows exactly from the rest. Remove one"
        fault = fault if collinear.size > 1 else "is constant. Remove it, or merge its level with another"
        raise InputError(f"{where}once scored, {listing(collinear)} {fault}.")
    if model.lacks_events():
        raise InputError(f"{where}there are no events. Choose other rows.")
    if "zero" in regression.roles and regression.outcome.all():
        raise InputError(f"{where}the outcome has no zeros to model. Remove `zeros`.", *([] if where else ["zeros"]))
    distribution = regression.distribution if isinstance(regression, GlmRegression) else None
    if isinstance(distribution, Tobit) and not distribution.seen(regression.outcome).any():
        raise InputError(
            f"{where}the limits in `censor` leave no outcome uncensored. Give them on the transformed scale."
        )


def _cuts_by_feature(breaks: Mapping[str, list[float]], features: list[str]) -> Floats:
    if unknown := [name for name in breaks if name not in features]:
        raise InputError(f"{listing(unknown)} is not a feature. The features are {listing(features)}.", "breaks")
    if absent := [name for name in features if name not in breaks]:
        raise InputError(f"there are no cuts for {listing(absent)}. Give every feature a list.", "breaks")
    if len({len(cuts) for cuts in breaks.values()}) > 1:
        raise InputError("the lists differ in length. Give every feature the same number of cuts.", "breaks")
    return np.array([breaks[name] for name in features])
