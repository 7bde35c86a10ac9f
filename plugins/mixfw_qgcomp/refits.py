"""The outcome model alone, for rules that refit and for held-out prediction."""

from dataclasses import replace

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.regression import GlmRegression
from mixfw.plugin import Context, Problem
from mixfw_qgcomp.inference import infer
from mixfw_qgcomp.laws import Tobit
from mixfw_qgcomp.model import outcome_model, sampling_for
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.scoring import scoring_for

# Below this share of a column's length left by the columns before it, normal equations lose too many digits.
WELL_CONDITIONED = 1e-4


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
