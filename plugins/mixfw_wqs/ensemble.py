"""A split's weights: the mean over many fits to its training rows, each weighted by its signal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_wqs.solver import fit_resamples

Signal = Literal["t2", "t", "t3", "exp", "equal"]

COUNTS_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class Ensemble:
    signs: tuple[int, ...]
    """+1 or -1 for each index."""
    bootstrap: int
    subset: int | None
    signal: Signal
    constrain: bool

    def weights(self, table: Floats, n_terms: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The weights (index, feature), NaN if no fit has signal, and each index's share of fits without."""
        n_rows, n_features = len(table), table.shape[1] - n_terms - 1
        n_fits, batch = max(self.bootstrap, 1), max(COUNTS_PER_BATCH // n_rows, 1)
        slopes, t_squared = np.zeros((n_fits, n_features)), np.zeros((n_fits, 2))
        for start in range(0, n_fits, batch):
            fits = np.arange(start, min(start + batch, n_fits))
            counts = np.ones((len(fits), n_rows))
            subsets = np.tile(np.arange(n_features), (len(fits), 1))
            if self.subset:
                subsets = rng.permuted(subsets, axis=1)[:, : self.subset].copy()
            elif self.bootstrap:
                drawn = rng.integers(n_rows, size=counts.shape) + n_rows * np.arange(len(fits))[:, None]
                counts *= np.bincount(drawn.ravel(), minlength=counts.size).reshape(counts.shape)
            slopes[fits[:, None], subsets], t_squared[fits] = fit_resamples(
                table, n_terms, counts, subsets, sum(self.signs), self.constrain
            )
        means = [self._mean(np.maximum(sign * slopes, 0), t_squared[:, int(sign < 0)]) for sign in self.signs]
        return np.array([weights for weights, _ in means]), np.array([empty for _, empty in means])

    def _mean(self, slopes: Floats, t_squared: Floats) -> tuple[Floats, float]:
        useful = t_squared > 0
        if not useful.any():
            return np.full(slopes.shape[1], np.nan), 1.0
        weights = slopes[useful] / slopes[useful].sum(axis=1, keepdims=True)
        return np.average(weights, axis=0, weights=self._signal(np.sqrt(t_squared[useful]))), 1 - useful.mean()

    def _signal(self, t: Floats) -> Floats:
        if self.signal == "exp":
            return -np.exp(t - t.max()) * np.expm1(-t)  # exp(t) - 1, scaled so that it cannot overflow
        return t ** {"equal": 0, "t": 1, "t2": 2, "t3": 3}[self.signal]
