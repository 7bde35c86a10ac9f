"""About the cheapest method that there can be, for benchmarks of all that is around a fit."""

from functools import cache

import numpy as np
import xarray as xr

from mixfw.plugin import Capabilities, Method, evidence, hookimpl, variable


class Covariance(Method):
    """Scores each feature by its covariance with the outcome."""

    use = "covariance"

    power: float = 1
    """Of the score."""

    def capabilities(self):
        return Capabilities("weight")

    def default_rule(self):
        return {"use": "top", "k": 2}

    def fit(self, problem, ctx):
        outcome = problem.outcome.values
        found = (outcome - outcome.mean()) @ problem.feature_matrix / problem.n_rows
        values = {"score": np.abs(found) ** self.power, "sign": np.sign(found), "n_obs": problem.n_rows}
        return _blank(tuple(problem.feature_names)).copy(deep=False, data=values)


@cache
def _blank(features):
    zeros = np.zeros(len(features))
    return xr.Dataset(evidence(zeros, zeros) | {"n_obs": variable((), 0, "rows used")}, {"feature": list(features)})


@hookimpl
def mixfw_plugins():
    return [Covariance]
