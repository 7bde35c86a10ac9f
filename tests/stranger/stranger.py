"""A third party's plugins, some of them faulty on purpose."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

from mixfw.plugin import Capabilities, FitError, Method, SameRows, Simulation, Simulator, evidence, hookimpl, variable
from mixfw.plugin.options import FileOrPath

Fault = Literal[
    "raises", "exits", "bad_check", "gives_up", "no_score", "unstorable", "square", "bad_plot", "kills_worker"
]


class Correlation(Method):
    """Correlates each feature with the outcome."""

    use = "correlation"

    fault: Fault | None = None
    link: Callable[[Any], Any] | None = None
    """A function, which only Python can give."""
    fails_on: str = ""
    """An outcome on which it gives up."""
    draws: bool = False
    """Whether to return a posterior, with a draw for each row."""
    files: tuple[FileOrPath, ...] = ()
    """Files to read beside the data."""
    naps: int = 0
    """Tasks that each sleep, and leave their process id in `pids`."""
    nap_seconds: float = 0.3
    pids: str = ""

    def capabilities(self):
        return Capabilities("weight", families=("gaussian", "binomial"), honours=("weights",))

    def default_rule(self):
        return {"use": "top", "k": 1}

    def inputs(self):
        return {f"files {index}": SameRows(file) for index, file in enumerate(self.files)}

    def check(self, problem):
        if self.fault == "bad_check":
            raise KeyError("oops")

    def fit(self, problem, ctx):
        if self.fault == "raises":
            raise ZeroDivisionError("oops")
        if self.fault == "exits":
            raise SystemExit(3)
        if self.fault == "gives_up" or self.fails_on == problem.outcome.name:
            raise FitError("no answer was found.")
        noise = ctx.map("naps", partial(_nap, self, os.getpid()), range(self.naps))
        r = np.corrcoef(problem.feature_matrix.T, problem.outcome.values)[-1, :-1]
        result = xr.Dataset(evidence(np.abs(r), np.sign(r)), {"feature": problem.feature_names})
        result["noise"] = variable("nap", noise, "a random number")
        if self.fault == "unstorable":
            result.attrs["settings"] = {"netCDF": "holds no mappings"}
        if self.fault == "square":
            result["pairs"] = variable(("feature", "feature"), np.outer(r, r), "a product of correlations")
        if self.draws:
            draws = r + ctx.rng().normal(size=(2, problem.n_rows, len(r)))
            posterior = xr.Dataset({"r": variable(("chain", "draw", "feature"), draws, "a noisy correlation")})
            return xr.DataTree(result, {"posterior": xr.DataTree(posterior)})
        return result.drop_vars("score") if self.fault == "no_score" else result

    def plots(self, result):
        if self.fault == "bad_plot":
            raise KeyError("missing")
        return ()


def _nap(method, driver, _, ctx):
    if method.pids:
        Path(method.pids, str(os.getpid())).touch()
    if method.fault == "kills_worker" and os.getpid() != driver:
        os._exit(1)
    time.sleep(method.nap_seconds)
    return ctx.rng().random()


class Twin(Correlation):
    use = "twin"


class OtherTwin(Correlation):
    use = "twin"


class Coin(Simulator):
    """Tosses two coins."""

    use = "coin"

    def draw(self, request, ctx):
        return Simulation({name: ctx.rng(name).integers(2, size=20) for name in ("x", request.outcomes[0].name)})


class Unfinished(Method):
    use = "unfinished"


class Unimported(Correlation):
    use = "unimported"

    ranks: "Sequence[int]" = ()  # noqa: F821


@hookimpl
def mixfw_plugins():
    return [Unfinished, Unimported, Correlation, Twin, OtherTwin, Coin]
