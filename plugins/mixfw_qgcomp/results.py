"""Every reported quantity, as a labelled combination of the fitted coefficients."""

from functools import cached_property

import numpy as np
import xarray as xr
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regression import GlmRegression
from mixfw.numerics.wald import Estimate
from mixfw.plugin import OUTCOME_SCALE, Variables, estimate, evidence, joint_effect, ratio_of, variable
from mixfw_qgcomp.model.inference import CoxEstimator, Inference
from mixfw_qgcomp.model.marginal import polynomial, powers, survival_curves
from mixfw_qgcomp.model.outcome import LOG_ODDS_RATIO, OutcomeModel
from mixfw_qgcomp.model.scores import Collinearity, Scoring, Strata, diagnose

Dims = tuple[str, ...]

ALPHA = 0.05
"""What the intervals and the band leave out."""


class Results:
    """Effects always come from the outcome model. psi and the bounds come from the marginal model if there is one."""

    def __init__(self, model: OutcomeModel, scoring: Scoring, inference: Inference, degree: int) -> None:
        self.model, self.scoring, self.inference, self.degree = model, scoring, inference, degree
        self.coef, self.marginal = inference.coef, inference.marginal.get("psi")
        self.slopes = model.design.slopes(float(scoring.levels.mean()))
        self.effects = self.slopes * model.mean_carriers()
        self.effect = self.coef.combine(self.effects)
        self.together = scoring.together(len(self.slopes))
        self.parts: Dims = ("category",) if model.categories else ("part",) if model.zero_part_is_full else ()
        self.psi_parts: Dims = () if self.marginal and not model.categories else self.parts
        self.power: Dims = ("power",) if degree > 1 else ()
        self.psi_scale = model.marginal_scale if self.marginal else model.scale
        self.slope_terms = np.eye(degree + 1)[1:] if degree > 1 else np.eye(2)[1]

    @cached_property
    def collinearity(self) -> Collinearity:
        p = np.atleast_2d(self.effect.p)
        least = p.min(axis=0) if self.model.categories else p[0]
        return diagnose(self.model.design.scores, self.model.design.covariates, covers_zero=least >= ALPHA)

    def mixture(self) -> Variables:
        coef, rows = (self.marginal, self.slope_terms) if self.marginal else (self.coef, self.effects.sum(axis=0))
        meaning = "change in the outcome, on the link scale, as every score rises by one"
        found = _scaled("psi", (*self.psi_parts, *self.power), coef.combine(rows), meaning, self.psi_scale)
        found["psi"].attrs |= {
            "estimand": "marginal" if self.marginal else "conditional",
            "variance": self.inference.variance,
        }
        if found["psi"].ndim:
            found["psi_zero_p"] = _test(coef.zero_p(rows), found["psi"].size, "all of psi is 0")
        if len(self.model.categories) > 1:
            between = np.diff(np.eye(len(self.model.categories)), axis=0)
            constraints = found["psi"].size // len(self.model.categories) * len(between)
            found["psi_equal_p"] = _test(coef.zero_p(rows, between), constraints, "all categories share one psi")
        if self.power:
            found["power"] = variable("power", np.arange(1, self.degree + 1), "power of the level")
        if used := self.inference.replicates_used:
            found["n_replicates"] = variable((), used, "bootstrap replicates that had an estimate")
        return found

    def features(self) -> Variables:
        dims, scale, collinearity = (*self.parts, "feature"), self.model.scale, self.collinearity
        weight, positive, negative = signed_weights(self.effect.value)
        block_effect = self.coef.combine(np.equal.outer(collinearity.block, collinearity.block) @ self.effects)
        return {
            **self._evidence(),
            **_scaled("effect", dims, self.effect, "change on the link scale as this score alone rises by one", scale),
            "weight": variable(dims, weight, "signed share of the summed effects on its side"),
            "psi_positive": variable(self.parts, positive, "sum of the positive effects", scale=scale),
            "psi_negative": variable(self.parts, negative, "sum of the negative effects", scale=scale),
            "vif": variable("feature", collinearity.vif, "variance inflation factor"),
            "unstable": variable(
                "feature", collinearity.unstable, "too collinear for its sign and weight to be trusted"
            ),
            "block": variable("feature", collinearity.block, "number shared by strongly correlated features"),
            **estimate("block_effect", dims, block_effect, "summed effect of the feature's block", scale=scale),
            "score_correlation": variable(
                ("feature", "feature2"), collinearity.correlation, "correlation of the scores"
            ),
        }

    def _evidence(self) -> Variables:
        sign = np.sign(np.atleast_2d(self.effect.value)[0]) * ~self.collinearity.unstable * (not self.model.categories)
        score = self.coef.abs_z(self.effects)
        if self.parts:
            return evidence(score, sign, df=np.inf, constraints=len(self.effect.value))
        return evidence(score, sign, df=self.effect.df, estimate="effect")

    def outcome_model(self) -> Variables:
        model, terms, parameters = self.model, self.model.design.terms, self.inference.parameters
        coef = self.coef.combine(np.eye(len(terms)))
        found = {
            "term": variable("term", terms, "column of the outcome model", separator=":"),
            **estimate("coef", (*self.parts, "term"), coef, "coefficient in the outcome model", scale=model.scale),
        }
        if self.parts:
            labels = model.categories or ("count", "zero")
            found[self.parts[0]] = variable(self.parts, labels, "linear predictor of the outcome model")
        regression = model.regression
        if isinstance(regression, GlmRegression) and "dispersion" in regression.roles:
            dispersion = np.exp(parameters.value[regression.likelihood.parts[1].start])
            found[regression.distribution.dispersion_name] = variable((), dispersion, "dispersion of the outcome's law")
        if "zero" in regression.roles and not model.zero_part_is_full:
            zero = parameters.combine(np.eye(len(parameters.value))[regression.likelihood.parts[-1]])
            found["zero_term"] = variable(
                "zero_term",
                np.array(terms)[model.zero_columns],
                "column of the zeros' model",
                role="terms",
                separator=":",
            )
            found |= estimate("zero_coef", "zero_term", zero, "coefficient in the zeros' model", scale=LOG_ODDS_RATIO)
        return found

    def joint(self, at_percentiles: Floats) -> Variables:
        if saturated := self.inference.marginal.get("joint"):
            # Percentiles with the same scores share one coefficient, so that their contrast is exactly 0.
            first_alike = (at_percentiles[:, None] == at_percentiles).all(axis=2).argmax(axis=1)
            coef, rows = saturated, np.eye(len(at_percentiles))[first_alike] * (first_alike > 0)[:, None]
        else:
            coef, rows = self.coef, self._mean_design(at_percentiles)
        return joint_effect(coef.combine(rows - rows[0]), self.psi_scale)

    def bounds(self) -> Variables:
        levels, estimator = self.scoring.levels, self.inference.estimator
        coef = self.marginal or self.coef
        rows = powers(levels, self.degree) if self.marginal else self._mean_design(self.together)
        dims, scale = (*self.psi_parts, "level"), self.psi_scale
        found = {
            "level": variable("level", levels, "score given to every feature"),
            **_scaled("contrast", dims, coef.combine(rows - rows[0]), "change from the lowest level", scale),
        }
        if isinstance(estimator, CoxEstimator):
            return found | self._survival(estimator)
        curve = coef.combine(rows)
        if self.marginal:
            means = estimator.marginals[0].link.link(estimator.marginals[0].glm.outcome)
            found["level_mean"] = variable("level", means, "mean prediction at the level, on the link scale")
        else:
            np.atleast_2d(curve.value)[0] += np.average(self.model.regression.offset, weights=self.model.weights)
        # Scheffe's band, for as many dimensions as the curve has. With few clusters, t can be the wider.
        dimensions = (
            self.degree + 1 if self.marginal else np.linalg.matrix_rank(rows / np.abs(rows).max(0).clip(1e-300))
        )
        margin = np.maximum(np.sqrt(special.chdtri(dimensions, ALPHA)) * curve.se, curve.upper - curve.value)
        return found | {
            **estimate("curve", dims, curve, "outcome, on the link scale, with every score at the level", scale=scale),
            "band_lower": variable(dims, curve.value - margin, "lower limit of the simultaneous 95% band", pool="drop"),
            "band_upper": variable(dims, curve.value + margin, "upper limit of the simultaneous 95% band", pool="drop"),
        }

    def _survival(self, estimator: CoxEstimator) -> Variables:
        layout = polynomial(self.together, 1)
        curves = survival_curves(self.model, layout, estimator.fit.coef, estimator.log_baseline, self.model.weights)
        return {
            "time": variable("time", estimator.times, "time of an event"),
            "survival": variable(("level", "time"), curves, "share surviving with every score at the level"),
        }

    def by_stratum(self, strata: Strata) -> Variables:
        def effects(values: Floats) -> Floats:
            """(value, feature, term)"""
            designs = map(self.model.design.with_modifier_at, values)
            return np.array([self.slopes * self.model.mean_carriers(design) for design in designs])

        def psi(values: Floats) -> Floats:
            if self.marginal:
                return np.array([np.kron(np.append(1, value), self.slope_terms) for value in values])
            return effects(values).sum(axis=1)

        def of_psi(name: str, dim: str, rows: Floats, meaning: str) -> Variables:
            return _scaled(name, (*self.psi_parts, dim, *self.power), coef.combine(rows), meaning, self.psi_scale)

        coef, change = self.inference.marginal.get("strata", self.coef), psi(strata.changes[1]) - psi(strata.changes[0])
        effect, dims = self.coef.combine(effects(strata.values)), (*self.parts, "stratum", "feature")
        return {
            "stratum": variable("stratum", strata.labels, "level or quartile of the modifier"),
            "modifier_term": variable(
                "modifier_term", strata.terms, "the modifier, or a level other than its first", role="terms"
            ),
            **of_psi("stratum_psi", "stratum", psi(strata.values), "psi with the modifier fixed"),
            **of_psi("interaction", "modifier_term", change, "change in psi from the first level, or per unit"),
            "interaction_zero_p": _test(coef.zero_p(change), coef.combine(change).value.size, "no interaction exists"),
            **_scaled("stratum_effect", dims, effect, "effect with the modifier fixed", self.model.scale),
            "stratum_weight": variable(dims, signed_weights(effect.value)[0], "weight with the modifier fixed"),
        }

    def split(self, sign: Floats, sums: Estimate) -> Variables:
        meaning = "summed effect, in the other rows, of the features that had this sign in the training rows"
        return {
            "direction": variable("direction", ["positive", "negative"], "sign in the training rows"),
            **_scaled("split_psi", ("direction",), sums, meaning, self.model.scale),
            "split_sign": variable("feature", sign.astype(np.int8), "sign of the effect in the training rows"),
        }

    def _mean_design(self, settings: Floats) -> Floats:
        return self.model.design.score_products(settings) * self.model.mean_carriers()


def signed_weights(effects: Floats) -> tuple[Floats, Floats, Floats]:
    """Each effect (..., feature) as a share of its side's sum, and the positive and negative sums."""
    positive, negative = np.maximum(effects, 0).sum(axis=-1), np.minimum(effects, 0).sum(axis=-1)
    side = np.where(effects > 0, positive[..., None], -negative[..., None])
    return effects / np.where(side, side, 1), positive, negative


def _scaled(name: str, dims: Dims, result: Estimate, meaning: str, scale: str) -> Variables:
    """An estimate and, where it is the log of a ratio, that ratio with its limits."""
    found = estimate(
        name, dims, result, meaning, scale=scale, **({"zero_scale": LOG_ODDS_RATIO} if "part" in dims else {})
    )
    return found | ratio_of(name, found) if scale != OUTCOME_SCALE and "power" not in dims else found


def _test(p: float, constraints: int, hypothesis: str) -> xr.Variable:
    return variable((), p, f"p-value of the test that {hypothesis}", role="p", constraints=constraints)
