"""The simulators `normal` and `gamma`, which join their columns by a Gaussian copula."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, model_validator
from scipy.special import gammainccinv, gammaincinv, ndtr

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.moments import Moments, spearman
from mixfw.plugin import Context, File, InputError, Names, Options, Request, Simulation, at_key, tidy, variable
from mixfw.plugin.columns import Values, as_text, gaps, parse_number
from mixfw.plugin.options import FileOrPath
from mixfw.plugin.simulator import WHOLE_TABLE
from mixfw_simulators.base import DEFAULT_ROWS, Rows, add_column, numbered
from mixfw_simulators.outcomes import NAMELESS, WithOutcomes
from mixfw_simulators.real_tables import Sample, real_columns, samples_by_group

SMALLEST_EIGENVALUE = 1e-6
SMALLEST_PIVOT = 1e-6
MOST_ASYMMETRY = 1e-12

Coefficient = Annotated[float, Field(ge=-1, le=1)]

MOST_COLUMNS = 5000
DEPENDENCE_OPTIONS = ("correlation", "spearman")

Numbers = float | list[float]
Positives = PositiveFloat | list[PositiveFloat]


class Ar1(Options):
    ar1: Coefficient
    """Columns k apart correlate by this to the power k."""


Dependence = Coefficient | Ar1 | list[list[Coefficient]]


def stated_matrix(stated: Dependence, size: int) -> Floats:
    apart = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    if isinstance(stated, Ar1):
        return stated.ar1**apart
    if not isinstance(stated, list):
        return np.where(apart == 0, 1.0, stated)
    if len(stated) != size or any(len(row) != size for row in stated):
        raise InputError(f"there are {size} columns, so the matrix needs {size} rows of {size} numbers.")
    matrix = np.array(stated, dtype=float)
    if (np.diag(matrix) != 1).any():
        raise InputError("the matrix needs 1 all along its diagonal. State correlations, not covariances.")
    for row, column in np.argwhere(np.abs(matrix - matrix.T) > MOST_ASYMMETRY):
        raise InputError(
            f"the matrix is not symmetric: row {row + 1} has {matrix[row, column]:g} in column {column + 1}, "
            f"and row {column + 1} has {matrix[column, row]:g} in column {row + 1}. Make them equal."
        )
    return matrix


def from_spearman(spearman: Floats) -> Floats:
    return 2 * np.sin(np.pi * spearman / 6)


def to_spearman(correlation: Floats) -> Floats:
    return 6 / np.pi * np.arcsin(correlation / 2)


def root(correlation: Floats) -> Floats | None:
    """The Cholesky factor, or None for a matrix that is not positive definite beyond rounding."""
    try:
        factor = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return factor if np.diag(factor).min() > SMALLEST_PIVOT else None


def repaired(correlation: Floats) -> Floats:
    eigenvalues, vectors = np.linalg.eigh(correlation)
    raised = (vectors * np.maximum(eigenvalues, SMALLEST_EIGENVALUE)) @ vectors.T
    sd = np.sqrt(np.diag(raised))
    return raised / np.outer(sd, sd)


@dataclass(frozen=True)
class Marginals:
    """One value for each column, NaN where the law has no such parameter."""

    mean: Floats
    sd: Floats
    skewness: Floats
    shape: Floats
    rate: Floats


@dataclass(frozen=True)
class Group:
    rows: int
    marginals: Marginals
    spearman: Floats
    root: Floats
    """The Cholesky factor of the normal scores' correlation."""


class GroupOptions(Options):
    rows: Rows | None = None
    """The group's rows. Default, here as below: that of the top level."""
    correlation: Dependence | None = None
    """The correlation of its normal scores."""
    spearman: Dependence | None = None
    """In place of `correlation`: its rank correlation."""

    @model_validator(mode="after")
    def _one_dependence(self) -> Self:
        if self.correlation is not None and self.spearman is not None:
            raise ValueError("state `correlation` or `spearman`, not both.")
        return self


class Copula(WithOutcomes):
    parameters: ClassVar[tuple[str, str]]
    """The options that state each column's law."""

    rows: Rows | None = None
    """Rows in each stated group (default 500), or in all the groups of `like` together (default: as it has)."""
    columns: Annotated[int, Field(ge=1, le=MOST_COLUMNS)] | Names | None = None
    """Names, or a count for z1, z2, ... With `like`, names, globs or ranges (default: all that hold numbers)."""
    like: FileOrPath | None = None
    """A real table to estimate the parameters from."""
    by: str | None = None
    """The column of the groups' labels."""
    correlation: Dependence = 0.0
    """Of the normal scores: one number for all pairs, {ar1: rho}, or a matrix."""
    spearman: Dependence | None = None
    """In place of `correlation`: the rank correlation that the table should have."""

    @abstractmethod
    def stated_groups(self) -> Mapping[str, GroupOptions]: ...

    @abstractmethod
    def stated_marginals(self, first: Floats, second: Floats, /) -> Marginals:
        """From the values of `parameters`."""

    @abstractmethod
    def estimated_marginals(self, sample: Sample, moments: Moments) -> Marginals: ...

    @abstractmethod
    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        """The values (row, column) at these standard normal scores."""

    def inputs(self) -> dict[str, File]:
        return {"like": self.like} if self.like else {}

    def unused(self, request: Request) -> dict[str, str]:
        unused = super().unused(request)
        if self.like:
            stated = (*self.parameters, *DEPENDENCE_OPTIONS, "groups")
            return unused | dict.fromkeys(stated, "the parameters are estimated from `like`")
        if self.spearman is not None:
            unused["correlation"] = "`spearman` states the dependence"
        if not self.stated_groups():
            unused["by"] = "there are no `groups`, and no `like` to take them from"
        return unused

    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        real = None
        if self.like:
            names, by, real = real_columns(request.files["like"], self.columns, self.by)
            groups = self._estimated(samples_by_group(real, names, by, request.files["like"].source, ctx), ctx)
        else:
            names, by = self._names(), self.by and tidy(self.by)
            groups = self._stated(len(names))
        blocks = []
        for label, group in groups.items():
            scores = ctx.rng(f"group {label}").standard_normal((group.rows, len(names))) @ group.root.T
            blocks.append(self.from_scores(scores, group.marginals))
        table = dict(zip(names, np.concatenate(blocks).T.copy(), strict=True))
        if by:
            with at_key("by"):
                labels = np.repeat(_typed(list(groups)), [group.rows for group in groups.values()])
                add_column(table, by, labels, "`by`")
        return Simulation(table, details=_parameters(groups, names), by=by, real=real)

    def _names(self) -> list[str]:
        if not self.columns and self.derive:
            return [NAMELESS]
        if not self.columns:
            raise InputError("state the columns to draw, as names or a count, or a table to be `like`.", "columns")
        names = numbered("z", self.columns) if isinstance(self.columns, int) else list(map(tidy, self.columns))
        for index, name in enumerate(names):
            if not name or name in names[:index]:
                raise InputError(f"the name {name!r} is empty or stands twice. Give each its own.", "columns", index)
        return names

    def _stated(self, size: int) -> dict[str, Group]:
        if self.stated_groups() and not self.by:
            raise InputError("name the column for the groups' labels, under `by`.", "groups")
        groups = self.stated_groups() or {WHOLE_TABLE: GroupOptions()}
        labels = _typed(list(groups)).tolist()
        if len(set(labels)) < len(labels) or "" in labels:
            raise InputError("a label is empty, or two stand for the same. Give each group its own.", "groups")
        return {tidy(label): self._stated_group(label, own, size) for label, own in groups.items()}

    def _stated_group(self, label: str, own: GroupOptions, size: int) -> Group:
        def setting(*options: str) -> tuple[Any, tuple[str, ...]]:
            """The first of the options that the group states, or else the top level, with its place in the spec."""
            return next(
                (value, (*place, option))
                for holder, place in ((own, ("groups", label)), (self, ()))
                for option in options
                if (value := getattr(holder, option, None)) is not None
            )

        per_column = []
        for value, key in map(setting, self.parameters):
            if isinstance(value, list) and len(value) != size:
                raise InputError(f"it lists {len(value)} values for {size} columns. Give one, or one for each.", *key)
            per_column.append(np.full(size, value, dtype=float))
        value, key = setting("spearman", "correlation")
        with at_key(*key):
            matrix = stated_matrix(value, size)
            correlation = from_spearman(matrix) if key[-1] == "spearman" else matrix
            if (factor := root(correlation)) is None:
                raise InputError(
                    "no columns can have these correlations: the matrix is not positive definite. Weaken them."
                )
        ranks = matrix if key[-1] == "spearman" else to_spearman(matrix)
        return Group(own.rows or self.rows or DEFAULT_ROWS, self.stated_marginals(*per_column), ranks, factor)

    def _estimated(self, samples: Mapping[str, Sample], ctx: Context) -> dict[str, Group]:
        groups = {label: self._estimated_group(sample, ctx) for label, sample in samples.items()}
        if self.rows is None:
            return groups
        shares = largest_remainders(self.rows, np.array([group.rows for group in groups.values()]))
        for label, rows in zip(groups, shares.tolist(), strict=True):
            if rows == 0:
                ctx.warn(f"The group {label} is too small for a share of {self.rows} rows, and gets none.")
            groups[label] = replace(groups[label], rows=rows)
        return groups

    def _estimated_group(self, sample: Sample, ctx: Context) -> Group:
        names, columns = list(sample.columns), list(sample.columns.values())
        marginals, ranks = self.estimated_marginals(sample, Moments.of(columns)), spearman(columns)
        for first, second in np.argwhere(np.isnan(ranks)):
            raise InputError(
                f"{names[first]} and {names[second]} share too few rows that vary {sample.place} to have a "
                "correlation. Leave one of them out.",
                "columns",
            )
        correlation = from_spearman(ranks)
        if (factor := root(correlation)) is None:
            mended = repaired(correlation)
            factor = np.linalg.cholesky(mended)
            ctx.warn(
                f"The correlations estimated {sample.place} are not positive definite. They were repaired, "
                f"which changed none by more than {np.abs(mended - correlation).max():.2g}."
            )
        return Group(len(columns[0]), marginals, ranks, factor)


def largest_remainders(total: int, sizes: Ints) -> Ints:
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares


def _typed(labels: list[str]) -> Values:
    """Labels that are all plain numbers make a numeric column, as they would in a file."""
    text = np.array(list(map(tidy, labels)))
    numbers = np.array([parse_number(label) for label in text.tolist()])
    return numbers if np.isfinite(numbers).all() and np.array_equal(as_text(numbers), text) else text


def _parameters(groups: Mapping[str, Group], names: list[str]) -> xr.Dataset:
    marginals = [asdict(group.marginals) for group in groups.values()]
    variables = {
        name: variable(("group", "column"), [own[name] for own in marginals], f"{name}, stated or estimated")
        for name in marginals[0]
    }
    variables["spearman"] = variable(
        ("group", "column", "column2"),
        [group.spearman for group in groups.values()],
        "rank correlation, stated or estimated",
    )
    return xr.Dataset(variables, {"group": list(groups), "column": names, "column2": names})


class NormalGroup(GroupOptions):
    mean: Numbers | None = None
    """Its columns' means."""
    sd: Positives | None = None
    """Their standard deviations."""


class Normal(Copula):
    """Correlated normal columns, stated or estimated from a table, by group."""

    use = "normal"
    parameters = ("mean", "sd")

    mean: Numbers = 0.0
    """The mean: a number, or one for each column."""
    sd: Positives = 1.0
    """The standard deviation: a number, or one for each column."""
    groups: dict[str, NormalGroup] = Field(default={})
    """For each label, any of `rows`, `mean`, `sd`, `correlation` and `spearman`, in place of the top level's."""

    def stated_groups(self) -> Mapping[str, GroupOptions]:
        return self.groups

    def stated_marginals(self, mean: Floats, sd: Floats) -> Marginals:
        return Marginals(mean, sd, np.zeros_like(sd), shape=np.full_like(sd, np.nan), rate=np.full_like(sd, np.nan))

    def estimated_marginals(self, sample: Sample, moments: Moments) -> Marginals:
        return replace(self.stated_marginals(moments.mean, moments.sd), skewness=moments.skewness)

    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        return marginals.mean + marginals.sd * scores


class GammaGroup(GroupOptions):
    shape: Positives | None = None
    """Its columns' shapes."""
    rate: Positives | None = None
    """Their rates."""


class Gamma(Copula):
    """Correlated, skewed Gamma columns, stated or estimated from a table, by group."""

    use = "gamma"
    parameters = ("shape", "rate")

    shape: Positives = 1.0
    """The shape: a number, or one for each column."""
    rate: Positives = 1.0
    """The rate: a number, or one for each column."""
    groups: dict[str, GammaGroup] = Field(default={})
    """For each label, any of `rows`, `shape`, `rate`, `correlation` and `spearman`, in place of the top level's."""
    estimator: Literal["mom", "gmle"] = "mom"
    """With `like`: the method of moments, or the closed-form likelihood estimate, which needs values above 0."""

    def stated_groups(self) -> Mapping[str, GroupOptions]:
        return self.groups

    def unused(self, request: Request) -> dict[str, str]:
        return super().unused(request) | ({} if self.like else {"estimator": "there is no `like` to estimate from"})

    def stated_marginals(self, shape: Floats, rate: Floats) -> Marginals:
        return Marginals(shape / rate, np.sqrt(shape) / rate, 2 / np.sqrt(shape), shape, rate)

    def estimated_marginals(self, sample: Sample, moments: Moments) -> Marginals:
        present = {name: values[~gaps(values)] for name, values in sample.columns.items()}
        for name, values in present.items():
            if values.min() < 0:
                raise InputError(
                    f"a gamma law has no negative values, but {name} holds {values.min():g} {sample.place}. "
                    "Leave the column out, or use `normal` or `resample`.",
                    "columns",
                )
            if self.estimator == "gmle" and (zeros := np.sum(values == 0)):
                raise InputError(
                    f"gmle takes logarithms, but {name} is 0 on {zeros} of the rows {sample.place}. "
                    "Replace the zeros, or use `mom`.",
                    "estimator",
                )
        if self.estimator == "gmle":
            scale = np.array([np.mean((x - x.mean()) * np.log(x / x.mean())) for x in present.values()])
        else:
            scale = moments.sd**2 / moments.mean
        return Marginals(moments.mean, moments.sd, moments.skewness, moments.mean / scale, 1 / scale)

    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        shape, tail, upper = np.broadcast_to(marginals.shape, scores.shape), ndtr(-np.abs(scores)), scores > 0
        values = np.empty_like(scores)
        values[upper] = gammainccinv(shape[upper], tail[upper])  # 1 - tail would round to 1, whose quantile is infinite
        values[~upper] = gammaincinv(shape[~upper], tail[~upper])
        return values / marginals.rate
