"""What is sampled, and where a chain stands."""

from dataclasses import dataclass

from mixfw.numerics.arrays import Floats
from mixfw_bkmr.data import Data, Response
from mixfw_bkmr.latent import Latent
from mixfw_bkmr.likelihood import EXACT_TOLERANCE, Conditional, exact
from mixfw_bkmr.priors import Prior, State


@dataclass(frozen=True)
class Chain:
    state: State
    response: Response


@dataclass(frozen=True)
class Model:
    data: Data
    outcome: Floats
    prior: Prior
    latent: Latent | None
    """None for a Gaussian outcome without clusters, whose response never changes."""

    def at(self, state: State, response: Response) -> Conditional:
        r, lambda_h = self.prior.parameters(state)
        return exact(self.data.resolving(EXACT_TOLERANCE, lambda_h), r, lambda_h, response)
