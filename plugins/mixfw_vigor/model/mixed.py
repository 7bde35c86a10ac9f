"""The linear mixed model, in which features are tested and fine-mapped while the rows' relatedness is allowed for.

    y = X b + u + e,    Var(u + e) = s² V,    V = I + ratio K

The fixed effects are already projected out of y, X and K. Unlike the variational fit, this integrates u out exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from mixfw.numerics.arrays import Floats, Ints
from mixfw_vigor.model.features import FAST_PRODUCTS, ProjectedFeatures
from mixfw_vigor.model.kernels import SMALLEST_COMPONENT, KernelComponents

RATIOS = np.append(0, np.geomspace(1e-3, 1e2, 116))
"""The ratios of genetic to residual variance among which the likelihood chooses, in steps of about 10%."""
CLEAR_LEVEL = 0.2
"""An effect is clear if its p-value is under this level divided by the number of features."""
MOST_CLEAR, MOST_SEARCHES = 100, 8
SEARCHED, FEWEST_CANDIDATES, CANDIDATES_PER_EFFECT = 250, 1000, 25
REPEATS_OTHERS = 1e-6
NORMAL_ENOUGH = 2.0
"""Below this |z|, the normal law serves for the score of a binary outcome."""
SADDLEPOINT_STEPS = 25


class Relatedness(NamedTuple):
    """K's eigenvectors (row, component) and eigenvalues, which average 1 over the rows."""

    vectors: Floats
    values: Floats

    @classmethod
    def of(cls, kernels: Sequence[KernelComponents], weights: Sequence[float], rows: int) -> Self:
        """From the weighted sum of any number of kernels. With none, the rows are independent."""
        if not kernels:
            return cls(np.empty((rows, 0)), np.empty(0))
        values, vectors = kernels[0].squares, kernels[0].vectors
        if len(kernels) > 1:
            factor = np.hstack(
                [one.vectors * np.sqrt(w * one.squares) for one, w in zip(kernels, weights, strict=True)]
            )
            values, vectors = linalg.eigh(factor @ factor.T, driver="evd", overwrite_a=True)
            kept = values > SMALLEST_COMPONENT * values[-1]
            values, vectors = values[kept], vectors[:, kept]
        return cls(vectors, values * rows / values.sum())

    def shrinkage(self, ratio: float) -> Floats:
        """The d for which the inverse of V is I - U diag(d) U', with U the eigenvectors."""
        return ratio * self.values / (1 + ratio * self.values)


@dataclass(frozen=True)
class Shortlist:
    """Some features, each scaled to a mean square of 1, and then the outcome, as `columns` (column, row).

    `rotated` holds their products with K's eigenvectors.
    """

    features: Ints
    columns: Floats
    rotated: Floats

    @cached_property
    def _plain(self) -> Floats:
        return self.columns @ self.columns.T

    def products(self, shrinkage: Floats) -> Floats:
        """C' V⁻¹ C for the columns C."""
        shared = self.rotated * np.sqrt(shrinkage)
        return self._plain - shared @ shared.T


@dataclass(frozen=True)
class MixedModel:
    """Features and an outcome, with the rows' relatedness."""

    design: ProjectedFeatures
    outcome: Floats
    relatedness: Relatedness
    risk: Floats | None = None
    """For an outcome of 0 and 1, each row's probability by the covariates alone."""

    @property
    def df(self) -> int:
        """The rows less the fixed effects."""
        return len(self.outcome) - self.design.basis.shape[1]

    @cached_property
    def usable(self) -> Ints:
        """The features that the fixed effects do not give exactly."""
        return np.flatnonzero(self.design.squares)

    def shortlist(self, features: Ints) -> Shortlist:
        """These features, ready for exact arithmetic."""
        scale = np.sqrt(self.df / self.design.squares[features])
        columns = np.vstack([self.design.some(features) * scale[:, None], self.outcome])
        return Shortlist(features, columns, columns @ self.relatedness.vectors)

    def ratio_given(self, fixed: Shortlist) -> float:
        """The restricted maximum likelihood estimate of the ratio, with these features as further fixed effects."""
        if not self.relatedness.values.size:
            return 0.0

        def deviance(ratio: float) -> float:
            logs = 2 * np.log(np.linalg.cholesky(fixed.products(self.relatedness.shrinkage(ratio))).diagonal())
            left = self.df - len(fixed.features)
            return float(np.log1p(ratio * self.relatedness.values).sum() + logs[:-1].sum() + left * logs[-1])

        return float(min(RATIOS, key=deviance))

    def scan(self) -> Floats:
        """Each feature's score test, x'V⁻¹y / (s sqrt(x'V⁻¹x)), with V estimated once (Kang and others, 2010)."""
        shrinkage = self.relatedness.shrinkage(self.ratio_given(self.shortlist(self.usable[:0])))
        weighted = self._solved(self.outcome[:, None], shrinkage)[:, 0]
        shared = (self.relatedness.vectors * np.sqrt(shrinkage)).astype(
            np.float32
        )  # twice as fast, and z needs no more
        z, noise = np.zeros(len(self.design.squares)), self.outcome @ weighted / self.df
        for part, chunk in self.design.features.chunks(FAST_PRODUCTS):
            related = np.square(chunk.astype(np.float32) @ shared).sum(axis=1, dtype=float)
            variance = noise * (self.design.squares[part] - related)
            np.divide(chunk @ weighted, np.sqrt(np.abs(variance)), out=z[part], where=variance > 0)
        return z / np.sqrt(self.overstatement(np.arange(len(z)), z))

    def overstatement(self, features: Ints, z: Floats) -> Floats:
        """The factor, of at least 1, by which the normal law overstates each z² of a binary outcome.

        It matters where both the allele and the outcome are rare. The true z² is taken to be 2 (t S - C(t)), where the
        score S has the cumulant generating function C, and C'(t) = S (the saddlepoint; Dey and others, 2017).
        """
        factor = np.ones(len(z))
        if self.risk is None:
            return factor
        risk, logit, large = self.risk, special.logit(self.risk), np.flatnonzero(np.abs(z) > NORMAL_ENOUGH)
        for places in np.array_split(large, 1 + len(large) // SEARCHED):
            columns = self.design.some(features[places]) * np.sign(z[places, None])
            columns /= np.sqrt(columns**2 @ (risk * (1 - risk)))[:, None]
            score, tilt = np.abs(z[places]), np.zeros(len(places))
            for _ in range(SADDLEPOINT_STEPS):
                tilted = special.expit(logit + tilt[:, None] * columns)
                missed = score - np.vecdot(columns, tilted - risk)
                if np.abs(missed).max(initial=0) < 1e-3:
                    break
                tilt += np.clip(missed / np.vecdot(columns**2, tilted * (1 - tilted)), -1, 1)
            shift = tilt[:, None] * columns
            cumulant = (np.logaddexp(np.log1p(-risk), np.log(risk) + shift) - risk * shift).sum(axis=1)
            factor[places] = score**2 / np.clip(2 * (tilt * score - cumulant), NORMAL_ENOUGH**2, score**2)
        return factor

    def candidates(self) -> tuple[Ints, Floats]:
        """The features worth fine-mapping, and the products C'V⁻¹C of them and the outcome.

        Clear effects are added one by one, and V is estimated anew beside them, since it would otherwise absorb them
        (Segura and others, 2012). The candidates are their closest rivals, and the best of the other features.
        """
        everything = self.shortlist(self.usable) if len(self.usable) <= FEWEST_CANDIDATES else None
        clear = self.shortlist(self.usable[:0])
        shrinkage = self.relatedness.shrinkage(self.ratio_given(clear))
        for _ in range(MOST_SEARCHES):
            searched = everything or self._promising(clear, shrinkage, SEARCHED + 2 * len(clear.features))
            known = np.searchsorted(searched.features, clear.features).tolist()
            if not (added := self._forward(searched.products(shrinkage), known)):
                break
            clear = self.shortlist(searched.features[known + added])
            shrinkage = self.relatedness.shrinkage(self.ratio_given(clear))
        count = max(FEWEST_CANDIDATES, CANDIDATES_PER_EFFECT * len(clear.features))
        found = everything or self._promising(clear, shrinkage, count)
        products, own = found.products(shrinkage), np.arange(len(found.features))
        z = products[-1, :-1] / np.sqrt(products[own, own] * products[-1, -1] / self.df)
        products[own, own] *= self.overstatement(found.features, z)
        return found.features, products

    def _forward(self, products: Floats, known: list[int]) -> list[int]:
        """The further columns that forward selection adds to the `known` ones."""
        whole, level = products.diagonal()[:-1], CLEAR_LEVEL / max(1, len(self.usable))
        removed, chosen = np.empty((0, len(products))), list[int]()
        while len(chosen) < min(MOST_CLEAR, self.df // 2, len(whole)):
            squares = products.diagonal() - np.vecdot(removed.T, removed.T)
            crossed = products[-1, :-1] - removed[:, -1] @ removed[:, :-1]
            gain = np.divide(crossed**2, squares[:-1], out=0 * whole, where=squares[:-1] > REPEATS_OTHERS * whole)
            best, left = int(gain.argmax()), self.df - len(chosen) - 1
            unexplained = squares[-1] - gain[best]
            if len(chosen) < len(known):
                best = known[len(chosen)]
            elif (
                unexplained < REPEATS_OTHERS * products[-1, -1]
                or special.fdtrc(1, left, left * gain[best] / unexplained) > level
            ):
                break
            removed = np.vstack([removed, (products[best] - removed[:, best] @ removed) / np.sqrt(squares[best])])
            chosen.append(best)
        return chosen[len(known) :]

    def _promising(self, clear: Shortlist, shrinkage: Floats, count: int) -> Shortlist:
        """About `count` features: half for what the clear effects leave, and half that could replace one."""
        products, features = clear.products(shrinkage), clear.columns[:-1].T
        effects = np.linalg.solve(products[:-1, :-1], products[:-1, -1])
        residual = self.outcome - features @ effects
        targets = self._solved(np.column_stack([residual, residual[:, None] + features * effects]), shrinkage)
        scores = np.abs(self.design.features.products(targets)[self.usable].T) / np.sqrt(
            self.design.squares[self.usable]
        )
        quotas = [count // 2, *[count // (2 * len(effects))] * len(effects)] if len(effects) else [count]
        best = [np.argsort(-own, kind="stable")[:quota] for own, quota in zip(scores, quotas, strict=True)]
        return self.shortlist(np.union1d(self.usable[np.concatenate(best)], clear.features))

    def _solved(self, columns: Floats, shrinkage: Floats) -> Floats:
        """V⁻¹ times columns (row, column)."""
        vectors = self.relatedness.vectors
        return columns - vectors @ (shrinkage[:, None] * (vectors.T @ columns))


def inflation(z: Floats) -> float:
    """The genomic inflation factor: the median of z², over the median that it has without any effect."""
    return float(np.median(z**2) / special.chdtri(1, 0.5))
