"""The priors of the effects, each with the variational law of its own variances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats
from mixfw_vigor.model.catalogue import MODELS, Model
from mixfw_vigor.model.features import Features

Hyperparameters = Mapping[str, float]
Numbers = Any
"""One number for all the features, or an array with one for each."""

WIDE_START = 1.0
"""The variance of a standardised outcome, so wider than any one effect needs."""

EXPLAINED = 0.5
EXPECTED_EFFECTS = 10
LOWEST_KAPPA, HIGHEST_KAPPA = 0.01, 0.2


@dataclass(frozen=True)
class Student:
    """Normal effects whose variance, shared or not, is scaled inverse chi-square. With `kappa`, most are 0."""

    nu: float
    s2: float
    kappa: float | None
    shared: bool
    df: Numbers
    scale: Numbers

    def precision(self, tau: float) -> Numbers:
        return 1 / self.scale

    def log_bayes_factor(self, variance: Floats) -> Floats:
        """For including each effect, if its slab mean were 0."""
        return (np.log(variance) + special.digamma(self.df / 2) - np.log(self.df * self.scale / 2)) / 2

    def updated(self, inclusion: Floats, second_moment: Floats, tau: float) -> "Student":
        df = self.nu + (inclusion.sum() if self.shared else inclusion)
        scale = (self.nu * self.s2 + (second_moment.sum() if self.shared else second_moment)) / df
        return Student(self.nu, self.s2, self.kappa, self.shared, df, scale)

    def bound(self, inclusion: Floats) -> float:
        total = _gamma_evidence(self.nu / 2, self.nu * self.s2 / 2, self.df / 2, self.df * self.scale / 2)
        if self.kappa is not None:
            total -= np.sum(special.rel_entr(inclusion, self.kappa) + special.rel_entr(1 - inclusion, 1 - self.kappa))
        return total

    @property
    def mean_variance(self) -> Floats:
        """Infinite for two degrees of freedom or fewer."""
        with np.errstate(divide="ignore"):
            return self.df * self.scale / np.maximum(self.df - 2, 0)


@dataclass(frozen=True)
class Lasso:
    """Normal effects of precision tau t, where t is inverse gamma with the rate lam eta / 2.

    Without `psi` and `theta`, eta is 1.
    """

    phi: float
    omega: float
    psi: float | None
    theta: float | None
    t: Floats
    lam: float = 1.0
    eta: Numbers = 1.0
    t_shape: Numbers = 1.0
    """Of t's inverse Gaussian law: lam eta, as they stood when t was updated."""
    kappa = None

    def precision(self, tau: float) -> Floats:
        return tau * self.t

    def updated(self, inclusion: Floats, second_moment: Floats, tau: float) -> "Lasso":
        t_shape = self.lam * self.eta
        t = np.sqrt(t_shape / tau / second_moment)
        inverse_t = 1 / t + 1 / t_shape
        lam = (len(t) + self.phi) / (self.omega + (self.eta * inverse_t).sum() / 2)
        eta = (1 + self.psi) / (self.theta + lam * inverse_t / 2) if self.psi and self.theta else 1.0
        return Lasso(self.phi, self.omega, self.psi, self.theta, t, lam, eta, t_shape)

    def bound(self, inclusion: Floats) -> float:
        count = len(self.t)
        total = count * ((1 + np.log(2 * np.pi) - np.mean(np.log(self.t_shape))) / 2 - np.log(2))
        total += _gamma_evidence(self.phi, self.omega, count + self.phi, (count + self.phi) / self.lam)
        if self.psi and self.theta:
            total += _gamma_evidence(self.psi, self.theta, 1 + self.psi, (1 + self.psi) / self.eta)
            total += count + self.phi - self.omega * self.lam
        return total


Prior = Student | Lasso


def starting_prior(model: Model, values: Hyperparameters, count: int, wide: bool) -> Prior:
    """Neither a wide nor a narrow start always finds the higher bound, so starts alternate between them."""
    kind = MODELS[model]
    if kind.lasso:
        return Lasso(
            values["phi"], values["omega"], values.get("psi"), values.get("theta"), np.full(count, 1.0 * count)
        )
    nu, s2 = values["nu"], values["s2"]
    scale = max(s2, WIDE_START) if wide else s2
    return Student(nu, s2, values["kappa"] if kind.spike else None, kind.shared, nu, scale)


def _gamma_evidence(prior_shape: float, prior_rate: float, shape: Numbers, rate: Numbers) -> float:
    """The log ratio of two gamma laws' normalising constants, summed over the variables that have them."""
    prior = prior_shape * np.log(prior_rate) - special.gammaln(prior_shape)
    return float(np.sum(prior - shape * np.log(rate) + special.gammaln(shape)))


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
