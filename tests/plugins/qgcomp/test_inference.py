import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixfw
from mixfw.engine.workers import LocalWorkers

COUNTS = {"family": "negative_binomial", "outcome": "days_off"}
VARIANTS = {
    "tobit": {"outcome": "assay", "censor": {"left": 0, "right": 2.5}, "terms": "squares", "degree": 2},
    "risk ratio": {"outcome": "case", "risk_ratio": True, "terms": [["x1", "sex"]], "modifier": "age"},
    "offset": {"outcome": "visits", "family": "poisson", "offset": "log_years", "terms": "pairs", "modifier": "site"},
    "inflated": COUNTS | {"zeros": "inflated", "zero_model": "covariates", "terms": [["x1", "age"]]},
    "hurdle": COUNTS | {"zeros": "hurdle", "modifier": "exposed"},
    "multinomial": {"outcome": "stage", "family": "multinomial", "modifier": "sex", "terms": "squares", "degree": 2},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_stacked_sandwich_is_the_infinitesimal_jackknife(fit, study, variant):
    """A cluster's influence is the derivative of an estimate in that cluster's weight."""

    def with_weight(region, factor):
        frame = study.assign(weight=study["weight"] * np.where(study["region"] == region, factor, 1))
        return fit(frame, marginal=True, weights="weight", cluster="region", variance="classical", **VARIANTS[variant])

    result, step = with_weight(0, 1), 1e-5
    moved = [with_weight(region, 1 + step) for region in range(6)]
    for name in {"psi", "joint", "curve", "stratum_psi", "interaction", "coef"} & set(result):
        se = np.linalg.norm([(each[name] - result[name]) / step for each in moved], axis=0)
        assert_allclose(result[f"{name}_se"], se, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("variant", ["tobit", "risk ratio", "hurdle", "multinomial"])
def test_the_bootstrap_agrees_with_the_sandwich(fit, variant):
    options = {"marginal": True, "weights": "weight", "cluster": "household", "variance": "classical"}
    options |= VARIANTS[variant]
    sandwich, bootstrap = fit(**options), fit(bootstrap=300, **options)
    assert_allclose(bootstrap["psi"], sandwich["psi"])
    for name in {"psi_se", "stratum_psi_se", "effect_se"} & set(sandwich):
        # 300 replicates leave 4% of Monte Carlo error, and the sandwich has no small-sample factor.
        assert np.all((bootstrap[name] > 0.88 * sandwich[name]) & (bootstrap[name] < 1.25 * sandwich[name])), name


def test_the_cox_bootstrap_agrees_with_the_sandwich(fit):
    options = {"outcome": {"time": "months", "event": "died"}, "weights": "weight", "cluster": "household"}
    assert float(fit(bootstrap=300, **options)["psi_se"]) == pytest.approx(float(fit(**options)["psi_se"]), rel=0.15)


@pytest.mark.parametrize(
    ("options", "df"),
    [({}, 474), ({"cluster": "household"}, 116), ({"weights": "weight"}, np.inf), ({"bootstrap": 100}, np.inf)],
)
def test_intervals_p_values_and_the_rule_share_one_law(fit, options, df):
    result = fit(outcome="y_curved", variance="classical", **options).sel(feature="x3")
    assert result["score"].attrs["df"] == df
    assert_allclose(result["effect_upper"] - result["effect"], stats.t.ppf(0.975, df) * result["effect_se"])
    assert_allclose(result["effect_p"], 2 * stats.t.sf(result["score"], df))


def test_the_seed_alone_fixes_the_bootstrap(fit):
    first, again, other = (float(fit(bootstrap=100, seed=seed)["psi_se"]) for seed in (1, 1, 2))
    assert first == again != other


def test_failed_replicates_are_counted_and_too_many_fail_the_method(fit, study):
    def with_level_of(rows):
        return fit(study.assign(rare=1 * (study.index < rows)), covariates=["rare"], bootstrap=200)

    with pytest.warns(mixfw.AnalysisWarning, match="of 200 bootstrap replicates had no estimate") as caught:
        result = with_level_of(3)
    assert f" {200 - int(result['n_replicates'])} of 200" in str(caught[0].message)
    with pytest.raises(mixfw.FitError, match="at most 10% may fail"):
        with_level_of(1)


def test_a_power_that_the_outcome_model_cannot_produce_is_exactly_0(fit):
    with pytest.warns(mixfw.AnalysisWarning, match="0 by construction"):
        result = fit(degree=2, outcome="visits", family="poisson", bootstrap=100)
    assert result["psi"][1] == result["psi_se"][1] == 0
    assert float(result["psi_zero_p"]) == pytest.approx(float(result["psi_p"][0]))


@pytest.mark.parametrize(
    "options", [VARIANTS["multinomial"] | {"bootstrap": 210}, {"outcome": {"time": "months", "event": "died"}}]
)
def test_replicates_sent_to_workers_give_the_same_bits(fit, monkeypatch, options):
    options = {"marginal": True, "bootstrap": 30} | options
    here = fit(**options)
    monkeypatch.setattr(LocalWorkers, "__call__", lambda _, tasks: (pickle.loads(pickle.dumps(t))() for t in tasks))
    assert fit(**options).equals(here)
