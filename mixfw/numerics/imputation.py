"""Multiple imputation by chained equations (van Buuren, 2007).

Each incomplete variable is drawn in turn from a regression on the others, whose parameters are drawn anew each time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from mixfw.numerics.arrays import Bools, Floats, Ints
from mixfw.numerics.censored import SLOPE_PRIOR_SD, CensoredRegression, strongest_predictors
from mixfw.numerics.newton import Surface, maximise
from mixfw.numerics.ranks import standardised

ROUNDS = 10
DONORS_EACH_SIDE = 4
RIDGE = 0.01
SEEN_PER_PREDICTOR = 3
GROUPS_PER_TERM = 10


@dataclass(frozen=True)
class Variable:
    """A column of the imputation model, complete or not."""

    values: Floats
    """NaN in a gap, and the limit in a row that is `under` it."""
    under: Bools | None = None
    """The non-detects, if it has any. It must then be logged."""
    is_categorical: bool = False
    is_logged: bool = False
    """Whether it is predicted, and predicts, on the log scale."""
    also_unlogged: bool = False
    """Whether it predicts on its own scale too."""
    is_optional: bool = False
    """Whether it may be left out of the regressions where the rows are too few for all the variables."""

    @cached_property
    def gaps(self) -> Bools:
        """The rows without a value."""
        return np.isnan(self.values)

    @cached_property
    def unknown(self) -> Bools:
        """The rows to draw."""
        return self.gaps if self.under is None else self.gaps | self.under

    @cached_property
    def levels(self) -> Floats:
        """The distinct values that were seen."""
        return np.unique(self.values[~self.gaps])

    def scaled(self, values: Floats) -> Floats:
        """On the scale of its regression."""
        return np.log(values) if self.is_logged else values

    def terms(self, values: Floats) -> Floats:
        """(row, term): how its completed values enter another variable's regression."""
        if self.is_categorical:
            indicators = values[:, None] == self.levels[1:]
            return indicators - indicators.mean(axis=0)
        return standardised(np.column_stack([self.scaled(values), *([values] if self.also_unlogged else [])]))


class Groups:
    """Small groups of rows that resemble each other, such as households, a subject's records, or matched sets."""

    def __init__(self, codes: Ints) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self._members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))

    def means(self, terms: Floats) -> Floats:
        """(group, term)."""
        return self._members @ terms / self.sizes[:, None]

    def means_of_others(self, terms: Floats) -> Floats:
        """(row, term): the mean over the rest of the row's group, or 0 if it is alone."""
        return ((self._members @ terms)[self.codes] - terms) / np.maximum(self.sizes - 1, 1)[self.codes, None]

    def shared_values(self, values: Floats) -> Floats | None:
        """Each group's value, NaN if none was seen, for a variable that is clearly one of groups and not of rows."""
        seen, shared = ~np.isnan(values), np.full(len(self.sizes), np.nan)
        shared[self.codes[seen]] = values[seen]
        repeats = seen.sum() - np.sum(~np.isnan(shared))
        return shared if repeats >= seen.sum() / 10 and np.all(shared[self.codes[seen]] == values[seen]) else None


class ChainedEquations:
    """The imputation model of some variables, given those of the `outcome`, which are complete."""

    def __init__(
        self, variables: Sequence[Variable], outcome: Sequence[Variable], groups: Groups | None = None
    ) -> None:
        variables = [*variables, *outcome]
        self.variables, self.groups = variables, groups
        unknown = [int(own.unknown.sum()) for own in variables]
        self.order = sorted(np.flatnonzero(unknown).tolist(), key=unknown.__getitem__)
        terms = [own.terms(np.where(own.gaps, own.levels[0], own.values)) for own in variables]
        self.start = np.asfortranarray(np.hstack(terms))
        self.owner = np.repeat(np.arange(len(variables)), [own.shape[1] for own in terms])
        """For each term, its variable."""
        self.is_optional = np.array([own.is_optional for own in variables])[self.owner]
        self.is_outcome = self.owner >= len(variables) - len(outcome)

    def draw(self, rng: np.random.Generator) -> dict[int, Floats]:
        """One imputation: the completed values of each incomplete variable, by its place.

        The first round uses only the variables that are complete so far. Where gaps are nested, as when a whole
        panel was not measured, it is already an exact draw, which rounds from a random start would be slow to reach.
        """
        terms, completed = self.start.copy(order="F"), {}
        is_ready = ~np.isin(self.owner, self.order)
        for place in self.order * (ROUNDS if len(self.order) > 1 or self.groups else 1):
            variable, is_own = self.variables[place], self.owner == place
            used = self._predictors(variable, terms, is_ready & ~is_own)
            if self.groups is None:
                completed[place] = _drawn(variable, terms[:, used], rng)
            else:
                completed[place] = self._drawn_in_groups(self.groups, variable, terms, used, is_ready & is_own, rng)
            terms[:, is_own], is_ready[is_own] = variable.terms(completed[place]), True
        return completed

    def _predictors(self, variable: Variable, terms: Floats, allowed: Bools) -> Bools:
        seen, used = ~variable.gaps, allowed & ~self.is_optional
        room = max(int(np.sum(~variable.unknown) // SEEN_PER_PREDICTOR - used.sum()), 0)
        if np.sum(allowed & self.is_optional) <= room:
            return allowed
        target = variable.scaled(variable.values[seen])
        used[strongest_predictors(standardised(terms[seen]), target, room, allowed & self.is_optional)] = True
        return used

    def _drawn_in_groups(
        self, groups: Groups, variable: Variable, terms: Floats, used: Bools, own: Bools, rng: np.random.Generator
    ) -> Floats:
        """The rest of a row's group predicts it too. A variable that belongs to whole groups is drawn for them."""
        if variable.under is None and (shared := groups.shared_values(variable.values)) is not None:
            of_groups = Variable(shared, None, variable.is_categorical, variable.is_logged)
            return _drawn(of_groups, groups.means(terms[:, used]), rng)[groups.codes]
        # With nearly as many means as groups, they would give a row's own value away.
        averaged = used if len(groups.sizes) >= GROUPS_PER_TERM * used.sum() else used & self.is_outcome
        return _drawn(variable, np.hstack([terms[:, used], groups.means_of_others(terms[:, averaged | own])]), rng)


def _drawn(variable: Variable, predictors: Floats, rng: np.random.Generator) -> Floats:
    values, gaps, unknown = variable.values.copy(), variable.gaps, variable.unknown
    known, seen = predictors[~gaps], values[~gaps]
    if variable.under is not None:
        fit = CensoredRegression(known, np.log(seen), variable.under[~gaps], np.ones(len(seen))).draw(rng)
        limits = np.where(gaps, np.inf, np.log(values))[unknown]
        values[unknown] = np.exp(fit.predict(predictors[unknown]).draw_under(limits, rng))
    elif variable.is_categorical:
        levels = draw_levels(known, np.searchsorted(variable.levels, seen), predictors[gaps], rng)
        values[gaps] = variable.levels[levels]
    else:
        values[gaps] = seen[draw_donors(known, variable.scaled(seen), predictors[gaps], rng)]
    return values


def draw_donors(known: Floats, values: Floats, new: Floats, rng: np.random.Generator) -> Ints:
    """Predictive mean matching (Little, 1988): for each new row, a known row whose predicted mean is close to its own.

    The regression and the donors come from one bootstrap sample, which carries the uncertainty of both.
    """
    sample = rng.integers(len(values), size=len(values))
    centred, target = known[sample], values[sample]
    centre = centred.mean(axis=0)
    centred -= centre
    slopes = np.linalg.solve(centred.T @ centred + RIDGE * np.eye(len(centre)), centred.T @ (target - target.mean()))
    means, wanted = np.round(centred @ slopes, 10), np.round((new - centre) @ slopes, 10)
    order = np.argsort(means, kind="stable")
    # Any of the rows with the very same predicted mean will do.
    first, last = (np.searchsorted(means[order], wanted, side) for side in ("left", "right"))
    reach = np.where(last - first >= 2 * DONORS_EACH_SIDE, 0, DONORS_EACH_SIDE)
    return sample[order[rng.integers(np.maximum(first - reach, 0), np.minimum(last + reach, len(values)))]]


def draw_levels(known: Floats, levels: Ints, new: Floats, rng: np.random.Generator) -> Ints:
    """Each new row's level, from a multinomial logistic regression of the known rows' levels, counted from 0.

    The coefficients are drawn from the normal approximation to their posterior. Its weak prior keeps them finite
    where a predictor separates the levels.
    """
    design, new = (np.column_stack([np.ones(len(rows)), rows]) for rows in (known, new))
    is_level = levels[:, None] == np.arange(1, levels.max() + 1)
    shape = is_level.shape[1], design.shape[1]
    prior = np.tile(np.r_[0, np.full(known.shape[1], SLOPE_PRIOR_SD**-2)], shape[0])

    def log_odds(rows: Floats, coefficients: Floats) -> Floats:
        return np.column_stack([np.zeros(len(rows)), rows @ coefficients.reshape(shape).T])

    def surface(position: Floats) -> Surface:
        coefficients = position[0]
        logs = special.log_softmax(log_odds(design, coefficients), axis=1)
        chances = np.exp(logs[:, 1:])
        value = logs[np.arange(len(levels)), levels].sum() - prior @ coefficients**2 / 2
        gradient = ((is_level - chances).T @ design).ravel() - prior * coefficients
        information = _multinomial_information(design, chances) + np.diag(prior)
        return Surface(np.array([value]), gradient[None], information[None])

    best = maximise(surface, np.zeros((1, len(prior))), tolerance=0.01).position if shape[0] else np.zeros((1, 0))
    root = np.linalg.cholesky(surface(best).information[0])
    drawn = best[0] + np.linalg.solve(root.T, rng.normal(size=len(prior)))
    return np.argmax(log_odds(new, drawn) + rng.gumbel(size=(len(new), shape[0] + 1)), axis=1)


def _multinomial_information(design: Floats, chances: Floats) -> Floats:
    """Its block (j, k) is X' diag(p_j (1[j = k] - p_k)) X, over the levels after the first."""
    levels, terms = chances.shape[1], design.shape[1]
    information = np.empty((levels, terms, levels, terms))
    for j, k in zip(*np.triu_indices(levels), strict=True):
        scaled = design * np.sqrt(chances[:, j] * np.abs((j == k) - chances[:, k]))[:, None]
        information[j, :, k] = information[k, :, j] = (1 if j == k else -1) * (scaled.T @ scaled)
    return information.reshape(levels * terms, levels * terms)


def cumulative_hazard(time: Floats, event: Floats, entry: Floats | None = None) -> Floats:
    """Nelson and Aalen's estimate over each row's time at risk.

    Beside the event, it is what an imputation model needs of a survival outcome (White and Royston, 2009).
    """
    entry = np.full(len(time), -np.inf) if entry is None else entry
    times, events = np.unique(time[event > 0], return_counts=True)
    at_risk = np.searchsorted(np.sort(entry), times) - np.searchsorted(np.sort(time), times)
    hazard = np.r_[0, np.cumsum(events / at_risk)]
    return hazard[np.searchsorted(times, time, "right")] - hazard[np.searchsorted(times, entry, "right")]
