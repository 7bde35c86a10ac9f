"""The one regression that all methods share: an outcome, its columns and a sampling design.

`Problem.regression` builds it. A method adds or swaps columns, takes rows, and calls `fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.cox import Cox
from mixfw.numerics.designs import Design
from mixfw.numerics.distributions import Distribution, Role
from mixfw.numerics.glm import Glm
from mixfw.numerics.likelihood import Likelihood, Maximum
from mixfw.numerics.linear import independent_columns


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

    def fit(self, start: Floats | None = None) -> "RegressionFit":
        """Maximise the weighted likelihood, from the parameters `start` if given. Raises `NoMaximum`."""
        return RegressionFit(self, self.likelihood.fit(self.sampling.weights, start))

    def on(self, columns: Floats, terms: Sequence[str], used: Bools | None = None) -> Self:
        """The regression of the same outcome on other columns."""
        return replace(self, columns=columns, terms=terms, used=used)

    def adding(self, columns: Floats, terms: Sequence[str]) -> Self:
        """With these columns after the present ones."""
        return self.on(np.column_stack([self.columns, columns]), [*self.terms, *terms])

    def take(self, rows: Ints) -> Self:
        """The regression in these rows alone. A row may be taken several times."""
        by_row = {"outcome": self.outcome[rows], "columns": self.columns[..., rows, :], "offset": self.offset[rows]}
        return replace(self, sampling=self.sampling.take(rows), **by_row)  # type: ignore[arg-type]

    def without_aliased_terms(self) -> Self:
        """Without the terms that follow from earlier ones in these rows, as that of an absent level does."""
        used = np.zeros_like(self.held)
        for own, held, columns in zip(used, self.held, self.predictor_columns(), strict=True):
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

    def mean(self, parameters: Floats) -> Floats:
        """Each row's expected outcome at these parameters. The rows' own outcome is not read."""
        return self.distribution.mean(self.predictors(parameters))


@dataclass(frozen=True)
class CoxRegression(Regression):
    """Cox's proportional hazards. The outcome is the time, and the baseline hazard stands for the intercept."""

    event: Floats
    """1 where follow-up ended in the event."""

    @cached_property
    def likelihood(self) -> Cox:
        return Cox(self.outcome, self.event, self.predictor_columns()[0], self.offset, self.parameter_names)

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), event=self.event[rows])


@dataclass(frozen=True)
class RegressionFit:
    """Estimates, with the covariance and the degrees of freedom that the sampling design gives them."""

    regression: Regression
    maximum: Maximum

    @property
    def coef(self) -> Floats:
        """All the parameters, as `Regression.parameter_names` lists them. A dispersion stands as its logarithm."""
        return self.maximum.coef

    @cached_property
    def covariance(self) -> Floats:
        """Of `coef`."""
        return self.regression.sampling.covariance(self.maximum)

    @property
    def df(self) -> float:
        """The degrees of freedom of t for intervals and tests. Infinite where the normal distribution serves."""
        return self.regression.sampling.df(self.maximum.df)

    def predict(self, new: Regression) -> Floats | None:
        """The expected outcome in the rows of a regression with the same terms. None for a survival outcome."""
        return replace(new, used=self.regression.used).mean(self.coef) if isinstance(new, GlmRegression) else None
