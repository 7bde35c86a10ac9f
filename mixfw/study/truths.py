"""What is true of one drawn data set, in the terms in which methods answer."""

import numpy as np

from mixfw.columns import Columns, Values, is_text
from mixfw.numerics.arrays import Floats
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores
from mixfw.prepare.prepared import Prepared
from mixfw.problem import Problem
from mixfw.results import JOINT_PERCENTILES
from mixfw.simulation import Simulation, Truth
from mixfw.study.records import Record
from mixfw.truth import acting, doubts, mixed_in, reference_table, scale_of, true_joint, typical

QUARTILES = 4
MEDIAN = 50
MOST_FEATURES_BINNED = 500
TIED_QUARTILES = (
    "Ties, such as non-detects, fill a quartile of some feature. `true_joint_binned` keeps every cut, so for a method "
    "that drops tied cuts, part of the bias is that of another estimand."
)


def truth_record(simulation: Simulation, prepared: Prepared) -> Record:
    problem = prepared.problem
    if (truth := simulation.truths.get(problem.outcome.name)) is None:
        return Record({}, [*prepared.warnings, f"{problem.outcome.name} has no `signal`, so its truth is unknown."])
    acts = acting(truth, prepared)
    values: dict[str, Values] = {"truth": acts, "null": ~acts}
    if truth.signal and not truth.categories:
        table = reference_table(simulation.table, prepared)
        values["true_joint"] = true_joint(truth, table, prepared)
        values["true_joint_binned"] = _binned(truth, table, problem, mixed_in(prepared))
    warnings = [*prepared.warnings, *doubts(truth, prepared)]
    if np.nan_to_num(values.get("true_joint_binned", 0)).any() and _has_tied_quartiles(problem.feature_matrix):
        warnings.append(TIED_QUARTILES)
    return Record(values, warnings, scale_of(truth, prepared))


def _has_tied_quartiles(features: Floats) -> bool:
    cuts = np.column_stack([features.min(axis=0), quantile_cuts(features, QUARTILES)])
    return not np.diff(cuts).all()


def _binned(truth: Truth, table: Columns, problem: Problem, partners: set[str]) -> Floats:
    """What a regression on the features' quartile scores finds in their part of the signal, with no noise."""
    features = problem.feature_names
    if truth.signal is None or not {*features} & {*truth.active}:
        return np.zeros(len(JOINT_PERCENTILES))
    too_many = len(features) > min(MOST_FEATURES_BINNED, problem.n_rows - len(problem.terms))
    if too_many or any(is_text(table[name]) for name in features):
        return np.full(len(JOINT_PERCENTILES), np.nan)
    still = {name: typical(table[name], [MEDIAN]).repeat(problem.n_rows) for name in truth.active}
    moving, covariates = {*features, *partners}, {covariate.name for covariate in problem.covariates}
    # Columns that the spec leaves out are held still, so that a missed confounder shows as bias, and not as truth.
    # The covariates' own part is taken off, so that only their modification of the features' effects remains.
    signal = truth.signal({**table, **{name: still[name] for name in still.keys() - moving - covariates}})
    signal = signal - truth.signal({**table, **{name: still[name] for name in still.keys() - (covariates - moving)}})
    matrix = problem.feature_matrix
    cuts = quantile_cuts(matrix, QUARTILES)
    root = np.sqrt(problem.weights.values) if problem.weights else np.ones(problem.n_rows)
    design = np.column_stack([quantile_scores(matrix, cuts), problem.design]) * root[:, None]
    slopes = np.linalg.lstsq(design, signal * root)[0][: len(features)]
    along = quantile_scores(np.percentile(matrix, JOINT_PERCENTILES, axis=0), cuts) @ slopes
    return along - along[0]
