"""Which features of `data` act: their tests and their fine-mapping in the mixed model that a fit implies."""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import residualize
from mixfw.plugin import Context
from mixfw_vigor.method.ensemble import LearnerEnsemble
from mixfw_vigor.method.learners import FeatureLearner
from mixfw_vigor.model.features import FeatureMatrix, ProjectedFeatures
from mixfw_vigor.model.kernels import KernelComponents, KernelRows
from mixfw_vigor.model.mapping import fine_map
from mixfw_vigor.model.mixed import MixedModel, Relatedness, inflation
from mixfw_vigor.model.training import FixedProjection, VariationalFit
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
    model = _mixed_model(ensemble, lead, fit)
    z = model.scan() if scans else None
    # A reduced kinship can miss small families, so what inflation it leaves is discounted, as in genomic control.
    left = max(1.0, inflation(z)) if z is not None and kinship and kinship.is_reduced else 1.0
    mapped = fine_map(model, ctx.rng("fine-mapping"), left) if ensemble.options.fine_map else None
    return Association(None if z is None else lead.features.among_all(z), mapped)


def _mixed_model(ensemble: LearnerEnsemble, lead: FeatureLearner, fit: VariationalFit) -> MixedModel:
    """The lead learner's features, and the outcome less the effects of the other learners' features."""
    projection, features = fit.projection, None
    basis, outcome = projection.basis, projection.regression.outcome
    if lead in ensemble.flat:
        basis = np.linalg.qr(ensemble.other_terms(projection, lead)).Q
        outcome = residualize(basis, projection.outcome) / projection.unit
    risk = _risk(projection.sample.outcome, basis) if projection.sample.is_binary else None
    slope = 1.0 if risk is None else np.mean(risk * (1 - risk))  # of the probability in the log odds
    for learner, design, belief in zip(ensemble.shrunk, projection.regression.designs, fit.state.beliefs, strict=True):
        if isinstance(design, ProjectedFeatures) and learner is lead:
            features = design
        elif isinstance(design, ProjectedFeatures):
            outcome = outcome - slope * design.times(belief.effect)
    features = features or projection.fitted_rows(lead.features).projected(basis)
    return MixedModel(features, outcome, _relatedness(ensemble, fit, basis), risk)


def _relatedness(ensemble: LearnerEnsemble, fit: VariationalFit, basis: Floats) -> Relatedness:
    """The sum of the kernels that relate the rows, as the fit weighs them."""
    projection, kernels, weights = fit.projection, list[KernelComponents](), list[float]()
    for learner, design, belief in zip(ensemble.shrunk, projection.regression.designs, fit.state.beliefs, strict=True):
        if isinstance(design, KernelComponents) and ensemble.relates_rows(learner):
            source = projection.sample.sources[ensemble.shrunk.index(learner)]
            kernels.append(design if basis is projection.basis else _components(source, projection, basis))
            weights.append(float(1 / belief.prior.precision(fit.state.tau)))
    if ensemble.kinship and ensemble.kinship not in ensemble.shrunk:
        source = ensemble.kinship.source(ensemble.training)
        kernels.append(
            _components(source.take(projection.means.first) if projection.means else source, projection, basis)
        )
        weights.append(max(weights, default=1.0))
    return Relatedness.of(kernels, weights, len(basis))


def _components(kernel: FeatureMatrix | KernelRows, projection: FixedProjection, basis: Floats) -> KernelComponents:
    assert isinstance(kernel, KernelRows)
    return kernel.weighted(projection.root_weights).projected(basis)


def _risk(events: Floats, basis: Floats) -> Floats:
    """Each row's probability of the event by least squares on the fixed effects, kept away from 0 and 1."""
    least = min(events.mean(), 1 - events.mean()) / 10
    return np.clip(basis @ (events @ basis), least, 1 - least)
