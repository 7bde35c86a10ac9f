"""A method for mixfw: partial correlations."""

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from mixfw.plugin import Capabilities, Context, InputError, Method, Plugin, Problem, evidence, hookimpl, variable


class Partial(Method):
    """Each feature's correlation with the outcome, given the other features and the covariates."""

    use = "partial"

    ranks: bool = False
    """Whether to replace the features and the outcome by their ranks."""

    def capabilities(self) -> Capabilities:
        return Capabilities("abs_z")

    def default_rule(self) -> str:
        return "fdr"

    def check(self, problem: Problem) -> None:
        columns = np.column_stack([problem.design, problem.feature_matrix, problem.outcome.values])
        if np.linalg.matrix_rank(columns) < columns.shape[1]:
            raise InputError("partial needs more rows than columns, and none that follows from the rest. Remove some.")

    def fit(self, problem: Problem, ctx: Context) -> xr.Dataset:
        columns = np.column_stack([problem.feature_matrix, problem.outcome.values])
        if self.ranks:
            columns = rankdata(columns, axis=0)
        residuals = columns - problem.design @ np.linalg.lstsq(problem.design, columns)[0]
        precision = np.linalg.inv(residuals.T @ residuals)
        r = -precision[-1, :-1] / np.sqrt(precision[-1, -1] * np.diag(precision)[:-1])
        df = problem.n_rows - len(problem.terms) - len(r)
        t = r * np.sqrt(df / (1 - r**2))
        variables = evidence(np.abs(t), np.sign(t), df=df)
        variables["correlation"] = variable("feature", r, "partial correlation with the outcome")
        return xr.Dataset(variables, {"feature": problem.feature_names})


@hookimpl
def mixfw_plugins() -> list[type[Plugin]]:
    return [Partial]
