"""Problems straight from a frame, for tests that call a plugin without a run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mixfw.plugin import Block, Column, Problem


def column(series, factor=False):
    if factor or not pd.api.types.is_numeric_dtype(series):
        codes, levels = pd.factorize(series, sort=True)
        return Column(series.name, codes * 1.0, tuple(map(str, levels)))
    return Column(series.name, series.to_numpy(float, copy=True))


def problem_of(frame, features, outcome="y", covariates=(), family="gaussian", inputs=None, **roles):
    """`roles` name the columns of `cluster`, `weights` and `offset`, and `inputs` that of each option."""
    return Problem(
        family,
        column(frame[outcome], factor=family in ("binomial", "multinomial")),
        Block.of(column(frame[name]) for name in features),
        tuple(column(frame[name]) for name in covariates),
        np.arange(len(frame)),
        inputs={option: Block.of([column(frame[name])]) for option, name in (inputs or {}).items()},
        **{role: column(frame[name], factor=role == "cluster") for role, name in roles.items()},
    )


def divided(problem, training):
    """The rows that train, and the others with their outcome hidden."""
    held_out = problem.take(np.flatnonzero(~training))
    hidden = replace(held_out.outcome, values=np.full(held_out.n_rows, np.nan))
    return problem.take(np.flatnonzero(training)), replace(held_out, outcome=hidden)
