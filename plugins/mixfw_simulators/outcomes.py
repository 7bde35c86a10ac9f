"""What is added to a simulator's columns: derived columns, clusters, and outcomes whose truth is known."""

from abc import abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.special import expit, ndtr

from mixfw.numerics.arrays import Floats
from mixfw.plugin import (
    OUTCOME_SCALE,
    Context,
    Expression,
    Family,
    InputError,
    Options,
    Request,
    Simulation,
    Truth,
    at_key,
    listing,
    spelling,
    suggestion,
    tidy,
)
from mixfw.plugin.columns import Columns, Values, count_rows, first_word, is_text, level_order
from mixfw.plugin.simulator import WantedOutcome
from mixfw_simulators.base import FEWEST_ROWS, PlottedSimulator, add_column
from mixfw_simulators.designs import (
    MatchedOptions,
    matched_sets,
    numbers_from,
    one_case_in_each,
    sampling_weights,
    stratum_of_rows,
    survival_times,
)

StatedSignal = str | dict[str, str]
"""One outcome's expression or, for a multinomial one, each level's."""

NAMELESS = ""
"""Holds the rows of a table whose columns are all derived."""

FAMILY_OF_OPTION = {
    "noise": "gaussian",
    "r2": "gaussian",
    "link": "binomial",
    "theta": "negative_binomial",
    "weibull_shape": "survival",
    "censored": "survival",
    "competing": "survival",
}

# NumPy draws no Poisson count much above exp(43), and a float holds whole numbers only up to exp(36).
LARGEST_LOG_COUNT = 30
LARGEST_LOG = 300


class ParsedSignal(NamedTuple):
    """One outcome's signal as expressions, with the table that they read."""

    table: Columns
    expressions: list[Expression]
    categories: list[str]
    """For a multinomial outcome, the level of each expression."""

    @classmethod
    def parse(cls, stated: StatedSignal, outcome: WantedOutcome, table: Columns) -> Self:
        """The signal as stated for this outcome. A multinomial outcome's levels are put in sorted order."""
        if outcome.family != "multinomial":
            if not isinstance(stated, str):
                raise InputError("a mapping of levels needs `family: multinomial`. State that, or one expression.")
            return cls(table, [Expression.parse(stated, list(table))], [])
        if isinstance(stated, str) or len(stated) < 2:
            raise InputError("for the family multinomial, map each of two or more levels to its own expression.")
        levels, expressions = sorted(stated, key=level_order), []
        for level in levels:
            with at_key(level):
                expressions.append(Expression.parse(stated[level], list(table)))
        return cls(table, expressions, levels)

    @property
    def columns(self) -> list[str]:
        """The columns that any of the expressions reads."""
        return list(dict.fromkeys(name for expression in self.expressions for name in expression.columns))

    def values(self) -> Floats:
        """The signal in the table's rows: over (row), or (row, category) for a multinomial outcome."""
        return self._joined([expression.values(self.table) for expression in self.expressions])

    def at(self, points: Columns) -> Floats:
        """The signal at other values of the columns. Functions such as std() keep their constants from the table."""
        return self._joined([expression.values_at(points, self.table) for expression in self.expressions])

    def _joined(self, parts: list[Values]) -> Floats:
        for text in filter(is_text, parts):
            raise InputError(f"it gives text, such as {first_word(text)!r}. Compare text with == to get a number.")
        return np.column_stack(parts) if self.categories else parts[0]


class ClusterOptions(Options):
    """Clusters of consecutive rows, each with a random intercept."""

    size: int = Field(ge=1)
    """Consecutive rows in each."""
    sd: float = Field(gt=0)
    """The standard deviation of their intercepts."""


class DrawnOutcome(NamedTuple):
    """One outcome's columns, in the rows whose linear predictor is known. `scale` and `response` are as in `Truth`."""

    columns: list[Values]
    scale: str
    response: Floats | None = None


class WithOutcomes(PlottedSimulator):
    """A simulator that adds derived columns, a design and outcomes to the table that `draw_columns` gives."""

    replaces_outcomes: ClassVar[bool] = False

    derive: dict[str, str] = Field(default={})
    """Columns to add or replace, in order. Their expressions may call normal(), uniform() and bernoulli(p)."""
    signal: str | dict[str, StatedSignal] | None = None
    """The linear predictor. A mapping gives one for each outcome of a list, or for each level of a multinomial."""
    noise: float = Field(default=1, ge=0)
    """A Gaussian outcome's standard deviation about its signal."""
    r2: float | None = Field(default=None, gt=0, lt=1)
    """In place of the noise: the share of a Gaussian outcome's variance that the signal explains."""
    link: Literal["logit", "probit"] = "logit"
    """For a binomial outcome."""
    theta: float = Field(default=1, gt=0)
    """A negative binomial outcome has the variance mu + mu^2 / theta."""
    weibull_shape: float = Field(default=1, ge=0.1)
    """The shape of survival times."""
    censored: float = Field(default=0.3, ge=0, lt=1)
    """The share of survival times that are censored."""
    competing: str | None = None
    """The log hazard of a competing event, as an expression. The event's column then holds 2 for it."""
    clusters: ClusterOptions | None = None
    """{size, sd}: adds a normal intercept for each cluster, and writes the column `data.cluster`."""
    strata: int | None = Field(default=None, ge=1)
    """So many strata of consecutive clusters, or rows, in the column `data.strata`."""
    sampled: str | None = None
    """Each row's chance of being sampled, as an expression that may read the outcome. It writes `data.weights`."""
    matched: MatchedOptions | None = None
    """{size, by}: writes sets to the column `data.matched`. A binomial outcome then has one case in each."""

    @abstractmethod
    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        """The table before any derived column, cluster or outcome is added."""

    def signals(self, request: Request) -> dict[str, StatedSignal]:
        """The option `signal`, by the name of each outcome that it is stated for."""
        given, names = self.signal, [outcome.name for outcome in request.outcomes]
        if given is None:
            return {}
        if isinstance(given, str):
            if len(names) > 1:
                message = f"`data.outcome` is a list, so map each of {listing(names)} to its own expression."
                raise InputError(message, "signal")
            return {names[0]: given}
        by_level = {level: text for level, text in given.items() if isinstance(text, str)}
        if len(names) == 1 and request.outcomes[0].family == "multinomial" and len(by_level) == len(given):
            return {names[0]: by_level}
        for name in given:
            if spelling(name, names) not in names:
                hint = f"{suggestion(name, names)} A mapping of levels needs `family: multinomial`."
                raise InputError(f"{name!r} is not under `data.outcome`. {hint}", "signal", name)
        return {spelling(name, names): stated for name, stated in given.items()}

    def unused(self, request: Request) -> dict[str, str]:
        signals = self.signals(request)
        families = {outcome.family for outcome in request.outcomes if outcome.name in signals}
        if not families:
            return dict.fromkeys([*FAMILY_OF_OPTION, "clusters"], "there is no `signal` to draw an outcome from")
        replaced = {"noise": "`r2` sets the noise"} if self.r2 else {}
        replaced |= {"link": "the case of each matched set is drawn by its odds"} if self.matched else {}
        return replaced | {
            option: f"it is for the family {family}, and `data.family` is {' or '.join(sorted(families))}"
            for option, family in FAMILY_OF_OPTION.items()
            if family not in families
        }

    def draw(self, request: Request, ctx: Context) -> Simulation:
        simulation = self.draw_columns(request, ctx)
        table = dict(simulation.table)
        if self.clusters:
            with at_key("clusters"):
                _write(table, request.cluster, np.arange(count_rows(table)) // self.clusters.size + 1, "cluster")
        if self.strata:
            with at_key("strata"):
                units = np.arange(count_rows(table)) // (self.clusters.size if self.clusters else 1) + 1
                _write(table, request.strata, stratum_of_rows(units, self.strata), "strata")
        sources: dict[str, set[str]] = defaultdict(set)
        for name, text in self.derive.items():
            with at_key("derive", name):
                if tidy(name) in (NAMELESS, simulation.by, self.clusters and request.cluster):
                    raise InputError("this name is empty, or that of the groups or the clusters. Choose another.")
                expression = Expression.parse(text, list(table), ctx.rng(f"derive {name}"))
                table[tidy(name)] = expression.values(table)
                sources[tidy(name)] = set(expression.columns).union(*(sources[used] for used in expression.columns))
        table.pop(NAMELESS, None)
        if self.matched:
            with at_key("matched"):
                _write(table, request.matched, matched_sets(self.matched, table), "matched")
        signals, before, truths = self.signals(request), dict(table), {}
        with at_key("competing"):
            competing = None if self.competing is None else numbers_from(self.competing, table)
        with at_key("signal"):
            for outcome in request.outcomes:
                self._make_room(outcome, table, outcome.name in signals, ctx)
                if outcome.name in signals:
                    with at_key(*([outcome.name] if len(request.outcomes) > 1 else [])):
                        signal = ParsedSignal.parse(signals[outcome.name], outcome, before)
                        truth = self._add_outcome(table, outcome, signal, competing, request, ctx)
                        indirect = {source for name in truth.active for source in sources[name]}
                        truths[outcome.name] = replace(truth, sources=sorted(indirect))
        if self.sampled:
            with at_key("sampled"):
                weights = sampling_weights(numbers_from(self.sampled, table), ctx.rng("sampled"))
                _write(table, request.weights, weights, "weights")
        # A column that was replaced follows neither its parameters nor the real table.
        replaced = list(map(tidy, self.derive))
        replaced += [name for outcome in request.outcomes if outcome.name in truths for name in outcome.columns]
        labels = {dim: replaced for dim in ("column", "column2") if dim in simulation.details.dims}
        real = simulation.real and {name: values for name, values in simulation.real.items() if name not in replaced}
        return Simulation(table, truths, simulation.details.drop_sel(labels, errors="ignore"), simulation.by, real)

    def gaussian(self, eta: Floats, noise: float | None, rng: np.random.Generator) -> DrawnOutcome:
        """A Gaussian outcome about `eta`. `noise` is the standard deviation that `r2` asks for, if it is stated."""
        response = rng.normal(eta, self.noise if noise is None else noise)
        return DrawnOutcome([response], OUTCOME_SCALE, response)

    def _make_room(self, outcome: WantedOutcome, table: dict[str, Values], has_signal: bool, ctx: Context) -> None:
        for name in outcome.columns:
            if not has_signal and spelling(name, list(table)) not in table:
                raise InputError(
                    f"the outcome {name} is not a column of the drawn table, and has no `signal`. "
                    f"Give it one, or name a column as the outcome. {suggestion(name, table)}"
                )
            if has_signal and name in table and self.replaces_outcomes and name not in self.derive:
                ctx.warn(f"The real {name} is replaced by the one drawn from `signal`.")
                del table[name]
            elif has_signal and name in table:
                raise InputError(
                    f"the outcome {name} is both a column of the drawn table and given a `signal`. "
                    "Remove it from the columns, or give the outcome another name."
                )

    def _add_outcome(
        self,
        table: dict[str, Values],
        outcome: WantedOutcome,
        signal: ParsedSignal,
        competing: Floats | None,
        request: Request,
        ctx: Context,
    ) -> Truth:
        rng = ctx.rng(f"outcome {outcome.name}")
        values = signal.values()
        eta = values + self._shift(signal, request, rng)
        known = ~np.isnan(eta.reshape(len(eta), -1).sum(axis=1))
        if outcome.event and competing is not None:
            known &= ~np.isnan(competing)
        if known.sum() < FEWEST_ROWS:
            raise InputError(f"it has a value on only {known.sum()} rows. Leave out the columns with the most gaps.")
        if outcome.family == "gaussian":
            drawn = self.gaussian(eta[known], self._noise_for_r2(values[known]), rng)
        elif outcome.family == "survival":
            entry = self._entry(table, outcome, eta, ctx)[known]
            drawn = self._survival(
                outcome.family, eta[known], entry, None if competing is None else competing[known], rng
            )
        elif outcome.family == "binomial" and self.matched and request.matched:
            drawn = DrawnOutcome(
                [one_case_in_each(table[request.matched][known], eta[known], rng)], outcome.family.scale
            )
        else:
            drawn = self._drawn(outcome.family, eta[known], signal.categories, rng)
        for name, column in zip(outcome.columns, drawn.columns, strict=True):
            add_column(table, name, _with_gaps(column, known), "the outcome")
        response = None if drawn.response is None else _with_gaps(drawn.response, known)
        return Truth(signal.columns, drawn.scale, signal.at, response=response, categories=signal.categories)

    def _shift(self, signal: ParsedSignal, request: Request, rng: np.random.Generator) -> Floats:
        """The offset and the clusters' intercepts. Among categories, they move each against the first."""
        table = signal.table
        shift = np.zeros((count_rows(table), max(len(signal.categories), 1)))
        moved = shift[:, 1:] if signal.categories else shift
        if request.offset:
            offset = table.get(spelling(request.offset, list(table)))
            if offset is None or is_text(offset):
                raise InputError(
                    f"`data.offset` is added to the signal, but the drawn table has no numeric column "
                    f"{request.offset!r}. Add it under `derive`."
                )
            moved += offset[:, None]
        if self.clusters and request.cluster:
            cluster = table[request.cluster]
            moved += rng.normal(0, self.clusters.sd, (cluster[-1], moved.shape[1]))[cluster - 1]
        return shift if signal.categories else shift[:, 0]

    def _entry(self, table: dict[str, Values], outcome: WantedOutcome, eta: Floats, ctx: Context) -> Floats:
        """The times of entry. Where the table has none, they are drawn evenly from 0 to a typical time of the event."""
        if outcome.entry is None:
            return np.zeros(len(eta))
        if (name := spelling(outcome.entry, list(table))) not in table:
            typical = np.exp(np.clip(-np.nanmean(eta) / self.weibull_shape, -LARGEST_LOG, LARGEST_LOG))
            table[name] = ctx.rng(f"entry {name}").uniform(0, typical, len(eta))
        if is_text(table[name]) or not (table[name] >= 0).all():
            raise InputError(f"the times of entry in {name} must all be numbers from 0. Change them under `derive`.")
        return table[name]

    def _survival(
        self, family: Family, eta: Floats, entry: Floats, competing: Floats | None, rng: np.random.Generator
    ) -> DrawnOutcome:
        for hazard in (eta, eta if competing is None else competing):
            refuse_beyond(np.abs(hazard), LARGEST_LOG * min(self.weibull_shape, 1), "a hazard ratio")
        times, status = survival_times(eta, self.weibull_shape, self.censored, rng, entry, competing)
        return DrawnOutcome([times, status], family.scale)

    def _drawn(self, family: Family, eta: Floats, categories: list[str], rng: np.random.Generator) -> DrawnOutcome:
        """A binary, count or multinomial outcome of independent rows, given its linear predictor."""
        match family:
            case "binomial":
                inverse_link, scale = (ndtr, "probit") if self.link == "probit" else (expit, family.scale)
                return DrawnOutcome([(rng.random(len(eta)) < inverse_link(eta)).astype(np.int8)], scale)
            case "poisson" | "negative_binomial":
                refuse_beyond(eta, LARGEST_LOG_COUNT, "a mean count")
                mean = np.exp(eta) if family == "poisson" else rng.gamma(self.theta, np.exp(eta) / self.theta)
                return DrawnOutcome([rng.poisson(mean)], family.scale)
            case "multinomial":
                chosen = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)  # Gumbel noise gives the softmax
                return DrawnOutcome([np.array(categories)[chosen]], family.scale)
        raise InputError(f"{self.use} cannot draw the family {family}. State another under `data.family`.")

    def _noise_for_r2(self, signal: Floats) -> float | None:
        if self.r2 is None:
            return None
        if np.ptp(signal) == 0:
            raise InputError("it is constant, so no noise gives it an `r2`. State the noise in its place.")
        return float(signal.std(ddof=1) * np.sqrt(1 / self.r2 - 1))


def refuse_beyond(eta: Floats, largest: float, logged: str) -> None:
    """Refuse a linear predictor above `largest`. `logged` says what it is the logarithm of, for the message."""
    if eta.max() > largest:
        raise InputError(
            f"it is the logarithm of {logged}, and reaches {eta.max():.3g} in size, which is too large to draw from. "
            "Scale its columns, as with std()."
        )


def _write(table: dict[str, Values], name: str | None, values: Values, key: str) -> None:
    """Add the column that the `key` of `data` names."""
    if name is None:
        raise InputError(f"name the column that they are to be written to, under `data.{key}`.")
    add_column(table, name, values, f"`data.{key}`")


def _with_gaps(values: Values, known: Values) -> Values:
    if known.all():
        return values
    whole = np.full(len(known), "", values.dtype) if is_text(values) else np.full(len(known), np.nan)
    whole[known] = values
    return whole
