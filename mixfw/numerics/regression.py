"""The one regression that all methods share: an outcome, its columns and a sampling design.

`Problem.regression` builds it. A method adds or swaps columns, takes rows, and calls `fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import ClassVar, Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.cox import Cox, Hazards, RiskSets
from mixfw.numerics.designs import Design, codes
from mixfw.numerics.distributions import Binomial, Distribution, Role
from mixfw.numerics.glm import Glm
from mixfw.numerics.jackknife import Jackknife, Units, at_least
from mixfw.numerics.likelihood import Likelihood, Maximum, NoMaximum
from mixfw.numerics.linear import independent_columns
from mixfw.numerics.matched import ConditionalLogistic, SetIntercepts, within_sets
from mixfw.numerics.shared_work import shareable
from mixfw.numerics.wald import Coefficients

FEW_EVENTS_PER_SLOPE = 10


@dataclass(frozen=True)
class Regression(ABC):
    """A model that is ready to be fitted.

    Most models have one linear predictor. A multinomial one has a predictor for each category but the first, and a
    two-part model of counts has a second for its zeros.
    """

    outcome: Floats
    columns: Floats
    """(row, term), or (predictor, row, term) where the predictors' columns differ."""
    terms: Sequence[str]
    offset: Floats
    """Added to the first predictor."""
    sampling: Design
    used: Bools | None = field(default=None, kw_only=True)
    """(predictor, term): the terms that each predictor holds. Default: all of them."""
    sets: Ints | None = field(default=None, kw_only=True)
    """Each row's matched set, counted from 0 with no number unused."""
    firth: bool = field(default=False, kw_only=True)
    """Whether to add Firth's penalty where events are few, or where the likelihood has no maximum without it."""

    has_intercept: ClassVar[bool] = False

    @property
    def roles(self) -> tuple[Role, ...]:
        """What each block of the parameters is for, in their order."""
        return ("mean",)

    @property
    def parameter_names(self) -> list[str]:
        """A name for each parameter, for messages."""
        return list(compress(self.terms, self.held[0]))

    @property
    def held(self) -> Bools:
        """`used`, with its default filled in."""
        predictors = len(self.roles) - self.roles.count("dispersion")
        return np.ones((predictors, len(self.terms)), dtype=bool) if self.used is None else self.used

    @cached_property
    @abstractmethod
    def likelihood(self) -> Likelihood:
        """Raises `NoMaximum` if a term follows from those before it."""

    def count_events(self) -> float:
        """The events, or the rows of the rarest outcome, where few of those bias the estimates. Otherwise infinite."""
        return np.inf

    def has_few_events(self, added: int = 0) -> bool:
        """Whether there are too few for its slopes and so many more."""
        return self.count_events() < FEW_EVENTS_PER_SLOPE * (self.held[0].sum() - self.has_intercept + added)

    def fit(self, start: Floats | None = None, penalized: bool = False) -> "RegressionFit":
        """Maximise the weighted likelihood, from the parameters `start` if given. Raises `NoMaximum`.

        `penalized` asks for Firth's penalty however many the events are.
        """
        likelihood, weights = self.likelihood, self.sampling.weights
        penalized = penalized or (self.firth and self.has_few_events())
        try:
            return RegressionFit(self, likelihood.fit(weights, start, penalized))
        except NoMaximum:
            with suppress(NoMaximum):  # the penalty itself can fail, where the likelihood is not concave
                if self.firth and not likelihood.quadratic:
                    return RegressionFit(self, likelihood.fit(weights, penalized=not penalized))
            raise

    def residuals(self, parameters: Floats) -> Floats:
        """(row, predictor): the slope of the weighted log likelihood in each row's linear predictors of the mean.

        A new column's score statistic is its sum of products with them. Not for matched sets without times.
        """
        raise NotImplementedError

    def on(self, columns: Floats, terms: Sequence[str], used: Bools | None = None) -> Self:
        """The regression of the same outcome on other columns."""
        return replace(self, columns=columns, terms=terms, used=used)

    def adding(self, columns: Floats, terms: Sequence[str]) -> Self:
        """With these columns after the present ones."""
        return self.on(np.column_stack([self.columns, columns]), [*self.terms, *terms])

    def take(self, rows: Ints) -> Self:
        """The regression in these rows alone. A row may be taken several times."""
        by_row = {"outcome": self.outcome[rows], "columns": self.columns[..., rows, :], "offset": self.offset[rows]}
        sets = None if self.sets is None else codes(self.sets[rows])
        return replace(self, sampling=self.sampling.take(rows), sets=sets, **by_row)  # type: ignore[arg-type]

    def resampled(self, counts: Ints) -> Self:
        """With each row as often as `Design.resample` drew it. A matched set that is drawn twice is two sets."""
        rows = np.repeat(np.arange(len(counts)), counts)
        taken = replace(self, sampling=Design(self.sampling.resample_weights)).take(rows)
        if self.sets is None or np.any(counts != counts[np.unique(self.sets, return_index=True)[1]][self.sets]):
            return taken
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return replace(taken, sets=codes(self.sets[rows] * counts.max() + copy))

    def without_aliased_terms(self) -> Self:
        """Without the terms that follow from earlier ones in these rows, as that of an absent level does."""
        used = np.zeros_like(self.held)
        for own, held, columns in zip(used, self.held, self.predictor_columns(), strict=True):
            if not self.has_intercept:
                columns = within_sets(columns, np.zeros(len(columns), int) if self.sets is None else self.sets)
            own[np.flatnonzero(held)[independent_columns(columns)]] = True
        return replace(self, used=used)

    def predictor_columns(self) -> list[Floats]:
        """For each linear predictor, the columns (row, term) that it holds."""
        each = self.columns if self.columns.ndim == 3 else [self.columns] * len(self.held)
        return [columns if held.all() else columns[:, held] for columns, held in zip(each, self.held, strict=True)]


@dataclass(frozen=True)
class GlmRegression(Regression):
    """A regression whose log likelihood is a sum over the rows. It has an intercept among its columns."""

    distribution: Distribution
    categories: Sequence[str] = ()
    """For a multinomial outcome, the category of each predictor."""

    has_intercept = True

    def count_events(self) -> float:
        return self.distribution.count_events(self.outcome)

    @property
    def roles(self) -> tuple[Role, ...]:
        return self.distribution.roles

    @property
    def parameter_names(self) -> list[str]:
        names, held, categories = [], iter(self.held), iter(self.categories)
        for role in self.roles:
            if role == "dispersion":
                names.append(self.distribution.dispersion_name)
            else:
                part = (
                    " (zero part)" if role == "zero" else f" (category {next(categories)})" if self.categories else ""
                )
                names += [term + part for term in compress(self.terms, next(held))]
        return names

    @cached_property
    def likelihood(self) -> Glm:
        columns, offset = self.predictor_columns(), self.offset if self.offset.any() else None
        means, names = columns[: self.roles.count("mean")], self.parameter_names
        return Glm(self.distribution, self.outcome, means, zero_design=columns[-1], offset=offset, terms=names)

    def predictors(self, parameters: Floats) -> list[Floats]:
        """Each row's linear predictors at these parameters, in the order of `roles`."""
        columns, eta = iter(self.predictor_columns()), []
        for role in self.roles:
            own = np.ones((1, 1)) if role == "dispersion" else next(columns)
            eta.append(own @ parameters[: own.shape[1]])
            parameters = parameters[own.shape[1] :]
        return [eta[0] + self.offset, *eta[1:]]

    def residuals(self, parameters: Floats) -> Floats:
        scores = self.distribution.terms(self.distribution.coded(self.outcome), self.predictors(parameters)).score
        return (self.sampling.weights * np.array(scores[: self.roles.count("mean")])).T

    def mean(self, parameters: Floats) -> Floats:
        """Each row's expected outcome at these parameters. The rows' own outcome is not read."""
        return self.distribution.mean(self.predictors(parameters))


@dataclass(frozen=True)
class CoxRegression(Regression):
    """Cox's proportional hazards. The outcome is the time, and each matched set has a baseline hazard of its own."""

    event: Floats
    """1 where follow-up ended in the event."""
    entry: Floats | None = None
    """The time after which each row is at risk."""

    def count_events(self) -> float:
        return float(self.event.sum())

    @cached_property
    def risk_sets(self) -> RiskSets:
        """The rows at risk at each event."""
        return RiskSets(self.outcome, self.event, self.entry, self.sets)

    @cached_property
    def likelihood(self) -> Cox:
        return Cox(self.risk_sets, self.predictor_columns()[0], self.offset, self.parameter_names)

    def residuals(self, parameters: Floats) -> Floats:
        eta = self.predictor_columns()[0] @ parameters + self.offset
        return Hazards(self.risk_sets, eta, self.sampling.weights).score[:, None]

    def on(self, columns: Floats, terms: Sequence[str], used: Bools | None = None) -> Self:
        other = super().on(columns, terms, used)
        vars(other)["risk_sets"] = self.risk_sets  # they do not depend on the columns
        return other

    def take(self, rows: Ints) -> Self:
        return replace(
            super().take(rows), event=self.event[rows], entry=None if self.entry is None else self.entry[rows]
        )


@dataclass(frozen=True)
class MatchedRegression(Regression):
    """A linear, Poisson or logistic regression within matched `sets`, whose intercepts are conditioned away."""

    distribution: Distribution

    def count_events(self) -> float:
        assert self.sets is not None
        if not isinstance(self.distribution, Binomial):
            return self.distribution.count_events(self.outcome)
        return float(np.minimum(np.bincount(self.sets, self.outcome), np.bincount(self.sets, 1 - self.outcome)).sum())

    @cached_property
    def likelihood(self) -> Likelihood:
        assert self.sets is not None
        data = self.outcome, self.predictor_columns()[0], self.offset, self.sets, self.parameter_names
        return (
            ConditionalLogistic(*data)
            if isinstance(self.distribution, Binomial)
            else SetIntercepts(self.distribution, *data)
        )


@dataclass(frozen=True)
class RegressionFit:
    """Estimates, with the covariance and the degrees of freedom that the sampling design gives them."""

    regression: Regression
    maximum: Maximum

    @property
    def coef(self) -> Floats:
        """All the parameters, as `Regression.parameter_names` lists them. A dispersion stands as its logarithm."""
        return self.maximum.coef

    @property
    def penalized(self) -> bool:
        """Whether the likelihood had Firth's penalty."""
        return self.maximum.penalized

    @cached_property
    def coefficients(self) -> Coefficients:
        """`coef` with its covariance, from which to take intervals and tests of any linear combinations."""
        # Not a method of this fit: that cycle would keep its large arrays alive until the next collection.
        own_df = partial(_df_in_basis, self._jackknife, self.maximum.model.basis) if self._jackknife else None
        return Coefficients(self.coef, self.covariance, self.df, own_df)

    @cached_property
    def covariance(self) -> Floats:
        """Of `coef`. Under the penalty a sandwich may collapse, so it is then no smaller than the model's."""
        maximum, sampling = self.maximum, self.regression.sampling
        if not sampling.robust:
            return maximum.covariance
        if self._jackknife is None:
            sandwich = sampling.sandwich(maximum.influence)
        else:
            sandwich = maximum.model.basis @ self._jackknife.covariance(self._unit_scores) @ maximum.model.basis.T
        return at_least(sandwich, maximum.covariance) if self.penalized else sandwich

    @property
    def covariance_beyond_influence(self) -> Floats:
        """What a robust `covariance` adds to the sandwich of `influence`, for a penalty or a full leverage."""
        sampling = self.regression.sampling
        return self.covariance - sampling.sandwich(self.influence) if sampling.robust else 0 * self.covariance

    @cached_property
    def influence(self) -> Floats:
        """(row, parameter): what the rows add to the error of `coef`, for `Design.sandwich`.

        Under the jackknife, each unit's first row holds all that the unit adds.
        """
        maximum, sampling = self.maximum, self.regression.sampling
        if self._jackknife is None:
            return maximum.influence
        influence = np.zeros((len(maximum.weights), len(self.coef)))
        influence[np.unique(sampling.units, return_index=True)[1]] = self._jackknife.deviations(self._unit_scores)
        return influence @ maximum.model.basis.T

    @property
    def _unit_scores(self) -> Floats:
        maximum = self.maximum
        return self.regression.sampling.deviations(maximum.model.row_scores(maximum.position, maximum.weights))

    @cached_property
    def _jackknife(self) -> Jackknife | None:
        maximum, sampling = self.maximum, self.regression.sampling
        if not (sampling.robust and sampling.jackknife):
            return None
        roots = maximum.model.roots(maximum.position, maximum.weights)
        # Only the leverages of least squares are the same for every outcome.
        make = shareable(jackknife_of) if maximum.model.quadratic else jackknife_of
        return make(roots, maximum.position_inverse, sampling.units, sampling.weights)

    @property
    def df(self) -> float:
        """The design's degrees of freedom for t. Under the jackknife each of `coefficients` has its own, and fewer."""
        return self.regression.sampling.df(self.maximum.df)

    def predict(self, new: Regression) -> Floats | None:
        """The expected outcome in the rows of a regression with the same terms. None for a survival outcome."""
        return replace(new, used=self.regression.used).mean(self.coef) if isinstance(new, GlmRegression) else None


def _df_in_basis(jackknife: Jackknife, basis: Floats, combinations: Floats) -> Floats:
    return jackknife.df(combinations @ basis)


def jackknife_of(roots: Floats, inverse: Floats, units: Ints, weights: Floats) -> Jackknife:
    """From roots (..., row, root, parameter), the inverse information, and a design's `units` and `weights`."""
    return Jackknife(roots, inverse, Units(units, weights, roots.shape[-2]))
