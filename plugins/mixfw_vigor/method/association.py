"""Which features of `data` act: their tests and their fine-mapping in the mixed model that a fit implies."""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context
from mixfw_vigor.method.ensemble import LearnerEnsemble
from mixfw_vigor.model.kernels import KernelComponents
from mixfw_vigor.model.mapping import fine_map
from mixfw_vigor.model.mixed import MixedModel, Relatedness, inflation
from mixfw_vigor.model.training import VariationalFit
from mixfw_vigor.results import Association


def associate(ensemble: LearnerEnsemble, fit: VariationalFit, ctx: Context) -> Association:
    """The mixed model's z, unless the lead learner's own serves, and the fine-mapping if the options ask for it."""
    lead, kinship = ensemble.lead, ensemble.kinship
    if lead is None:
        return Association()
    model_name, is_binary = lead.stated.options.model, fit.projection.sample.is_binary
    has_kernel = any(map(ensemble.relates_rows, ensemble.shrunk))
    has_own_z = model_name == "fixed" or (model_name == "blup" and not is_binary)
    scans = not has_own_z and bool(kinship or (has_kernel and ensemble.options.fine_map))
    if not (scans or ensemble.options.fine_map):
        return Association()
    model = _mixed_model(ensemble, fit)
    z = model.scan() if scans else None
    # A reduced kinship can miss small families, so what inflation it leaves is discounted, as in genomic control.
    left = max(1.0, inflation(z)) if z is not None and kinship and kinship.is_reduced else 1.0
    mapped = fine_map(model, ctx.rng("fine-mapping"), left) if ensemble.options.fine_map else None
    return Association(None if z is None else lead.features.among_all(z), mapped)


def _mixed_model(ensemble: LearnerEnsemble, fit: VariationalFit) -> MixedModel:
    """Its relatedness sums the kernels as the fit weighs them. Other learners' effects are taken off the outcome."""
    projection, lead, risk = fit.projection, ensemble.lead, None
    assert lead
    basis, outcome, scale = projection.basis, projection.regression.outcome, 1.0
    if lead in ensemble.flat:
        basis = np.linalg.qr(ensemble.other_terms(projection, lead)).Q
        outcome = (projection.sample.outcome - basis @ (projection.sample.outcome @ basis)) / projection.unit
    if projection.sample.is_binary:
        risk = _risk(projection.sample.outcome, basis)
        scale = float(np.mean(risk * (1 - risk)))  # the slope of a probability in the log odds
    kernels, weights, features = [], [], None
    for learner, design, belief in zip(ensemble.shrunk, projection.regression.designs, fit.state.beliefs, strict=True):
        if isinstance(design, KernelComponents):
            if not ensemble.relates_rows(learner):
                continue
            if basis is not projection.basis:
                design = projection.sample.sources[ensemble.shrunk.index(learner)].projected(basis)
            kernels.append(design)
            weights.append(1 / belief.prior.precision(fit.state.tau))
        elif learner is lead:
            features = design
        else:
            outcome = outcome - scale * design.times(belief.effect)
    if ensemble.kinship and ensemble.kinship not in ensemble.shrunk:
        source = ensemble.kinship.source(ensemble.training)
        kernels.append((source.take(projection.means.first) if projection.means else source).projected(basis))
        weights.append(max(weights, default=1.0))
    features = features or projection.fitted_rows(lead.features).projected(basis)
    return MixedModel(features, outcome, Relatedness.of(kernels, weights, len(basis)), risk)


def _risk(events: Floats, basis: Floats) -> Floats:
    """Each row's probability of the event by least squares on the fixed effects, kept away from 0 and 1."""
    least = min(events.mean(), 1 - events.mean()) / 10
    return np.clip(basis @ (events @ basis), least, 1 - least)
