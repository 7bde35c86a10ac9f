"""Which rows train."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import Binomial
from mixfw.numerics.likelihood import NoMaximum
from mixfw.numerics.linear import independent_columns, least_squares
from mixfw.numerics.roc import roc_curve
from mixfw.numerics.wald import Estimate
from mixfw_wqs.model.ensemble import Ensemble, Learned, learn
from mixfw_wqs.model.sample import Sample
from mixfw_wqs.model.validation import Validation, ValidationFit, index_designs, index_values

Average = Literal["mean", "median"]

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class RandomSplit:
    """Takes whole units, and the same number of each group's in every draw."""

    share: float
    unit: Ints
    """Each row's unit: its cluster, or itself."""
    group: Ints
    """Each unit's group."""

    @classmethod
    def of(cls, share: float, cells: Floats, unit: Ints) -> Self:
        """Balance the distinct rows of `cells` (row, column). A cluster counts for the rarest that it holds."""
        _, cell, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        group = np.full(unit.max() + 1, len(sizes))
        np.minimum.at(group, unit, np.argsort(np.argsort(sizes, kind="stable"))[cell])
        return cls(share, unit, group)

    def draw(self, rng: np.random.Generator) -> Bools:
        shuffled = rng.permutation(len(self.group))
        trains = np.empty(len(shuffled), dtype=bool)
        evenly_spaced = np.diff(np.round(self.share * np.arange(len(shuffled) + 1))) > 0
        trains[shuffled[np.argsort(self.group[shuffled], kind="stable")]] = evenly_spaced
        return trains[self.unit]


@dataclass(frozen=True)
class GivenSplit:
    training: Bools

    def draw(self, rng: np.random.Generator) -> Bools:
        return self.training


Splitter = RandomSplit | GivenSplit


@dataclass(frozen=True)
class Split:
    learned: Learned
    regression: ValidationFit | str
    """Or the reason why the validation rows gave none."""
    validation_share: float
    roc: Floats | None = None


@dataclass(frozen=True)
class Holdout:
    ensemble: Ensemble
    validation: Validation

    def fit(self, sample: Sample, training: Bools, rng: np.random.Generator) -> Split:
        """Where all rows train, all validate too."""
        learned = learn(self.ensemble, sample, training, rng)
        held_out = sample if training.all() else sample.take(~training)
        designs = index_designs(held_out, index_values(held_out, learned.weights))
        share = held_out.n_rows / sample.n_rows
        try:
            regression = self.validation.fit(held_out, designs)
        except NoMaximum as failure:
            return Split(learned, str(failure), share)
        if not isinstance(sample.family, Binomial):
            return Split(learned, regression, share)
        (risk,) = self.validation.means(held_out, designs, regression)
        return Split(learned, regression, share, _roc(held_out, risk))

    def predict(self, splits: Sequence[Split], new: Sample, average: Average) -> Floats:
        """Each split predicts by its own weights and slopes, and the splits that have slopes are averaged."""
        predictions = [
            self.validation.expected(new, index_designs(new, index_values(new, learned.weights)), regression)
            for learned, regression in ((split.learned, split.regression) for split in splits)
            if isinstance(regression, ValidationFit)
        ]
        return np.mean(predictions, axis=0) if average == "mean" else np.median(predictions, axis=0)


def _roc(sample: Sample, risk: Floats) -> Floats:
    """The true positive rate at each of `FALSE_POSITIVE_RATES`."""
    return np.interp(FALSE_POSITIVE_RATES, *roc_curve(risk, sample.outcome == 1, sample.weights))


class Pooled:
    """Linear combinations of the splits' coefficients, each over the splits that can estimate it.

    The spread between splits is no sampling error. With fixed weights, the mean of R estimates from
    random shares f of the rows has the variance of one of them times f + (1 - f) / R.
    """

    def __init__(
        self, regressions: Sequence[ValidationFit | str], share: float, average: Average = "mean", tested: bool = True
    ) -> None:
        """Some split must have a regression. Unless `tested`, estimates get no standard errors."""
        self.succeeded = np.array([isinstance(regression, ValidationFit) for regression in regressions])
        self.fits = [regression for regression in regressions if isinstance(regression, ValidationFit)]
        self._share, self._average, self._tested = share, average, tested
        self._coef = np.array([fit.coef.ravel() for fit in self.fits])
        self._unknown = np.array([~fit.estimable.ravel() for fit in self.fits])
        self._covariance = np.array([fit.covariance for fit in self.fits])

    @property
    def unit(self) -> Floats:
        """(predictor, column, coefficient): the combinations that pick single coefficients."""
        return np.eye(self._coef.shape[1]).reshape(*self.fits[0].coef.shape, -1)

    def __call__(self, combinations: Floats) -> Estimate:
        """Pool combinations (..., coefficient)."""
        return self.varying(np.broadcast_to(combinations, (len(self.succeeded), *combinations.shape)))

    def varying(self, combinations: Floats) -> Estimate:
        """Pool combinations (split, ..., coefficient) that differ between splits."""
        shape, rows = combinations.shape[1:-1], self._rows(combinations)
        values = self._values(rows)
        usable = ~np.isnan(values)
        count = np.where(usable.any(axis=0), usable.sum(axis=0), np.nan)
        mean_variance = np.sum(np.vecdot(rows @ self._covariance, rows), axis=0, where=usable) / count
        se = np.sqrt(np.maximum(mean_variance, 0) * (self._share + (1 - self._share) / count))
        value = np.nansum(values, axis=0) / count
        if self._average == "median":
            value[usable.any(axis=0)] = np.nanmedian(values[:, usable.any(axis=0)], axis=0)
        df = float(np.mean([fit.df for fit in self.fits]))
        return Estimate(value.reshape(shape), np.where(self._tested, se, np.nan).reshape(shape), df)

    def by_split(self, combinations: Floats) -> Floats:
        """(split, ...); NaN where a split cannot estimate a combination."""
        values = np.full((len(self.succeeded), combinations[..., 0].size), np.nan)
        values[self.succeeded] = self._values(combinations.reshape(1, -1, combinations.shape[-1]))
        return values.reshape(-1, *combinations.shape[:-1])

    def _rows(self, combinations: Floats) -> Floats:
        return combinations[self.succeeded].reshape(len(self.fits), -1, combinations.shape[-1])

    def _values(self, rows: Floats) -> Floats:
        unknown = np.any((rows != 0) & self._unknown[:, None], axis=-1)
        return np.where(unknown, np.nan, np.vecdot(rows, self._coef[:, None]))


def average_weights(by_split: Floats, average: Average) -> Floats:
    """Medians are scaled to sum to 1 again. An index whose medians are all 0 takes the means."""
    mean = by_split.mean(axis=0)
    if average == "mean":
        return mean
    median = np.median(by_split, axis=0)
    total = median.sum(axis=-1, keepdims=True)
    return np.divide(median, total, out=mean, where=total > 0)


@dataclass(frozen=True)
class PermutationTest:
    """Permutes what the covariates leave of a Gaussian outcome or, in other families, of the scores."""

    holdout: Holdout
    sample: Sample
    residuals: Floats

    @classmethod
    def of(cls, holdout: Holdout, sample: Sample) -> Self:
        design = sample.design[:, independent_columns(sample.design)]
        if sample.linear:
            return cls(holdout, sample, least_squares(design, sample.outcome - sample.offset).residuals)
        return cls(holdout, sample, sample.scores - design @ np.linalg.lstsq(design, sample.scores)[0])

    def permuted_statistic(self, rng: np.random.Generator) -> Floats:
        sample, order = self.sample, np.arange(self.sample.n_rows)
        for stratum in sample.factors.T[: sample.n_strata] > 0:
            order[stratum] = rng.permutation(order[stratum])
        change = self.residuals[order] - self.residuals
        if sample.linear:
            sample = replace(sample, regression=replace(sample.regression, outcome=sample.outcome + change))
        else:
            sample = replace(sample, scores=sample.scores + change)
        return self.statistic(self.holdout.fit(sample, np.ones(sample.n_rows, dtype=bool), rng))

    def statistic(self, split: Split) -> Floats:
        """For each stratum: the slope (Gaussian) or its t, in the index's direction. NaN where the fit failed."""
        sample, regression = self.sample, split.regression
        if isinstance(regression, str):
            return np.full(sample.n_strata, np.nan)
        slopes = sample.n_terms + np.arange(sample.n_strata)
        value = np.where(regression.estimable[0, slopes], regression.coef[0, slopes], np.nan)
        if not sample.linear:
            value /= np.sqrt(np.diagonal(regression.covariance)[slopes])
        return np.where(split.learned.empty_share[0, 0] == 1, 0, self.holdout.ensemble.signs[0] * value)


def one_sided_p(observed: Floats, permuted: Floats) -> Floats:
    """A permutation whose fit failed counts as reaching the observed statistic."""
    return (1 + np.sum(~(permuted < observed), axis=0)) / (1 + len(permuted))
