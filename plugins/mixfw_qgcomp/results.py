"""Every reported quantity, as a labelled combination of the fitted coefficients."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.proportional_hazards import hazards_p
from mixfw.numerics.regression import CoxRegression, GlmRegression
from mixfw.numerics.wald import Estimate
from mixfw.plugin import LINK_SCALES, OUTCOME_SCALE, Variables, estimate, evidence, joint_effect, ratio_of, variable
from mixfw.plugin.modifiers import ModifierStrata
from mixfw.plugin.results import hazards_test, penalty_flag, z_evidence
from mixfw_qgcomp.model.inference import GlmEstimator, QgcompFit, abs_z, log_baseline
from mixfw_qgcomp.model.marginal import polynomial_design, survival_curves
from mixfw_qgcomp.model.outcome import LogBinomial
from mixfw_qgcomp.model.scores import collinearity_of
from mixfw_qgcomp.model.splits import PartialEffects

Dims = tuple[str, ...]

ALPHA = 0.05
"""What the intervals and the band leave out."""
LOG_ODDS_RATIO, LOG_RISK_RATIO = LINK_SCALES["binomial"], "log risk ratio"
WORDS = {
    "psi": ("Mixture effect, psi", "change in the outcome, on the link scale, as every score rises by one"),
    "psi_zero_p": ("p for no mixture effect", "p-value of the test that all of psi is 0"),
    "psi_equal_p": ("p for equal effects", "p-value of the test that all categories share one psi"),
    "power": ("Power", "power of the level"),
    "n_replicates": ("Bootstrap replicates", "bootstrap replicates that had an estimate"),
    "effect": ("Effect", "change on the link scale as this score alone rises by one"),
    "weight": ("Weight", "signed share of the summed effects on its side"),
    "psi_positive": ("Sum of positive effects", "sum of the positive effects"),
    "psi_negative": ("Sum of negative effects", "sum of the negative effects"),
    "vif": ("VIF", "variance inflation factor"),
    "unstable": ("Unstable", "too collinear for its sign and weight to be trusted"),
    "block": ("Block", "number shared by strongly correlated features"),
    "block_effect": ("Effect of the block", "summed effect of the feature's block"),
    "score_correlation": ("Correlation", "correlation of the scores"),
    "feature2": ("Second feature", "second feature of a pair"),
    "term": ("Term", "column of the outcome model"),
    "coef": ("Coefficient", "coefficient in the outcome model"),
    "category": ("Category", "linear predictor of the outcome model"),
    "part": ("Model part", "linear predictor of the outcome model"),
    "zero_term": ("Term", "column of the zeros' model"),
    "zero_coef": ("Coefficient for the zeros", "coefficient in the zeros' model"),
    "level": ("Level", "score given to every feature"),
    "contrast": ("Change from the lowest level", "change from the lowest level"),
    "time": ("Time", "time of an event"),
    "survival": ("Survival", "share surviving with every score at the level"),
    "level_mean": ("Mean prediction", "mean prediction at the level, on the link scale"),
    "curve": ("Fitted outcome", "outcome, on the link scale, with every score at the level"),
    "band_lower": ("Simultaneous band, lower", "lower limit of the simultaneous 95% band"),
    "band_upper": ("Simultaneous band, upper", "upper limit of the simultaneous 95% band"),
    "stratum": ("Stratum", "level or quartile of the modifier"),
    "modifier_term": ("Modifier", "the modifier, or a level other than its first"),
    "stratum_psi": ("Mixture effect, psi", "psi with the modifier fixed"),
    "interaction": ("Interaction", "change in psi from the first level, or per unit"),
    "interaction_zero_p": ("p for interaction", "p-value of the test that no interaction exists"),
    "stratum_effect": ("Effect", "effect with the modifier fixed"),
    "stratum_weight": ("Weight", "weight with the modifier fixed"),
    "direction": ("Direction", "sign in the training rows"),
    "split_psi": ("Partial effect", "summed effect, in the other rows, of the features that had this sign in training"),
    "split_sign": ("Sign in training", "sign of the effect in the training rows of most splits"),
    "split_positive_share": ("Share positive", "share of the splits in whose training rows the effect was positive"),
    "n_splits": ("Splits", "splits that the partial effects are averaged over"),
    "group": ("Group", "stated group of features"),
    "in_group": ("In the group", "whether the feature belongs to the group"),
    "group_psi": ("Effect of the group", "change on the link scale as the group's scores rise by one, given the rest"),
}
"""Each variable's label in the report, and its meaning."""


class QgcompResults:
    """Makes the result's variables from a fit. Each method gives one group of them.

    The features' effects always come from the outcome model, and are on `scale`. psi and the curve come from the
    marginal model if there is one, which is a polynomial of this `degree`.
    """

    def __init__(self, fit: QgcompFit, scale: str, degree: int) -> None:
        self.fit, self.model, self.scale, self.degree = fit, fit.estimator.model, scale, degree
        self.coef, self.marginal, self.effects = fit.coef, fit.marginal.get("psi"), self.model.effects()
        self.effect = self.coef.combine(self.effects)
        self.parts: Dims = ("category",) if self.model.categories else ("part",) if self.model.zero_part_is_full else ()
        self.psi_parts: Dims = () if self.marginal and not self.model.categories else self.parts
        self.power: Dims = ("power",) if degree > 1 else ()
        self.psi_scale = LOG_RISK_RATIO if isinstance(self.model.marginal_distribution, LogBinomial) else scale
        self.slope_terms = np.eye(degree + 1)[1:] if degree > 1 else np.eye(2)[1]
        p = np.atleast_2d(self.effect.p)
        covers_zero = (p.min(axis=0) if self.model.categories else p[0]) >= ALPHA
        self.collinearity = collinearity_of(self.model.design.scores, self.model.design.covariates, covers_zero)

    def mixture(self) -> Variables:
        """psi, which is the marginal model's slope or else the sum of the effects, with its joint tests."""
        coef, rows = (self.marginal, self.slope_terms) if self.marginal else (self.coef, self.effects.sum(axis=0))
        found = _with_ratio("psi", (*self.psi_parts, *self.power), coef.combine(rows), self.psi_scale)
        found["psi"].attrs.update(estimand="marginal" if self.marginal else "conditional", variance=self.fit.variance)
        if found["psi"].ndim:
            found |= _variable("psi_zero_p", (), coef.zero_p(rows), role="p", constraints=found["psi"].size)
        if (categories := len(self.model.categories)) > 1:
            p = coef.zero_p(rows, between=np.diff(np.eye(categories), axis=0))
            found |= _variable("psi_equal_p", (), p, role="p", constraints=(categories - 1) * self.degree)
        if self.power:
            found |= _variable("power", "power", np.arange(1, self.degree + 1))
        if self.fit.replicates_used:
            found |= _variable("n_replicates", (), self.fit.replicates_used)
        return found

    def features(self, names: list[str]) -> Variables:
        """Each feature's score, sign, effect and weight, and how collinear it is with the others."""
        dims = (*self.parts, "feature")
        correlation, vif, unstable, block = self.collinearity
        weight, positive, negative = signed_weights(self.effect.value)
        of_blocks = self.coef.combine((block[:, None] == block) @ self.effects)
        sign = np.sign(np.atleast_2d(self.effect.value)[0]) * ~unstable * (not self.model.categories)
        if self.parts:
            scores = evidence(abs_z(self.coef, self.effects), sign, df=np.inf, constraints=len(weight))
        else:
            scores = z_evidence(self.effect, "effect", sign)
        return {
            **scores,
            **penalty_flag(self.fit.estimator.fit.penalized),
            **_with_ratio("effect", dims, self.effect, self.scale),
            **_variable("weight", dims, weight),
            **_variable("psi_positive", self.parts, positive, scale=self.scale),
            **_variable("psi_negative", self.parts, negative, scale=self.scale),
            **_variable("vif", "feature", vif),
            **_variable("unstable", "feature", unstable),
            **_variable("block", "feature", block, diagnostic=1),
            **_estimate("block_effect", dims, of_blocks, self.scale, per_fit="blocks", diagnostic=1),
            **_variable("score_correlation", ("feature", "feature2"), correlation),
            **_variable("feature2", "feature2", names, role="columns"),
        }

    def outcome_model(self) -> Variables:
        """The outcome model's coefficients, and any dispersion."""
        regression, terms, parameters = self.model.regression, np.array(self.model.design.terms), self.fit.parameters
        found = _variable("term", "term", terms, role="terms", separator=":")
        found |= _estimate("coef", (*self.parts, "term"), self.coef.combine(np.eye(len(terms))), self.scale)
        if self.parts:
            found |= _variable(self.parts[0], self.parts, self.model.categories or ("count", "zero"))
        if isinstance(regression, GlmRegression) and "dispersion" in regression.roles:
            dispersion = regression.likelihood.dispersion(parameters.value)
            name = regression.distribution.dispersion_name
            found[name] = variable((), dispersion, regression.distribution.dispersion_meaning, label=name.capitalize())
        if "zero" in regression.roles and not self.model.zero_part_is_full:
            zero = parameters.combine(np.eye(len(parameters.value))[regression.likelihood.parts[-1]])
            found |= _variable("zero_term", "zero_term", terms[regression.held[-1]], role="terms", separator=":")
            found |= _estimate("zero_coef", ("zero_term",), zero, LOG_ODDS_RATIO)
        return found

    def proportional_hazards(self) -> Variables:
        """For a Cox model, the test of each feature's score."""
        return hazards_test(hazards_p(self.fit.estimator.fit, list(self.model.design.scores.T[:, :, None])))

    def joint(self, at_percentiles: Floats) -> Variables:
        """The joint effect, given the features' scores (percentile, feature) at its percentiles."""
        if saturated := self.fit.marginal.get("joint"):
            # Percentiles with the same scores share one coefficient, so that their contrast is exactly 0.
            first_alike = (at_percentiles[:, None] == at_percentiles).all(axis=2).argmax(axis=1)
            coef, rows = saturated, np.eye(len(at_percentiles))[first_alike] * (first_alike > 0)[:, None]
        else:
            coef, rows = self.coef, self.model.mean_design(at_percentiles)
        return joint_effect(coef.combine(rows - rows[0]), self.psi_scale)

    def by_level(self) -> Variables:
        """The outcome with every score at each level, as a curve with its bands or as survival curves."""
        model, estimator, coef = self.model, self.fit.estimator, self.marginal or self.coef
        cells, dims = polynomial_design(model.settings, self.degree), (*self.psi_parts, "level")
        rows = cells.design if self.marginal else model.mean_design(model.settings)
        found = _variable("level", "level", model.scoring.levels)
        found |= _with_ratio("contrast", dims, coef.combine(rows - rows[0]), self.psi_scale)
        if model.regression.sets is not None:  # each set has a baseline of its own
            return found
        if isinstance(model.regression, CoxRegression):
            slopes = estimator.fit.coef
            curves = survival_curves(model, cells, slopes, log_baseline(model.regression, slopes), model.weights)
            found |= _variable("time", "time", model.regression.risk_sets.times)
            return found | _variable("survival", ("level", "time"), curves)
        curve = coef.combine(rows)
        if self.marginal and isinstance(estimator, GlmEstimator):
            marginal, dimensions = estimator.marginals[0], self.degree + 1
            found |= _variable("level_mean", "level", marginal.distribution.link(marginal.means))
        else:
            np.atleast_2d(curve.value)[0] += np.average(model.regression.offset, weights=model.weights)
            dimensions = np.linalg.matrix_rank(rows / np.abs(rows).max(0).clip(1e-300))
        # Scheffe's band, for as many dimensions as the curve has. With few clusters, t can be the wider.
        margin = np.maximum(np.sqrt(special.chdtri(dimensions, ALPHA)) * curve.se, curve.upper - curve.value)
        found |= _estimate("curve", dims, curve, self.psi_scale, per_fit="covariates")
        found |= _variable("band_lower", dims, curve.value - margin, pool="drop")
        return found | _variable("band_upper", dims, curve.value + margin, pool="drop")

    def by_stratum(self, strata: ModifierStrata) -> Variables:
        """psi, the effects and the weights with the modifier fixed, and psi's changes between its values."""
        coef, dims = self.fit.marginal.get("strata", self.coef), (*self.parts, "stratum", "feature")
        change = self._psi_at(strata.changes[1]) - self._psi_at(strata.changes[0])
        psi, interaction = coef.combine(self._psi_at(strata.values)), coef.combine(change)
        effect = self.coef.combine(np.array([self.model.effects(value) for value in strata.values]))
        return {
            **_variable("stratum", "stratum", strata.labels),
            **_variable("modifier_term", "modifier_term", strata.terms, role="terms"),
            **_with_ratio("stratum_psi", (*self.psi_parts, "stratum", *self.power), psi, self.psi_scale),
            **_with_ratio("interaction", (*self.psi_parts, "modifier_term", *self.power), interaction, self.psi_scale),
            **_variable("interaction_zero_p", (), coef.zero_p(change), role="p", constraints=interaction.value.size),
            **_with_ratio("stratum_effect", dims, effect, self.scale),
            **_variable("stratum_weight", dims, signed_weights(effect.value)[0]),
        }

    def by_group(self, groups: Mapping[str, list[str]], features: list[str]) -> Variables:
        """The summed effect of each group's features."""
        members = np.array([np.isin(features, own) for own in groups.values()])
        sums = self.coef.combine(members @ self.effects)
        return {
            **_variable("group", "group", list(groups)),
            **_variable("in_group", ("group", "feature"), members),
            **_with_ratio("group_psi", (*self.parts, "group"), sums, self.scale),
        }

    def split(self, partial: PartialEffects) -> Variables:
        """The partial effects, and the signs behind them."""
        sums = _with_ratio("split_psi", ("direction",), partial.sums, self.scale)
        sums["split_psi"].attrs["per_fit"] = "signs"
        return {
            **_variable("direction", "direction", ["positive", "negative"]),
            **sums,
            **_variable("split_sign", "feature", np.sign(partial.positive_share - 0.5).astype(np.int8)),
            **_variable("split_positive_share", "feature", partial.positive_share),
            **_variable("n_splits", (), partial.splits, pool="min"),
        }

    def _psi_at(self, modifiers: Floats) -> Floats:
        """For each value of the modifier, the combination of coefficients that is psi."""
        if self.marginal:
            return np.array([np.kron(np.append(1, value), self.slope_terms) for value in modifiers])
        return np.array([self.model.effects(value).sum(axis=0) for value in modifiers])


def signed_weights(effects: Floats) -> tuple[Floats, Floats, Floats]:
    """Each effect (..., feature) as a share of its side's sum, and the positive and negative sums."""
    positive, negative = np.maximum(effects, 0).sum(axis=-1), np.minimum(effects, 0).sum(axis=-1)
    side = np.where(effects > 0, positive[..., None], -negative[..., None])
    return effects / np.where(side, side, 1), positive, negative


def _variable(name: str, dims: Dims | str, values: ArrayLike, **declarations: Any) -> Variables:
    label, meaning = WORDS[name]
    return {name: variable(dims, values, meaning, label=label, **declarations)}


def _estimate(name: str, dims: Dims, result: Estimate, scale: str, **attrs: Any) -> Variables:
    label, meaning = WORDS[name]
    return estimate(name, dims, result, meaning, label=label, scale=scale, **attrs)


def _with_ratio(name: str, dims: Dims, result: Estimate, scale: str) -> Variables:
    """An estimate and, where it is the logarithm of a ratio, the ratio with its limits."""
    found = _estimate(name, dims, result, scale, **({"zero_scale": LOG_ODDS_RATIO} if "part" in dims else {}))
    if scale != OUTCOME_SCALE and "power" not in dims:
        found |= ratio_of(name, found)
        if "part" in dims:
            found[f"{name}_ratio"].attrs["label"] += ", or odds ratio for the zeros"
    return found


def scale_of(result: xr.Dataset, name: str) -> str:
    """The scale of a variable in a slice of the result. The zero part of a two-part model has a scale of its own."""
    attrs = result[name].attrs
    in_zero_part = "zero_scale" in attrs and result["part"].values.tolist() == "zero"
    return attrs["zero_scale" if in_zero_part else "scale"]


def slices_of(result: xr.Dataset, name: str, *besides: str) -> Iterator[tuple[str, xr.Dataset]]:
    """The result at each position along the variable's dimensions, other than `besides`, with a few words for it."""
    wording = {"category": "category {}", "part": "{} part", "power": "level^{}", "direction": "{} signs"}
    dims = [str(dim) for dim in result[name].dims if dim not in besides]
    for place in np.ndindex(*(result.sizes[dim] for dim in dims)):
        piece = result.isel(dict(zip(dims, place, strict=True)))
        yield ", ".join(wording.get(dim, "{}").format(piece[dim].item()) for dim in dims), piece
