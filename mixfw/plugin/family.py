"""The kinds of outcome. A family owns its outcome's coding and checks, its regression, its scale and its words."""

from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

import numpy as np

from mixfw.base.errors import InputError
from mixfw.base.wording import listing
from mixfw.numerics import distributions
from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.designs import Design
from mixfw.numerics.distributions import Distribution
from mixfw.numerics.regression import CoxRegression, GlmRegression, MatchedRegression, Regression
from mixfw.plugin.blocks import Column

OUTCOME_SCALE = "outcome"
"""The scale of an effect that is in the outcome's own units."""
MOST_CATEGORIES = 50


class RegressionData(Protocol):
    """What a family reads of a `Problem` to build its regression."""

    @property
    def outcome(self) -> Column:
        """The outcome, or a survival time."""

    @property
    def event(self) -> Column | None:
        """A survival outcome's event."""

    @property
    def entry(self) -> Column | None:
        """A survival outcome's time of entry."""

    @property
    def design(self) -> Floats:
        """The intercept and the covariates."""

    @property
    def terms(self) -> list[str]:
        """The names of the columns of `design`."""

    @property
    def sampling(self) -> Design:
        """The sampling design."""


class Family(str):
    """A continuous outcome under a linear regression. Other families override what differs.

    A family is equal to the name that a spec calls it by, as in `problem.family == "binomial"`.
    """

    outcome_kind: ClassVar[str] = "continuous"
    """As it follows "We modelled the outcome as"."""
    model_name: ClassVar[str] = "linear regression"
    scale: ClassVar[str] = OUTCOME_SCALE
    """The scale of an effect. Effects share a figure only if they name the same one."""
    linked_outcome: ClassVar[str] = "the outcome"
    """What a linear predictor describes."""
    quantity: ClassVar[str] = "{outcome}"
    """What rises with a positive effect. It may name the `outcome`, its `event` or its `reference` category."""
    has_levels: ClassVar[bool] = False
    """Whether the outcome is coded as a factor."""
    has_event: ClassVar[bool] = False
    """Whether one level, of the outcome or of its second column, is the event."""
    has_time: ClassVar[bool] = False
    """Whether the outcome is two columns, a time and an event. Its regression then has no intercept."""
    is_count: ClassVar[bool] = False
    predictable: ClassVar[bool] = True
    """Whether each row has one expected value, which `validate` can compare with the observed one."""
    takes_offset: ClassVar[bool] = True
    assumes_variance: ClassVar[bool] = True
    """Whether the model's variance is an assumption, which `variance: robust` does without."""
    matched_model: ClassVar[str | None] = "linear regression with an intercept for each matched set"
    """Its regression within matched sets, if it has one."""

    def code(self, outcome: Column, event: Column | None) -> tuple[Column, Column | None]:
        """The outcome and any event column as methods are given them. Refuses values that the family cannot have."""
        if outcome.levels is not None:
            raise InputError(
                f"the family {self} needs numbers, but {outcome.name} has the levels {listing(outcome.levels)}. "
                "For categories, state `family: multinomial`, or give a list of 0/1 outcomes."
            )
        return outcome, event

    def categories(self, outcome: Column) -> tuple[str, ...]:
        """The outcome's levels that have a linear predictor each. Empty where there is a single predictor."""
        return ()

    def distribution(self, outcome: Column) -> Distribution:
        """The likelihood of one row, with its derivatives."""
        return distributions.Gaussian()

    def regression(self, problem: RegressionData, offset: Floats, sets: Ints | None) -> Regression:
        """The family's usual regression on the covariates, within any matched `sets`."""
        outcome, design, terms = problem.outcome, problem.design, problem.terms
        distribution, categories = self.distribution(outcome), self.categories(outcome)
        if sets is None:
            return GlmRegression(outcome.values, design, terms, offset, problem.sampling, distribution, categories)
        return MatchedRegression(
            outcome.values, design[:, 1:], terms[1:], offset, problem.sampling, distribution, sets=sets
        )

    def count_events(self, outcome: Column, event: Column | None) -> float:
        """The number that limits how many coefficients can be estimated well. Infinite if only the rows do."""
        return np.inf

    def remedy(self, fitted: Collection[str]) -> str:
        """What else a user can do with a method that fits only the families `fitted`."""
        return "state another `family` under `data`"

    def _refuse_negative(self, outcome: Column) -> None:
        if (lowest := outcome.values.min()) < 0:
            raise InputError(f"the family {self} has no negative values, but {outcome.name} holds {lowest:g}.")


class Categorical(Family):
    """Unordered categories, each compared with the first."""

    outcome_kind = "categorical"
    model_name = "multinomial logistic regression"
    scale = "log odds ratio"
    linked_outcome = "the log odds"
    quantity = "the odds against {reference}"
    has_levels, predictable, takes_offset, assumes_variance = True, False, False, False
    matched_model: ClassVar[str | None] = None

    def code(self, outcome: Column, event: Column | None) -> tuple[Column, Column | None]:
        if len((factor := outcome.as_factor()).levels or ()) > MOST_CATEGORIES:
            raise InputError(
                f"{outcome.name} has {len(factor.levels or ()):,} different values, and the family {self} takes up to "
                f"{MOST_CATEGORIES}. State another `family`, or merge the rare ones with `derive`."
            )
        return factor, event

    def categories(self, outcome: Column) -> tuple[str, ...]:
        return (outcome.levels or ())[1:]

    def distribution(self, outcome: Column) -> Distribution:
        return distributions.Multinomial(len(outcome.levels or ()))

    def count_events(self, outcome: Column, event: Column | None) -> float:
        return float(np.bincount(outcome.values.astype(int)).min())

    def remedy(self, fitted: Collection[str]) -> str:
        return "give a list of 0/1 outcomes" if "binomial" in fitted else super().remedy(fitted)


class Binary(Categorical):
    """Two values, coded 0 and 1. The later one is the event."""

    outcome_kind = "binary"
    model_name, matched_model = "logistic regression", "conditional logistic regression"
    quantity = "the chance of {event}"
    has_event = predictable = takes_offset = True

    def code(self, outcome: Column, event: Column | None) -> tuple[Column, Column | None]:
        if (count := len(np.unique(outcome.values))) > 2:
            raise InputError(
                f"the family {self} needs two values, but {outcome.name} has {count}. Name the event under `events`."
            )
        return super().code(outcome, event)

    def categories(self, outcome: Column) -> tuple[str, ...]:
        return ()

    def distribution(self, outcome: Column) -> Distribution:
        return distributions.Binomial()

    def remedy(self, fitted: Collection[str]) -> str:
        as_numbers = "state `family: gaussian` under `data` to fit its two values as numbers"
        return as_numbers if "gaussian" in fitted else super().remedy(fitted)


class Counts(Family):
    """Counts whose variance equals their mean."""

    outcome_kind = "a count"
    model_name = "Poisson regression"
    matched_model: ClassVar[str | None] = "Poisson regression with an intercept for each matched set"
    scale = "log rate ratio"
    linked_outcome = "the log rate"
    is_count = True

    def code(self, outcome: Column, event: Column | None) -> tuple[Column, Column | None]:
        self._refuse_negative(super().code(outcome, event)[0])
        if (fractions := outcome.values[outcome.values % 1 != 0]).size:
            raise InputError(
                f"the family {self} needs counts, but {outcome.name} holds {fractions.min():g}. "
                "For a rate, give the count as the outcome and the log of its denominator as `offset`."
            )
        return outcome, event

    def distribution(self, outcome: Column) -> Distribution:
        return distributions.Poisson()

    def count_events(self, outcome: Column, event: Column | None) -> float:
        return float(outcome.values.sum())


class OverdispersedCounts(Counts):
    """Counts whose variance may exceed their mean."""

    outcome_kind = "an overdispersed count"
    model_name, matched_model = "negative binomial regression", None

    def distribution(self, outcome: Column) -> Distribution:
        return distributions.NegativeBinomial()


class Survival(Family):
    """A time of follow-up, beside a column that is 1 where it ended in the event."""

    outcome_kind = "a time to an event"
    model_name = "Cox regression with Efron's rule for ties"
    scale = "log hazard ratio"
    linked_outcome = "the log hazard"
    quantity = "the hazard of {event}"
    matched_model = f"{model_name} and a baseline hazard for each matched set"
    has_event, has_time, predictable, assumes_variance = True, True, False, False

    def code(self, outcome: Column, event: Column | None) -> tuple[Column, Column | None]:
        self._refuse_negative(super().code(outcome, event)[0])
        assert event
        happened = event.values == (len(event.levels) - 1 if event.levels else 1)
        if not happened.any():
            raise InputError(f"{event.name} shows no event in the rows used, so there is nothing to explain.")
        return outcome, Column(event.name, happened.astype(float))

    def regression(self, problem: RegressionData, offset: Floats, sets: Ints | None) -> Regression:
        assert problem.event
        time, event, entry = (
            problem.outcome.values,
            problem.event.values,
            problem.entry.values if problem.entry else None,
        )
        return CoxRegression(
            time, problem.design[:, 1:], problem.terms[1:], offset, problem.sampling, event, entry, sets=sets
        )

    def count_events(self, outcome: Column, event: Column | None) -> float:
        return float(event.values.sum()) if event else 0


FAMILIES: dict[str, Family] = {
    str(family): family
    for family in (
        Family("gaussian"),
        Binary("binomial"),
        Counts("poisson"),
        OverdispersedCounts("negative_binomial"),
        Categorical("multinomial"),
        Survival("survival"),
    )
}
"""Every family, by the name that a spec calls it."""
LINK_SCALES = {name: family.scale for name, family in FAMILIES.items()}
"""The scale of an effect under each family's usual link, by the family's name."""

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[tuple(FAMILIES)]


def family_for(stated: str | None, has_event: bool, n_values: int | None = None) -> Family:
    """The family stated, or else survival for a time and an event, binomial for two values, and gaussian."""
    return FAMILIES[stated or ("survival" if has_event else "binomial" if n_values == 2 else "gaussian")]


def ratio_name(scale: str) -> str | None:
    """`odds ratio` for the scale `log odds ratio`, and so on. None for a scale that is no logarithm of a ratio."""
    return scale.removeprefix("log ") if scale.startswith("log ") and "ratio" in scale.split() else None
