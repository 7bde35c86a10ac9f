"""The variance of a parameter's random effect, as the option `omega` states it or NONMEM's .ext file holds it."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mixfw.plugin import File, InputError, Problem
from mixfw.plugin.columns import SourceTable, is_text
from mixfw_mlcov.options import MlcovOptions, of_outcome

ETA_NAME = re.compile(r"(?:ETA?|PHI)[_(]?([0-9]+)\)?", re.IGNORECASE)
ROUNDING = 0.01
FINAL_ESTIMATES = -1_000_000_000
"""What an .ext file has for ITERATION in the row of the final estimates."""


def eta_number(name: str) -> int | None:
    """2 for a name such as ETA2, ET2, ETA(2) or PHI(2)."""
    return int(found[1]) if (found := ETA_NAME.fullmatch(name)) else None


def matching_etas(table: SourceTable, outcomes: Sequence[str]) -> dict[str, int]:
    """For each parameter whose logarithm is one of the table's ETAs plus a constant, the number of that ETA."""
    etas = {name: number for name in table.names if (number := eta_number(name)) and table.names.count(name) == 1}
    found: dict[str, int] = {}
    for outcome, eta in product(outcomes, etas):
        parameter, effect = table.values(outcome), table.values(eta)
        if not (is_text(parameter) or is_text(effect)) and np.all(parameter > 0):
            is_same = np.std(np.log(parameter) - effect) < ROUNDING * np.std(effect)
            found |= {outcome: etas[eta]} if is_same else {}
    return found


def options_from_run(table: SourceTable, outcomes: Sequence[str], beside: Sequence[str]) -> dict[str, Any]:
    """The run's .ext file as `omega`, with any `etas`. Empty if no outcome's random effect is known."""
    if not (ext := ext_file(beside)):
        return {}
    if etas := matching_etas(table, outcomes):
        return {"omega": ext, "etas": etas}
    return {"omega": ext} if any(map(eta_number, outcomes)) else {}


def ext_file(beside: Sequence[str]) -> str | None:
    """The .ext file among a run's files."""
    return next((path for path in beside if path.endswith(".ext")), None)


def omega_of(options: MlcovOptions, problem: Problem) -> float | None:
    """That of this problem's outcome. None if `omega` does not give it."""
    if options.etas and not isinstance(options.omega, File):
        raise InputError(
            "`etas` picks variances from an .ext file. Name that file as `omega`, or remove `etas`.", "etas"
        )
    if isinstance(options.omega, dict):
        return of_outcome(options.omega, problem)
    if not isinstance(options.omega, File):
        return options.omega
    name, table = problem.outcome.name, problem.files["omega"]
    if not (eta := of_outcome(options.etas, problem) or eta_number(name)):
        if options.etas or any(map(eta_number, problem.all_outcomes)):
            return None
        raise InputError(
            f"{table.source} does not say which random effect is that of {name}. "
            f"State its number, as in `etas: {{{name}: 1}}`.",
            "omega",
        )
    column = f"OMEGA({eta},{eta})"
    if "ITERATION" not in table.names or column not in table.names:
        raise InputError(f"{table.source} has no {column} by ITERATION. Name the run's .ext file.", "omega")
    final = table.values(column)[table.values("ITERATION") == FINAL_ESTIMATES]
    if not final.size:
        raise InputError(f"{table.source} has no final estimates. Let the run finish, or state the variance.", "omega")
    if not np.all(final > 0):
        raise InputError(
            f"{column} is 0 in {table.source}, so {name} has no such random effect. Check `etas`.", "omega"
        )
    return float(final[-1])
