"""Seeded checks of the defaults' error rates, where the published method fails. Bounds allow 2.5 Monte Carlo errors."""

import numpy as np
import pytest

from mixfw.plugin import Block, Column, Context, Problem
from mixfw_backwash import Backwash, Mouthwash

pytestmark = pytest.mark.slow


def selected(method, group, levels):
    features = Block([f"g{j}" for j in range(levels.shape[1])], levels.T.copy())
    problem = Problem("gaussian", Column("group", 1.0 * group), features, (), np.arange(len(group)))
    return method.fit(problem, Context(0))["qvalue"].values <= 0.05


def rates(method, group, draw, effects, sets):
    rng = np.random.default_rng(0)
    found = np.array([selected(method, group, np.outer(group, effects) + draw(rng)) for _ in range(sets)])
    false = (found & (effects == 0)).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return false.mean(), found[:, effects != 0].sum() / max(1, sets * np.count_nonzero(effects))


@pytest.mark.parametrize("method", [Backwash(), Mouthwash()], ids=["backwash", "mouthwash"])
def test_twelve_samples_without_effects_rarely_give_a_discovery(method):
    def draw(rng):
        hidden = rng.normal(size=(12, 2)) @ rng.normal(0, 0.1, (2, 500))
        return hidden + rng.normal(size=(12, 500)) * np.sqrt(0.2 / rng.chisquare(3, 500))

    assert rates(method, np.arange(12) % 2, draw, np.zeros(500), 30)[0] <= 0.15


def test_many_moderate_effects_are_not_taken_for_inflation():
    effects = np.append(np.tile([0.5, -0.5], 20), np.zeros(80))
    fdr, power = rates(Backwash(), np.arange(160) % 2, lambda rng: rng.normal(size=(160, 120)), effects, 30)
    assert fdr <= 0.07
    assert power > 0.6


def test_gaps_let_no_confounding_through():
    group = np.arange(40) % 2

    def draw(rng):
        levels = (rng.normal(size=(40, 2)) + group[:, None]) @ rng.normal(0, 2, (2, 300)) + rng.normal(size=(40, 300))
        return np.where(rng.random(levels.shape) < np.linspace(0, 0.3, 300), np.nan, levels)

    fdr, power = rates(Backwash(), group, draw, np.tile([2.0, *[0] * 9, -2, *[0] * 9], 15), 20)
    assert fdr <= 0.075
    assert power > 0.6
