"""What a reader of the results must know."""

from collections.abc import Iterator

import numpy as np

from mixfw.plugin import Problem, listing
from mixfw_backwash.analysis import Fit
from mixfw_backwash.options import WashOptions
from mixfw_backwash.sample import Sample
from mixfw_backwash.search import LEAST_INFLATION, is_on_bound

ENOUGH_FEATURES = 100
HIGHEST_CALL = 2
"""Whole numbers up to this are genotypes or flags, and no counts."""
BEYOND_LOGARITHMS = 1000
"""Expected counts and intensities need not be whole."""


def about_data(sample: Sample, problem: Problem) -> Iterator[str]:
    if aside := [problem.features.names[index] for index in np.flatnonzero(~sample.tested).tolist()]:
        yield (
            f"Set aside {len(aside)} of {len(sample.tested)} features, as constant or fitted exactly by the outcome "
            f"and the covariates: {listing(aside)}."
        )
    if len(sample.ols) < ENOUGH_FEATURES:
        yield (
            f"With only {len(sample.ols)} features, the prior and the confounding are poorly determined. "
            f"The method is meant for {ENOUGH_FEATURES} or more."
        )
    levels = problem.features.numbers()
    are_counts = levels.max() > HIGHEST_CALL and (levels == levels.round()).all()
    if levels.min() >= 0 and (are_counts or levels.max() > BEYOND_LOGARITHMS):
        yield (
            "The features look like raw counts, but the model needs a log-like scale. "
            "Add `transform: [{use: log, base: 2, shift: 1}]` under `data`."
        )


def about_fit(options: WashOptions, fit: Fit) -> Iterator[str]:
    if not fit.converged:
        yield f"The search did not reach a maximum within `max_iter: {options.max_iter}`. Raise it, or `tol`."
    if options.n_factors is None and not fit.factors.loadings.size:
        yield "No hidden factor was found, so the estimates were shrunk without any adjustment for confounding."
    if not fit.model.pseudocounts[fit.model.grid == 0].item():
        yield (
            "With a weight of 1 on zero (`null_weight` or `grid_weights`), pi0 can fall to 0, and then every "
            f"feature is selected. Here it is {fit.point.weights[fit.model.grid == 0].item():.2f}."
        )
    if is_on_bound(fit.point.inflation):
        yield (
            f"The inflation is on its lower bound of {LEAST_INFLATION:g}, so the estimates count as free of noise. "
            "Give an `inflation_penalty`, or set `estimate_inflation: false`."
        )
    if options.inflation_penalty and not options.estimate_inflation:
        yield "`inflation_penalty` changes no estimate, since `estimate_inflation` is false."
