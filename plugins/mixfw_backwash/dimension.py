"""The number of hidden factors, by parallel analysis (Buja and Eyuboglu, 1992)."""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw_backwash.rotation import Rotation

PERMUTATIONS = 20
LEVEL = 0.1


def variance_shares(free: Floats) -> Floats:
    """Each principal component's share of the variance, highest first."""
    gram = free @ free.T if free.shape[0] < free.shape[1] else free.T @ free
    variances = np.linalg.eigvalsh(gram)[::-1].clip(0)
    return variances / variances.sum()


def permuted_shares(residuals: Floats, rotation: Rotation, rng: np.random.Generator) -> Floats:
    """The shares once each feature's residuals are shuffled on their own."""
    return variance_shares(rotation.split(rng.permuted(residuals, axis=0))[1])


def share_to_beat(permuted: Floats) -> Floats:
    """From (permutation, component): a share above this is reached by at most `LEVEL` of the permutations."""
    return np.sort(permuted, axis=0)[-1 - int(LEVEL * len(permuted))]


def count_factors(shares: Floats, to_beat: Floats) -> int:
    """The leading components that stand out. The last is always left for the noise."""
    return int(np.logical_and.accumulate(shares > to_beat)[:-1].sum())
