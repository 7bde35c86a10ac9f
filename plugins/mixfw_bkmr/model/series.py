"""h as a series of fixed functions, so that the data reduce to one Gram matrix whatever the number of rows.

Each feature has a constant and a few smooth functions of rising *degree*. A *term* is a product of one of them for
each feature. The kernel is a product over the features, so the prior covariance of the terms' coefficients is the
Kronecker product of one small matrix C(r) for each feature. A state uses only the terms to which it gives a variance
that the data could notice.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw_bkmr.model.outcomes import Quadratic
from mixfw_bkmr.model.priors import KernelPrior

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

Term = tuple[tuple[int, int], ...]
"""The features in a term, in rising order, each with its degree."""

N_NODES = 56
MOST_DEGREES, FEWEST_DEGREES = 16, 3
# The functions are the leading eigenfunctions of a mixture of kernels: (r times the feature's variance, weight).
MIXTURE = ((0.012, 1), (0.03, 0.5), (0.08, 0.05), (0.3, 0.002), (1.5, 2e-6))
# C(r) is tabulated at steps of log r over this range of r times the variance, and found by a table of logits.
SMOOTHEST, ROUGHEST, LOG_R_STEP = 1e-6, 20, 0.05
LOGIT_RANGE, LOGIT_STEP = 16, 0.05
# The terms that every dictionary starts with: those of one feature, and of two.
SINGLE_TERMS, PAIR_TERMS = 1000, 200
MOST_TERMS, MOST_TERMS_IN_STATE = 1500, 700
ROWS_AT_A_TIME, CELLS_AT_A_TIME = 2048, 20_000_000


class Covariances(NamedTuple):
    """C(r) = level U⁻¹ diag(innovations) U⁻¹' for each feature and cell of r, where U is unit lower triangular."""

    slots: Ints
    """Each feature's slot."""
    cells: Ints
    """(feature, step of the slot's logit)"""
    levels: Floats
    """(feature, cell): the variance of the constant's coefficient."""
    variances: Floats
    """(feature, cell, degree): the diagonal of C over the level, made to fall with the degree."""
    innovations: Floats
    inverses: Floats
    """(feature, cell, degree, degree): U."""


class Axes:
    """Each feature's functions, and the prior covariances of their coefficients. `points` is (feature, row)."""

    def __init__(self, points: Floats, prior: KernelPrior) -> None:
        self.n_degrees = int(np.clip(SINGLE_TERMS // len(points), FEWEST_DEGREES, MOST_DEGREES))
        spreads, slots = np.maximum(points.std(axis=1), 1e-100), prior.slot_of_feature
        logits = np.arange(-LOGIT_RANGE, LOGIT_RANGE + LOGIT_STEP / 2, LOGIT_STEP).tolist()
        quantiles = {slab: list(map(slab.quantile, logits)) for slab in {slot.slab for slot in prior.slots}}
        r = np.array([quantiles[prior.slots[slot].slab] for slot in slots])
        log_roughness = np.log(np.clip(r * spreads[:, None] ** 2, SMOOTHEST, ROUGHEST))
        cells = np.rint((log_roughness - log_roughness.min()) / LOG_R_STEP).astype(int)
        roughness = np.exp(log_roughness.min() + LOG_R_STEP * np.arange(cells.max() + 1))
        each = [
            _axis(values, spread, roughness, self.n_degrees) for values, spread in zip(points, spreads, strict=True)
        ]
        self._splines = [spline for spline, _ in each]
        roots = np.linalg.cholesky(np.array([matrices for _, matrices in each]) + 1e-14 * np.eye(self.n_degrees))
        diagonal = np.diagonal(roots, axis1=2, axis2=3)
        levels = diagonal[..., :1] ** 2
        # Strictly falling variances ensure that the terms below one that is used are used too.
        variances = np.minimum.accumulate(np.square(roots).sum(axis=3) / levels, axis=2) * 0.999 ** np.arange(
            self.n_degrees
        )
        inverses = np.ascontiguousarray(np.linalg.inv(roots / diagonal[..., None, :]))
        self.covariances = Covariances(slots, cells, levels[..., 0].copy(), variances, diagonal**2 / levels, inverses)

    def at(self, points: Floats) -> Floats:
        """(feature and degree, point): every function at the points (feature, point), held level outside the data."""
        pairs = zip(self._splines, points, strict=True)
        return np.concatenate([spline(np.clip(values, *spline.x[[0, -1]])).T.copy() for spline, values in pairs])

    def first_terms(self) -> list[Term]:
        """Each feature's own functions, and as many of them times another feature's first as there is room for."""
        features, degrees = range(len(self._splines)), range(1, self.n_degrees)
        depth = min(PAIR_TERMS // max(len(features) * (len(features) - 1) // 2, 1), self.n_degrees - 1)
        singles: list[Term] = [((feature, degree),) for feature in features for degree in degrees]
        pairs: list[Term] = [
            tuple(sorted([(one, degree), (other, 1)]))
            for degree in degrees[:depth]
            for one in features
            for other in features
            if one != other
        ]
        return [(), *singles, *pairs]

    def terms_of(self, state: Floats, least: float) -> dict[Term, float]:
        """The terms whose coefficients have a prior variance above `least` in a state, with those variances."""
        table, logits = self.covariances, state[self.covariances.slots]
        included = np.flatnonzero(~np.isnan(logits))
        steps = np.rint((np.clip(logits[included], -LOGIT_RANGE, LOGIT_RANGE) + LOGIT_RANGE) / LOGIT_STEP).astype(int)
        cells = table.cells[included, steps]
        found: list[tuple[float, Term]] = [(float(np.exp(state[-1]) * table.levels[included, cells].prod()), ())]
        for feature, variances in zip(included.tolist(), table.variances[included, cells].tolist(), strict=True):
            for variance, term in found.copy():
                for degree in range(1, self.n_degrees):
                    if variance * variances[degree] <= least:
                        break
                    found.append((variance * variances[degree], (*term, (feature, degree))))
            if len(found) > MOST_TERMS_IN_STATE:
                found = nlargest(MOST_TERMS_IN_STATE, found)
        return {term: variance for variance, term in found}


def _axis(values: Floats, spread: float, roughness: Floats, n_degrees: int) -> tuple["CubicSpline", Floats]:
    """One feature's functions, and C (cell, degree, degree). With few distinct values, the last functions are 0."""
    nodes, tallies = np.unique(values, return_counts=True)
    counts: Floats = tallies.astype(float)
    if len(nodes) > N_NODES:
        nodes = np.linspace(nodes[0], nodes[-1], N_NODES)
        counts = np.bincount(np.rint((values - nodes[0]) / (nodes[1] - nodes[0])).astype(int)) + 2e-7 * len(values)
    standard = (nodes - values.mean()) / spread
    shares = counts * np.sqrt(1 + standard**2 / 2)  # products of functions are largest in the tails
    shares, distances = shares / shares.sum(), np.subtract.outer(standard, standard) ** 2
    centring, root = np.eye(len(nodes)) - shares, np.sqrt(shares)[:, None]
    mixture = centring @ sum(weight * np.exp(-r * distances) for r, weight in MIXTURE) @ centring.T
    count = min(n_degrees, len(nodes))
    functions = np.zeros((len(nodes), n_degrees))
    functions[:, 0] = 1
    functions[:, 1:count] = np.linalg.eigh(root * mixture * root.T)[1][:, :-count:-1] / root
    projection = shares[:, None] * functions
    covariances = projection.T @ np.exp(-np.minimum(roughness[:, None, None] * distances, 50)) @ projection
    if len(nodes) == 1:
        nodes, functions = nodes + np.array([0, 1]), functions[[0, 0]]
    from scipy.interpolate import CubicSpline  # slow to import

    return CubicSpline(nodes, functions), covariances


class TermTree(NamedTuple):
    """A dictionary as arrays, for compiled code. A term is its `parent` times one `feature`'s function of one `degree`.

    The Kronecker product of the U has, in the row of term i, the entries from `starts[i]` up to `starts[i + 1]`. An
    entry lies in one of the `columns`, and is the parent's entry `sources` times U[degree, `lower_degrees`].
    """

    parents: Ints
    features: Ints
    degrees: Ints
    skips: Ints
    """The next term that a state may use if it does not use this one."""
    starts: Ints
    columns: Ints
    sources: Ints
    lower_degrees: Ints


class Dictionary:
    """The terms that states may use. With any term it holds all those of lower degrees."""

    def __init__(self, axes: Axes, terms: Iterable[Term]) -> None:
        self.axes, self.terms = axes, sorted(set(terms))
        self.places = {term: place for place, term in enumerate(self.terms)}
        rows, starts, entries = [(0, 0, 0, 0)], [0, 1], [(0, 0, 0)]
        for term in self.terms[1:]:
            parent, (feature, degree) = self.places[term[:-1]], term[-1]
            rows.append((parent, feature, degree, bisect_left(self.terms, (*term[:-1], (feature + 1, 0)))))
            for source in range(starts[parent], starts[parent + 1]):
                column = entries[source][0]
                entries.append((column, source, 0))
                entries += [
                    (self.places[*self.terms[column], (feature, low)], source, low) for low in range(1, degree + 1)
                ]
            starts.append(len(entries))
        self.tree = TermTree._make([*np.array(rows).T.copy(), np.array(starts), *np.array(entries).T.copy()])

    def at(self, points: Floats, used: Ints | None = None) -> Floats:
        """(term, point): all the terms, or those `used` (with the terms below them), at the points (feature, point)."""
        factors, tree = self.axes.at(points), self.tree
        used = np.arange(len(self.terms)) if used is None else used
        values = np.ones((len(used), points.shape[1]))
        parents, own = (
            np.searchsorted(used, tree.parents[used]),
            (tree.features * self.axes.n_degrees + tree.degrees)[used],
        )
        for row, parent, factor in zip(values[1:], parents[1:].tolist(), own[1:].tolist(), strict=True):
            np.multiply(values[parent], factors[factor], out=row)
        return values

    def suited_to(self, states: Sequence[Floats], least: float) -> tuple["Dictionary", float]:
        """The dictionary for these states, and the mean variance that a state gains by it over this one."""
        wanted: dict[Term, float] = {}
        for state in states:
            for term, variance in self.axes.terms_of(state, least).items():
                wanted[term] = wanted.get(term, 0) + variance / len(states)
        chosen = nlargest(MOST_TERMS, wanted, key=wanted.__getitem__)
        gain = sum(wanted[term] for term in chosen if term not in self.places)
        return Dictionary(self.axes, [*self.axes.first_terms(), *chosen]), gain

    def with_ancestors(self, terms: Ints) -> Ints:
        """These terms with their parents, their parents' parents and so on, in order."""
        while len(grown := np.union1d(terms, self.tree.parents[terms])) > len(terms):
            terms = grown
        return terms


class Series:
    """The data as the series needs them: a quadratic's inner products among the covariates and a dictionary's terms.

    Args:
        dictionary: The terms.
        points: The features (feature, row).
        covariates: (term, row).
        quadratic: The log likelihood.

    Attributes:
        gram: F H F', where F holds the covariates and then the dictionary's terms.
        linear: F times the quadratic's linear part.
    """

    def __init__(self, dictionary: Dictionary, points: Floats, covariates: Floats, quadratic: Quadratic) -> None:
        self.dictionary, self._points, self._covariates = dictionary, points, covariates
        every, size = np.arange(len(dictionary.terms)), len(covariates) + len(dictionary.terms)
        self.gram, self.linear = np.zeros((size, size)), np.zeros(size)
        for rows, functions in self.by_rows(every):
            self.linear += functions @ quadratic.linear[rows]
            functions *= np.sqrt(quadratic.curvature[rows])
            self.gram += functions @ functions.T
        if quadratic.shared:
            parts = [quadratic.shared(covariates)]
            for terms in np.array_split(every, len(every) * points.shape[1] // CELLS_AT_A_TIME + 1):
                needed = dictionary.with_ancestors(terms)
                parts.append(quadratic.shared(dictionary.at(points, needed)[np.isin(needed, terms)]))
            shared = np.concatenate(parts)
            self.gram -= shared @ shared.T

    def by_rows(self, used: Ints) -> Iterator[tuple[slice, Floats]]:
        """The covariates and the terms `used`, as (function, row), for a few rows at a time."""
        for first in range(0, self._points.shape[1], ROWS_AT_A_TIME):
            rows = slice(first, first + ROWS_AT_A_TIME)
            yield rows, np.concatenate([self._covariates[:, rows], self.dictionary.at(self._points[:, rows], used)])
