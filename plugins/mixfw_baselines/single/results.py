"""The estimates of `single` as labelled variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.numerics.arrays import Floats
from mixfw.numerics.slopes import Slopes
from mixfw.numerics.wald import SMALLEST_P, Estimate, q_values, z_with_p
from mixfw.plugin import OUTCOME_SCALE, Problem, Variables, estimate, evidence, ratio_of, variable
from mixfw.plugin.modifiers import modifier_strata
from mixfw.plugin.results import hazards_test, penalty_flag, z_evidence
from mixfw.plugin.transform import Unit
from mixfw_baselines.model.scan import absolute_z, effects_of
from mixfw_baselines.model.shapes import GRID, Groups, JointTest, Modified, QuantileGroups, Spline
from mixfw_baselines.model.structure import widened
from mixfw_baselines.single.options import SingleOptions
from mixfw_baselines.single.steps import Steps

Dims = tuple[str, ...]

OWN_STEP = "step"
"""Stands for the step's name where the features' steps differ."""
WORDS = {
    "effect": ("Effect", "change on the link scale for one step of this feature, fitted alone"),
    "effect_q": ("q", "false discovery rate at which the feature would be selected (Benjamini and Hochberg)"),
    "category": ("Category", "category of the outcome, against the first"),
    "spread": ("SD", "the feature's weighted standard deviation"),
    "step": ("Step", "size of one step of the feature, after its transforms"),
    "step_from": ("First quartile", "where the step begins, with transforms undone"),
    "step_to": ("Third quartile", "where the step ends, with transforms undone"),
    "step_name": ("Per", "what one step of the feature is"),
    "quantile": ("Quantile group", "quantile group, from the lowest, which is the reference"),
    "quantile_effect": ("Effect", "difference on the link scale from the lowest quantile group"),
    "quantile_from": ("From", "lowest value in the group, with transforms undone"),
    "quantile_median": ("Median", "median of the group, with transforms undone"),
    "quantile_to": ("To", "highest value in the group, with transforms undone"),
    "trend_p": ("p for trend", "p-value of the slope in the quantile groups' medians"),
    "grid": ("Percentile", "percentile of the feature"),
    "grid_value": ("Value", "the feature's value at the percentile, after transforms"),
    "grid_undone": ("Value", "the feature's value at the percentile, with transforms undone"),
    "undone_unit": ("Values of", "what the values with transforms undone are of; empty for the feature as measured"),
    "curve": ("Effect", "difference on the link scale from the feature's median, by a restricted cubic spline"),
    "overall_p": ("p overall", "p-value of the test of no association, over the spline's terms or the levels"),
    "nonlinear_p": ("p for non-linearity", "p-value of the test that the spline is a straight line"),
    "stratum": ("Stratum", "level or quartile of the modifier"),
    "stratum_effect": ("Effect", "effect of one step with the modifier fixed"),
    "interaction_zero_p": ("p for interaction", "p-value of the test that the effect does not vary with the modifier"),
    "n_levels": ("Levels", "levels of a categorical feature; 0 for a numeric one"),
    "level": ("Level", "level of a categorical feature, whose first is the reference"),
    "level_feature": ("Feature", "the feature that the level belongs to"),
    "level_effect": ("Effect", "difference on the link scale from the feature's first level"),
}
"""Each variable's label in the report, and its meaning."""
TOTALS = {
    "n": ("Rows", "rows in the group, unweighted"),
    "cases": ("Cases", "events in the group, unweighted"),
    "time": ("Person-time", "follow-up time in the group, unweighted"),
}
"""Likewise for what is summed in each quantile group or level."""


@dataclass
class Shapes:
    """What was fitted for one feature beside its straight line."""

    levels: Groups | None = None
    hazards: JointTest | None = None
    quantiles: QuantileGroups | None = None
    spline: Spline | None = None
    modified: Modified | None = None

    @property
    def penalized(self) -> bool:
        """Whether any of these fits had Firth's penalty."""
        fits = self.levels, self.quantiles and self.quantiles.groups, self.spline, self.modified
        return any(own.penalized for own in fits if own)

    def widened(self, factor: float) -> "Shapes":
        """After genomic control by this factor."""
        return Shapes(**{name: widened(part, factor) for name, part in vars(self).items()})


def counted(problem: Problem) -> dict[str, Floats]:
    """What each row adds to those of `TOTALS` that the outcome has."""
    found: dict[str, Floats] = {"n": np.ones(problem.n_rows)}
    if problem.family.has_event or problem.family.is_count:
        found["cases"] = (problem.event or problem.outcome).values
    if problem.family.has_time:
        found["time"] = problem.outcome.values - (problem.entry.values if problem.entry else 0)
    return found


def single_result(
    options: SingleOptions, problem: Problem, slopes: Slopes, steps: Steps, shapes: Mapping[int, Shapes]
) -> xr.Dataset:
    """Each feature's effect in a regression without the other features. `shapes` are by the feature's place."""
    made = _Results(problem, steps, shapes)
    found = made.lines(slopes)
    if options.per != "unit":
        found |= _variable("step", "feature", steps.sizes)
    if options.per == "iqr":
        for name, values in zip(("step_from", "step_to"), made.undone(steps.quartiles[:, :, None]), strict=True):
            found |= _variable(name, "feature", values[:, 0])
    if options.per == "iqr" or options.q or options.knots:
        found |= _variable("undone_unit", "feature", [unit.undone for unit in made.units])
    if made.per == OWN_STEP:
        found |= _variable("step_name", "feature", steps.names)
    if problem.features.levels:
        found |= made.levels()
    if options.q:
        found |= made.quantiles(options.q)
    if options.knots:
        found |= made.splines()
    if options.knots or problem.features.levels:
        tests = {place: (own.spline or own.levels) for place, own in shapes.items()}
        found |= made.tests("overall_p", {place: own.overall for place, own in tests.items() if own})
    if options.modifier:
        found |= made.strata()
    return xr.Dataset(found, {"feature": problem.feature_names})


def after_pooling(result: xr.Dataset) -> xr.Dataset:
    """With the q-values of the pooled p-values, and the pooled joint test of each feature that has several levels."""
    if "n_levels" in result:
        has_several, p = result["n_levels"].values > 2, result["overall_p"].values
        result["score"] = result["score"].copy(data=np.where(has_several, z_with_p(p), result["score"]))
        result["effect_p"] = result["effect_p"].copy(data=np.where(has_several, p, result["effect_p"]))
    return result.assign(effect_q=result["effect_q"].copy(data=_q_values(result["effect_p"].values)))


class _Results:
    """Makes the variables. Estimates arrive over (predictor, ...), and keep that axis only as `category`."""

    def __init__(self, problem: Problem, steps: Steps, shapes: Mapping[int, Shapes]) -> None:
        self.problem, self.steps, self.shapes, self.count = problem, steps, shapes, len(problem.features)
        self.factors = {place: own.levels for place, own in shapes.items() if own.levels}
        self.n_levels = np.zeros(self.count, dtype=int)
        self.n_levels[list(self.factors)] = [own.totals.shape[1] for own in self.factors.values()]
        plain = Unit()
        self.units = [problem.units.get(name, plain) for name in problem.feature_names]
        named = set(steps.names) - {""}
        self.per = OWN_STEP if len(named) > 1 else next(iter(named), "")

    def lines(self, slopes: Slopes) -> Variables:
        """The effects and the scores. A factor with several levels has no slope, and is scored by their joint test."""
        problem, sizes = self.problem, self.steps.sizes
        several = {place: own.overall.p for place, own in self.factors.items() if self.n_levels[place] > 2}
        line, is_line = effects_of(slopes), np.where(self.n_levels > 2, np.nan, 1)
        tested_p = line.tested_p
        if several:
            tested_p = np.full(line.value.shape, np.nan) if tested_p is None else tested_p.copy()
            tested_p[:, list(several)] = np.maximum(list(several.values()), SMALLEST_P)
        effect = Estimate(line.value * sizes * is_line, line.se * sizes * is_line, line.df, tested_p)
        if count := len(problem.categories):
            score = absolute_z(slopes)
            score[list(several)] = z_with_p(np.array(list(several.values())))
            df = np.inf if count > 1 or several else np.min(effect.df)
            found = evidence(score, np.zeros(self.count), df=df, constraints=count)
            found |= _variable("category", "category", problem.categories)
        else:
            found = z_evidence(_only_predictor(effect), "effect")
        penalized = slopes.penalized & (self.n_levels <= 2)
        penalized[[place for place, own in self.shapes.items() if own.penalized]] = True
        found |= penalty_flag(penalized, "feature")
        found |= self.estimate("effect", ("feature",), effect, per=self.per, variance=problem.sampling.variance)
        found |= _variable("effect_q", found["effect"].dims, _q_values(found["effect_p"].values), pool="median")
        found |= _variable("spread", "feature", np.where(self.n_levels, np.nan, slopes.spread))
        if problem.family.has_time:
            tests = {place: JointTest(p) for place, p in enumerate(slopes.hazards_p)}
            tests |= {place: own.hazards for place, own in self.shapes.items() if own.hazards}
            found |= hazards_test(*self._p_and_constraints(tests))
        return found

    def levels(self) -> Variables:
        """The levels of all the categorical features, along one axis."""
        columns = [self.problem.features[place] for place in self.factors]
        pairs = [(column.name, level) for column in columns for level in column.levels or ()]
        parts = zip(*((own.effect.value, own.effect.se, own.effect.df) for own in self.factors.values()), strict=True)
        return {
            **_variable("n_levels", "feature", self.n_levels),
            **_variable("level", "level", [f"{name}[{level}]" for name, level in pairs], role="terms"),
            **_variable("level_feature", "level", [name for name, _ in pairs], role="columns"),
            **self._totals("level", ("level",), np.hstack([own.totals for own in self.factors.values()])),
            **self.estimate("level_effect", ("level",), Estimate(*map(np.hstack, parts))),
        }

    def quantiles(self, count: int) -> Variables:
        """The quantile groups of the numeric features."""
        each, dims = {at: own.quantiles for at, own in self.shapes.items() if own.quantiles}, ("feature", "quantile")
        found = _variable("quantile", "quantile", np.arange(count) + 1)
        ranges = self._by_feature({place: own.ranges for place, own in each.items()}, 3, count)
        for name, values in zip(("quantile_from", "quantile_median", "quantile_to"), self.undone(ranges), strict=True):
            found |= _variable(name, dims, values, has_non_detects=int(bool(self.problem.features.non_detects)))
        totals = {place: own.groups.totals for place, own in each.items()}
        found |= self._totals("quantile", dims, self._by_feature(totals, len(counted(self.problem)), count))
        effects = self._estimates({place: own.groups.effect for place, own in each.items()}, count)
        found |= self.estimate("quantile_effect", dims, effects)
        return found | self.tests("trend_p", {place: own.trend for place, own in each.items()})

    def splines(self) -> Variables:
        """The curves of the numeric features."""
        each, dims = {place: own.spline for place, own in self.shapes.items() if own.spline}, ("feature", "grid")
        values = self._by_feature({place: own.values for place, own in each.items()}, 1, len(GRID))
        return {
            **_variable("grid", "grid", GRID),
            **_variable("grid_value", dims, values[0]),
            **_variable("grid_undone", dims, self.undone(values)[0]),
            **self.estimate("curve", dims, self._estimates({at: own.curve for at, own in each.items()}, len(GRID))),
            **self.tests("nonlinear_p", {place: own.nonlinear for place, own in each.items()}),
        }

    def strata(self) -> Variables:
        """The effects in each stratum of the modifier."""
        each = {place: own.modified for place, own in self.shapes.items() if own.modified}
        labels, sizes = modifier_strata(self.problem).labels, self.steps.sizes
        slopes = self._estimates({place: own.effect for place, own in each.items()}, len(labels))
        effects = Estimate(slopes.value.mT * sizes, slopes.se.mT * sizes, np.asarray(slopes.df).mT)
        return {
            **_variable("stratum", "stratum", labels),
            **self.estimate("stratum_effect", ("stratum", "feature"), effects, per=self.per),
            **self.tests("interaction_zero_p", {place: own.interaction for place, own in each.items()}),
        }

    def undone(self, values: Floats) -> Floats:
        """The features' values (layer, feature, entry) in their own units, as far as the transforms can be undone."""
        return np.stack([unit.undo(values[:, place]) for place, unit in enumerate(self.units)], axis=1)

    def estimate(self, name: str, dims: Dims, result: Estimate, **attrs: str) -> Variables:
        """With its ratio, where it is the logarithm of one."""
        (label, meaning), scale = WORDS[name], self.problem.family.scale
        if self.problem.categories:
            dims = ("category", *dims)
        else:
            result = _only_predictor(result)
        if attrs.get("per", OWN_STEP) not in ("", OWN_STEP):
            meaning = meaning.replace("one step", f"one {self.per}")
        found = estimate(name, dims, result, meaning, label=label, scale=scale, **attrs)
        return found if scale == OUTCOME_SCALE else found | ratio_of(name, found)

    def tests(self, name: str, tests: Mapping[int, JointTest]) -> Variables:
        """A p-value for each feature."""
        p, constraints = self._p_and_constraints(tests)
        return _variable(name, "feature", p, role="p", constraints=constraints)

    def _p_and_constraints(self, tests: Mapping[int, JointTest]) -> tuple[Floats, ArrayLike]:
        p, constraints = zip(*(tests.get(place, JointTest()) for place in range(self.count)), strict=True)
        return np.array(p), constraints[0] if len(set(constraints)) == 1 else np.array(constraints)

    def _totals(self, prefix: str, dims: Dims, totals: Floats) -> Variables:
        found = {}
        for name, values in zip(counted(self.problem), np.nan_to_num(totals), strict=True):
            label, meaning = TOTALS[name]
            shown = values if name == "time" else values.round().astype(int)
            found[f"{prefix}_{name}"] = variable(dims, shown, meaning, label=label, pool="mean")
        return found

    def _estimates(self, each: Mapping[int, Estimate], entries: int) -> Estimate:
        shape = max(1, len(self.problem.categories)), entries
        parts = ({place: getattr(own, part) for place, own in each.items()} for part in ("value", "se", "df"))
        return Estimate(*(self._by_feature(part, *shape) for part in parts))

    def _by_feature(self, each: Mapping[int, Floats], layers: int, entries: int) -> Floats:
        """(layer, feature, entry), with NaN for the features that are not among them."""
        whole = np.full((layers, self.count, entries), np.nan)
        for place, values in each.items():
            whole[:, place] = values
        return whole


def _q_values(p: Floats) -> Floats:
    """Over the features, within any category."""
    return np.apply_along_axis(q_values, -1, p)


def _only_predictor(result: Estimate) -> Estimate:
    return Estimate(*(part[0] if np.ndim(part) else part for part in vars(result).values()))


def _variable(name: str, dims: str | Sequence[Any], values: ArrayLike, **declarations: Any) -> Variables:
    label, meaning = WORDS[name]
    return {
        name: variable(dims if isinstance(dims, str) else tuple(dims), values, meaning, label=label, **declarations)
    }
