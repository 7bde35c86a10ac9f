"""What the rules that refit share."""

import numpy as np

from mixfw.plugin import Context, FitError, InputError, Problem

FAILURES = (FitError, InputError, np.linalg.LinAlgError)
"""How awkward data can make a sound method fail. Any other exception is a fault in the code, and fails the method."""


def quiet_context(ctx: Context, *labels: str | int) -> Context:
    """A context for a refit, with separate random streams. Its warnings are dropped, as they concern redrawn data."""
    return Context(ctx.seed, (*ctx.path, *labels))


def refuse_survey(use: str, problem: Problem) -> None:
    """Refuse a survey design, or matched sets, on behalf of the rule named `use`."""
    for key in (key for key in ("strata", "matched") if getattr(problem, key)):
        raise InputError(
            f"the rule {use} cannot honour `data.{key}`, since its refits would not keep that design. "
            "Use the rule `conditional`, which rests on the design's own standard errors."
        )
