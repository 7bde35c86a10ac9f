"""One analysis from start to end: which models are fitted, and which results are drawn from them."""

import xarray as xr

from mixfw.plugin import Context, Problem
from mixfw.plugin.helpers import at_joint_percentiles, scoring_variables
from mixfw_qgcomp import layouts
from mixfw_qgcomp.cautions import cautions
from mixfw_qgcomp.inference import infer
from mixfw_qgcomp.labels import Results
from mixfw_qgcomp.model import modifier_of, outcome_model
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.scoring import scoring_for
from mixfw_qgcomp.split import given_training_rows, partial_effects, random_training_rows
from mixfw_qgcomp.strata import strata_of


def analyse(options: QgcompOptions, problem: Problem, ctx: Context) -> xr.Dataset:
    scoring = scoring_for(options, problem)
    model, modifier = outcome_model(options, problem, scoring), modifier_of(problem)
    for caution in cautions(options, problem, scoring, model):
        ctx.warn(caution)

    at_percentiles = scoring(at_joint_percentiles(problem))
    wanted = {}
    if options.marginal:
        wanted["psi"] = layouts.polynomial(scoring.together(len(problem.features)), options.degree)
        if modifier:
            wanted["strata"] = layouts.modified(wanted["psi"], modifier)
    if (options.marginal or options.zeros) and not model.categories:
        wanted["joint"] = layouts.saturated(at_percentiles)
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
