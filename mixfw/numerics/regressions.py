"""The usual regression for each family of outcome."""

from collections.abc import Iterator

import numpy as np

from mixfw.base.wording import counted
from mixfw.numerics import families
from mixfw.numerics.arrays import Floats

FEW_EVENTS_PER_PARAMETER = 10
MODEL_NAMES = {
    "gaussian": "linear regression",
    "binomial": "logistic regression",
    "poisson": "Poisson regression",
    "negative_binomial": "negative binomial regression",
    "multinomial": "multinomial logistic regression",
    "survival": "Cox regression with Efron's rule for ties",
}


def family_named(name: str, categories: int = 0) -> families.Family | None:
    """None for survival, whose likelihood is no sum over rows."""
    return {
        "gaussian": families.Gaussian(),
        "binomial": families.Binomial(),
        "poisson": families.Poisson(),
        "negative_binomial": families.NegativeBinomial(),
        "multinomial": families.Multinomial(categories),
        "survival": None,
    }[name]


def event_cautions(family: str, outcome: Floats, slopes: int) -> Iterator[str]:
    """For survival, `outcome` marks the events."""
    categorical = family in ("binomial", "multinomial")
    events = np.bincount(outcome.astype(int)).min() if categorical else outcome.sum()
    if family != "gaussian" and events < FEW_EVENTS_PER_PARAMETER * slopes:
        yield (
            f"There are {events:.0f} events (or rows of the rarest outcome) for {counted(slopes, 'coefficient')}. "
            f"With under {FEW_EVENTS_PER_PARAMETER} for each, estimates may be biased away from 0."
        )
