import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mixfw
from mixfw.numerics import regression, shared_work
from mixfw.numerics.shared_work import SharedWork, shareable
from mixfw.plugin import Context


@pytest.fixture
def doubled():
    @shareable
    def function(values):
        function.calls += 1
        return 2 * values

    function.calls = 0
    return function


def for_outcomes(step, count, rows=lambda number: np.arange(3)):
    work, values = SharedWork(list(map(rows, range(count)))), []
    for number in range(count):
        with work.next_outcome():
            values.append(step(number))
    return values


def test_equal_arguments_are_worked_on_once_and_their_value_cannot_be_changed(doubled):
    values = for_outcomes(lambda _: doubled(np.arange(5.0)), 3)
    assert doubled.calls == 1
    assert values[2].tolist() == [0, 2, 4, 6, 8]
    assert not values[2].flags.writeable


def test_an_array_that_is_changed_in_one_cell_between_calls_gets_its_own_value(doubled):
    values = np.zeros(1000)

    def step(number):
        values[1] = number
        return doubled(values)[1]

    assert for_outcomes(step, 3) == [0, 2, 4]


def test_nothing_is_kept_for_other_rows_or_in_tasks_or_past_the_limit(doubled, monkeypatch):
    values = np.arange(5.0)
    for_outcomes(lambda _: doubled(values), 2, rows=lambda number: np.arange(3 + number))
    for_outcomes(lambda _: Context(0).map("tasks", lambda own, _: doubled(own), [values]), 2)
    monkeypatch.setattr(shared_work, "MOST_BYTES", values.nbytes - 1)
    for_outcomes(lambda _: doubled(values), 2)
    assert doubled.calls == 6


@pytest.mark.parametrize("design", [{}, {"weights": "w", "cluster": "home"}, {"matched": "home"}])
def test_outcomes_with_the_same_rows_share_their_leverages_and_keep_their_own_numbers(design, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 4))).add_prefix("x")
    frame = frame.assign(age=rng.normal(size=240), w=rng.uniform(1, 2, 240), home=np.arange(240) // 4)
    frame = frame.assign(**{name: frame["x0"] + rng.normal(size=240) for name in "abc"})
    made, jackknife = [], regression.Jackknife
    monkeypatch.setattr(regression, "Jackknife", lambda *given: made.append(1) or jackknife(*given))

    def run(outcome):
        made.clear()
        data = {"outcome": outcome, "features": "x*", "covariates": "age", **design}
        return mixfw.run({"data": data, "methods": ["qgcomp", "single"]}, frame, jobs=1), len(made)

    (alone, for_one), (together, for_three) = run("c"), run(["a", "b", "c"])
    assert for_one > 0
    assert for_three == for_one or "matched" in design
    for name in ("qgcomp", "single"):
        xr.testing.assert_equal(mixfw.one_outcome(together, "c")[name], alone[name])
