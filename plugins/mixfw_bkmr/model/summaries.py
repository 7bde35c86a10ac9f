"""Summaries of the exposure-response surface h: contrasts, curves and predictions (Bobb and others, 2018)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfw.numerics.arrays import Bools, Floats
from mixfw.numerics.mcmc import Summary
from mixfw_bkmr.model.outcomes import IndependentRows
from mixfw_bkmr.model.posterior import BkmrModel
from mixfw_bkmr.model.surfaces import ChainPosition, Contrasts, SurfaceDraws, draw_surfaces

SURFACE_REACH = 0.5
SIGN_PROBABILITY = 0.9
# A mean risk is taken over so many rows, which are pooled into so many groups of like risk.
RISK_ROWS, RISK_GROUPS = 1024, 32
VALUES_AT_A_TIME = 1000
CHANGE = (-1.0, 1.0)
BY_STRATUM = ("joint", "overall", "group_overall", "single", "interaction", "curve")


class NewPoints(NamedTuple):
    """Rows to predict."""

    points: Floats
    """(row, feature), in the kernel's units and with the modifier's columns."""
    covariates: Floats
    """(row, term), in the model's orthogonal coordinates."""
    base: Floats
    """Each row's predictor in the fit of the covariates alone."""


class Readout(NamedTuple):
    """The points at which the surface is summarised.

    Points are (..., feature), in the kernel's units. `percentiles` holds the point with every feature at each
    percentile. `joint`, `levels`, `reference`, `contrast` and `others` are percentiles, as in the options.
    """

    percentiles: Mapping[float, Floats]
    grid: Floats
    joint: Sequence[float]
    levels: Sequence[float]
    reference: float
    contrast: Sequence[float]
    others: Sequence[float]
    candidates: list[int]
    """The features that are not forced."""
    groups: Mapping[str, list[int]]
    strata: Floats = np.zeros((1, 0))
    """(stratum, column): the modifier's columns of the kernel at each of its levels."""
    shares: Floats = np.ones(1)
    """The strata's weights in a summary of them all."""
    pairs: Sequence[tuple[int, int]] = ()
    """In both orders."""
    new_rows: NewPoints | None = None
    has_risks: bool = False

    def at(self, percentiles: Sequence[float]) -> Floats:
        """(percentile, feature): the points with every feature at each of these percentiles."""
        return np.array([self.percentiles[percentile] for percentile in percentiles])

    @property
    def origin(self) -> Floats:
        """The point from which changes are measured: every feature at the reference percentile."""
        return self.percentiles[self.reference]

    def watched(self) -> Floats:
        """(feature, point): the origin, then the points of `overall`, whose draws must converge."""
        return self._in_strata(self.at([self.reference, *self.levels]))[self.shares.argmax()].T.copy()

    def contrasts(self) -> dict[str, Contrasts]:
        """Every summary that is a weighted sum of h at a few points, by name."""
        found = {"origin": self.averaged(self.origin[None], [1])}
        for name, ends, weights in self._changes():
            points = np.stack(np.broadcast_arrays(*ends))
            found[name] = self.averaged(points, weights)
            if len(self.strata) > 1 and name in BY_STRATUM:
                each = np.moveaxis(self._in_strata(points), 0, 1)
                against_first = np.concatenate(np.broadcast_arrays(each[:, :1], each[:, 1:]))
                found[f"stratum_{name}"] = Contrasts(each, weights)
                found[f"{name}_difference"] = Contrasts(against_first, np.kron(CHANGE, weights))
        return found

    def averaged(self, points: Floats, weights: Sequence[float]) -> Contrasts:
        """Sums over the points (addend, ..., feature), averaged over the strata."""
        counted = self.shares > 0
        return Contrasts(np.concatenate(self._in_strata(points)[counted]), np.kron(self.shares[counted], weights))

    def _in_strata(self, points: Floats) -> Floats:
        """(stratum, ..., feature): the points with the modifier's columns after the features'."""
        shape = (*points.shape[:-1], self.strata.shape[1])
        return np.array([np.concatenate([points, np.broadcast_to(own, shape)], axis=-1) for own in self.strata])

    def _changes(self) -> Iterator[tuple[str, Sequence[Floats], Sequence[float]]]:
        origin, levels, others = self.origin, self.at(self.levels), self.at(self.others)
        alone = np.eye(len(origin), dtype=bool)
        yield "joint", (self.percentiles[self.joint[0]], self.at(self.joint)), CHANGE
        yield "overall", (origin, levels), CHANGE
        if self.groups:
            members = np.array([alone[own].any(axis=0) for own in self.groups.values()])
            yield "group_overall", (origin, np.where(members[:, None], levels, origin)), CHANGE
        low, high = (np.where(alone[:, None], end, others) for end in self.at(self.contrast))
        yield "single", (low, high), CHANGE
        yield (
            "single_at_medians",
            [np.where(alone, end, self.percentiles[50]) for end in self.at(self.contrast)],
            CHANGE,
        )
        yield "interaction", (low[:, 0], high[:, 0], low[:, -1], high[:, -1]), (1, -1, -1, 1)
        yield "curve", (origin, np.where(alone[:, None], self.grid, origin)), CHANGE
        if self.pairs:
            first, second = alone[np.transpose(self.pairs)][:, :, None, None]
            yield "pair_curve", (origin, np.where(first, self.grid, np.where(second, others[:, None], origin))), CHANGE


def near_data(features: Floats, grid: Floats, pair: tuple[int, int]) -> Bools:
    """(grid, grid2): whether some row lies within `SURFACE_REACH` standard deviations, in a pair of features."""
    columns = list(pair)
    sd = features[:, columns].std(axis=0, ddof=1)
    nodes = np.stack(np.meshgrid(*(grid[:, columns] / sd).T, indexing="ij"), axis=-1)
    rows = features[:, columns] / sd
    if len(rows) > 20 * RISK_ROWS:  # one row for each small cell tells as much
        rows = rows[np.unique(np.rint(50 * (rows - rows.min(axis=0))) @ [1, 1e6], return_index=True)[1]]
    from scipy.spatial import KDTree  # slow to import

    return KDTree(rows).query(nodes)[0] <= SURFACE_REACH


class Readings(NamedTuple):
    """What the draws of one batch show."""

    draws: dict[str, Floats]
    """(..., draw), in single precision."""
    grid_sums: Floats
    """(pair, grid, grid2)"""
    row_sums: Floats
    """(2, row): of each row's predictor, and of its square."""


def read_surfaces(
    model: BkmrModel, readout: Readout, pairs: int, positions: Sequence[ChainPosition], rng: np.random.Generator
) -> Readings:
    """Work out every summary of `readout`, in so many pairs of draws given each of the positions."""
    contrasts, ordered = readout.contrasts(), [(one, other) for one, other in readout.pairs if one < other]
    found: list[dict[str, Floats]] = []
    grid_sums, row_sums = np.zeros((len(ordered), len(readout.grid), len(readout.grid))), np.zeros((2, model.n_rows))
    for surfaces in draw_surfaces(model, positions, pairs, rng):
        draws = {name: surfaces.of(own, rng).reshape(*own.shape, -1) for name, own in contrasts.items()}
        origin = draws.pop("origin")
        # Where the likelihood has no intercept, a prediction is counted from the origin.
        level = origin * (not model.outcome.has_intercept)
        draws["coef"] = surfaces.weights[:, : len(model.covariates)].T
        if readout.new_rows:
            draws["new_prediction"] = predictors_at(surfaces, readout.new_rows, rng) - level
        if readout.has_risks and len(readout.strata) == 1:
            draws["overall_risk"] = _risk_differences(surfaces, origin, draws["overall"])
        found.append({name: values.astype(np.float32) for name, values in draws.items()})
        grid_sums += surfaces.summed_grids(contrasts["origin"], readout.grid, ordered)
        grid_sums -= surfaces.summed_grids(contrasts["origin"], readout.origin[None], ordered[:1])
        row_sums += surfaces.row_sums(level)
    by_pair = dict(zip(ordered, grid_sums, strict=True))
    both_orders = [by_pair[pair] if pair in by_pair else by_pair[pair[::-1]].T for pair in readout.pairs]
    joined = {name: np.concatenate([each[name] for each in found], axis=-1) for name in found[0]}
    return Readings(joined, np.array(both_orders), row_sums)


def predictors_at(surfaces: SurfaceDraws, rows: NewPoints, rng: np.random.Generator) -> Floats:
    """(row, draw): h + x'beta at new rows."""
    covariates = rows.covariates @ surfaces.weights[:, : rows.covariates.shape[1]].T
    return rows.base[:, None] + covariates + surfaces.of(Contrasts(rows.points[None], [1]), rng)


def _risk_differences(surfaces: SurfaceDraws, origin: Floats, changes: Floats) -> Floats:
    """(level, draw): the rows' weighted mean risk with h at each level, less that with h at the origin."""
    model, outcome = surfaces.model, surfaces.model.outcome
    assert isinstance(outcome, IndependentRows)
    order = np.argsort(outcome.base) if model.n_rows > RISK_ROWS else np.arange(model.n_rows)
    reached = outcome.weights[order].cumsum()
    rows = order[np.searchsorted(reached, (np.arange(RISK_ROWS) + 0.5) * reached[-1] / RISK_ROWS)]
    rest = outcome.base[rows] + surfaces.weights[:, : len(model.covariates)] @ model.covariates[:, rows]
    if model.clusters is not None:
        rest += surfaces.intercepts[:, rows]
    at_origin = np.sort(rest).reshape(len(rest), RISK_GROUPS, -1).mean(axis=-1) + origin[:, None]
    risk = outcome.distribution.mean
    return np.mean(risk([at_origin + changes[..., None]]) - risk([at_origin]), axis=-1)


class SurfaceSummaries(NamedTuple):
    """The posterior summaries by name, the mean surface (pair, grid, grid2), and each feature's sign.

    `prediction` is counted from the fit of the covariates alone.
    """

    estimates: dict[str, Summary]
    coef: Floats
    """(term, draw): the weights of the model's orthogonal covariates."""
    surface: Floats
    sign: Floats


def combine(model: BkmrModel, readout: Readout, batches: Sequence[Readings]) -> SurfaceSummaries:
    """Summarise all the batches' draws.

    A feature has a sign where its effect, with the others at their medians, has that sign with probability
    `SIGN_PROBABILITY` given that the feature is in. The fitted rows' limits are those of a normal distribution.
    """
    draws = {name: np.concatenate([batch.draws.pop(name) for batch in batches], -1) for name in list(batches[0].draws)}
    medians, coef = draws.pop("single_at_medians"), draws.pop("coef")
    if readout.has_risks and "new_prediction" in draws:
        assert isinstance(model.outcome, IndependentRows)
        draws["risk"] = model.outcome.distribution.mean([draws["new_prediction"].astype(float)])
    estimates = {name: summary_of(values) for name, values in draws.items()}
    count = medians.shape[-1]
    mean, mean_square = np.sum([batch.row_sums for batch in batches], axis=0) / count
    sd = np.sqrt(np.maximum(mean_square - mean**2, 0))
    estimates["prediction"] = Summary(mean, sd, *(mean + special.ndtri(share) * sd for share in (0.025, 0.975)))
    needed = SIGN_PROBABILITY * np.maximum(np.count_nonzero(medians, axis=1), 1)
    sign = 1.0 * (np.sum(medians > 0, axis=1) >= needed) - (np.sum(medians < 0, axis=1) >= needed)
    return SurfaceSummaries(estimates, coef, np.sum([batch.grid_sums for batch in batches], axis=0) / count, sign)


def summary_of(draws: Floats) -> Summary:
    """Of (..., draw). The draws are sorted in place, which is many times faster than `np.quantile`."""
    draws.sort(axis=-1)
    flat, last = draws.reshape(-1, draws.shape[-1]), draws.shape[-1] - 1
    sds = [part.std(axis=1, dtype=float) for part in np.array_split(flat, len(flat) // VALUES_AT_A_TIME + 1)]
    limits = (draws[..., round(share * last)].astype(float) for share in (0.025, 0.975))
    return Summary(draws.mean(axis=-1, dtype=float), np.concatenate(sds).reshape(draws.shape[:-1]), *limits)
