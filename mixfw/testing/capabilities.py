"""Each capability that a method declares must have an effect."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from mixfw.base.errors import InputError
from mixfw.engine.compare import training_and_held_out
from mixfw.plugin.context import Context
from mixfw.plugin.family import FAMILIES, Family
from mixfw.plugin.method import may_predict
from mixfw.plugin.problem import DesignKey
from mixfw.testing.trial import OUTCOME, Trial

ADDED, EVENT = "added", "event"
STRATA, SET_SIZE = 5, 3


def checks_for(trial: Trial) -> dict[str, Callable[[], None]]:
    """By name, a check for each capability that the method declares."""
    can = trial.method.capabilities()
    optional = {
        adjusts_for_covariates: bool(trial.spec()["data"]["covariates"]),
        takes_factor_features: can.factor_features,
        takes_constant_features: can.constant_features,
        uses_rows_without_an_outcome: can.unobserved_rows,
        predicts_held_out_rows: may_predict(trial.method),
    }
    return {
        **{f"fits_{family}": partial(fits, trial, FAMILIES[family]) for family in can.families if family != "gaussian"},
        **{f"honours_{key}": partial(honours, trial, key) for key in can.honours if key not in trial.data},
        **{test.__name__: partial(test, trial) for test, applies in optional.items() if applies},
    }


def fits(trial: Trial, family: Family) -> None:
    """It scores the features against an outcome of this family."""
    share = trial.table[OUTCOME].rank(pct=True).to_numpy()
    if family.has_levels:
        values = 1.0 * (share > 0.5) if family.has_event else np.ceil(3 * share)
    else:
        values = np.floor(-4 * np.log(1.005 - share) + 0.1) if family.is_count else 1.01 - share
    table = trial.table.assign(**{OUTCOME: values, ADDED: 1 * (trial.units() % 4 > 0)})
    outcome = {"time": OUTCOME, "event": ADDED} if family.has_time else OUTCOME
    score = trial.fit(trial.problem(table, outcome=outcome, family=str(family))).to_dataset()["score"]
    assert np.isfinite(score).any(), f"It gives no score for the family {family}."


def honours(trial: Trial, key: DesignKey) -> None:
    """Stating this key of `data` changes its results."""
    rng, unit = np.random.default_rng(0), trial.units()
    if key == "cluster":
        again = trial.table.assign(**{OUTCOME: trial.table[OUTCOME] + rng.normal(0, 0.5, len(unit))})
        table = pd.concat([trial.table, again], ignore_index=True).assign(**{ADDED: np.tile(unit, 2)})
    elif key == "entry":
        time = 1.01 - trial.table[OUTCOME].rank(pct=True)
        table = trial.table.assign(**{OUTCOME: time, ADDED: time * rng.random(unit.max() + 1)[unit], EVENT: 1})
        outcome = {"time": OUTCOME, "event": EVENT}
        fits = [trial.fit(trial.problem(table, outcome=outcome | own)) for own in ({"entry": ADDED}, {})]
        assert not _same_numbers(*fits), "`data.outcome.entry` changes none of its results."
        return
    else:
        groups = {"strata": unit % STRATA, "matched": unit // SET_SIZE}
        values = groups.get(key, rng.uniform(0.5, 2, unit.max() + 1)[unit])
        table = trial.table.assign(**{ADDED: values})
    with_key = trial.fit(trial.problem(table, **{key: ADDED}))
    try:
        without = trial.problem(table)
    except InputError:
        return  # to need it is to honour it
    assert not _same_numbers(with_key, trial.fit(without)), f"`data.{key}` changes none of its results."


def adjusts_for_covariates(trial: Trial) -> None:
    """The covariates change its results."""
    crude = trial.fit(trial.problem(covariates=[]))
    assert not _same_numbers(crude, trial.result), (
        "The covariates change none of its results, yet a report would say that it adjusts for them. "
        "Use `problem.design`, or refuse them in `check` and give `checks` the keyword covariates=[]."
    )


def takes_factor_features(trial: Trial) -> None:
    """A feature with levels gets a score."""
    table = trial.table.assign(x0=np.array(["a", "b", "c"])[trial.units() % 3])
    assert np.isfinite(_score_of_x0(trial, table)), "A feature with levels gets no score."


def takes_constant_features(trial: Trial) -> None:
    """A constant feature scores 0 or NaN."""
    assert not _score_of_x0(trial, trial.table.assign(x0=1.0)) > 0, "A constant feature must score 0 or NaN."


def uses_rows_without_an_outcome(trial: Trial) -> None:
    """Such rows add to its results, and change no score."""
    more = pd.concat([trial.table, trial.table[:5].assign(**{OUTCOME: np.nan})], ignore_index=True)
    result = trial.fit(trial.problem(more))
    scores, before = (each.variables["score"].values for each in (result, trial.result))
    np.testing.assert_array_equal(scores, before, err_msg="Rows without an outcome changed the scores.")
    assert not _same_numbers(result, trial.result), "Rows without an outcome leave no trace in its results."


def predicts_held_out_rows(trial: Trial) -> None:
    """Its predictions beat the outcome's mean."""
    problem, is_held = trial.problem(), trial.units() % 4 == 0
    training, held_out = training_and_held_out(problem, is_held, Context(0))
    predicted = trial.method.predict_held_out(training, held_out, Context(0))
    if predicted is not None:
        observed = problem.outcome.values[is_held]
        assert predicted.shape == observed.shape, "It must give one prediction for each held-out row."
        errors = [np.mean((observed - guess) ** 2) for guess in (predicted, training.outcome.values.mean())]
        assert errors[0] < errors[1], "Its predictions are no better than the mean. Are they on the outcome's scale?"


def _score_of_x0(trial: Trial, table: pd.DataFrame) -> float:
    return float(trial.fit(trial.problem(table)).to_dataset()["score"].sel(feature="x0"))


def _same_numbers(one: xr.DataTree, other: xr.DataTree) -> bool:
    return one.to_dataset().equals(other.to_dataset())
