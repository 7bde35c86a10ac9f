"""Newton's method for a batch of likelihoods at once. It knows no family."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from mixfw.numerics.arrays import Bools, Floats

MOST_STEPS = 100
MOST_HALVINGS = 40
CONVERGED = 1e-12
SINGULAR = 1e-10
ROUNDING = 1e-10

Point = TypeVar("Point", bound=tuple[Floats, ...])


class Surface(NamedTuple):
    """Log likelihoods (fit,), with their gradients (fit, parameter) and observed information matrices."""

    value: Floats
    gradient: Floats
    information: Floats


class Optimum(NamedTuple):
    """Where each fit of a batch ended."""

    position: Floats
    """(fit, parameter); NaN for a fit that has no maximum."""
    drift: Floats
    """For such a fit, the direction in which it was running off or is flat."""


def maximise(
    objective: Callable[..., Surface],
    start: Floats,
    data: Sequence[Floats] = (),
    ceiling: Floats | float = np.inf,
    quadratic: bool = False,
    tolerance: float = CONVERGED,
) -> Optimum:
    """Climb `objective(position, *data)` from each row of `start`. Each array of `data` has one entry for each fit.

    A step of length 1 should be a large one. A `quadratic` objective is solved in one step. A fit whose steps
    are shrinking fast ends once its gain is within `tolerance`. It is then about that many standard errors off.
    """

    def moved(position: Floats, data: Sequence[Floats], step: Floats, fits: Bools | slice) -> Surface:
        return objective(np.minimum(position[fits] + step, ceiling), *(array[fits] for array in data))

    found = Optimum(np.full(start.shape, np.nan), np.zeros(start.shape))
    running, position, last_length = np.arange(len(start)), start, np.full(len(start), np.inf)
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then halved
        surface = objective(position, *data)
        for _ in range(MOST_STEPS):
            step, gain, singular = _newton_step(held_at_ceiling(surface, position >= ceiling), quadratic)
            length = np.linalg.norm(step, axis=1)
            level = (gain < CONVERGED) | quadratic
            # Under separation the likelihood levels off too, but the steps stay as long as they were.
            failed = singular | ~np.isfinite(gain) | (level & (length > np.maximum(last_length / 4, 1e-4)))
            solved = (level | ((gain < tolerance) & (length < last_length / 10))) & ~failed
            found.position[running[solved]] = np.minimum(position + step, ceiling)[solved]
            found.drift[running] = step
            if not (going := ~(solved | failed)).any():
                break
            reach = np.maximum(np.linalg.norm(position, axis=1), 2)
            step *= np.minimum(reach / length, 1)[:, None]
            value = surface.value
            if not going.all():
                running, position, step, length, value, *data = (
                    array[going] for array in (running, position, step, length, value, *data)
                )
            surface = halve_until(value - ROUNDING * (1 + np.abs(value)), partial(moved, position, data), step)
            position = np.minimum(position + step, ceiling)
            last_length = length
    return found


def held_at_ceiling(surface: Surface, at_ceiling: Bools) -> Surface:
    """The surface on which a parameter that presses against its ceiling stays there."""
    if not (held := at_ceiling & (surface.gradient > 0)).any():
        return surface
    information = np.where(held[:, None] | held[:, :, None], np.eye(held.shape[1]), surface.information)
    return Surface(surface.value, np.where(held, 0, surface.gradient), information)


def _newton_step(surface: Surface, final: bool) -> tuple[Floats, Floats, Bools]:
    """The step, its gain g'H⁻¹g, and whether the fit has come to rest where H is singular.

    For such a fit the step is the flat direction.
    """
    scale = np.sqrt(np.abs(np.diagonal(surface.information, axis1=1, axis2=2))) + 1e-150
    information = surface.information / (scale[:, None] * scale[:, :, None])
    gradient = surface.gradient / scale
    with suppress(np.linalg.LinAlgError):
        if np.diagonal(np.linalg.cholesky(information), axis1=1, axis2=2).min() ** 2 > SINGULAR:
            step = np.linalg.solve(information, gradient[..., None])[..., 0]
            return step / scale, np.vecdot(step, gradient), np.zeros(len(step), dtype=bool)
    # Where the surface curves upward, the size of the curvature still gives a step that climbs.
    curvature, axes = np.linalg.eigh(np.nan_to_num(information, posinf=0, neginf=0))
    slope = np.vecdot(axes.mT, gradient[:, None])
    step = np.vecdot(axes, (slope / np.maximum(np.abs(curvature), SINGULAR))[:, None])
    gain = np.vecdot(step, gradient)
    flat = curvature < SINGULAR
    singular = flat[:, 0] & ((gain < 1e-6) | final)
    return np.where(singular[:, None], np.vecdot(axes, flat[:, None]), step) / scale, gain, singular


def halve_until(floor: Floats, evaluate: Callable[[Floats, Bools | slice], Point], step: Floats) -> Point:
    """Halve each fit's step, in place, until its height reaches `floor`. Returns what `evaluate` gives there.

    `evaluate(step, fits)` returns arrays with one entry for each of those fits, the first of which is the height.
    """
    point = evaluate(step, slice(None))
    for _ in range(MOST_HALVINGS):
        if not (fell := ~(point[0] >= floor)).any():
            break
        step[fell] /= 2
        for whole, part in zip(point, evaluate(step[fell], fell), strict=True):
            whole[fell] = part
    return point
