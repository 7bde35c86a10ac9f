"""The outcome layer. statsmodels must find the stated coefficients, within four standard errors."""

import numpy as np
import pytest
import statsmodels.api as sm

import mixfw

NORMAL = {"use": "normal", "rows": 10_000, "columns": 2}


def assert_finds(fit, expected):
    assert np.all(np.abs(np.ravel(fit.params) - expected) < 4 * np.ravel(fit.bse)), fit.params


@pytest.mark.parametrize(
    ("family", "options", "law", "scale"),
    [
        ("gaussian", {"noise": 2}, sm.families.Gaussian(), "outcome"),
        ("binomial", {}, sm.families.Binomial(), "log odds ratio"),
        ("binomial", {"link": "probit"}, sm.families.Binomial(sm.families.links.Probit()), "probit"),
        ("poisson", {}, sm.families.Poisson(), "log rate ratio"),
        ("negative_binomial", {"theta": 4}, sm.families.NegativeBinomial(alpha=0.25), "log rate ratio"),
    ],
)
def test_each_family_has_the_signal_and_the_offset_as_its_linear_predictor(simulate, family, options, law, scale):
    layer = {"derive": {"time": "uniform()"}, "signal": "-0.3 + 0.6*z1", **options}
    table, result = simulate(NORMAL | layer, family=family, offset="time")
    fit = sm.GLM(table["y"], sm.add_constant(table[["z1", "z2"]]), law, offset=table["time"]).fit()
    assert_finds(fit, [-0.3, 0.6, 0])
    assert fit.pearson_chi2 / fit.df_resid == pytest.approx(options.get("noise", 1) ** 2, rel=0.08)
    assert result["joint"].attrs["scale"] == scale
    assert ("sample_r2" in result) == (family == "gaussian")


@pytest.mark.parametrize("censored", [0, 0.7])
def test_survival_has_its_hazard_ratio_and_its_censoring(simulate, censored):
    options = NORMAL | {"rows": 3000, "signal": "0.7*z1", "weibull_shape": 2, "censored": censored}
    table, _ = simulate(options, outcome={"time": "t", "event": "d"})
    assert_finds(sm.PHReg(table["t"], table[["z1", "z2"]], table["d"]).fit(), [0.7, 0])
    assert 1 - table["d"].mean() == pytest.approx(censored, abs=0.03)
    assert (table["t"] ** 2 * np.exp(0.7 * table["z1"])).sum() / table["d"].sum() == pytest.approx(1, abs=0.13)


def test_multinomial_is_the_softmax_of_its_levels(simulate):
    signal = {"none": "0.5", "mild": 0, "severe": "-1 + z2"}
    table, result = simulate(NORMAL | {"signal": signal}, family="multinomial", features="z*")
    assert_finds(sm.MNLogit(table["y"], sm.add_constant(table["z2"])).fit(disp=False), [0.5, -1, 0, 1])
    assert result["truth"].values.tolist() == [False, True]
    assert result["effect"].sel(feature="z2").to_series().to_dict() == pytest.approx(
        {"mild": 0, "none": 0, "severe": 1.349}, abs=0.07
    )


def test_clusters_share_an_intercept(simulate):
    table, _ = simulate(NORMAL | {"signal": "0", "clusters": {"size": 5, "sd": 2}}, cluster="family")
    families = table.groupby("family")["y"]
    assert set(families.size()) == {5}
    assert [families.var().mean(), families.mean().var()] == pytest.approx([1, 4.2], rel=0.13)


def test_the_truth_is_the_signal_at_the_drawn_percentiles(simulate):
    layer = {"derive": {"w": "z2 + normal()", "s": "case(z1 > -1, 'a', 'b')"}, "signal": "std(z1)*w + z1*(s == 'a')"}
    table, result = simulate(NORMAL | layer, features=["z1", "z2", "s"])
    slope = table["w"].median() / table["z1"].std() + 1
    at = table["z1"].quantile([0.125, 0.375, 0.625, 0.875, 0.25, 0.75]).to_numpy()
    assert result["truth"].values.tolist() == [True, False, True]
    np.testing.assert_allclose(result["effect"], [slope * (at[5] - at[4]), 0, np.nan])
    np.testing.assert_allclose(result["joint"], slope * (at[:4] - at[0]))


def test_derive_may_replace_a_column_or_make_them_all(simulate):
    table, result = simulate(NORMAL | {"derive": {"z1": "exp(z1)"}, "signal": "z1"})
    assert table["z1"].min() > 0
    assert result["mean"].sel(column=["z1", "z2"]).isnull().values.tolist() == [[True, False]]
    table, _ = simulate({"use": "normal", "derive": {"z1": "4*uniform() - 2"}, "signal": "z1"})
    assert (list(table), len(table), table["z1"].abs().max() < 2) == (["z1", "y"], 500, True)


def test_each_outcome_of_a_list_is_drawn_as_it_would_be_alone(simulate):
    options = NORMAL | {"rows": 50}
    table, result = simulate(options | {"signal": {"u": "z1", "y": "2"}}, outcome=["u", "y", "z2"])
    assert table["y"].equals(simulate(options | {"signal": "2"})[0]["y"])
    np.testing.assert_array_equal(result["n_true"], [1, 0, np.nan])
    assert result["signal"].dims == ("outcome", "row")
    assert result["sample_mean"].dims == ("group", "column")


@pytest.mark.parametrize(
    ("simulator", "logged", "scale"),
    [("pk", False, "log outcome"), ("pk", True, "outcome"), ("normal", True, "untransformed outcome")],
)
def test_the_true_joint_shares_the_outcomes_scale_only_if_the_transforms_allow(simulate, simulator, logged, scale):
    options = {"use": "pk"} if simulator == "pk" else {"use": "normal", "columns": ["WT"], "signal": "50 + WT"}
    transform = [{"use": "log", "columns": "CL"}] * logged
    assert simulate(options, outcome="CL", features="WT", transform=transform)[1]["joint"].attrs["scale"] == scale


def test_the_seed_fixes_the_table_and_the_methods_do_not():
    def table(seed, methods):
        data = {"simulate": NORMAL | {"rows": 40, "signal": "z1"}, "outcome": "y", "features": "z*"}
        return mixfw.run({"seed": seed, "data": data, "methods": methods})["data"].to_dataset()

    assert table(1, []).equals(table(1, ["qgcomp"]))
    assert not table(1, []).equals(table(2, []))
