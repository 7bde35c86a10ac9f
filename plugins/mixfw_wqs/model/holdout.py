"""Repeated holdout (Tanner and others, 2019): training rows give the weights, and the other rows the slopes.

The splits are then pooled. The permutation test and the lag model are built from the same step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.distributions import Binomial, Gaussian
from mixfw.numerics.linear import independent_columns, least_squares
from mixfw.numerics.regression import GlmRegression
from mixfw.numerics.roc import roc_curve
from mixfw.numerics.splines import evenly_knotted_basis
from mixfw.numerics.wald import Estimate
from mixfw.plugin import FitError
from mixfw_wqs.model.ensemble import LearnedWeights, WeightEnsemble, learn_weights
from mixfw_wqs.model.sample import IndexSample
from mixfw_wqs.model.validation import LEVEL, ValidationFit, ValidationModel, index_designs

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)

Average = Literal["mean", "median"]


class RandomSplit:
    """Trains on a `share` of whole units, given each row's unit (its cluster, or the row itself).

    Every draw is balanced on the distinct rows of `cells` (row, column). A cluster counts for the rarest that it holds.
    """

    def __init__(self, share: float, cells: Floats, units: Ints) -> None:
        _, cell, sizes = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        rarity = np.argsort(np.argsort(sizes, kind="stable"))
        self._share, self._units, self._group = share, units, np.full(units.max() + 1, len(sizes))
        np.minimum.at(self._group, units, rarity[cell])

    def draw(self, rng: np.random.Generator) -> Bools:
        """Whether each row trains."""
        shuffled = rng.permutation(len(self._group))
        trains = np.empty(len(shuffled), dtype=bool)
        evenly_spaced = np.diff(np.round(self._share * np.arange(len(shuffled) + 1))) > 0
        trains[shuffled[np.argsort(self._group[shuffled], kind="stable")]] = evenly_spaced
        return trains[self._units]


Splitter = RandomSplit | Bools
"""A random split, or the training rows of a given one."""


def training_rows(splitter: Splitter, rng: np.random.Generator) -> Bools:
    """Whether each row trains, in one draw of a random split or in a given split."""
    return splitter.draw(rng) if isinstance(splitter, RandomSplit) else splitter


def example_splits(splitters: Sequence[Splitter]) -> list[Bools]:
    """The training rows of each given split, or of one random split: without clusters, all have the same sizes."""
    distinct = splitters[:1] if isinstance(splitters[0], RandomSplit) else splitters
    return [training_rows(splitter, np.random.default_rng(0)) for splitter in distinct]


class SplitFit(NamedTuple):
    """What one split gives."""

    learned: LearnedWeights
    regression: ValidationFit | str
    """The fit to the validation rows, or the reason why they gave none."""
    validation_share: float
    roc: Floats | None = None
    """For a binary outcome, the true positive rate at each of `FALSE_POSITIVE_RATES`."""

    def lightened(self) -> Self:
        """Without the copy of the validation rows that `own_df` holds."""
        return self._replace(regression=_lightened(self.regression))


def _lightened(fit: ValidationFit | str) -> ValidationFit | str:
    return fit if isinstance(fit, str) else fit._replace(own_df=None)


class Holdout(NamedTuple):
    """How a split learns its weights, and how it estimates their indices' slopes."""

    ensemble: WeightEnsemble
    validation: ValidationModel

    def fit(self, sample: IndexSample, splitter: Splitter, rng: np.random.Generator) -> SplitFit:
        """Split the rows, learn the weights and fit the validation model. Where all rows train, all validate too."""
        training = training_rows(splitter, rng)
        learned = learn_weights(self.ensemble, sample, training, rng)
        held_out = sample if training.all() else sample.take(np.flatnonzero(~training))
        designs, share = index_designs(held_out, learned.weights @ held_out.scores.T), held_out.n_rows / sample.n_rows
        regression, rows = self.validation.fit(held_out, designs), held_out.glm
        if isinstance(regression, str) or rows is None or not isinstance(rows.distribution, Binomial):
            return SplitFit(learned, regression, share)
        (risk,) = self.validation.fitted(rows, designs, regression)
        curve = roc_curve(risk, rows.outcome == 1, rows.sampling.weights)
        return SplitFit(learned, regression, share, np.interp(FALSE_POSITIVE_RATES, *curve))

    def predict(self, splits: Sequence[SplitFit], new: IndexSample) -> list[Floats]:
        """The mean outcome of new rows under the weights and slopes of each split that has slopes."""
        assert new.glm
        return [
            self.validation.predict(new.glm, index_designs(new, split.learned.weights @ new.scores.T), split.regression)
            for split in splits
            if isinstance(split.regression, ValidationFit)
        ]


class PermutationTest:
    """The test of an index that was learned and fitted on the same rows (Day and others, 2022).

    It permutes, within strata, what the covariates leave of a Gaussian outcome or, in other families, of the scores.
    """

    def __init__(self, holdout: Holdout, sample: IndexSample) -> None:
        self._holdout, self._sample = holdout, sample
        self.is_studentised = sample.sampling.robust or not sample.linear
        """Whether the statistic is the slope's t. The slope itself serves only where the noise is taken to be even."""
        design = np.column_stack([np.ones(sample.n_rows), sample.regression.columns])
        design = design[:, independent_columns(design)]
        if sample.linear:
            self._residuals = least_squares(design, sample.regression.outcome - sample.regression.offset).residuals
        else:
            self._residuals = sample.scores - design @ np.linalg.lstsq(design, sample.scores)[0]

    def permuted_statistic(self, rng: np.random.Generator) -> Floats:
        """The `statistic` of one permutation, whose weights are learned anew."""
        sample, order = self._sample, np.arange(self._sample.n_rows)
        for stratum in sample.factors.T[: sample.n_strata] > 0:
            order[stratum] = rng.permutation(order[stratum])
        change = self._residuals[order] - self._residuals
        if sample.linear:
            sample = replace(sample, regression=replace(sample.regression, outcome=sample.regression.outcome + change))
        else:
            sample = replace(sample, scores=sample.scores + change)
        return self.statistic(self._holdout.fit(sample, np.ones(sample.n_rows, dtype=bool), rng))

    def statistic(self, split: SplitFit) -> Floats:
        """For each stratum: the slope or its t, in the index's direction. NaN where the fit failed."""
        sample, regression = self._sample, split.regression
        if isinstance(regression, str):
            return np.full(sample.n_strata, np.nan)
        slopes = sample.n_terms + np.arange(sample.n_strata)
        value = np.where(regression.estimable[0, slopes], regression.coef[0, slopes], np.nan)
        if self.is_studentised:
            value /= np.sqrt(np.diagonal(regression.covariance)[slopes])
        return np.where(split.learned.empty_share[0, 0] == 1, 0, self._holdout.ensemble.signs[0] * value)


def one_sided_p(observed: Floats, permuted: Floats) -> Floats:
    """(1 + permutations that reach the observed statistic) / (1 + permutations). A failed fit counts as reaching it."""
    return (1 + np.sum(~(permuted < observed), axis=0)) / (1 + len(permuted))


class LagSplitFit(NamedTuple):
    """What one split of the subjects gives."""

    by_time: list[SplitFit]
    regression: ValidationFit | str
    """The lag model's fit to the validation subjects, or the reason why they gave none."""
    validation_share: float

    def lightened(self) -> Self:
        """Without the copies of the validation rows that `own_df` holds."""
        by_time = [split.lightened() for split in self.by_time]
        return self._replace(by_time=by_time, regression=_lightened(self.regression))


class LagModel:
    """The reversed lag model (Gennings and others, 2020), by least squares with a sandwich by subject:

        index(subject, time) = a(time) + g(time) * standardised outcome + covariates

    The lag effect g is a natural cubic spline, with `knots` knots at evenly spaced quantiles of the distinct times.
    `whole` holds all the rows, `time` has each row's time, and `visits` holds the rows of each distinct time.
    """

    def __init__(
        self, whole: IndexSample, time: Floats, knots: int, holdout: Holdout, visits: list[IndexSample]
    ) -> None:
        self._holdout, self._visits, rows = holdout, visits, whole.regression
        times, self._when = np.unique(time, return_inverse=True)
        spline = evenly_knotted_basis(times, knots)
        by_subject = rows.outcome[np.unique(rows.sampling.units, return_index=True)[1]]
        standardised = (rows.outcome - by_subject.mean()) / by_subject.std(ddof=1)
        intercepts = np.eye(len(times))[self._when]
        design = np.column_stack([intercepts, rows.columns[:, 1:], spline[self._when] * standardised[:, None]])
        self._whole = whole
        self._regression = GlmRegression(
            rows.outcome, design, [""] * design.shape[1], rows.offset, rows.sampling, Gaussian()
        )
        self.lag_effects = np.pad(spline, ((0, 0), (design.shape[1] - knots, 0)))
        """(time, coefficient): the combinations of the coefficients that give g."""

    def fit(self, splitter: Splitter, rng: np.random.Generator) -> LagSplitFit:
        """Split the subjects, learn an index from each time's sample, and fit the lag model to the other subjects."""
        training = training_rows(splitter, rng)
        splits, index = [], np.empty(len(training))
        for place, sample in enumerate(self._visits):
            rows = self._when == place
            if training[rows].all() or not training[rows].any():
                raise FitError("a split left some time with subjects on one side only. Merge times with few subjects.")
            splits.append(self._holdout.fit(sample, training[rows], rng))
            index[rows] = sample.scores @ splits[-1].learned.weights.ravel()
        held_out = replace(self._whole, regression=replace(self._regression, outcome=index))
        held_out = held_out.take(np.flatnonzero(~training))
        regression = ValidationModel(self._regression.terms).fit(held_out, held_out.regression.columns[None])
        return LagSplitFit(splits, regression, held_out.n_rows / len(training))


class PooledSplits:
    """Linear combinations of the splits' coefficients, each over the splits that can estimate it.

    The spread between splits is no sampling error. With fixed weights, the mean of R estimates from random shares f
    of the rows has the variance v (f + (1 - f) / R), where v is the mean of their variances. Together the splits use
    more rows than one does, so Satterthwaite's degrees of freedom are divided by the same factor. With no rows held
    out there are no standard errors. Some split must have a regression.
    """

    def __init__(self, splits: Sequence[SplitFit | LagSplitFit], average: Average = "mean") -> None:
        self.fits = [split.regression for split in splits if isinstance(split.regression, ValidationFit)]
        self._succeeded = np.array([isinstance(split.regression, ValidationFit) for split in splits])
        self._share, self._average = np.mean([split.validation_share for split in splits]), average
        self._coef = np.array([fit.coef.ravel() for fit in self.fits])
        self._unknown = np.array([~fit.estimable.ravel() for fit in self.fits])
        self._covariance = np.array([fit.covariance for fit in self.fits])

    @property
    def penalized(self) -> bool:
        """Whether any split's likelihood had Firth's penalty."""
        return any(fit.penalized for fit in self.fits)

    @property
    def holds_rows_out(self) -> bool:
        """Whether the slopes come from other rows than the weights do."""
        return bool(self._share < 1)

    def combine(self, combinations: Floats, by_split: bool = False) -> Estimate:
        """Pool combinations (..., coefficient) or, if they differ `by_split`, (split, ..., coefficient)."""
        stack = combinations[self._succeeded] if by_split else combinations[None]
        shape, rows = stack.shape[1:-1], stack.reshape(len(stack), -1, stack.shape[-1])
        values = self._values(rows)
        usable = ~np.isnan(values)
        known = usable.any(axis=0)
        count = np.where(known, usable.sum(axis=0), np.nan)
        mean_variance = np.sum(np.vecdot(rows @ self._covariance, rows), axis=0, where=usable) / count
        overlap = self._share + (1 - self._share) / count
        se = np.sqrt(np.maximum(mean_variance, 0) * overlap)
        value = np.nansum(values, axis=0) / count
        if self._average == "median":
            value[known] = np.nanmedian(values[:, known], axis=0)
        df: float | Floats = float(np.mean([fit.df for fit in self.fits]))
        each = zip(self.fits, np.broadcast_to(rows, (len(self.fits), *rows.shape[1:])), strict=True)
        if own_df := [fit.own_df(own) for fit, own in each if fit.own_df]:
            df = (np.mean(own_df, axis=0) / overlap).reshape(shape)
        return Estimate(value.reshape(shape), np.where(self.holds_rows_out, se, np.nan).reshape(shape), df)

    def in_each_split(self, combinations: Floats) -> Floats:
        """(split, ...): the values of combinations (..., coefficient). NaN where a split cannot estimate one."""
        values = np.full((len(self._succeeded), combinations[..., 0].size), np.nan)
        values[self._succeeded] = self._values(combinations.reshape(1, -1, combinations.shape[-1]))
        return values.reshape(len(values), *combinations.shape[:-1])

    def _values(self, rows: Floats) -> Floats:
        unknown = np.any((rows != 0) & self._unknown[:, None], axis=-1)
        return np.where(unknown, np.nan, np.vecdot(rows, self._coef[:, None]))


class PooledIndices(PooledSplits):
    """The indices' weights and slopes over the splits.

    Attributes:
        split_weight: (split, direction, category, stratum, feature).
        weight: The average over the splits. Medians are scaled to sum to 1 again or, if all are 0, give way to means.
        terms: (predictor, term, coefficient): the combinations that pick the covariates' coefficients.
        slopes: (direction, category, slope, coefficient): the combinations that pick the indices' slopes.
        zero_slopes: As `slopes`, for the last predictor alone, which is the zero part of a model that has one.
    """

    def __init__(
        self, sample: IndexSample, ensemble: WeightEnsemble, splits: Sequence[SplitFit], average: Average = "mean"
    ) -> None:
        super().__init__(splits, average)
        self.sample, self.ensemble, self.splits = sample, ensemble, splits
        self.split_weight = np.array([split.learned.weights for split in splits])
        self.weight = self.split_weight.mean(axis=0)
        if average == "median":
            median = np.median(self.split_weight, axis=0)
            total = median.sum(axis=-1, keepdims=True)
            np.divide(median, total, out=self.weight, where=total > 0)
        unit = np.eye(self.fits[0].coef.size).reshape(*self.fits[0].coef.shape, -1)
        self.terms, slopes = np.split(unit, [sample.n_terms], axis=1)
        slopes = slopes.reshape(len(unit), len(ensemble.directions), sample.n_slopes, -1).swapaxes(0, 1)
        self.slopes, self.zero_slopes = slopes[:, : sample.n_categories], slopes[:, -1:]
        # Each index's slope averaged over all rows: at a modifier's mean, or times its stratum's share.
        means = np.average(sample.factors, axis=0, weights=sample.sampling.weights)
        self._mean_slopes = (np.diag(means) if sample.stratified else means[None]) @ self.slopes

    def net(self) -> Floats:
        """(category, feature): the sum of slope * weight over the indices whose slope has their direction."""
        slopes = self.combine(self._mean_slopes).value
        rightly_signed = np.where(slopes * self.ensemble.directions[:, None, None] > 0, slopes, 0)
        return np.einsum("dks,dksp->kp", rightly_signed, self.weight)

    def is_supported(self) -> bool:
        """Whether some slope's interval lies on its index's side of 0, or the total of two indices differs from 0."""
        beta = self.slopes[:, :, : self.sample.n_strata]
        if self.sample.modified:  # the modifier's 0 may lie far from the data
            beta = np.concatenate([beta, self._mean_slopes], axis=2)
        if np.any(self.combine(self.ensemble.directions[:, None, None, None] * beta).lower > 0):
            return True
        return 0 in self.ensemble.signs and bool(np.any(self.combine(beta.sum(axis=0)).p < LEVEL))

    def joint(self, steps: Floats) -> Estimate:
        """The effect of rises (percentile, feature) in the scores, under each split's weights and slopes."""
        rises = self.split_weight @ steps.T
        return self.combine(np.einsum("rdksq,dksc->rqc", rises, self._mean_slopes), by_split=True)
