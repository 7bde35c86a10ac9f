"""The shared regression, and the claim that a new family or a new design is one class."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

from mixfw.engine.fitting import select_in_run
from mixfw.numerics.designs import Weighted
from mixfw.numerics.distributions import Poisson, RowTerms
from mixfw.numerics.slopes import OneAtATime
from mixfw.plugin import FAMILIES, Context, Family, Fitted, Method, Problem, fit_for_rule
from mixfw.spec.entries import method_entries
from mixfw.spec.registry import installed
from problems import column, problem_of

FEATURES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=[*FEATURES, "age"])
    mean = np.exp(0.5 * frame["a"] + 0.3 * frame["b"] + 0.2 * frame["age"])
    extra = {"y": rng.exponential(mean), "count": rng.poisson(mean), "died": 1.0 * (rng.random(300) < 0.7)}
    return frame.assign(**extra, site=np.arange(300) % 40, trains=np.arange(300) % 2)


def fitted(entry, problem):
    return installed().create(Method, entry).fit(problem, Context(0))


def test_a_regression_on_added_columns_agrees_with_statsmodels_under_clusters(frame):
    problem = problem_of(frame, FEATURES, "count", ["age"], "poisson", cluster="site")
    fit = problem.regression(problem.feature_matrix, FEATURES).fit()
    model = sm.GLM(frame["count"], sm.add_constant(frame[["age", *FEATURES]]), sm.families.Poisson())
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": frame["site"], "use_correction": False}, tol=1e-12)
    assert_allclose(fit.coef, theirs.params, rtol=1e-7)
    assert_allclose(fit.covariance, theirs.cov_params(), rtol=1e-6)
    assert fit.df == 39
    assert_allclose(fit.predict(fit.regression), theirs.fittedvalues, rtol=1e-7)


def test_a_survival_regression_has_no_intercept_and_predicts_nothing(frame):
    problem = replace(problem_of(frame, FEATURES, "y", ["age"], "survival"), event=column(frame["died"]))
    fit = problem.regression(problem.feature_matrix).fit()
    assert_allclose(fit.coef, PHReg(frame["y"], frame[["age", *FEATURES]], frame["died"]).fit().params, rtol=1e-6)
    assert fit.predict(fit.regression) is None


def test_aliased_terms_are_left_out_and_others_keep_their_estimates(frame):
    problem = problem_of(frame, FEATURES, "count", ["age"], "poisson")
    twice = problem.regression(frame[["a", "a", "b"]].to_numpy(), ["a", "copy", "b"]).without_aliased_terms()
    assert twice.parameter_names == ["Intercept", "age", "a", "b"]
    assert_allclose(twice.fit().coef, problem.regression(frame[["a", "b"]].to_numpy()).fit().coef)


@pytest.mark.parametrize(("family", "outcome"), [("gaussian", "y"), ("negative_binomial", "count")])
def test_many_columns_at_once_equal_one_fit_each(frame, family, outcome):
    problem = problem_of(frame, FEATURES, outcome, ["age"], family, cluster="site")
    slopes = OneAtATime(problem.regression())(problem.feature_matrix.T)
    for place, name in enumerate(FEATURES):
        fit = problem.regression(frame[[name]].to_numpy()).fit()
        assert_allclose(
            [slopes.value[place, 0], slopes.covariance[place, 0, 0]], [fit.coef[2], fit.covariance[2, 2]], 1e-5
        )


class Exponential(Poisson):
    def terms(self, outcome, eta):
        ratio = outcome * np.exp(-eta[0])
        return RowTerms(-eta[0] - ratio, [ratio - 1], [[ratio]])


class WaitingTime(Family):
    outcome_kind, model_name = "a waiting time", "exponential regression"
    scale, linked_outcome = "log ratio of means", "the log mean"

    def distribution(self, outcome):
        return Exponential()


def gamma_slopes(frame, columns):
    return (
        sm.GLM(frame["y"], sm.add_constant(columns), sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-13).params
    )


def test_a_new_family_is_one_class_that_single_qgcomp_and_wqs_gain(frame):
    problem = problem_of(frame, FEATURES, "y", ["age"], WaitingTime("waiting"), inputs={"split": "trains"})
    single = fitted("single", problem)
    assert_allclose(single["effect"], [gamma_slopes(frame, frame[["age", name]])[name] for name in FEATURES], 1e-5)
    qgcomp = fitted({"use": "qgcomp", "q": None}, problem)
    assert_allclose(qgcomp["psi"], gamma_slopes(frame, frame[["age", *FEATURES]])[FEATURES].sum(), 1e-5)
    wqs = fitted({"use": "wqs", "q": None, "direction": "positive", "split": "trains", "bootstrap": 0}, problem)
    rest = frame[frame["trains"] == 0]
    columns = rest[["age"]].assign(index=rest[FEATURES] @ wqs["weight"].squeeze().values)
    assert_allclose(wqs["beta"].squeeze(), gamma_slopes(rest, columns)["index"], 1e-5)
    assert {one.attrs["scale"] for one in (single["effect"], qgcomp["psi"], wqs["joint"])} == {"log ratio of means"}


@dataclass(frozen=True)
class DesignEffect(Weighted):
    factor: float

    def deviations(self, influence):
        return self.factor**0.5 * influence


@pytest.mark.parametrize(
    ("entry", "error"),
    [("single", "effect_se"), ("qgcomp", "psi_se"), ({"use": "wqs", "repeats": 2, "bootstrap": 5}, "beta_se")],
)
def test_a_new_design_is_one_class_that_single_qgcomp_and_wqs_gain(frame, monkeypatch, entry, error):
    def errors(factor):
        monkeypatch.setattr(Problem, "sampling", DesignEffect(np.ones(len(frame)), factor))
        return fitted(entry, problem_of(frame, FEATURES, "count", ["age"], "poisson"))[error]

    xr.testing.assert_allclose(errors(4), 2 * errors(1))


@pytest.mark.parametrize("entry", ["single", "qgcomp", {"use": "wqs", "bootstrap": 0, "repeats": 1}], ids=str)
def test_a_new_family_is_worded_and_drawn(frame, entry, monkeypatch):
    monkeypatch.setitem(FAMILIES, "waiting", WaitingTime("waiting"))
    problem = problem_of(frame, FEATURES, "y", ["age"], WaitingTime("waiting"))
    (stated,) = method_entries([entry], installed())
    result = fit_for_rule(stated.method, problem, Context(0))
    result.dataset = select_in_run(stated.rule, Fitted(stated.method, [problem], result), Context(0))
    assert list(stated.method.findings(result))
    assert list(stated.method.plots(result))
    assert "exponential regression" in stated.method.methods_text(problem)
