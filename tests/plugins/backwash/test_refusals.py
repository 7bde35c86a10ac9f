import numpy as np
import pytest

import mixfw


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "g0:g18"}, "backwash is meant for omics.*`features` names 19"),
        ({"n_factors": 27}, "`n_factors` of at most 26, not 27"),
        ({"n_factors": 20, "features": "g0:g19"}, "`n_factors` of at most 19"),
        ({"n_factors": -1}, "n_factors.*greater than or equal to 0"),
        ({"se_power": 1}, "se_power: 1.*estimate_inflation: false.*inflation_penalty"),
        ({"grid": [1, 2]}, "grid.*one of them 0"),
        ({"grid": [0, 1, 1]}, "grid.*distinct"),
        ({"grid": [0, -1]}, "grid.*greater than or equal to 0"),
        ({"grid_weights": [2, 1]}, "`grid_weights` needs a `grid`"),
        ({"grid": [0, 1], "grid_weights": [2]}, "for each of its entries"),
        ({"grid": [0, 1], "grid_weights": [2, 0.5]}, "weight of at least 1"),
        ({"grid": [0, 1], "grid_weights": [2, 1], "null_weight": 10}, "Remove `null_weight`"),
        ({"null_weight": None}, "`null_weight` is empty"),
        ({"null_weight": 0.5}, "null_weight.*greater than or equal to 1"),
        ({"starts": 1}, "starts.*greater than or equal to 2"),
        ({"factor_analysis": "os:getcwd"}, "no factor analysis 'os:getcwd' is installed"),
        ({"factor_analysis": {"use": "pca", "rank": 2}}, "cannot be called as stated.*'rank'"),
        ({"factor_analysis": {"rank": 2}}, "as a bare name"),
        ({"weights": "w"}, "data.weights"),
        ({"offset": "w"}, "data.offset"),
        ({"cluster": "w"}, "data.cluster"),
        ({"features": ["g*", "site"]}, "numeric features, but site"),
        ({"outcome": {"time": "w", "event": "x"}}, "survival"),
    ],
)
def test_refusal(wash, genes, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        wash(genes.assign(w=1 + np.arange(30) % 7, site=list("abc") * 10), **options)


def test_features_that_are_set_aside_do_not_count(wash, genes):
    with pytest.raises(mixfw.InputError, match="names 20, of which 19 can be tested"):
        wash(genes.assign(g0=1), features="g0:g19")


def test_too_few_rows_are_refused(wash, genes):
    with pytest.raises(mixfw.InputError, match="2 more rows than its 3 coefficients, but has 4"):
        wash(genes[:4], n_factors=0)


def test_a_covariate_that_rounds_to_the_intercept_is_refused(wash, genes):
    with pytest.raises(mixfw.InputError, match=r"x, age apart\. Centre them"):
        wash(genes.assign(age=1e12 + genes["age"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "g0:g98"}, "With only 99 features"),
        ({"se_power": 0.5}, "Only the confounding depends on `se_power`"),
        ({"null_weight": 1}, "pi0 can fall to 0"),
        ({"grid": [1, 0], "grid_weights": [2, 1]}, "pi0 can fall to 0"),
        ({"estimate_inflation": False, "inflation_penalty": 1}, "changes no estimate"),
    ],
)
def test_warning(wash, options, message):
    with pytest.warns(mixfw.AnalysisWarning, match=message):
        wash(**options)


def test_a_search_that_was_cut_short_says_so(wash):
    with pytest.warns(mixfw.AnalysisWarning, match="max_iter: 1"):
        assert not wash(max_iter=1)["converged"]


def test_raw_counts_are_pointed_out(wash, genes):
    with pytest.warns(mixfw.AnalysisWarning, match="raw counts"):
        wash(genes.assign(**{f"g{j}": np.round(2 ** genes[f"g{j}"]) for j in range(120)}), check_depth=False)


def test_an_inflation_on_its_bound_is_pointed_out(wash, genes):
    paired = genes.assign(**{f"g{j}": np.random.default_rng(j).normal(size=15).repeat(2) for j in range(120)})
    with pytest.warns(mixfw.AnalysisWarning, match="lower bound"):
        result = wash(paired, covariates=[], n_factors=0, calibrate=False)
    assert result["converged"]


def test_finding_no_factor_is_pointed_out(wash, genes):
    noise = genes.assign(**{f"g{j}": np.random.default_rng(j).normal(size=30) for j in range(120)})
    with pytest.warns(mixfw.AnalysisWarning, match="No hidden factor was found"):
        assert wash(noise, n_factors=None)["n_factors"] == 0


@pytest.mark.parametrize(("n_factors", "message"), [(2, "without noise"), (3, "rank 2")])
def test_features_without_noise_fail(wash, genes, n_factors, message):
    copies = genes.assign(**{f"g{j}": genes["g0"] + j * genes["g1"] / 120 for j in range(120)})
    with pytest.raises(mixfw.FitError, match=message):
        wash(copies, n_factors=n_factors)


def test_counts_that_are_not_whole_are_pointed_out_too(wash, genes):
    with pytest.warns(mixfw.AnalysisWarning, match="raw counts"):
        wash(genes.assign(**{f"g{j}": 500 * 2 ** genes[f"g{j}"] for j in range(120)}))
