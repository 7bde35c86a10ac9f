"""The priors of the effects (Onogi and Iwata, 2016), and their hyperparameters. tau is the precision of the noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Floats

ModelName = Literal["bayes_c", "bayes_b", "bayes_a", "brr", "bl", "ebl", "blup", "fixed"]

HYPERPARAMETERS = ("explained", "kappa", "nu", "s2", "phi", "omega", "psi", "theta")
"""In the order in which lists multiply out; the last varies fastest."""
Hyperparameters = Mapping[str, float]
Numbers = Any
"""One number for all the features, or an array with one for each."""

WIDE_START = 1.0
"""The variance of a standardised outcome, so wider than any one effect needs."""

DENSE_START = 0.5
"""The share of features with an effect, in the narrow start of a fit that learns that share."""

EXPLAINED = 0.5
EXPECTED_EFFECTS = 10
LOWEST_KAPPA, HIGHEST_KAPPA = 0.01, 0.2


@dataclass(frozen=True)
class PriorKind:
    """What a learner's `model` stands for: its name in a paper, its default hyperparameters, and its form."""

    title: str
    defaults: dict[str, float]
    derived: str | None = None
    """The hyperparameter that follows from `explained`, unless it is given."""
    spike: bool = False
    shared: bool = False
    """Whether all the effects have one variance."""
    lasso: bool = False

    @property
    def takes(self) -> list[str]:
        """The hyperparameters that a spec may give for this model."""
        own = {*self.defaults, *(["explained", self.derived] if self.derived else [])}
        return [name for name in HYPERPARAMETERS if name in own or (name == "kappa" and (self.spike or self.lasso))]


MODELS: dict[ModelName, PriorKind] = {
    "bayes_c": PriorKind("BayesC", {"nu": 5}, "s2", spike=True, shared=True),
    "bayes_b": PriorKind("BayesB", {"nu": 5}, "s2", spike=True),
    "bayes_a": PriorKind("BayesA", {"nu": 5}, "s2"),
    "brr": PriorKind("Bayesian ridge regression", {"nu": 5}, "s2", shared=True),
    "bl": PriorKind("the Bayesian lasso", {"phi": 1}, "omega", lasso=True),
    "ebl": PriorKind("the extended Bayesian lasso", {"phi": 0.1, "omega": 0.1, "psi": 1}, "theta", lasso=True),
    "blup": PriorKind("BLUP", {"nu": 5}, "s2", shared=True),
    "fixed": PriorKind("fixed effects", {}),
}


@dataclass(frozen=True)
class StudentPrior:
    """Normal effects whose variance is scaled inverse chi-square (`nu`, `s2`): BayesA, B and C, ridge and BLUP.

    With `kappa`, an effect is drawn so with probability `kappa`, and is 0 otherwise. The variance's variational
    posterior is scaled inverse chi-square (`df`, `scale`), for all the effects if `shared` and else for each.
    With a `guess`, kappa is learnt: it is the mode of its posterior under a beta (2, 1 / `guess`) prior.
    """

    nu: float
    s2: float
    kappa: float | None
    shared: bool
    df: Numbers
    scale: Numbers
    guess: float | None = None

    def precision(self, tau: float) -> Numbers:
        """The expected prior precision of each effect."""
        return 1 / self.scale

    def log_bayes_factor(self, variance: Floats) -> Floats:
        """The log Bayes factor for including each effect, given its slab variance, if its slab mean were 0."""
        return (np.log(variance) + special.digamma(self.df / 2) - np.log(self.df * self.scale / 2)) / 2

    def updated(self, inclusion: Floats, second_moment: Floats, tau: float) -> "StudentPrior":
        """With the variance's posterior refitted: df = nu + inclusion, and df scale = nu s2 + E[effect²]."""
        df = self.nu + (inclusion.sum() if self.shared else inclusion)
        scale = (self.nu * self.s2 + (second_moment.sum() if self.shared else second_moment)) / df
        kappa = (1 + inclusion.sum()) / (1 / self.guess + len(inclusion)) if self.guess else self.kappa
        return replace(self, kappa=kappa, df=df, scale=scale)

    def bound(self, inclusion: Floats) -> float:
        """The prior's part of the lower bound."""
        total = _gamma_evidence(self.nu / 2, self.nu * self.s2 / 2, self.df / 2, self.df * self.scale / 2)
        if self.kappa is not None:
            total -= np.sum(special.rel_entr(inclusion, self.kappa) + special.rel_entr(1 - inclusion, 1 - self.kappa))
            if self.guess:
                total += np.log(self.kappa) + (1 / self.guess - 1) * np.log1p(-self.kappa)
        return total

    @property
    def mean_variance(self) -> Floats:
        """The posterior mean of the effects' variance. Infinite for two degrees of freedom or fewer."""
        with np.errstate(divide="ignore"):
            return self.df * self.scale / np.maximum(self.df - 2, 0)


@dataclass(frozen=True)
class LassoPrior:
    """The Bayesian lasso: normal effects of precision tau t, where t is inverse gamma (1, lam eta / 2).

    lam is gamma (`phi`, rate `omega`). In the extended lasso each feature's eta is gamma (`psi`, rate `theta`), and
    otherwise eta is 1. The fields `t`, `lam` and `eta` hold the variational means.
    """

    phi: float
    omega: float
    psi: float | None
    theta: float | None
    t: Floats
    lam: float = 1.0
    eta: Numbers = 1.0
    t_shape: Numbers = 1.0
    """Of t's inverse Gaussian distribution: lam eta, as they stood when t was updated."""
    kappa = None

    def precision(self, tau: float) -> Floats:
        """The expected prior precision of each effect."""
        return tau * self.t

    def updated(self, inclusion: Floats, second_moment: Floats, tau: float) -> "LassoPrior":
        """With t, lam and eta refitted in turn to the effects' second moments."""
        t_shape = self.lam * self.eta
        t = np.sqrt(t_shape / tau / second_moment)
        inverse_t = 1 / t + 1 / t_shape
        lam = (len(t) + self.phi) / (self.omega + (self.eta * inverse_t).sum() / 2)
        eta = (1 + self.psi) / (self.theta + lam * inverse_t / 2) if self.psi and self.theta else 1.0
        return LassoPrior(self.phi, self.omega, self.psi, self.theta, t, lam, eta, t_shape)

    def bound(self, inclusion: Floats) -> float:
        """The prior's part of the lower bound."""
        count = len(self.t)
        total = count * ((1 + np.log(2 * np.pi) - np.mean(np.log(self.t_shape))) / 2 - np.log(2))
        total += _gamma_evidence(self.phi, self.omega, count + self.phi, (count + self.phi) / self.lam)
        if self.psi and self.theta:
            total += _gamma_evidence(self.psi, self.theta, 1 + self.psi, (1 + self.psi) / self.eta)
            total += count + self.phi - self.omega * self.lam
        return total


EffectPrior = StudentPrior | LassoPrior


class PriorSetting(NamedTuple):
    """One learner's model, with one complete set of hyperparameters."""

    model: ModelName
    values: Hyperparameters
    learns_kappa: bool = False
    """Whether the `kappa` among the values is only a first guess."""

    def starting_prior(self, count: int, wide: bool) -> EffectPrior:
        """The prior of `count` effects before the first sweep. A `wide` start gives each at least `WIDE_START`."""
        kind, values = MODELS[self.model], self.values
        if kind.lasso:
            t = np.full(count, float(count))
            return LassoPrior(values["phi"], values["omega"], values.get("psi"), values.get("theta"), t)
        scale, kappa = max(values["s2"], WIDE_START) if wide else values["s2"], values.get("kappa")
        guess = values["kappa"] if self.learns_kappa else None
        if guess and kind.shared and not wide:
            scale, kappa = scale * guess / DENSE_START, DENSE_START
        return StudentPrior(values["nu"], values["s2"], kappa, kind.shared, values["nu"], scale, guess)


def _gamma_evidence(prior_shape: float, prior_rate: float, shape: Numbers, rate: Numbers) -> float:
    """The log ratio of two gamma distributions' normalising constants, summed over the variables that have them."""
    prior = prior_shape * np.log(prior_rate) - special.gammaln(prior_shape)
    return float(np.sum(prior - shape * np.log(rate) + special.gammaln(shape)))


def prior_setting(model: ModelName, given: Hyperparameters, count: int, total: float, learn: bool) -> PriorSetting:
    """With `complete_hyperparameters`. If it is to `learn`, a spike's kappa that is not given is only a first guess."""
    learns_kappa = learn and MODELS[model].spike and "kappa" not in given
    guess = {"kappa": min(EXPECTED_EFFECTS / count, HIGHEST_KAPPA)} if learns_kappa else {}
    return PriorSetting(model, complete_hyperparameters(model, {**given, **guess}, count, total), learns_kappa)


def complete_hyperparameters(model: ModelName, given: Hyperparameters, count: int, total: float) -> Hyperparameters:
    """Add the defaults, for `count` features whose variances sum to `total`.

    Unless it is given, the prior's scale follows from M = `explained` and T = `total` (Onogi, 2021):

        s2    = (nu - 2) / nu * M / (kappa T)
        omega = phi / (2 kappa T (1 / M - 1))               for bl
        theta = phi psi / (2 omega kappa T (1 / M - 1))     for ebl
    """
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
