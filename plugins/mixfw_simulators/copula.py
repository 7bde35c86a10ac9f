"""The simulators `normal` and `gamma`, which join their columns by a Gaussian copula."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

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
from mixfw_simulators.base import DEFAULT_ROWS, RowCount, add_column, numbered
from mixfw_simulators.outcomes import NAMELESS, WithOutcomes
from mixfw_simulators.real_tables import RealGroup, real_columns, real_groups

SMALLEST_EIGENVALUE = 1e-6
SMALLEST_PIVOT = 1e-6
MOST_ASYMMETRY = 1e-12
MOST_COLUMNS = 5000

Coefficient = Annotated[float, Field(ge=-1, le=1)]
Numbers = float | list[float]
Positives = PositiveFloat | list[PositiveFloat]


class Ar1(Options):
    """Correlations that fade with the distance between two columns."""

    ar1: Coefficient
    """Columns k apart correlate by this to the power k."""


Dependence = Coefficient | Ar1 | list[list[Coefficient]]


def stated_matrix(stated: Dependence, size: int) -> Floats:
    """The matrix of `size` columns that a spec states by one number, by `ar1` or in full."""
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
    """The correlation of normal scores that gives the rank correlation s: 2 sin(πs / 6)."""
    return 2 * np.sin(np.pi * spearman / 6)


def cholesky_factor(correlation: Floats) -> Floats | None:
    """The Cholesky factor, or None for a matrix that is not positive definite beyond rounding."""
    try:
        factor = np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        return None
    return factor if np.diag(factor).min() > SMALLEST_PIVOT else None


def repaired(correlation: Floats) -> Floats:
    """A positive definite correlation matrix, made by raising the small eigenvalues and rescaling the diagonal to 1."""
    eigenvalues, vectors = np.linalg.eigh(correlation)
    raised = (vectors * np.maximum(eigenvalues, SMALLEST_EIGENVALUE)) @ vectors.T
    sd = np.sqrt(np.diag(raised))
    return raised / np.outer(sd, sd)


class Marginals(NamedTuple):
    """The parameters of each column's distribution. NaN where the distribution has no such parameter."""

    mean: Floats
    sd: Floats
    skewness: Floats
    shape: Floats
    rate: Floats


class CopulaGroup(NamedTuple):
    """All that it takes to draw one group's rows."""

    rows: int
    marginals: Marginals
    spearman: Floats
    root: Floats
    """The Cholesky factor of the normal scores' correlation."""


class GroupOptions(Options):
    """What one group may state in place of the top level's options."""

    rows: RowCount | None = None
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
    """Draws correlated normal scores for each group, which a subclass turns into values of its distribution."""

    parameters: ClassVar[tuple[str, str]]
    """The two options that state each column's distribution."""

    rows: RowCount | None = None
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
    groups: Mapping[str, GroupOptions] = Field(default={})

    @abstractmethod
    def stated_marginals(self, first: Floats, second: Floats, /) -> Marginals:
        """The distributions, from each column's values of the two `parameters`."""

    @abstractmethod
    def estimated_marginals(self, sample: RealGroup, moments: Moments) -> Marginals:
        """The distributions, estimated from one group of a real table and its columns' moments."""

    @abstractmethod
    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        """The values (row, column) at these standard normal scores."""

    def inputs(self) -> dict[str, File]:
        return {"like": self.like} if self.like else {}

    def unused(self, request: Request) -> dict[str, str]:
        unused = super().unused(request)
        if self.like:
            stated = (*self.parameters, "correlation", "spearman", "groups")
            return unused | dict.fromkeys(stated, "the parameters are estimated from `like`")
        if self.spearman is not None:
            unused["correlation"] = "`spearman` states the dependence"
        if not self.groups:
            unused["by"] = "there are no `groups`, and no `like` to take them from"
        return unused

    def draw_columns(self, request: Request, ctx: Context) -> Simulation:
        """The groups' rows one after another, with the parameters as details."""
        real = None
        if self.like:
            names, by, real = real_columns(request.files["like"], self.columns, self.by)
            groups = self._estimated(real_groups(real, names, by, request.files["like"].source, ctx), ctx)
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

    def _stated(self, size: int) -> dict[str, CopulaGroup]:
        if self.groups and not self.by:
            raise InputError("name the column for the groups' labels, under `by`.", "groups")
        groups = self.groups or {WHOLE_TABLE: GroupOptions()}
        labels = _typed(list(groups)).tolist()
        if len(set(labels)) < len(labels) or "" in labels:
            raise InputError("a label is empty, or two stand for the same. Give each group its own.", "groups")
        return {tidy(label): self._stated_group(label, own, size) for label, own in groups.items()}

    def _stated_group(self, label: str, own: GroupOptions, size: int) -> CopulaGroup:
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
            if (factor := cholesky_factor(correlation)) is None:
                raise InputError(
                    "no columns can have these correlations: the matrix is not positive definite. Weaken them."
                )
        ranks = matrix if key[-1] == "spearman" else 6 / np.pi * np.arcsin(matrix / 2)  # the inverse of from_spearman
        return CopulaGroup(own.rows or self.rows or DEFAULT_ROWS, self.stated_marginals(*per_column), ranks, factor)

    def _estimated(self, samples: Mapping[str, RealGroup], ctx: Context) -> dict[str, CopulaGroup]:
        groups = {label: self._estimated_group(sample, ctx) for label, sample in samples.items()}
        if self.rows is None:
            return groups
        shares = largest_remainders(self.rows, np.array([group.rows for group in groups.values()]))
        for label, rows in zip(groups, shares.tolist(), strict=True):
            if rows == 0:
                ctx.warn(f"The group {label} is too small for a share of {self.rows} rows, and gets none.")
            groups[label] = groups[label]._replace(rows=rows)
        return groups

    def _estimated_group(self, sample: RealGroup, ctx: Context) -> CopulaGroup:
        names, columns = list(sample.columns), list(sample.columns.values())
        marginals, ranks = self.estimated_marginals(sample, Moments.of(columns)), spearman(columns)
        for first, second in np.argwhere(np.isnan(ranks)):
            raise InputError(
                f"{names[first]} and {names[second]} share too few rows that vary {sample.place} to have a "
                "correlation. Leave one of them out.",
                "columns",
            )
        correlation = from_spearman(ranks)
        if (factor := cholesky_factor(correlation)) is None:
            mended = repaired(correlation)
            factor = np.linalg.cholesky(mended)
            ctx.warn(
                f"The correlations estimated {sample.place} are not positive definite. They were repaired, "
                f"which changed none by more than {np.abs(mended - correlation).max():.2g}."
            )
        return CopulaGroup(len(columns[0]), marginals, ranks, factor)


def largest_remainders(total: int, sizes: Ints) -> Ints:
    """Whole numbers in proportion to `sizes` that sum to `total`. The largest remainders are rounded up."""
    shares, remainders = np.divmod(total * sizes, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares


def _typed(labels: list[str]) -> Values:
    """Labels that are all plain numbers make a numeric column, as they would in a file."""
    text = np.array(list(map(tidy, labels)))
    numbers = np.array([parse_number(label) for label in text.tolist()])
    return numbers if np.isfinite(numbers).all() and np.array_equal(as_text(numbers), text) else text


def _parameters(groups: Mapping[str, CopulaGroup], names: list[str]) -> xr.Dataset:
    by_field = zip(Marginals._fields, np.stack([group.marginals for group in groups.values()], axis=1), strict=True)
    found = {name: variable(("group", "column"), values, f"{name}, stated or estimated") for name, values in by_field}
    ranks = [group.spearman for group in groups.values()]
    found["spearman"] = variable(("group", "column", "column2"), ranks, "rank correlation, stated or estimated")
    return xr.Dataset(found, {"group": list(groups), "column": names, "column2": names})


class NormalGroup(GroupOptions):
    """One group of the simulator `normal`."""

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

    def stated_marginals(self, mean: Floats, sd: Floats) -> Marginals:
        """Normal distributions, which have no skewness, shape or rate."""
        return Marginals(mean, sd, np.zeros_like(sd), shape=np.full_like(sd, np.nan), rate=np.full_like(sd, np.nan))

    def estimated_marginals(self, sample: RealGroup, moments: Moments) -> Marginals:
        """The sample's means and standard deviations. Its skewness is reported, and not used."""
        return self.stated_marginals(moments.mean, moments.sd)._replace(skewness=moments.skewness)

    def from_scores(self, scores: Floats, marginals: Marginals) -> Floats:
        """mean + sd * score."""
        return marginals.mean + marginals.sd * scores


class GammaGroup(GroupOptions):
    """One group of the simulator `gamma`."""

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

    def unused(self, request: Request) -> dict[str, str]:
        return super().unused(request) | ({} if self.like else {"estimator": "there is no `like` to estimate from"})

    def stated_marginals(self, shape: Floats, rate: Floats) -> Marginals:
        """Gamma distributions, with the mean shape / rate and the variance shape / rate²."""
        return Marginals(shape / rate, np.sqrt(shape) / rate, 2 / np.sqrt(shape), shape, rate)

    def estimated_marginals(self, sample: RealGroup, moments: Moments) -> Marginals:
        """shape = mean / t and rate = 1 / t, where t is variance / mean or, for `gmle`, cov(x, ln x)."""
        present = {name: values[~gaps(values)] for name, values in sample.columns.items()}
        for name, values in present.items():
            if values.min() < 0:
                raise InputError(
                    f"a gamma distribution has no negative values, but {name} holds {values.min():g} {sample.place}. "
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
        """The gamma quantiles of Φ(score)."""
        shape, tail, upper = np.broadcast_to(marginals.shape, scores.shape), ndtr(-np.abs(scores)), scores > 0
        values = np.empty_like(scores)
        values[upper] = gammainccinv(shape[upper], tail[upper])  # 1 - tail would round to 1, whose quantile is infinite
        values[~upper] = gammaincinv(shape[~upper], tail[~upper])
        return values / marginals.rate
