"""The values of a modifier at which effects are reported, and the comparisons between them."""

from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Column


@dataclass(frozen=True)
class Strata:
    """Values of the modifier are held as its columns in a regression."""

    labels: list[str]
    values: Floats
    terms: list[str]
    changes: Floats
    """(2, term, column): each interaction is psi at the second value less psi at the first."""


def strata_of(modifier: Column, whole: Column) -> Strata:
    """`whole` is the modifier in all the subgroups, which share its quartiles."""
    distinct = np.unique(modifier.values)
    if modifier.levels is None and len(distinct) > 2:
        quartiles = np.percentile(whole.values, [25, 50, 75])[:, None]
        one_unit = quartiles[1] + np.reshape([-0.5, 0.5], (2, 1, 1))
        return Strata(["p25", "p50", "p75"], quartiles, modifier.terms, one_unit)
    labels = list(modifier.levels or (f"{value:.15g}" for value in distinct))
    values = Column(modifier.name, distinct, modifier.levels).design
    terms = [f"{modifier.name}[{label}]" for label in labels[1:]]
    return Strata(labels, values, terms, np.stack(np.broadcast_arrays(values[0], values[1:])))
