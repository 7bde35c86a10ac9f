import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mixfw
from mixfw.report.estimates import read_tables
from mixfw_wqs import Lwqs
from mixfw_wqs.model.windows import windows

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age"]}
LONG = {"cluster": "child", "time": "week", "direction": "positive"}
PINNED = {"split": "train", "bootstrap": 0}


@pytest.fixture
def visits():
    """Five unevenly spaced visits, some of them missed. The outcome rises with a in week 4."""
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(150), [1, 2, 4, 7, 8]], names=["child", "week"]).to_frame(index=False)
    frame[["a", "b", "c", "age"]] = rng.normal(size=(750, 4)) + frame[["week"]].values
    outcome = frame.query("week == 4")["a"].values - 4 + rng.normal(size=150)
    frame = frame.assign(y=outcome[frame["child"]], train=(frame["child"] < 60) * 1)
    return frame.sample(frac=0.95, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("binary", [False, True])
def test_each_time_is_a_wqs_of_its_own(visits, binary):
    visits["y"] = (visits["y"] > 0) * 1 if binary else visits["y"]
    lagged = mixfw.fit("lwqs", visits, **DATA | LONG | PINNED).sel(time=4)
    alone = mixfw.fit("wqs", visits.query("week == 4"), **DATA | PINNED, direction="positive")
    for name in ("weight", "beta", "beta_se", "breaks"):
        np.testing.assert_allclose(lagged[name], alone[name])


def test_the_lag_effect_agrees_with_statsmodels(visits):
    result = mixfw.fit("lwqs", visits, **DATA | LONG | PINNED, knots=3, defaults="published")
    by_child = visits.groupby("child")["y"].first()
    visits = visits.assign(wqs=result["exposure_index"].values[0], z=(visits["y"] - by_child.mean()) / by_child.std())
    rows = visits.query("train == 0")
    fit = smf.ols("wqs ~ C(week) + age + z:cr(week, knots=[4], lower_bound=1, upper_bound=8)", rows).fit(
        cov_type="cluster", cov_kwds={"groups": rows["child"]}
    )
    at_knots = result.sel(time=[1, 4, 8])  # this basis holds the spline's values at its knots
    np.testing.assert_allclose(at_knots["lag_effect"], fit.params[-3:])
    np.testing.assert_allclose(at_knots["lag_effect_se"], fit.bse[-3:])


def test_the_window_is_found_worded_and_drawn(visits):
    entry = {"time": "week", "direction": "positive", "repeats": 5, "bootstrap": 5}
    tree = mixfw.run({"data": DATA | {"cluster": "child"}, "methods": [{"use": "lwqs", **entry}]}, visits)["lwqs"]
    assert tree["lag_effect"].attrs["knots"] == 5
    assert tree["selected"].values.tolist() == [True, False, False]
    assert all("long_name" in array.attrs for array in tree.data_vars.values())
    assert "largest at week 4" in list(Lwqs(**entry).findings(tree))[-1]
    assert [plot.name for plot in Lwqs(**entry).plots(tree)] == ["lag_effect", "weights"]
    (table,) = read_tables(Lwqs(**entry), tree.to_dataset(), []).values()
    assert table.readings["", "4"].limits[0] == tree["lag_effect"].sel(time=4)


def months(seed, slopes, persistence=0.0):
    """Twelve months of three features, whose lasting parts correlate 0.8. `slopes` is (month, feature)."""
    rng = np.random.default_rng(seed)
    lasting = 0.8**0.5 * rng.normal(size=(200, 1, 1)) + 0.2**0.5 * rng.normal(size=(200, 1, 3))
    exposures = persistence * lasting + rng.normal(size=(200, 12, 3))
    child, month = np.divmod(np.arange(2400), 12)
    outcome = np.sum(exposures * slopes, axis=(1, 2)) + rng.normal(size=200)
    return pd.DataFrame(exposures.reshape(-1, 3), columns=list("abc")).assign(y=outcome[child], child=child, week=month)


@pytest.mark.parametrize("persistence", [0, 1.5])
def test_an_effect_at_one_time_is_found_without_its_correlates_or_the_other_direction(persistence):
    slopes = np.zeros((12, 3))
    slopes[7, 0], slopes[2, 2] = 0.45, -0.45
    options = {"outcome": "y", "features": "a:c", "repeats": 1, "bootstrap": 0}
    result = mixfw.fit("lwqs", months(0, slopes, persistence), **LONG | options)
    assert result["signal"].values.tolist() == [1, 0, 0]


def test_windows_cover_every_time_at_every_length():
    found = np.array(list(windows(9)))
    assert np.unique(found.sum(axis=1)).tolist() == [1, 2, 4]
    assert all(found[found.sum(axis=1) == length].any(axis=0).all() for length in (1, 2, 4))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"cluster": None}, "needs `data.cluster`"),
        ({}, {"split": 1}, "cannot take `split: 1`"),
        ({}, {"categorical": ["week"]}, "week must hold numbers"),
        ({}, {"split": 0.04}, "at week 1, each fit has 5 coefficients"),
        ({"week": lambda rows: rows["week"].mask(rows.index == 0, 6)}, {}, "at week 6, .* Merge times"),
        ({"week": lambda rows: rows["week"].clip(2)}, {}, r"child \d+ has a repeated row at week 2"),
        ({"y": lambda rows: rows["y"] + rows["week"]}, {}, r"y varies within child \d+"),
        ({"train": lambda rows: rows.index % 2}, {"split": "train"}, "one side of a split"),
    ],
)
def test_refusals(visits, change, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("lwqs", visits.assign(**change), **DATA | LONG | options)
