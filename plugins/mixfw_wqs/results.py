"""Pools the splits, and labels the estimates."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import xarray as xr

from mixfw.numerics.arrays import Floats
from mixfw.numerics.wald import Estimate
from mixfw.plugin import Variables, estimate, evidence, joint_effect, variable
from mixfw.plugin.helpers import scoring_variables
from mixfw_wqs.model.holdout import FALSE_POSITIVE_RATES, Average, Holdout, Pooled, Split, average_weights
from mixfw_wqs.model.sample import Model
from mixfw_wqs.model.validation import LEVEL, Description, index_values

DIRECTIONS = {1: "positive", -1: "negative"}
INDEX = ("direction", "category", "stratum")
AXES = {dim: {"label": dim.capitalize()} for dim in (*INDEX, "time")}
AXES["modifier_term"] = {"label": "Modifier", "role": "terms"}


class Labeller:
    """Every array is built with the dimensions `category` and `stratum`, which go where the model has no such thing."""

    def __init__(self, model: Model, holdout: Holdout, splits: Sequence[Split], average: Average) -> None:
        self._model, self._sample, self._holdout, self._splits = model, model.sample, holdout, splits
        share = float(np.mean([split.validation_share for split in splits]))
        self._pooled = Pooled([split.regression for split in splits], share, average, tested=share < 1)
        self._present = holdout.ensemble.present
        self._split_weight = np.array([split.learned.weights for split in splits])
        self.weight = average_weights(self._split_weight, average)

    def dataset(self, with_joint: bool) -> xr.Dataset:
        variables = self._weights() | self._slopes() | self._rest_of_model()
        variables |= scoring_variables(self._sample.scores, self._model.scoring.cuts)
        if with_joint:
            variables |= joint_effect(self._joint(), self._model.problem.family.scale)
        return self.labelled(variables)

    def described(self, description: Description) -> xr.Dataset:
        by_row = ("category", "row")
        adjusted = self._masked(description.adjusted, trailing=1)
        variables = {
            "fitted": variable(by_row, description.fitted, "mean outcome, in a fit to all rows with these weights"),
            "residual": variable(by_row, description.residual, "the outcome less `fitted`"),
            "adjusted_outcome": variable(
                ("direction", *by_row), adjusted, "the outcome, adjusted for all but the index"
            ),
        }
        if description.dispersion is not None:
            variables["dispersion"] = variable(
                (), description.dispersion, "Pearson's statistic per degree of freedom", label="Dispersion"
            )
        if self._sample.stratified and self._model.by:
            strata = np.array(self._model.by.levels)[self._model.by.values.astype(int)]
            variables["row_stratum"] = variable("row", strata, "the row's stratum")
        return self.labelled(variables)

    def labelled(self, variables: Variables) -> xr.Dataset:
        problem, by = self._model.problem, self._model.by
        labels = {
            "feature": problem.feature_names,
            "direction": [DIRECTIONS[sign] for sign in self._holdout.ensemble.directions],
            "category": list(problem.categories) or None,
            "stratum": list(by.levels or ()) if by and self._sample.stratified else None,
            "modifier_term": by.terms if by else None,
            "term": self._model.terms,
            "row": problem.rows,
            "false_positive_rate": FALSE_POSITIVE_RATES,
        }
        unused = {dim: 0 for dim, names in labels.items() if names is None}
        variables = {name: array.isel(unused, missing_dims="ignore") for name, array in variables.items()}
        dims = {dim for array in variables.values() for dim in array.dims}
        return xr.Dataset(variables, {dim: (dim, names, AXES.get(dim)) for dim, names in labels.items() if dim in dims})

    def _weights(self) -> Variables:
        sample, by_feature = self._sample, (*INDEX, "feature")
        empty_share = np.mean([split.learned.empty_share for split in self._splits], axis=0)
        unconverged = np.mean([split.learned.unconverged_share for split in self._splits])
        own_index = np.sum(index_values(sample, self.weight) * sample.factors.T[: sample.n_strata], axis=2)
        return {
            "weight": variable(
                by_feature, self._masked(self.weight, 2), "the feature's share of the index", label="Weight"
            ),
            "split_weight": variable(
                ("split", *by_feature), self._masked(self._split_weight, 2), "weight in one split"
            ),
            "empty_share": variable(
                INDEX, self._masked(empty_share, 1), "share of fits without signal", label="Empty fits"
            ),
            "unconverged_share": variable(
                (), unconverged, "share of fits that did not converge", label="Unconverged fits"
            ),
            "exposure_index": variable(
                ("direction", "category", "row"), self._masked(own_index, 1), "the index under the averaged weights"
            ),
        }

    def _slopes(self) -> Variables:
        sample, pooled, slopes = self._sample, self._pooled, self._slope_units()
        beta = slopes[:, :, : sample.n_strata]
        total = np.sum(beta * self._present[..., None, None], axis=0)
        variables = {
            **estimate("beta", INDEX, pooled(beta), "slope of the index, on the link scale", label="Slope"),
            **estimate(
                "beta_total", INDEX[1:], pooled(total), "effect of a rise of one in every score", label="Total effect"
            ),
            "split_beta": variable(("split", *INDEX), pooled.by_split(beta), "beta in one split"),
            "net": variable(
                ("category", "feature"), self._net(), "the feature's slope, summed over the indices", label="Net slope"
            ),
            "supported": variable((), self._supported(), "whether any index has a clear effect", label="Clear effect"),
        }
        if sample.n_slopes > 1:
            changes = pooled(slopes[:, :, 1:] - sample.stratified * slopes[:, :, :1])
            meaning = "the slope's change per unit, or from the first level"
            variables |= estimate(
                "interaction", (*INDEX[:2], "modifier_term"), changes, meaning, label="Change in slope"
            )
        if self._holdout.validation.zero_model == "full":
            zero_beta = pooled(self._slope_units(zero_part=True)[:, :, : sample.n_strata])
            variables |= estimate(
                "zero_beta",
                INDEX,
                zero_beta,
                "slope of the index in the log odds of an added zero",
                label="Zero-part slope",
            )
        return variables

    def _rest_of_model(self) -> Variables:
        sample, pooled = self._sample, self._pooled
        terms = pooled.unit[: sample.n_categories, : sample.n_terms]
        variables = {
            **estimate(
                "coef", ("category", "term"), pooled(terms), "coefficient in the validation model", label="Coefficient"
            ),
            "split_coef": variable(("split", "category", "term"), pooled.by_split(terms), "coef in one split"),
            "aic": variable(
                (), np.mean([fit.aic for fit in pooled.fits]), "mean AIC of the validation models", label="AIC"
            ),
        }
        if self._holdout.validation.zero_model:
            zero_coef = pooled(pooled.unit[-1, : sample.n_terms])
            variables |= estimate(
                "zero_coef",
                "term",
                zero_coef,
                "coefficient in the log odds of an added zero",
                label="Zero-part coefficient",
            )
        if "dispersion" in sample.family.roles:
            # One split at theta's cap would swamp an arithmetic mean.
            theta = np.exp(np.mean([fit.log_theta for fit in pooled.fits]))
            variables["theta"] = variable(
                (), theta, "the negative binomial's theta: the geometric mean over splits", label="Theta"
            )
        if curves := [split.roc for split in self._splits if split.roc is not None]:
            roc = np.mean(curves, axis=0)
            variables["roc"] = variable("false_positive_rate", roc, "true positive rate on the validation rows")
            variables["auc"] = variable((), np.trapezoid(roc, FALSE_POSITIVE_RATES), "area under `roc`", label="AUC")
        return variables

    def _slope_units(self, zero_part: bool = False) -> Floats:
        """(direction, category, slope, coefficient)"""
        sample, unit = self._sample, self._pooled.unit
        units = (unit[-1:] if zero_part else unit[: sample.n_categories])[:, sample.n_terms :]
        return units.reshape(len(units), len(self._present), sample.n_slopes, -1).swapaxes(0, 1)

    def _mean_slopes(self) -> Floats:
        """Each index's slope, averaged over all rows: at a modifier's mean, or times its stratum's share."""
        means = np.average(self._sample.factors, axis=0, weights=self._sample.weights)
        return (np.diag(means) if self._sample.stratified else means[None]) @ self._slope_units()

    def _net(self) -> Floats:
        slopes = self._pooled(self._mean_slopes()).value
        rightly_signed = np.where(slopes * self._holdout.ensemble.directions[:, None, None] > 0, slopes, 0)
        return np.einsum("dks,dksp->kp", rightly_signed, self.weight)

    def _supported(self) -> bool:
        beta = self._slope_units()[:, :, : self._sample.n_strata]
        if self._sample.modified:  # the modifier's 0 may lie far from the data
            beta = np.concatenate([beta, self._mean_slopes()], axis=2)
        directions = self._holdout.ensemble.directions[:, None, None, None]
        on_its_side = self._pooled(directions * beta).lower > 0
        both = 0 in self._holdout.ensemble.signs
        return bool(on_its_side.any() or (both and np.any(self._pooled(beta.sum(axis=0)).p < LEVEL)))

    def _joint(self) -> Estimate:
        steps = self._split_weight @ self._model.joint_steps.T
        return self._pooled.varying(np.einsum("rdksq,dksc->rqc", steps, self._mean_slopes()))

    def _masked(self, values: Floats, trailing: int) -> Floats:
        """NaN for the indices that do not exist, in an array with `trailing` axes after the category's."""
        return np.where(self._present.reshape(*self._present.shape, *[1] * trailing), values, np.nan)


def with_evidence(result: xr.Dataset) -> xr.Dataset:
    """Add `score` and `sign`. Net slopes add up over times; over categories only their sizes do."""
    net = result["net"].sum("time") if "time" in result.dims else result["net"]
    size = abs(net).sum("category") if "category" in net.dims else abs(net)
    weight = result["weight"]
    score = size / size.sum() if size.any() else weight.mean([dim for dim in weight.dims if dim != "feature"])
    return result.assign(evidence(score, np.zeros(len(size)) if "category" in net.dims else np.sign(net)))


def with_pooled_support(result: xr.Dataset) -> xr.Dataset:
    """`supported` by the pooled slopes, and not by each imputation's."""
    if "statistic" in result:
        supported = (result["beta_p"] < LEVEL).any()
    else:
        side = result["beta_lower"].where(result["direction"] == DIRECTIONS[1], -result["beta_upper"])
        has_both = result["beta"].notnull().sum("direction") == len(DIRECTIONS)
        supported = (side > 0).any() | (has_both & (result["beta_total_p"] < LEVEL)).any()
        if "interaction" in result and "stratum" not in result.dims:  # the slope at the modifier's mean is not stored
            supported |= result["supported"]
    return result.assign(supported=result["supported"].copy(data=supported.values))


def slices(
    result: xr.Dataset, dims: tuple[str, ...], name: str = "beta"
) -> Iterator[tuple[dict[str, str], xr.Dataset]]:
    """The result at each combination of labels of those `dims` that it has, where `name` has a value."""
    present = [dim for dim in dims if dim in result[name].dims]
    for combination in product(*(result[dim].values.tolist() for dim in present)):
        labels = dict(zip(present, combination, strict=True))
        if (part := result.sel(labels))[name].notnull().any():
            yield labels, part
