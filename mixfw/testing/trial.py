"""A method, a table to try it on, and its fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.engine.fitting import select_in_run
from mixfw.numerics.arrays import Ints
from mixfw.plan import make_plan
from mixfw.plugin import Fitted, Method, Problem
from mixfw.plugin.context import Context, Executor, inline
from mixfw.plugin.rule import fit_for_rule
from mixfw.spec.entries import MethodEntry, method_entries
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

OUTCOME = "y"


def example_table(rows: int = 150, features: int = 4) -> pd.DataFrame:
    """Correlated features x1, x2, ..., the covariates age and sex, and a positive outcome y that x1 and x2 raise."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(values, columns=[f"x{number + 1}" for number in range(features)])
    age, sex = rng.uniform(20, 70, rows), rng.choice(["F", "M"], rows)
    outcome = 10 + values[:, :2] @ [1, 0.6] + 0.02 * age + rng.normal(size=rows)
    return table.assign(age=age, sex=sex, **{OUTCOME: outcome})


@dataclass(frozen=True, eq=False)
class Trial:
    """A method's entry, a table, and the keys to add to a spec's `data`."""

    entry: str | Mapping[str, Any]
    table: pd.DataFrame
    data: Mapping[str, Any]

    @cached_property
    def stated(self) -> MethodEntry:
        """The entry as the core reads it."""
        with open_spec(self.spec()).located():
            return method_entries([self.entry], installed())[0]

    @property
    def method(self) -> Method:
        """The plugin."""
        return self.stated.method

    @cached_property
    def result(self) -> xr.DataTree:
        """Its fit to the table as it stands."""
        return self.fit(self.problem())

    def spec(self, **changes: Any) -> dict[str, Any]:
        """The spec, with these keys of `data` changed."""
        data = {"outcome": OUTCOME, "features": "x*", "covariates": ["age", "sex"], **self.data, **changes}
        return {"data": data, "methods": [self.entry]}

    def problem(self, table: pd.DataFrame | None = None, **changes: Any) -> Problem:
        """What the method is given for a table, with these keys of `data` changed."""
        plan = make_plan(open_spec(self.spec(**changes)), installed(), self.table if table is None else table)
        return plan.outcomes[0].fits[0].problem

    def fit(self, problem: Problem, seed: int = 0, executor: Executor = inline) -> xr.DataTree:
        """The method's result with its selection."""
        ctx = Context(seed, (self.method.use, OUTCOME), executor)
        group = fit_for_rule(self.method, problem, ctx)
        group.dataset = select_in_run(self.stated.rule, Fitted(self.method, [problem], group), ctx)
        return group

    def units(self) -> Ints:
        """Each row's subject, counted from 0. What is added to the table is the same within a subject."""
        cluster = self.data.get("cluster")
        return pd.factorize(self.table[cluster])[0] if cluster else np.arange(len(self.table))
