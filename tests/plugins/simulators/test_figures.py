"""The figures of a drawn table, which come from the stored groups alone."""

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw_simulators.copula import Normal


@pytest.mark.slow
def test_the_figures_show_the_real_table_under_the_columns_labels(like, cohort, tmp_path):
    simulator = {"use": "gamma", "like": like(), "columns": "a:c", "by": "sex", "signal": "a"}
    labels = {"a": "Arsenic", "sex": "Sex", "w": "Wheeze"}
    data = {"simulate": simulator, "outcome": "w", "features": "a:c", "labels": labels}
    mixfw.run({"data": data, "methods": []}, out=tmp_path / "run")
    columns, maps = (
        pd.read_csv(tmp_path / f"run/figures/simulation_{name}.csv") for name in ("columns", "correlations")
    )
    assert columns["panel"].unique().tolist() == ["1: Arsenic", "2: b", "3: c", "4: Wheeze"]
    group = min(cohort["sex"])
    arsenic = dict(list(columns[columns["panel"] == "1: Arsenic"].groupby("series")))
    assert {f"Sex {group}", f"Sex {group}, target"} < arsenic.keys()
    real, values = arsenic[f"Sex {group}, real"], cohort.loc[cohort["sex"] == group, "a"]
    counts = np.histogram(values, [*real["x"], real["x_end"].iloc[-1]])[0]
    np.testing.assert_allclose(real["y"] * (real["x_end"] - real["x"]), counts / len(values))
    assert f"1: Target, Sex {group}" in set(maps["panel"])
    assert set(maps["x_name"]) == {"Arsenic", "b", "c"}


def test_a_real_event_column_that_is_replaced_is_not_compared(simulate, like, cohort):
    simulator = {"use": "resample", "like": like(cohort.assign(died="no")), "signal": "std(a)"}
    _, result = simulate(simulator, outcome={"time": "months", "event": "died"}, features="a:c")
    assert "died" not in result["real_column"]
    assert result["real_density"].sel(histogram="died").isnull().all()


def test_a_grouped_result_without_declarations_is_still_drawn(simulate):
    options = {"columns": 2, "by": "arm", "groups": {"one": {"rows": 20}, "two": {"rows": 20}}, "signal": "z1"}
    table, result = simulate({"use": "normal", **options})
    columns = {"Zinc" if name == "z1" else name: np.array(values.tolist()) for name, values in table.items()}
    _, maps = Normal(**options).plots(columns, result.drop_attrs())
    assert [axes.get_title() for axes in maps.figure.axes[:2]] == ["Target, arm one", "Drawn, arm one"]
    assert maps.figure.axes[0].get_yticklabels()[0].get_text() == "Zinc"
