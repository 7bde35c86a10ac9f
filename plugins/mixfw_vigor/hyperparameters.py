"""Hyperparameters from assumptions: the share of features with an effect, and of the variance that they explain."""

from mixfw_vigor.features import Features
from mixfw_vigor.models import MODELS, Model
from mixfw_vigor.priors import Hyperparameters

EXPLAINED = 0.5
EXPECTED_EFFECTS = 10
LOWEST_KAPPA, HIGHEST_KAPPA = 0.01, 0.2


def total_variance(features: Features, inbreeding: float | None) -> float:
    """Summed over the prepared features: as observed, or as the allele frequencies lead one to expect."""
    frequency = features.mean / 2
    variance = features.sd**2 if inbreeding is None else 2 * (1 + inbreeding) * frequency * (1 - frequency)
    return float((variance / features.scale**2).sum())


def completed(model: Model, given: Hyperparameters, count: int, total: float) -> Hyperparameters:
    """With defaults, for `count` features whose variances sum to `total`."""
    kind = MODELS[model]
    values = {**kind.defaults, **given}
    derives = kind.derived is not None and kind.derived not in given
    if kind.spike or (kind.lasso and derives):
        values.setdefault("kappa", min(max(EXPECTED_EFFECTS / count, LOWEST_KAPPA), HIGHEST_KAPPA))
    if not derives:
        return values
    explained, acting = values.setdefault("explained", EXPLAINED), values.get("kappa", 1) * total
    if not kind.lasso:
        return values | {"s2": (values["nu"] - 2) / values["nu"] * explained / acting}
    lam = 2 * acting * (1 / explained - 1)
    if model == "bl":
        return values | {"omega": values["phi"] / lam}
    return values | {"theta": values["phi"] * values["psi"] / (values["omega"] * lam)}
