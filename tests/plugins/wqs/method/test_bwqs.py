import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats

import mixfw
from mixfw_wqs import Bwqs
from mixfw_wqs.model import posterior

DATA = {"outcome": "y", "features": "a:b", "q": None}


def simulated(family, slopes=(0.4, 0.1), rows=60):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)) * [1, 1, 0.3], columns=["a", "b", "log_time"])
    eta = frame @ [*slopes, 1]
    distributions = {"gaussian": eta + rng.normal(size=rows), "binomial": eta + rng.logistic(size=rows) > 0}
    return frame.assign(y=1.0 * distributions.get(family, rng.poisson(np.exp(eta))))


def by_quadrature(frame, family, direction, concentration):
    """The posterior means of beta and of a's weight, and beta's sd, under flat priors on the coefficients."""
    weight = stats.beta.ppf((np.arange(40) + 0.5) / 40, *concentration)[:, None, None]
    grid = (np.arange(-50, 50) + 0.5)[:, None] / 10
    beta = np.sinh(grid) / 30  # finest near 0, where a truncated slope piles up
    eta = np.linspace(-1.5, 1.5, 21)[:, None] + frame["log_time"].values
    eta = eta + (beta * (weight * frame["a"].values + (1 - weight) * frame["b"].values))[:, :, None]
    y = frame["y"].values
    if family == "gaussian":
        log_density = -len(y) / 2 * np.log(np.sum((y - eta) ** 2, axis=-1))
    else:
        log_density = np.sum(y * eta - (np.exp(eta) if family == "poisson" else np.logaddexp(0, eta)), axis=-1)
    allowed = {"either": True, "positive": beta > 0, "negative": beta < 0}[direction]
    mass = special.softmax(np.where(allowed, log_density + np.log(np.cosh(grid)), -np.inf))
    mean = np.sum(mass * beta)
    return mean, np.sum(mass * weight), np.sqrt(np.sum(mass * (beta - mean) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "direction", "concentration"),
    [
        ("gaussian", "either", [1, 1]),
        ("gaussian", "positive", [0.2, 0.2]),
        ("gaussian", "negative", [1, 3]),
        ("binomial", "either", [1, 1]),
        ("binomial", "negative", [1, 1]),
        ("poisson", "either", [0.5, 2]),
    ],
)
@pytest.mark.parametrize("efficiency", [0, 2], ids=["reweighted", "on the rows"])
def test_the_posterior_agrees_with_quadrature(monkeypatch, family, direction, concentration, efficiency):
    monkeypatch.setattr(posterior, "LEAST_EFFICIENCY", efficiency)
    frame, options = simulated(family), {"direction": direction, "concentration": concentration}
    result = mixfw.fit("bwqs", frame, **DATA, family=family, offset="log_time", defaults="published", jobs=1, **options)
    beta, weight, sd = by_quadrature(frame, family, direction, concentration)
    assert result["converged"]
    # About four Monte Carlo errors at 2500 effective draws.
    assert result["beta"] == pytest.approx(beta, abs=0.08 * sd)
    assert result["beta_sd"] == pytest.approx(sd, rel=0.08)
    assert result["weight"].sel(feature="a") == pytest.approx(weight, abs=0.025)


def overdispersed(rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "age"])
    eta = 0.25 * (frame["a"] + frame["b"])
    return frame.assign(
        count=rng.negative_binomial(np.exp(eta), 1 / 4),
        risk=1 * (rng.random(rows) < 0.6 * np.exp(eta / 3)),
        y=eta + np.exp(2 * eta) * rng.normal(size=rows),
    )


@pytest.mark.parametrize(("outcome", "family"), [("count", "poisson"), ("risk", "poisson"), ("y", "gaussian")])
def test_the_slope_and_the_covariates_spread_as_the_sandwich_says(outcome, family):
    frame = overdispersed()
    result = mixfw.fit("bwqs", frame, **DATA | {"outcome": outcome}, family=family, covariates="age")
    design = sm.add_constant(np.column_stack([frame["age"], result["exposure_index"]]))
    model = sm.GLM(frame[outcome], design, getattr(sm.families, family.capitalize())())
    robust, classical = model.fit(cov_type="HC0").bse.values, model.fit().bse.values
    assert abs(np.log(robust[2] / classical[2])) > 0.25
    # HC3 and t add a few percent to HC0.
    assert result["beta_sd"] == pytest.approx(1.03 * robust[2], rel=0.07)
    assert result["coef_sd"].sel(term="age") == pytest.approx(1.03 * robust[1], rel=0.07)


@pytest.mark.parametrize("efficiency", [0, 2], ids=["reweighted", "on the rows"])
def test_with_few_events_the_mean_slope_is_near_firths(monkeypatch, efficiency):
    monkeypatch.setattr(posterior, "LEAST_EFFICIENCY", efficiency)
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(120, 4)), columns=["a", "b", "age", "bmi"])
    frame["y"] = 1 * (0.8 * (frame["a"] + frame["b"]) + rng.logistic(size=120) > 2.6)
    data = {"outcome": "y", "covariates": ["age", "bmi"], "jobs": 1}
    result = mixfw.fit("bwqs", frame, **data, features="a:b", q=None, concentration=1e4)
    frame["mean"] = frame[["a", "b"]].mean(axis=1)
    firth, plain = (
        mixfw.fit("single", frame, **data, features="mean", sparse=sparse)["effect"].item()
        for sparse in ("firth", "unpenalized")
    )
    assert result["penalized"]
    assert abs(result["beta"] - firth) < (plain - firth) / 3


def test_a_level_without_events_leaves_the_slope_of_the_other_rows():
    frame = simulated("binomial", rows=400)
    frame["centre"] = np.where((frame["y"] == 0) & (frame.index < 30), "small", "large")
    whole = mixfw.fit("bwqs", frame, **DATA, covariates="centre")
    others = mixfw.fit("bwqs", frame.query("centre == 'large'"), **DATA)
    assert whole["penalized"]
    assert whole["converged"]
    assert whole["beta"] == pytest.approx(others["beta"].item(), abs=0.15 * others["beta_sd"].item())


def test_coefficients_waic_and_figures(cohort):
    data = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"], "transform": "log"}
    tree = mixfw.run({"data": data, "methods": [{"use": "bwqs", "q": None, "draws": 500}]}, cohort)["bwqs"]
    draws, scores = tree["posterior"].to_dataset(), np.log(cohort[["a", "b", "c"]].values)
    design = np.column_stack([np.ones(120), cohort["age"], cohort["sex"] == "M"])
    index = (draws["beta"] * draws["weight"]).values @ scores.T
    expected = np.linalg.lstsq(design, cohort["y"] - index.mean(axis=(0, 1)))[0]
    assert (abs(tree["coef"] - expected) < 0.1 * tree["coef_sd"]).all()
    pointwise = stats.norm.logpdf(
        cohort["y"], draws["coef"].values @ design.T + index, draws["sigma"].values[..., None]
    )
    # Watanabe's formula, since ArviZ 1 has no WAIC.
    reference = -2 * np.sum(np.log(np.exp(pointwise).mean(axis=(0, 1))) - pointwise.var(axis=(0, 1)))
    assert tree["waic"].item() == pytest.approx(reference, abs=0.01)
    assert tree["opposed"].values.tolist() == [False, True, False]
    assert [plot.name for plot in Bwqs().plots(tree)] == ["weights", "trace"]
    assert "4 chains of 500 draws" in list(Bwqs().findings(tree))[1]


def test_a_truncated_slope_is_not_supported_by_its_truncation():
    result = mixfw.fit("bwqs", simulated("gaussian"), **DATA, direction="negative", draws=500)
    assert result["beta_upper"] < 0
    assert not result["supported"]
    assert not result["selected"].any()


def test_modes_of_opposite_signs_are_reported():
    frame = simulated("gaussian", (1, -1), rows=300)
    frame = pd.concat([frame, frame.assign(a=-frame["b"], b=-frame["a"])])
    with pytest.warns(mixfw.AnalysisWarning, match="opposite signs: set `direction`"):
        assert not mixfw.fit("bwqs", frame, **DATA, draws=200)["converged"]


def test_short_chains_are_reported():
    with pytest.warns(mixfw.AnalysisWarning, match="have not converged.*Raise `draws`"):
        assert not mixfw.fit("bwqs", simulated("gaussian"), **DATA, draws=20)["converged"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "a"}, "two or more features"),
        ({"concentration": [1, 1, 1]}, "3 numbers for 2 features"),
        ({"covariates": ["pair"]}, "more than half of its 60 rows"),
        ({"cluster": "pair"}, "cannot honour `data.cluster`"),
    ],
)
def test_refusals(options, message):
    frame = simulated("gaussian").assign(pair=[chr(0x4E00 + row // 2) for row in range(60)])
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("bwqs", frame, **DATA | options)
