"""The compiled inner loop: Metropolis moves on a state, under the series' likelihood as a surrogate.

A move returns the log of the ratio of its proposal densities, or -inf where it does not apply.
"""

from math import exp, inf, isnan, lgamma, log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from mixfw.numerics.arrays import Floats, Ints
from mixfw.numerics.jit import compiled
from mixfw_bkmr.model.priors import HIGHEST_LOG_LAMBDA, LOWEST_LOG_LAMBDA, PriorTable
from mixfw_bkmr.model.series import LOGIT_RANGE, LOGIT_STEP, Covariances, TermTree

FLIP, REDRAW, WALK, SLIDE, SWAP, RESIZE = range(6)
# A share of the proposals for an r comes from one wide distribution, so that rough kernels stay within reach.
WIDE_SHARE, WIDE_SHIFT, WIDE_SCALE = 0.15, 0.5, 1.4
STEP_PER_SCALE = 2.8
N_TRAITS = 6


class Surrogate(NamedTuple):
    """The series' likelihood, with the covariates integrated out."""

    covariances: Covariances
    tree: TermTree
    gram: Floats
    linear: Floats
    squares: float
    shape: float
    """That of the posterior of 1 / sigma2, or 0 where sigma2 is 1."""
    rate: float
    """That of its prior."""
    least_variance: float
    """A state uses the terms with a prior variance above this."""
    most_terms: int
    tilt: Floats
    """Coefficients of `traits`, which predict what leaving the other terms out does to the log likelihood."""
    tilt_range: tuple[float, float]


class Proposals(NamedTuple):
    """Where the moves aim. The first four arrays have an entry for each entry of a state."""

    centres: Floats
    scales: Floats
    """With `centres`, a logistic distribution that is close to the posterior."""
    wide_centres: Floats
    ridge: Floats
    """One step along the ridge where a smoother surface makes up for a larger lambda_h."""
    trend: float
    """The change in log lambda_h for each unit of log(1 + size): more features each need less of it."""
    uncertain: Ints
    """The slots that may join or leave several at a time."""


@compiled
def _cells(table: Covariances, state: Floats) -> Ints:
    """Each feature's cell of r, or -1 if it is out."""
    cells = np.full(len(table.slots), -1)
    for feature, slot in enumerate(table.slots):
        if not isnan(state[slot]):
            logit = min(max(state[slot], -LOGIT_RANGE), LOGIT_RANGE)
            cells[feature] = table.cells[feature, int((logit + LOGIT_RANGE) / LOGIT_STEP + 0.5)]
    return cells


@compiled
def _used_terms(table: Covariances, tree: TermTree, cells: Ints, level: float, least: float, most: int) -> Ints:
    variances, used = np.empty(len(tree.parents)), np.empty(len(tree.parents), np.int64)
    variances[0], used[0] = level, 0
    while True:
        count = term = 1
        while term < len(variances):
            feature = tree.features[term]
            share = table.variances[feature, cells[feature], tree.degrees[term]] if cells[feature] >= 0 else 0.0
            variances[term] = variances[tree.parents[term]] * share
            if variances[term] > least:
                used[count], count, term = term, count + 1, term + 1
            else:
                term = tree.skips[term]
        if count <= most:
            return used[:count]
        least *= 1.3


@compiled
def prior_precision(
    table: Covariances, tree: TermTree, state: Floats, least: float, most: int
) -> tuple[Ints, Floats, float]:
    """The terms that a state uses, their coefficients' prior precision, and half the log determinant of its inverse.

    The precision is T' D⁻¹ T, where T and D are the Kronecker products of the features' U and innovations. That holds
    for the used terms alone, because T is triangular and they include all the terms below them. Only its lower
    triangle is filled, and it has a last row and column to spare.
    """
    cells, level = _cells(table, state), exp(max(state[-1], LOWEST_LOG_LAMBDA))
    for feature, cell in enumerate(cells):
        level *= table.levels[feature, cell] if cell >= 0 else 1.0
    used = _used_terms(table, tree, cells, level, least, most)
    places, entries = np.empty(len(tree.parents), np.int64), np.empty(len(tree.columns))
    for place, term in enumerate(used):
        places[term] = place
    precision, innovations = np.zeros((len(used) + 1, len(used) + 1)), np.empty(len(used))
    entries[0], innovations[0], precision[0, 0], log_det = 1.0, level, 1 / level, log(level)
    for place in range(1, len(used)):
        term = used[place]
        feature, degree = tree.features[term], tree.degrees[term]
        innovations[place] = (
            innovations[places[tree.parents[term]]] * table.innovations[feature, cells[feature], degree]
        )
        log_det += log(innovations[place])
        for entry in range(tree.starts[term], tree.starts[term + 1]):
            factor = table.inverses[feature, cells[feature], degree, tree.lower_degrees[entry]]
            entries[entry] = entries[tree.sources[entry]] * factor
            row, weight = places[tree.columns[entry]], entries[entry] / innovations[place]
            for other in range(tree.starts[term], entry + 1):
                column = places[tree.columns[other]]
                precision[max(row, column), min(row, column)] += weight * entries[other]
    return used, precision, log_det / 2


@compiled
def traits(table: Covariances, state: Floats) -> tuple[float, ...]:
    """A few numbers that tell how much of the kernel a truncated series leaves out: its size, and its interactions."""
    size = total = squares = 0.0
    for feature, cell in enumerate(_cells(table, state)):
        if cell >= 0:
            slope = table.variances[feature, cell, 1] / 2
            size, total, squares = size + 1, total + slope, squares + slope**2
    log_lambda = max(state[-1], -10.0)
    mixed = exp(log_lambda / 2) * max(total**2 - squares, 0.0)
    return size, size * size, size * log_lambda, sqrt(mixed), log1p(10 * mixed), exp(log_lambda / 2) * total


@compiled
def surrogate_log_likelihood(surrogate: Surrogate, state: Floats) -> tuple[float, int]:
    """The log likelihood of a state up to a constant, and the number of terms that it took."""
    used, matrix, half_log_det = prior_precision(
        surrogate.covariances, surrogate.tree, state, surrogate.least_variance, surrogate.most_terms
    )
    size = len(used)
    for i in range(size):
        products = surrogate.gram[used[i]]
        for j in range(i + 1):
            matrix[i, j] += products[used[j]]
        matrix[size, i] = surrogate.linear[used[i]]
    if not _factorise(matrix):
        return -inf, size
    sum_squares = surrogate.squares
    for i in range(size):
        half_log_det += log(matrix[i, i])
        sum_squares -= matrix[size, i] ** 2
    misfit = surrogate.shape * log(surrogate.rate + max(sum_squares, 0.0) / 2) if surrogate.shape else sum_squares / 2
    tilt = 0.0
    for index, trait in enumerate(traits(surrogate.covariances, state)):
        tilt += surrogate.tilt[index] * trait
    return min(max(tilt, surrogate.tilt_range[0]), surrogate.tilt_range[1]) - half_log_det - misfit, size


@compiled
def _factorise(matrix: Floats) -> bool:
    """Replace a lower triangle by its Cholesky factor, whatever its last entry. False if rounding defeats that."""
    matrix[-1, -1] = 1e300
    try:
        root = np.linalg.cholesky(matrix)
    except Exception:
        return False
    for i in range(len(matrix)):
        matrix[i, i], matrix[-1, i] = root[i, i], root[-1, i]
    return True


@compiled
def _logistic_log_density(x: float) -> float:
    return -abs(x) - 2 * log1p(exp(-abs(x)))


@compiled
def _log_prior(prior: PriorTable, state: Floats) -> float:
    """Up to a constant. It is -inf if two slots of one group are in."""
    if state[-1] > HIGHEST_LOG_LAMBDA:
        return -inf
    total, count = prior.lambda_shape * state[-1] - prior.lambda_rate * exp(state[-1]), 0
    is_taken = np.zeros(len(prior.log_weights), np.bool_)
    for slot, group in enumerate(prior.groups):
        if not isnan(state[slot]):
            total += _logistic_log_density(state[slot]) + prior.log_shares[slot]
            if group >= 0:
                if is_taken[group]:
                    return -inf
                is_taken[group], count = True, count + 1
    return total + prior.log_weights[count]


@compiled
def _draw(aims: Proposals, entry: int, rng: np.random.Generator) -> float:
    share = rng.random()
    logistic = log(share / (1 - share))
    if rng.random() < WIDE_SHARE:
        return aims.wide_centres[entry] + WIDE_SHIFT + WIDE_SCALE * logistic
    return aims.centres[entry] + aims.scales[entry] * logistic


@compiled
def _log_density(aims: Proposals, entry: int, value: float) -> float:
    """That of `_draw`."""
    wide = _logistic_log_density((value - aims.wide_centres[entry] - WIDE_SHIFT) / WIDE_SCALE)
    close = _logistic_log_density((value - aims.centres[entry]) / aims.scales[entry])
    return np.logaddexp(wide + log(WIDE_SHARE / WIDE_SCALE), close + log((1 - WIDE_SHARE) / aims.scales[entry]))


@compiled
def _flip(aims: Proposals, slot: int, state: Floats, rng: np.random.Generator) -> float:
    """Bring a slot in if it is out, or else take it out. log lambda_h follows the model's size."""
    size = 0
    for logit in state[:-1]:
        size += not isnan(logit)
    if isnan(state[slot]):
        state[slot] = _draw(aims, slot, rng)
        state[-1] += aims.trend * log((size + 2) / (size + 1))
        return -_log_density(aims, slot, state[slot])
    old, state[slot] = state[slot], np.nan
    state[-1] += aims.trend * log(size / (size + 1))
    return _log_density(aims, slot, old)


@compiled
def _resize(aims: Proposals, state: Floats, rng: np.random.Generator) -> float:
    """Add or remove several slots at once. Single flips cross a wide range of model sizes only slowly."""
    count, growing = 2 + int(rng.random() * (len(aims.uncertain) // 2)), rng.random() < 0.5
    candidates = [slot for slot in aims.uncertain if isnan(state[slot]) == growing]
    forth = len(candidates)
    if count > forth:
        return -inf
    back = len(aims.uncertain) - forth + count
    log_ratio = lgamma(forth + 1) - lgamma(forth - count + 1) - lgamma(back + 1) + lgamma(back - count + 1)
    for _ in range(count):
        log_ratio += _flip(aims, candidates.pop(int(rng.random() * len(candidates))), state, rng)
    return log_ratio


@compiled
def _make_move(aims: Proposals, move: Ints, state: Floats, rng: np.random.Generator) -> float:
    """Change the state in place. A move is its kind, and up to two entries of the state."""
    kind, entry, other = move[0], move[1], move[2]
    if kind == FLIP:
        return _flip(aims, entry, state, rng)
    if kind == RESIZE:
        return _resize(aims, state, rng)
    if kind == SWAP:
        state[entry], state[other] = state[other], state[entry]
        return 0.0 if isnan(state[entry]) != isnan(state[other]) else -inf
    old = state[entry]
    if isnan(old):
        return -inf
    if kind == REDRAW:
        state[entry] = _draw(aims, entry, rng)
        return _log_density(aims, entry, old) - _log_density(aims, entry, state[entry])
    step = rng.standard_normal()
    if kind == WALK:
        state[entry] += STEP_PER_SCALE * aims.scales[entry] * step
    else:
        for index, slope in enumerate(aims.ridge):
            state[index] += slope * step
    return 0.0


@compiled
def propose(
    prior: PriorTable, aims: Proposals, move: Ints, state: Floats, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The state that one move proposes, and the log of its Metropolis-Hastings ratio apart from the likelihoods."""
    proposal = state.copy()
    log_ratio = _make_move(aims, move, proposal, rng)
    if log_ratio > -inf:
        log_ratio += _log_prior(prior, proposal) - _log_prior(prior, state)
    return proposal, log_ratio


@compiled
def sweep(
    surrogate: Surrogate, prior: PriorTable, aims: Proposals, moves: Ints, state: Floats, rng: np.random.Generator
) -> tuple[Floats, float, float, Floats]:
    """Make the moves (move, 3) in turn.

    Returns the last state, the surrogate's log likelihood at the first state and at the last, and the share of the
    moves after which each slot was in.
    """
    first = current = surrogate_log_likelihood(surrogate, state)[0]
    counts = np.zeros(len(state) - 1)
    for move in moves:
        proposal, log_ratio = propose(prior, aims, move, state, rng)
        if log_ratio > -inf:
            proposed = surrogate_log_likelihood(surrogate, proposal)[0]
            if log(rng.random()) < proposed - current + log_ratio:
                state, current = proposal, proposed
        for slot in range(len(counts)):
            counts[slot] += not isnan(state[slot])
    return state, first, current, counts / len(moves)
