"""What the rules that refit share."""

import numpy as np

from mixfw.plugin import Context, FitError, InputError, Problem

FAILURES = (FitError, InputError, np.linalg.LinAlgError)
"""What data may do to a sound method. Any other exception is a fault in the code, and fails the method."""
NO_SINGLE_CUT = float("nan")

ROUNDING = 1 + 1e-9
"""A factor on a bound, so that rounding decides no comparison with it."""


def quiet(ctx: Context, *labels: str | int) -> Context:
    """A context with streams of its own, whose warnings go nowhere: they would be about data that nobody has."""
    return Context(ctx.seed, (*ctx.path, *labels))


def refuse_survey(use: str, problem: Problem) -> None:
    if problem.strata:
        raise InputError(
            f"the rule {use} cannot honour `data.strata`, since its refits would not keep the survey's design. "
            "Use the rule `fdr`, which rests on the design's own standard errors."
        )
