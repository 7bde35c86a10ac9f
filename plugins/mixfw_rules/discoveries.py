"""The rules that find single features where the data allow, and otherwise sets of which at least one acts."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Literal

import numpy as np
import xarray as xr
from pydantic import Field
from scipy import sparse, special

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.discoveries import by_p_values, by_probabilities, candidate_sets, numbered
from mixfw.numerics.ranks import LINE, SQUARE
from mixfw.numerics.rubin import rubin
from mixfw.plugin import Context, DataRule, FitError, Fitted, InputError, Method, Problem, Selection, listing, variable
from mixfw.plugin.rule import selectable
from mixfw_rules.given_others import COMPONENTS, GivenOthers, Statistics

MOST_TESTED = 5000
LINE_SHARE = 0.7
"""Under `shape: any`, the share of a test's level that goes to the line. The rest goes to its square."""
LEAST_PROBABILITY, MOST_CANDIDATES = 0.002, 3000
UNTESTED = (
    "The rule conditional could not test {}, which may act all the same. Either the other columns determine such a "
    "feature, or the regression on all of them has no maximum."
)
LARGER_VARIANCE = " Each test took the larger of its robust and its model-based variance."
NO_POSTERIOR = (
    "the rule credible_sets needs the probability that each feature acts, which this method lacks. Use `fdr`."
)


class DiscoveryRule(DataRule):
    """What the rules that know sets share."""

    claim = "acts"

    level: float = Field(default=0.05, gt=0, lt=1)
    """The false discovery rate, both of the single features and of all the discoveries."""
    correlation: float = Field(default=0.6, gt=0, le=1)
    """The least mean absolute correlation at which features, or sets of them, are joined in a set."""
    largest: int = Field(default=25, ge=1)
    """The most features in a set. With 1 there are no sets."""

    @abstractmethod
    def discover(self, fitted: Fitted, ctx: Context) -> Selection:
        """The selection from a fit that converged."""

    def select_from(self, fitted: Fitted, ctx: Context) -> Selection:
        if np.all(fitted.result.variables.get("converged", True)):
            return self.discover(fitted, ctx)
        ctx.warn("Since it did not converge, it selects nothing.")
        return Selection(np.zeros(fitted.result.sizes["feature"], dtype=bool), np.nan)

    def _candidates(self, correlations: Floats, features: Ints) -> list[Ints]:
        """`correlations` are those of these features alone."""
        return [features[members] for members in candidate_sets(correlations, self.correlation, self.largest)]


class Conditional(DiscoveryRule):
    """Tests each feature, and each set of correlated features, given all the others."""

    use = "conditional"
    citations = (
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to "
        "multiple testing. Journal of the Royal Statistical Society, Series B 57(1), 289-300.",
        "Katsevich E, Sabatti C, Bogomolov M (2023). Filtering the rejection set while preserving false discovery "
        "rate control. Journal of the American Statistical Association 118(541), 165-176.",
    )

    shape: Literal["monotone", "any"] = "monotone"
    """`monotone` looks for effects that rise or fall. `any` also looks for those that bend, such as a U."""
    direction: Literal["both", "positive", "negative"] = "both"
    """With `shape: monotone`, the effects to look for. With several categories, an effect on any one counts."""
    variance: Literal["design", "larger"] = "design"
    """`design` follows `data.variance`. `larger` takes the larger of that and the model's, for small samples."""

    def describe(self) -> str:
        return f"tests given the other features, at a false discovery rate of {100 * self.level:g}%"

    def guarantee(self) -> str:
        return "the false discovery rate"

    def methods_text(self, method: Method) -> str:
        sides = "" if self.direction == "both" else f"one-sidedly for a {self.direction} effect "
        tested = "the slope and the curvature" if self.shape == "any" else "the slope"
        variance = LARGER_VARIANCE if self.variance == "larger" else ""
        return (
            f"For this, {tested} of each feature was tested {sides}in a regression on the covariates and all the "
            "uncut features, with skewed ones logged or as normal scores, and squares where the rows sufficed. Sets of "
            f"features with a mean absolute correlation of at least {self.correlation:g} were tested likewise, and "
            "the smallest significant sets without a selected feature were reported as holding at least one that acts."
            f"{variance} {method.tested_text()}"
        ).strip()

    def check(self, method: Method, problem: Problem) -> None:
        if self.shape == "any" and self.direction != "both":
            raise InputError("an effect of any shape has no direction. Remove `direction` or `shape`.", "direction")
        if self.variance == "larger":
            tested = method.as_tested(problem)
            if tested.weights or tested.cluster or tested.strata or tested.family != "gaussian":
                raise InputError("`larger` is for a Gaussian outcome in independent rows. Remove it.", "variance")
        if len(problem.features) > MOST_TESTED:
            raise InputError(
                f"the rule conditional tests at most {MOST_TESTED:,} features, not {len(problem.features):,}. "
                "Use fewer, or state another rule as `select`."
            )

    def discover(self, fitted: Fitted, ctx: Context) -> Selection:
        result, method = fitted.result, fitted.method
        if not selectable(result).any():
            return Selection.of(np.zeros(result.sizes["feature"], dtype=int))
        imputations = (self._tests(method.as_tested(problem)) for problem in fitted.problems)
        first, allowed = next(imputations), np.flatnonzero(selectable(result))
        candidates = self._candidates(first.correlations[np.ix_(allowed, allowed)], allowed)
        # By table, which is all the rows and then each of the method's parts, and within that by imputation.
        statistics = [[tests.statistics(candidates) for tests in chain([first], imputations)]]
        for part in zip(*map(method.tested_parts, fitted.problems), strict=False):
            statistics.append([self._tests(problem).statistics(candidates) for problem in part])

        def p_values(sign: Ints) -> Floats:
            by_table = [self._p_values(own, candidates, first.correlations, sign) for own in statistics]
            return _in_any_table(np.array(by_table))

        sign = result.variables["sign"].values
        p, whatever_the_sign = p_values(sign), p_values(np.zeros_like(sign))
        found = by_p_values(candidates, p, self.level)
        own_p, signal_p = _by_feature(candidates, whatever_the_sign, found, result)
        if (untested := allowed[np.isnan(own_p[allowed]) & np.isnan(signal_p[allowed])]).size:
            ctx.warn(UNTESTED.format(listing(result["feature"].values[untested])))
        meaning, label = "p-value that the feature adds nothing to the others", "p given the others"
        if self.direction != "both":
            meaning, label = f"{meaning} (one-sided, for a {self.direction} effect)", f"One-sided {label}"
        variables = {
            "selection_p": variable("feature", own_p, meaning, label=label, note="p", note_format=".2g"),
            "signal_p": variable("feature", signal_p, "p-value of the feature's discovery", label="p of its discovery"),
        }
        neighbours = f"closest correlates and {COMPONENTS} principal components of the rest"
        others = neighbours if first.is_wide else "other features"
        if first.terms.floored:
            others += ", and given what lies under the floor of any that may act"
        description = self.describe().replace("other features", others)
        return Selection.of(_numbered(candidates, found, p, result), variables, description)

    def _tests(self, table: Problem) -> GivenOthers:
        side = {"both": 0, "positive": 1, "negative": -1}[self.direction]
        kinds = 2 if self.shape == "any" else 1
        return GivenOthers(table.regression(), table.features, kinds, self.variance == "larger", side)

    def _p_values(
        self, statistics: Sequence[Statistics], candidates: Sequence[Ints], correlations: Floats, sign: Ints
    ) -> Floats:
        z, is_joint = _pooled(np.array([own.z for own in statistics])), statistics[0].is_joint
        p = np.where(is_joint, special.ndtr(-z), 2 * special.ndtr(-np.abs(z)))
        if self.shape == "any":  # Simes's test, with weights
            weighted = np.fmin(p[LINE] / LINE_SHARE, p[SQUARE] / (1 - LINE_SHARE))
            return np.fmin(weighted, np.fmax(p[LINE], p[SQUARE]))
        p, z = p[LINE], z[LINE]
        for index, members in enumerate(candidates):
            if is_joint[LINE, index] or np.isnan(z[index]) or (correlations[members[0], members] < 0).any():
                continue
            if self.direction != "both":
                p[index] = special.ndtr(z[index] if self.direction == "negative" else -z[index])
            if (sign[members] * z[index] < 0).all():  # the method itself found the opposite direction
                p[index] = 1
        return p


class CredibleSets(DiscoveryRule):
    """Takes from a posterior the features, and the smallest sets of correlated features, that likely hold an effect."""

    use = "credible_sets"
    kinds = ("probability", "abs_z")
    citations = (
        "Spector A, Janson L (2025). Controlled discovery and localization of signals via Bayesian linear programming. "
        "Journal of the American Statistical Association 120(549), 460-471.",
    )

    def describe(self) -> str:
        return f"credible sets at a false discovery rate of {100 * self.level:g}%"

    def guarantee(self) -> str:
        return "the false discovery rate, if the method's model holds"

    def methods_text(self, method: Method) -> str:
        return (
            "Where the posterior could not single out a feature, the smallest set of features with a mean absolute "
            f"correlation of at least {self.correlation:g} that held an effect was reported in its place."
        )

    def check(self, method: Method, problem: Problem) -> None:
        if method.capabilities().score_kind != "probability" and type(method).inclusion_draws is Method.inclusion_draws:
            raise InputError(NO_POSTERIOR)

    def discover(self, fitted: Fitted, ctx: Context) -> Selection:
        result, draws = fitted.result, fitted.method.inclusion_draws(fitted.group, fitted.problems, ctx)
        if draws is None and result.variables["score"].attrs["kind"] != "probability":
            raise FitError(NO_POSTERIOR)
        forced = np.broadcast_to(result.variables.get("forced", False), result.sizes["feature"])
        own = result.variables["score"].values if draws is None else np.asarray(draws.mean(axis=0))
        possible = np.flatnonzero(selectable(result) & ~forced & (own >= LEAST_PROBABILITY))
        possible = np.sort(possible[np.argsort(-own[possible], kind="stable")[:MOST_CANDIDATES]])
        if draws is None or len(possible) < 2:
            candidates, probability = list(possible[:, None]), own[possible]
        else:
            with np.errstate(invalid="ignore", divide="ignore"):
                values = fitted.problems[0].features.pick(possible).numbers()
                correlations = np.nan_to_num(np.atleast_2d(np.corrcoef(values)))
            candidates, by_column = self._candidates(correlations, possible), sparse.csc_array(draws)
            draws_with_any = [len(np.unique(by_column[:, members].nonzero()[0])) for members in candidates]
            probability = np.array(draws_with_any) / draws.shape[0]
        found = by_probabilities(candidates, probability, self.level)
        signal = _numbered(candidates, found, -probability, result)
        signal[forced] = signal.max() + 1 + np.arange(forced.sum())
        _, of_signal = _by_feature(candidates, probability, found, result)
        meaning = "posterior probability that the feature's discovery holds an effect"
        stored = variable("feature", of_signal, meaning, label="Probability of its discovery")
        return Selection.of(signal, {"signal_probability": stored})


def _in_any_table(p: Floats) -> Floats:
    """Simes's test over tables (table, candidate), of which the first has half of the level and the rest share half."""
    if len(p) == 1:
        return p[0]
    shares = np.r_[0.5, np.full(len(p) - 1, 0.5 / (len(p) - 1))]
    return np.minimum(np.fmin.reduce(np.sort(p, axis=0) / shares[np.argsort(p, axis=0)].cumsum(axis=0)), 1)


def _pooled(z: Floats) -> Floats:
    """One z from those of the imputations (imputation, ...), by Rubin's rules."""
    if len(z) == 1:
        return z[0]
    pooled = rubin(z, np.ones_like(z))
    return np.sign(pooled.value) * -special.ndtri(np.maximum(pooled.p / 2, 1e-300))


def _numbered(candidates: Sequence[Ints], found: Ints, weakness: Floats, result: xr.Dataset) -> Ints:
    """`signal`, with the single features before the sets, and the strongest of each first."""
    order = sorted(found, key=lambda index: (len(candidates[index]) > 1, weakness[index]))
    return numbered([candidates[index] for index in order], result.sizes["feature"])


def _by_feature(candidates: Sequence[Ints], values: Floats, found: Ints, result: xr.Dataset) -> Floats:
    """(2, feature): the value of each feature alone, and that of the discovery which it belongs to."""
    alone, of_discovery = both = np.full((2, result.sizes["feature"]), np.nan)
    for members, value in zip(candidates, values, strict=True):
        if len(members) == 1:
            alone[members] = value
    for index in found:
        of_discovery[candidates[index]] = values[index]
    return both
