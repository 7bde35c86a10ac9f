"""Data that the model has no posterior for."""

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import InputError, Problem, listing

SOLVER_TOLERANCE = 1e-5


def check_data(problem: Problem, terms: slice) -> None:
    design, names = problem.design[:, terms], np.array(problem.terms[terms])
    if problem.n_rows <= len(names) + 2:
        raise InputError(
            f"{problem.n_rows} rows are too few for {len(names)} coefficients and a surface. Use fewer covariates."
        )
    if (cluster := problem.cluster) and (count := len(cluster.levels or ())) in (1, problem.n_rows):
        fault = "has a single level" if count == 1 else "has one row in every level"
        raise InputError(
            f"the cluster column {cluster.name} {fault}, so the clusters' variance cannot be estimated. "
            "Remove `data.cluster`."
        )
    if problem.family == "binomial" and (separating := _separating_terms(design, problem.outcome.values)):
        raise InputError(
            f"the covariates separate the outcome {problem.outcome.name} through "
            f"{listing(name for name in names[separating] if name != 'Intercept')}, so their coefficients have no "
            "finite estimate. Remove one of those, or merge the levels that have only one outcome."
        )


def _separating_terms(design: Floats, events: Floats) -> list[int]:
    """Terms that separate the events from the other rows, none of which can be spared."""
    signed = np.unique(design / np.abs(design).max(axis=0) * (2 * events - 1)[:, None], axis=0)
    needed = list(range(design.shape[1]))
    if not _separates(signed):
        return []
    for term in reversed(range(design.shape[1])):
        if _separates(signed[:, rest := [other for other in needed if other != term]]):
            needed = rest
    return needed


def _separates(signed: Floats) -> bool:
    """Whether some combination of the columns is never below 0, and somewhere above it."""
    from scipy.optimize import linprog  # slow to import, and only binary outcomes need it

    if not signed.size:
        return False
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
    return bool(-best.fun > SOLVER_TOLERANCE)
