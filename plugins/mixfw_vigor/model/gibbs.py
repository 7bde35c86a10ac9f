"""A compiled Gibbs sampler for which features act. It sees only the products of the features and the outcome.

    y ~ N(X b, noise I)                     p(noise) = 1 / noise
    b_j = 0, or else N(0, slab noise)       slab ~ scaled inverse chi-square (SLAB_DF, SLAB_SCALE)

The share of the features that act is beta (1, 2), and is integrated out (Scott and Berger, 2010).
"""

import numpy as np
from numpy.typing import NDArray

from mixfw.numerics.arrays import Floats
from mixfw.numerics.jit import compiled

SLAB_DF, SLAB_SCALE = 2.0, 0.04
"""A typical effect, per standard deviation of its feature, is a fifth of the noise's standard deviation."""
LEAST_SIGNAL = 6.0
"""The slab is at least this many squared standard errors wide. Narrower, it could not be told from no effect."""
NEGLIGIBLE = -14.0
"""A log weight, against the largest, that is not worth an exponential."""


@compiled
def draw_effects(
    products: Floats, df: int, features: int, most: int, warmup: int, draws: int, thin: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """(draw, candidate): the effects, of which at most `most` differ from 0.

    `products` is C'C for the candidates, each with a mean square of about 1, and then the outcome. They are some of
    `features` in all, and the others are held at 0.
    """
    count = len(products) - 1
    squares, crossed = np.diag(products)[:count].copy(), products[count, :count].copy()
    effect, kept = np.zeros(count), np.zeros((draws, count), np.float32)
    noise, slab = products[count, count] / df, max(SLAB_SCALE, LEAST_SIGNAL / df)
    for iteration in range(warmup + draws * thin):
        variance = 1 / (squares + 1 / slab)
        penalty = np.log(variance / slab) / 2
        _switch(products, effect, crossed, variance, penalty, noise, features, most, rng)
        _relocate(products, effect, crossed, variance, penalty, noise, rng)
        acting, size = np.count_nonzero(effect), np.sum(effect**2)
        left = products[count, count] - np.sum(effect * (products[count, :count] + crossed))
        noise = (max(left, 0.0) + size / slab) / rng.chisquare(df + acting)
        proposed = (SLAB_DF * SLAB_SCALE + size / noise) / rng.chisquare(SLAB_DF + acting)
        if proposed >= LEAST_SIGNAL / df:
            slab = proposed
        if iteration >= warmup:
            kept[(iteration - warmup) // thin] = effect
    return kept


@compiled
def _switch(
    products: Floats,
    effect: Floats,
    crossed: Floats,
    variance: Floats,
    penalty: Floats,
    noise: float,
    features: int,
    most: int,
    rng: np.random.Generator,
) -> None:
    """Draw for each candidate in turn whether it acts, and how much. `crossed` is X' times the residual."""
    acting = np.count_nonzero(effect)
    for own in range(len(effect)):
        acting -= effect[own] != 0
        product = crossed[own] + products[own, own] * effect[own]
        bayes_factor = np.exp(penalty[own] + variance[own] * product**2 / (2 * noise))
        odds_against = (features - acting + 1) / (acting + 1) / bayes_factor
        acts = acting < most and rng.random() * (1 + odds_against) < 1
        size = rng.normal(variance[own] * product, np.sqrt(variance[own] * noise)) if acts else 0.0
        if size != effect[own]:
            _set_effect(products, effect, crossed, own, size)
        acting += acts


@compiled
def _relocate(
    products: Floats,
    effect: Floats,
    crossed: Floats,
    variance: Floats,
    penalty: Floats,
    noise: float,
    rng: np.random.Generator,
) -> None:
    """Draw each effect's place anew among all the free candidates. `_switch` alone seldom swaps close correlates."""
    weights = np.empty(len(effect))
    places = np.flatnonzero(effect)
    for old in places[np.argsort(rng.random(len(places)))]:
        _set_effect(products, effect, crossed, old, 0.0)
        top, total = -np.inf, 0.0
        for own in range(len(effect)):
            weights[own] = (
                penalty[own] + variance[own] * crossed[own] ** 2 / (2 * noise) if effect[own] == 0 else -np.inf
            )
            top = max(top, weights[own])
        for own in range(len(effect)):
            if weights[own] - top > NEGLIGIBLE:
                total += np.exp(weights[own] - top)
            weights[own] = total
        new = int(np.searchsorted(weights, total * (1 - rng.random())))
        size = rng.normal(variance[new] * crossed[new], np.sqrt(variance[new] * noise))
        _set_effect(products, effect, crossed, new, size)


@compiled
def _set_effect(products: Floats, effect: Floats, crossed: Floats, own: int, size: float) -> None:
    change, row = size - effect[own], products[own]
    for other in range(len(crossed)):
        crossed[other] -= change * row[other]
    effect[own] = size
