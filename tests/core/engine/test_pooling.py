"""The numbers of `single` are checked against R's mice in cases/prepare."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import mixfw
from mixfw.engine.pooling import pool
from mixfw.numerics.rubin import pooled_wald_p
from mixfw.plugin import evidence, variable

DATA = {"outcome": "y", "features": "a:c", "covariates": "age"}


@pytest.fixture
def imputed(cohort):
    rng = np.random.default_rng(2)
    filled = [cohort["a"].where(cohort.index >= 30, rng.choice(cohort["a"], 120)) for _ in range(3)]
    return pd.concat([cohort.assign(imp=number, a=a) for number, a in enumerate(filled, 1)], ignore_index=True)


def test_estimates_follow_rubins_rules_and_the_score_their_p_values(imputed):
    frame = imputed.assign(y=(imputed["y"] > 1).astype(int))
    pooled = mixfw.fit("qgcomp", frame, imputations="imp", **DATA)
    each = [mixfw.fit("qgcomp", part, **DATA) for _, part in frame.groupby("imp")]
    psi, se = (np.array([one[name] for one in each]) for name in ("psi", "psi_se"))
    assert pooled["psi"].item() == pytest.approx(psi.mean())
    assert pooled["psi_se"].item() ** 2 == pytest.approx(np.mean(se**2) + 4 / 3 * psi.var(ddof=1))
    assert pooled["psi_ratio_upper"].item() == pytest.approx(np.exp(pooled["psi_upper"].item()))
    np.testing.assert_allclose(2 * stats.norm.sf(pooled["score"]), pooled[pooled["score"].attrs["estimate"] + "_p"])
    np.testing.assert_allclose(pooled["imputation_score"], [one["score"] for one in each])


@pytest.mark.slow
@pytest.mark.parametrize(
    "entry", [{"use": "wqs", "repeats": 5, "bootstrap": 10}, {"use": "bkmr", "chains": 2, "draws": 100, "warmup": 50}]
)
def test_weights_and_probabilities_are_averaged_and_every_figure_is_drawn(imputed, entry, tmp_path, recwarn):
    tree = mixfw.run({"data": DATA | {"imputations": "imp"}, "methods": [entry]}, imputed, tmp_path, jobs=1)
    result = tree[entry["use"]]
    np.testing.assert_allclose(result["score"], result["imputation_score"].mean("imputation"))
    assert (result["joint_lower"][1:] < result["joint"][1:]).all()
    assert [warning for warning in recwarn if "failed" in str(warning.message)] == []
    if "posterior" in result.children:
        assert mixfw.load(tmp_path)["bkmr/posterior"].sizes["chain"] == 2 * 3


def test_a_rule_that_refits_is_refused(imputed):
    with pytest.raises(mixfw.InputError, match="no way to pool imputations"):
        mixfw.fit("qgcomp", imputed, imputations="imp", select="stability", **DATA)


def test_a_coefficient_counts_as_not_zero_only_in_most_imputations(imputed):
    result = mixfw.fit("elastic_net", imputed, imputations="imp", **DATA)
    result["imputation_score"].values[:] = [[0.5, 0.5, 0], [0.5, 0.4, 0.1], [1, 0, 0]]
    assert mixfw.select(result, "nonzero")["selected"].values.tolist() == [True, True, False]


def test_terms_are_pooled_by_label_where_an_imputation_lacks_a_level(imputed):
    frame = imputed.assign(site=np.where(imputed.index % 2, "x", "y"))
    frame.loc[:2, "site"] = "z"
    data = DATA | {"covariates": ["site", "age"]}
    with pytest.warns(mixfw.AnalysisWarning, match="Some imputations lack the level z of site"):
        pooled = mixfw.fit("qgcomp", frame, imputations="imp", **data)
    each = [mixfw.fit("qgcomp", part, **data)["coef"].sel(term="age") for _, part in frame.groupby("imp")]
    assert pooled["coef"].sel(term="age").item() == pytest.approx(np.mean(each))
    with pytest.raises(mixfw.InputError, match="lack the reference level of site"):
        mixfw.fit("qgcomp", frame.replace({"site": {"z": "a"}}), imputations="imp", **data)


def test_wald_tests_are_pooled_as_by_mitml(imputed):
    assert pooled_wald_p(np.array([0.01, 0.2, 0.04, 0.08]), 2) == pytest.approx(0.1819495562)
    frame, options = imputed.assign(arm=np.resize(list("xyz"), len(imputed))), DATA | {"modifier": "arm"}
    each = [mixfw.fit("qgcomp", part, **options)["interaction_zero_p"] for _, part in frame.groupby("imp")]
    pooled = mixfw.fit("qgcomp", frame, imputations="imp", **options)["interaction_zero_p"]
    assert pooled.item() == pytest.approx(pooled_wald_p(np.array(each), 2))
    two_arms = mixfw.fit("qgcomp", frame.replace({"arm": {"z": "x"}}), imputations="imp", **options)
    assert two_arms["interaction_zero_p"].item() == two_arms["interaction_p"].item()


def test_diagnostics_are_the_worst_imputations():
    groups = [
        xr.DataTree(xr.Dataset({**evidence([0.5], [1], kind="probability"), "rhat": rhat, "ess_bulk": size}))
        for rhat, size in ((1.01, 400.0), (1.2, 30.0))
    ]
    pooled = pool(groups, 10)
    assert (pooled["rhat"].item(), pooled["ess_bulk"].item()) == (1.2, 30)


def test_an_index_is_supported_by_its_pooled_slope(cohort):
    rng, supports = np.random.default_rng(0), set()
    options = DATA | {"imputations": "imp", "direction": "positive", "repeats": 3, "bootstrap": 0, "jobs": 1}
    for slope in (0, 0.45, 0.5, 0.55, 2):
        outcome = slope * np.log(cohort["a"]) + np.random.default_rng(1).normal(size=120)
        tables = [cohort.assign(imp=number, y=outcome + rng.normal(0, 0.3, 120)) for number in range(1, 6)]
        result = mixfw.fit("wqs", pd.concat(tables), **options)
        assert result["supported"].item() == (result["beta_lower"].item() > 0)
        supports.add(result["supported"].item())
    assert supports == {True, False}


def test_a_warning_of_some_imputations_says_how_many(imputed):
    tied = imputed.assign(b=imputed["b"].where(imputed["imp"] > 1, imputed["b"].clip(lower=imputed["b"].quantile(0.6))))
    with pytest.warns(mixfw.AnalysisWarning, match="In imputation 1 of 3: Tied values"):
        mixfw.fit("wqs", tied, imputations="imp", repeats=2, bootstrap=0, **DATA)


def pooled_values(name, values, **declarations):
    def one(value):
        return xr.DataTree(
            xr.Dataset({**evidence([0.5], [1], kind="weight"), name: variable((), value, "", **declarations)})
        )

    return pool(list(map(one, values)), 10).to_dataset().get(name)


@pytest.mark.parametrize(
    ("name", "declarations", "expected"),
    [
        ("p_empty", {}, 0.3),
        ("ess_of_something", {}, 0.3),
        ("anything", {"role": "p"}, 0),
        ("anything", {"pool": "max"}, 0.9),
        ("x_p", {"pool": "mean"}, 0.3),
    ],
)
def test_a_variable_pools_as_it_declares_whatever_its_name(name, declarations, expected):
    assert pooled_values(name, [0, 0, 0.9], **declarations).item() == pytest.approx(expected)


def test_limits_that_declare_nothing_are_refused_and_never_averaged():
    with pytest.raises(mixfw.FitError, match="does not say what band_lower is"):
        pooled_values("band_lower", [0.1, 0.2])
    assert pooled_values("band_lower", [0.1, 0.2], pool="drop") is None
