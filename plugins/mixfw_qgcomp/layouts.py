"""The marginal structural models: where the scores are set, and what the predictions are regressed on."""

from dataclasses import dataclass

import numpy as np

from mixfw.numerics.arrays import Floats, Ints, group_sums
from mixfw.plugin import Column
from mixfw.plugin.results import JOINT_PERCENTILES


@dataclass(frozen=True)
class Layout:
    """Rows that share their regressors are pooled, so a model has one cell for each setting and group."""

    settings: Floats
    """(setting, feature): the scores given to every row."""
    regressors: Floats
    """(setting, group, term); the first term is the intercept."""
    terms: list[str]
    group: Ints | None = None
    """Each row's group; None where all rows form one."""

    @property
    def design(self) -> Floats:
        """(cell, term)"""
        return self.regressors.reshape(-1, len(self.terms))

    def sums(self, values: Floats, weights: Floats) -> Floats:
        """Weighted sums, from (..., row) to (..., group)."""
        if self.group is None:
            return np.vecdot(values, weights)[..., None]
        weighted = values * weights
        return group_sums(weighted.reshape(-1, len(self.group)).T, self.group).T.reshape(*weighted.shape[:-1], -1)

    def cell_weights(self, weights: Floats) -> Floats:
        """(..., cell). A group that a resample has lost keeps a trace of weight, so that its mean is defined."""
        return np.tile(self.sums(np.ones(weights.shape[-1]), weights) + 1e-300, len(self.settings))


def powers(levels: Floats, degree: int) -> Floats:
    return np.vander(levels.astype(float), degree + 1, increasing=True)


def polynomial(settings: Floats, degree: int) -> Layout:
    """For settings that have every score at one level."""
    terms = [f"level^{power} (marginal model)" for power in range(degree + 1)]
    return Layout(settings, powers(settings[:, 0], degree)[:, None], terms)


def modified(plain: Layout, modifier: Column) -> Layout:
    """The terms of `plain`, and then their products with each column of the modifier."""
    _, first, group = np.unique(modifier.values, return_index=True, return_inverse=True)
    columns = np.column_stack([np.ones(len(first)), modifier.design[first]])
    terms = [prefix + term for prefix in ("", *(f"{name}:" for name in modifier.terms)) for term in plain.terms]
    return Layout(plain.settings, np.kron(columns, plain.regressors), terms, group)


def saturated(settings: Floats) -> Layout:
    """An intercept, and an indicator for each of the joint effect's percentiles but the first."""
    regressors = np.eye(len(settings))
    regressors[:, 0] = 1
    return Layout(settings, regressors[:, None], [f"percentile {at} (marginal model)" for at in JOINT_PERCENTILES])
