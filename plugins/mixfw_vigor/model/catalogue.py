"""The models that a learner can have."""

from dataclasses import dataclass
from typing import Literal

Model = Literal["bayes_c", "bayes_b", "bayes_a", "brr", "bl", "ebl", "blup", "fixed"]

HYPERPARAMETERS = ("explained", "kappa", "nu", "s2", "phi", "omega", "psi", "theta")
"""In the order in which lists multiply out; the last varies fastest."""


@dataclass(frozen=True)
class Kind:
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
        own = {*self.defaults, *(["explained", self.derived] if self.derived else [])}
        return [name for name in HYPERPARAMETERS if name in own or (name == "kappa" and (self.spike or self.lasso))]


MODELS: dict[Model, Kind] = {
    "bayes_c": Kind("BayesC", {"nu": 5}, "s2", spike=True, shared=True),
    "bayes_b": Kind("BayesB", {"nu": 5}, "s2", spike=True),
    "bayes_a": Kind("BayesA", {"nu": 5}, "s2"),
    "brr": Kind("Bayesian ridge regression", {"nu": 5}, "s2", shared=True),
    "bl": Kind("the Bayesian lasso", {"phi": 1}, "omega", lasso=True),
    "ebl": Kind("the extended Bayesian lasso", {"phi": 0.1, "omega": 0.1, "psi": 1}, "theta", lasso=True),
    "blup": Kind("BLUP", {"nu": 5}, "s2", shared=True),
    "fixed": Kind("fixed effects", {}),
}
