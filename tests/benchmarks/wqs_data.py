"""Simulated cohorts with a known index, and a direct call of a method on them."""

import numpy as np

from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.plugin import Block, Column, Problem
from mixfw.plugin.context import Context

MIXED = [0.25, 0.15, 0.1, -0.2]
POSITIVE = [0.25, 0.15, 0.1]


def cohort(rng, effects, family="gaussian", rows=400, features=10, clusters=None, intercept=0.0, confounding=0.3):
    """Features have the correlation 0.5, and `effects` holds the slopes of the first ones' quartile scores.

    A covariate goes with the features and the outcome. Clusters carry half the variance of features and noise.
    """
    cluster = np.arange(rows) % (clusters or rows)

    def noise(columns):
        own, shared = rng.normal(size=(2, rows, columns))
        return (own + shared[cluster]) / np.sqrt(2) if clusters else own

    common = noise(1)
    values = (noise(features) + common) / np.sqrt(2)
    age = confounding * common[:, 0] + np.sqrt(1 - confounding**2) * rng.normal(size=rows)
    scores = quantile_scores(values, quantile_cuts(values, 4)) - 1.5
    eta = intercept + scores[:, : len(effects)] @ effects + 0.5 * age
    draw = {
        "gaussian": lambda: eta + noise(1)[:, 0],
        "binomial": lambda: eta + rng.logistic(size=rows) > 0,
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, size=rows)),
    }
    return Problem(
        family,
        Column("y", draw[family]() * 1.0, ("0", "1") if family == "binomial" else None),
        Block.of(Column(f"x{j + 1}", column) for j, column in enumerate(values.T)),
        (Column("age", age),),
        np.arange(rows),
        cluster=Column("site", cluster * 1.0, tuple(map(str, range(clusters)))) if clusters else None,
    )


def fit(method, problem, seed=0):
    result = method.fit(problem, Context(seed))
    return result.to_dataset() if hasattr(result, "children") else result


def share(events):
    """A proportion with its Monte Carlo error."""
    mean = np.mean(events)
    return f"{mean:.3f} ({np.sqrt(mean * (1 - mean) / len(events)):.3f})"


def covers(result, truth, name="beta_total"):
    return bool(result[f"{name}_lower"] < truth < result[f"{name}_upper"])
