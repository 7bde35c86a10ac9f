"""A fit as labelled variables: a group for the whole model, with a child for each learner."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.wald import two_sided_p
from mixfw.plugin import Block, Problem, Variables, evidence, joint_effect, variable
from mixfw.plugin.results import CHAIN, DRAW, JOINT_PERCENTILES, Dims
from mixfw_vigor.model.kernels import KernelComponents, pseudo_inverse
from mixfw_vigor.model.mapping import FineMap
from mixfw_vigor.model.mixed import inflation
from mixfw_vigor.model.posterior import FlatPosterior, LearnerPosterior, ShrunkPosterior
from mixfw_vigor.model.priors import HYPERPARAMETERS, Hyperparameters
from mixfw_vigor.model.training import FoldPrediction, LearnerRows, TuningChoice, TuningPlan, VariationalFit, accuracy

PADDING = -9
"""Fills the shorter columns of a partition, as in R."""
RELATEDNESS = "relatedness"
"""The group of the polygenic background."""
FROM_THE_LEAD = ("effect", "effect_sd", "pip", "z", "effect_variance")
MEANINGS = {
    "feature": ("Feature", "the feature's name"),
    "own_feature": ("Feature", "the name of the learner's own feature"),
    "chromosome": ("Chromosome", "the marker's chromosome"),
    "position": ("Position", "the marker's position on its chromosome"),
    "counted_allele": ("Counted allele", "the allele that the calls count"),
    "effect": ("Effect", "posterior mean change in the outcome per unit of the feature"),
    "effect_sd": ("Posterior SD", "posterior standard deviation of effect"),
    "tested": ("Tested", "whether the feature varies, and so was not set aside"),
    "pip": ("Posterior inclusion probability", "posterior probability that the feature has an effect"),
    "z": ("Test statistic", "the feature's test as a fixed effect, while the others keep their priors"),
    "z_p": ("p", "two-sided p-value of z"),
    "inflation": ("Genomic inflation factor", "median of the squares of z, over its value without any effect"),
    "acting": ("Acting feature", "position from 0 of a feature that acts in the draw; -1 pads"),
    "line": ("Line", "the id of the record's line"),
    "line_variance": ("Variance between lines", "variance of the lines' own effects, beyond the learners"),
    "line_effect": ("Line's own effect", "the part of the prediction that only the line's own records give"),
    "effect_variance": (
        "Effect variance",
        "posterior mean of the effects' prior variance, per prepared feature or unit of the kernel",
    ),
    "term": ("Term", "the intercept, or a covariate's term"),
    "coef": ("Coefficient", "the term's coefficient"),
    "coef_sd": ("Posterior SD", "posterior standard deviation of coef"),
    "residual_variance": ("Residual variance", "variance of the noise"),
    "iteration": ("Sweep", "the sweep, counted from 1"),
    "residual_trace": ("Residual variance", "variance of the noise after each sweep of the best start"),
    "elbo": ("Evidence lower bound", "lower bound of the log marginal likelihood of the standardised outcome"),
    "start": ("Start", "the start, counted from 1"),
    "start_elbo": ("Evidence lower bound", "the lower bound that each start reached"),
    "converged": ("Converged", "whether the best start met `tol`"),
    "row": ("Row", "the row's id, or else its position from 0"),
    "row2": ("Other row", "the other row"),
    "observed": ("Observed", "the outcome"),
    "prediction": ("Predicted", "the predicted outcome"),
    "contribution": ("Contribution", "the learner's part of the prediction"),
    "contribution_sd": ("Posterior SD", "posterior standard deviation of contribution"),
    "heritability": ("Heritability", "the learner's share of the kernel and residual variances"),
    "kernel_inverse": ("Inverse kernel", "pseudo-inverse of the kernel"),
    "new_row": ("New row", "the new row's id, or else its position from 0"),
    "new_prediction": ("Predicted", "the predicted outcome of a new row"),
    "new_contribution": ("Contribution", "the learner's part of a new row's prediction"),
    "set": ("Hyperparameter set", "the set of hyperparameters, counted from 1"),
    "tune_metric": ("Tuning metric", "the set's metric, on pooled out-of-fold predictions"),
    "tune_best": ("Chosen hyperparameter set", "the set that was chosen"),
    "fold": ("Fold", "the fold, counted from 1"),
    "fold_label": ("Fold name", "the fold's name in its column or file"),
    "cv_prediction": ("Held-out prediction", "mean prediction of the folds that test the row"),
    "cv_count": ("Times held out", "folds that test the row"),
    "cv_rmse": ("Cross-validated RMSE", "root mean squared error of cv_prediction"),
    "cv_cor": ("Cross-validated correlation", "correlation of cv_prediction with the outcome"),
    "cv_fold_rmse": ("RMSE", "root mean squared error within the fold"),
    "cv_fold_cor": ("Correlation", "correlation of prediction and outcome within the fold"),
    "cv_best": ("Chosen hyperparameter set", "the set that the fold chose on its training rows"),
    "cv_tune_metric": ("Tuning metric", "that set's metric there"),
    "fold_member": ("Place in the fold", "a place in the fold's list of rows"),
    "cv_partition": ("Row tested", "the rows that the fold tests, counted from 1 in the table as written; -9 pads"),
    "explained": ("Assumed share explained", "share of the outcome's variance that the learner was assumed to explain"),
    "kappa": ("Prior share with an effect", "prior share of features with an effect"),
    "nu": ("Prior degrees of freedom", "degrees of freedom of the prior on the effects' variance"),
    "s2": ("Prior scale", "scale of the prior on the effects' variance"),
    "phi": ("Overall shrinkage, shape", "shape of the prior on the overall shrinkage"),
    "omega": ("Overall shrinkage, rate", "rate of the prior on the overall shrinkage"),
    "psi": ("Feature shrinkage, shape", "shape of the prior on each feature's shrinkage"),
    "theta": ("Feature shrinkage, rate", "rate of the prior on each feature's shrinkage"),
}
"""Each variable's heading in the report, and its meaning."""
MEANINGS |= {f"set_{name}": (MEANINGS[name][0], f"{MEANINGS[name][1]}, in each set") for name in HYPERPARAMETERS}
DECLARATIONS: dict[str, dict[str, Any]] = {
    **{f"{name}_sd": {"role": "sd", "of": name} for name in ("effect", "coef", "contribution")},
    **{axis: {"role": "rows"} for axis in ("row", "row2", "new_row", "fold_member")},
    "own_feature": {"role": "columns"},
    **{name: {"locates": 1} for name in ("chromosome", "position")},
    "z_p": {"pool": "median"},
}
_OF_EVERY_METHOD = (
    "score sign selected signal signal_probability slot threshold n_obs outcome posterior imputation imputation_score "
    "percentile joint joint_lower joint_upper joint_sd joint_se joint_p"
)
TAKEN_NAMES = frozenset({*MEANINGS, RELATEDNESS, *_OF_EVERY_METHOD.split()})
"""The names that no learner may have, since a group cannot stand beside a variable of the same name."""


class FittedLearner(NamedTuple):
    """One learner's posterior, with what else its group reports."""

    posterior: LearnerPosterior
    own_features: Block | None
    """None where it uses the features of `data`, or a kernel file."""
    kernel: Callable[[Problem, Problem], Floats] | None
    """With `keep_inverse`, gives the kernel between two sets of rows."""
    unused_ids: list[str]
    """The ids in its kernel file that match no row."""


class Association(NamedTuple):
    """What the mixed model says of the features of `data`. It takes the place of the lead learner's `z` and `pip`."""

    z: Floats | None = None
    fine_map: FineMap | None = None


class PredictedRows:
    """The rows with an outcome, the table's rows without one, and any new rows, each as `sample` prepares them.

    `positions` runs through the first two in turn, and `as_written` puts such an array in the table's order.
    """

    def __init__(self, problem: Problem, sample: Callable[[Problem], LearnerRows]) -> None:
        self.problem, self.observed = problem, sample(problem)
        self.unobserved = sample(problem.unobserved) if problem.unobserved else None
        self.new = sample(problem.new_rows["predict"]) if "predict" in problem.new_rows else None
        self.positions = np.concatenate(table_positions(problem))
        self.as_written = np.argsort(self.positions, kind="stable")
        self.parts = [part for part in (problem, problem.unobserved) if part]
        self.ids = np.concatenate([part.rows for part in self.parts])[self.as_written]

    def each(self, values_of: Callable[[LearnerRows], Floats]) -> Floats:
        """A value for each of the table's rows, in the table's order."""
        return np.concatenate([values_of(part) for part in (self.observed, self.unobserved) if part])[self.as_written]


def table_positions(problem: Problem) -> tuple[Ints, Ints]:
    """Where the rows with an outcome, and the rows without one, stand in the table as written."""
    observed = np.arange(problem.n_rows) if problem.positions is None else problem.positions
    unobserved = problem.unobserved.positions if problem.unobserved else None
    return observed, observed[:0] if unobserved is None else unobserved


def result_tree(
    rows: PredictedRows,
    fit: VariationalFit,
    learners: Mapping[str, FittedLearner],
    lead: str | None,
    association: Association,
    plan: TuningPlan,
    choice: TuningChoice,
    tested: Sequence[FoldPrediction],
) -> xr.DataTree:
    """All the results of one outcome. The learner named `lead` scores the features of `data`."""
    problem = rows.problem
    groups = {name: _learner(one, rows, name != lead or association.z is None) for name, one in learners.items()}
    if lead and association.z is not None:
        groups[lead] |= _described("feature", z=association.z)
    shrunk = {name: one.posterior for name, one in learners.items() if isinstance(one.posterior, ShrunkPosterior)}
    total_variance = sum(posterior.kernel_variance for posterior in shrunk.values())
    total_variance += fit.line_variance + fit.residual_variance
    for name, posterior in shrunk.items():
        groups[name] |= _hyperparameters([setting[posterior.index].values for setting in plan.settings], choice)
        if plan.settings[choice.best][posterior.index].learns_kappa:
            groups[name] |= _described((), kappa=np.asarray(posterior.belief.prior.kappa))
        if isinstance(posterior.design, KernelComponents):
            groups[name] |= _described((), heritability=posterior.kernel_variance / total_variance)
    whole = _described("feature", feature=problem.feature_names)
    if lead:
        whole |= _from_lead(
            learners[lead].posterior, groups[lead], association.fine_map, problem, is_alone=len(learners) == 1
        )
    else:
        whole |= evidence(np.full(len(problem.features), np.nan), np.zeros(len(problem.features)))
    whole |= _marker_map("feature", problem.features) | _fit(fit, problem) | _predictions(fit, rows, [*groups.values()])
    if tested:
        whole |= _cross_validation(rows, tested)
    if choice.metrics is not None:
        whole |= _described("set", set=_from_one(choice.metrics), tune_metric=choice.metrics)
        whole |= _described((), tune_best=choice.best + 1)
        whole["tune_metric"].attrs["metric"] = plan.metric
    if mapped := association.fine_map:
        groups["posterior"] = _described((CHAIN, DRAW, "slot"), acting=mapped.acting)
    return xr.DataTree(xr.Dataset(whole), {name: xr.DataTree(xr.Dataset(group)) for name, group in groups.items()})


def _described(dims: Dims, **arrays: ArrayLike) -> Variables:
    return {
        name: variable(dims, values, MEANINGS[name][1], label=MEANINGS[name][0], **DECLARATIONS.get(name, {}))
        for name, values in arrays.items()
    }


def _from_lead(
    lead: LearnerPosterior, group: Variables, mapped: FineMap | None, problem: Problem, is_alone: bool
) -> Variables:
    assert lead.features
    found, sign = {name: group[name].copy() for name in FROM_THE_LEAD if name in group}, np.sign(group["effect"].values)
    df = {"df": float(lead.df)} if isinstance(lead, FlatPosterior) else {}
    if mapped:
        found |= _described("feature", pip=mapped.pip)
    if "pip" in group:
        found |= evidence(found["pip"].values, np.where(mapped.sign, mapped.sign, sign) if mapped else sign)
    else:
        found |= evidence(np.abs(found["z"].values), sign, **df)
    if "z" in found:
        z = found["z"].values
        found |= _described("feature", z_p=two_sided_p(z, df.get("df", np.inf)))
        found |= _described((), inflation=inflation(z[lead.features.columns]))
    found |= _described("feature", tested=np.isin(np.arange(len(sign)), lead.features.columns))
    if is_alone and not lead.features.holds_calls:
        levels = np.percentile(problem.reference_matrix, JOINT_PERCENTILES, axis=0)
        found |= joint_effect(lead.sums(levels - levels[0]), problem.family.scale)
    return found


def _marker_map(dim: str, block: Block) -> Variables:
    if not (markers := block.markers):
        return {}
    return _described(dim, chromosome=markers.chromosome, position=markers.position, counted_allele=markers.counted)


def _fit(fit: VariationalFit, problem: Problem) -> Variables:
    terms, trace = len(problem.terms), fit.projection.unit**2 * np.array(fit.state.residual_trace)
    coef_sd = np.sqrt(fit.coef_covariance.diagonal())
    coef_sd[fit.projection.lost] = np.nan
    found = _described("term", term=problem.terms, coef=fit.coef[:terms], coef_sd=coef_sd[:terms])
    if not fit.projection.sample.is_binary:
        found |= _described((), residual_variance=fit.residual_variance)
        found |= _described("iteration", iteration=_from_one(trace), residual_trace=trace)
    if fit.projection.means:
        found |= _described((), line_variance=fit.line_variance)
    found |= _described((), elbo=np.nanmax(fit.start_bounds), converged=fit.state.converged)
    return found | _described("start", start=_from_one(fit.start_bounds), start_elbo=fit.start_bounds)


def _predictions(fit: VariationalFit, rows: PredictedRows, groups: Sequence[Variables]) -> Variables:
    """From the learners' contributions, which saves a pass over their features."""
    terms = len(rows.problem.terms)

    def of_covariates(sample: LearnerRows) -> Floats:
        return sample.fixed[:, :terms] @ fit.coef[:terms]

    expected, own = rows.observed.expected, rows.each(fit.line_effects)
    prediction = expected(rows.each(of_covariates) + own + sum(group["contribution"].values for group in groups))
    found = _described("row", row=rows.ids, observed=rows.each(lambda sample: sample.outcome), prediction=prediction)
    if fit.projection.means:
        found |= _described("row", line_effect=own)
    if rows.problem.repeated_ids is not None:
        lines = np.concatenate([np.asarray(part.repeated_ids, dtype=str) for part in rows.parts])
        found |= _described("row", line=lines[rows.as_written])
    if rows.new:
        prediction = expected(of_covariates(rows.new) + sum(group["new_contribution"].values for group in groups))
        found |= _described("new_row", new_row=_labels(rows.problem.new_rows["predict"]), new_prediction=prediction)
    return found


def _labels(new: Problem) -> ArrayLike:
    """Ids that repeat in the fitted rows still label the new ones, if none repeats there."""
    ids = new.rows if new.repeated_ids is None else new.repeated_ids.astype(str)
    return ids if len(set(ids.tolist())) == len(ids) else new.rows


def _learner(learner: FittedLearner, rows: PredictedRows, with_z: bool) -> Variables:
    posterior, dim = learner.posterior, "own_feature" if learner.own_features else "feature"
    found = _described(dim, **posterior.by_feature(with_z))
    if learner.own_features:
        found |= _described(dim, own_feature=list(learner.own_features.names)) | _marker_map(dim, learner.own_features)
    found |= _described("row", contribution=rows.each(posterior.contribution))
    if rows.new:
        found |= _described("new_row", new_contribution=posterior.contribution(rows.new))
    if isinstance(posterior, FlatPosterior):
        return found
    if (variance := posterior.effect_variance) is not None:
        found |= _described(dim if np.ndim(variance) else (), effect_variance=variance)
    if isinstance(posterior.design, KernelComponents):
        found |= _described("row", contribution_sd=rows.each(posterior.contribution_sd))
    if learner.kernel:
        kernel = np.block([[learner.kernel(one, other) for other in rows.parts] for one in rows.parts])
        inverse = pseudo_inverse(kernel[np.ix_(rows.as_written, rows.as_written)])
        found |= _described("row2", row2=rows.ids) | _described(("row", "row2"), kernel_inverse=inverse)
    return found


def _hyperparameters(sets: Sequence[Hyperparameters], choice: TuningChoice) -> Variables:
    names = [name for name in HYPERPARAMETERS if any(name in values for values in sets)]
    by_set = {name: np.array([values.get(name, np.nan) for values in sets], dtype=float) for name in names}
    used = _described((), **{name: values[choice.best] for name, values in by_set.items()})
    if choice.metrics is None:
        return used
    return used | _described("set", **{f"set_{name}": values for name, values in by_set.items()})


def _cross_validation(rows: PredictedRows, tested: Sequence[FoldPrediction]) -> Variables:
    outcome, places = rows.observed.outcome, rows.positions
    folds, predictions, choices = zip(*tested, strict=True)
    members = [np.append(fold.observed, len(outcome) + fold.unobserved) for fold in folds]
    count = np.bincount(np.concatenate(members), minlength=len(places))
    total = np.bincount(np.concatenate(members), np.concatenate(predictions), minlength=len(places))
    mean = np.divide(total, count, out=np.full(len(places), np.nan), where=count > 0)
    scored = np.flatnonzero(count[: len(outcome)])
    partition = np.full((len(folds), max(1, *map(len, members))), PADDING)
    for listed, fold_rows in zip(partition, members, strict=True):
        listed[: len(fold_rows)] = np.sort(places[fold_rows]) + 1
    found = _described("row", cv_prediction=mean[rows.as_written], cv_count=count[rows.as_written])
    found |= _described("fold", fold=_from_one(folds)) | _described("fold_member", fold_member=_from_one(partition.T))
    found |= _described(("fold", "fold_member"), cv_partition=partition)
    if any(len(fold.observed) == 1 for fold in folds):  # such a fold's error is a single row's
        found["fold"].attrs["role"] = "rows"
    pairs = [(outcome[fold.observed], predicted[: len(fold.observed)]) for fold, predicted, _ in tested]
    for metric in ("rmse", "cor"):
        found |= _described((), **{f"cv_{metric}": accuracy(metric, outcome[scored], mean[scored])})
        found |= _described("fold", **{f"cv_fold_{metric}": [accuracy(metric, *pair) for pair in pairs]})
    if folds[0].label:
        found |= _described("fold", fold_label=[fold.label for fold in folds])
    if choices[0].metrics is not None:
        best = [choice.best + 1 for choice in choices]
        found |= _described("fold", cv_best=best, cv_tune_metric=[choice.metrics[choice.best] for choice in choices])
    return found


def _from_one(items: Sized) -> Ints:
    return np.arange(1, len(items) + 1)
