"""What each result means."""

from typing import Any

from numpy.typing import ArrayLike

from mixfw.plugin import Variables, variable

HYPERPARAMETER_MEANINGS = {
    "explained": "share of the outcome's variance that the learner was assumed to explain",
    "kappa": "prior share of features with an effect",
    "nu": "degrees of freedom of the prior on the effects' variance",
    "s2": "scale of the prior on the effects' variance",
    "phi": "shape of the prior on the overall shrinkage",
    "omega": "rate of the prior on the overall shrinkage",
    "psi": "shape of the prior on each feature's shrinkage",
    "theta": "rate of the prior on each feature's shrinkage",
}
MEANINGS = {
    "feature": "the feature's name",
    "own_feature": "the name of the learner's own feature",
    "chromosome": "the marker's chromosome",
    "position": "the marker's position on its chromosome",
    "counted_allele": "the allele that the calls count",
    "effect": "posterior mean change in the outcome per unit of the feature",
    "effect_sd": "posterior standard deviation of effect",
    "tested": "whether the feature varies, and so was not set aside",
    "pip": "posterior probability that the feature has an effect",
    "z": "the feature's test as a fixed effect, while the others keep their priors",
    "effect_variance": "posterior mean of the effects' prior variance, per prepared feature or unit of the kernel",
    "term": "the intercept, or a covariate's term",
    "coef": "the term's coefficient",
    "coef_sd": "posterior standard deviation of coef",
    "residual_variance": "variance of the noise",
    "iteration": "the sweep, counted from 1",
    "residual_trace": "variance of the noise after each sweep of the best start",
    "elbo": "lower bound of the log marginal likelihood of the standardised outcome",
    "start": "the start, counted from 1",
    "start_elbo": "the lower bound that each start reached",
    "converged": "whether the best start met `tol`",
    "row": "the row's id, or else its position from 0",
    "row2": "the other row",
    "observed": "the outcome",
    "prediction": "the predicted outcome",
    "contribution": "the learner's part of the prediction",
    "contribution_sd": "posterior standard deviation of contribution",
    "heritability": "the learner's share of the kernel and residual variances",
    "kernel_inverse": "pseudo-inverse of the kernel",
    "new_row": "the new row's id, or else its position from 0",
    "new_prediction": "the predicted outcome of a new row",
    "new_contribution": "the learner's part of a new row's prediction",
    "set": "the set of hyperparameters, counted from 1",
    "tune_metric": "the set's metric, on pooled out-of-fold predictions",
    "tune_best": "the set that was chosen",
    "fold": "the fold, counted from 1",
    "fold_label": "the fold's name in its column or file",
    "cv_prediction": "mean prediction of the folds that test the row",
    "cv_count": "folds that test the row",
    "cv_rmse": "root mean squared error of cv_prediction",
    "cv_cor": "correlation of cv_prediction with the outcome",
    "cv_fold_rmse": "root mean squared error within the fold",
    "cv_fold_cor": "correlation of prediction and outcome within the fold",
    "cv_best": "the set that the fold chose on its training rows",
    "cv_tune_metric": "that set's metric there",
    "fold_member": "a place in the fold's list of rows",
    "cv_partition": "the rows that the fold tests, counted from 1 in the table as written; -9 pads",
    **HYPERPARAMETER_MEANINGS,
    **{f"set_{name}": f"{meaning}, in each set" for name, meaning in HYPERPARAMETER_MEANINGS.items()},
}
DECLARED: dict[str, dict[str, Any]] = {
    f"{name}_sd": {"role": "sd", "of": name} for name in ("effect", "coef", "contribution")
}
_OF_EVERY_METHOD = (
    "score sign selected threshold n_obs outcome posterior "
    "imputation imputation_score "
    "percentile joint joint_lower joint_upper joint_sd joint_se joint_p"
)
TAKEN_NAMES = frozenset({*MEANINGS, *_OF_EVERY_METHOD.split()})
"""No learner may have one: a group cannot stand beside a variable of its name."""


def labelled(dims: str | tuple[str, ...], **arrays: ArrayLike) -> Variables:
    return {name: variable(dims, values, MEANINGS[name], **DECLARED.get(name, {})) for name, values in arrays.items()}
