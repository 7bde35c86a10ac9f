"""How many hidden factors the residuals show, by parallel analysis."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from mixfw.numerics.arrays import Floats
from mixfw.numerics.linear import ALIASED

NOISE_TABLES = 20
LEVEL = 0.1
MARGIN_BEHIND_FACTORS = 2.5
"""How far a component must stand above the noise that the earlier components leave."""


class FactorCount(NamedTuple):
    """The number of hidden factors, beside each principal component's share of the residual variance."""

    n_factors: int
    shares: Floats
    to_beat: Floats | None = None
    """The share that each component had to exceed. None where the number was given."""


def variance_shares(free: Floats) -> Floats:
    """Each principal component's share of the variance, highest first."""
    gram = free @ free.T if free.shape[0] < free.shape[1] else free.T @ free
    variances = np.linalg.eigvalsh(gram)[::-1].clip(0)
    return variances / variances.sum()


def normal_noise_shares(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """`variance_shares` of a table of independent normal values (Horn, 1965), without drawing the table.

    Its singular values are distributed as those of a bidiagonal matrix of chi variables (Dumitriu and Edelman, 2002).
    """
    short, long = sorted(shape)
    diagonal, below = rng.chisquare(long - np.arange(short)), rng.chisquare(np.arange(short - 1, 0, -1))
    variances = linalg.eigvalsh_tridiagonal(diagonal + np.append(0, below), np.sqrt(diagonal[:-1] * below))[::-1]
    return variances / variances.sum()


def parallel_analysis(shares: Floats, in_noise: Floats, deflate: bool = False) -> FactorCount:
    """Count the leading components whose share at most `LEVEL` of the noise tables reach (Buja and Eyuboglu, 1992).

    `in_noise` (table, component) holds the shares in tables without factors. The last component is always left for
    the noise. A strong factor lowers all the other shares, and so can hide a weaker one. With `deflate`, a component
    also counts if it stands out, by a margin, among those that remain.
    """
    to_beat = np.sort(in_noise, axis=0)[-1 - int(LEVEL * len(in_noise))]
    if deflate:
        remaining, in_noise_remaining = (np.cumsum(own[::-1])[::-1] for own in (shares, in_noise.mean(axis=0)))
        lowered = MARGIN_BEHIND_FACTORS * remaining / np.maximum(in_noise_remaining, ALIASED)
        to_beat = to_beat * np.clip(lowered, ALIASED, 1)
    return FactorCount(int(np.logical_and.accumulate(shares > to_beat)[:-1].sum()), shares, to_beat)
