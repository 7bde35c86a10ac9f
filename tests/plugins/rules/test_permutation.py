from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mixfw.engine.fitting import select_in_run
from mixfw.numerics.designs import Strata
from mixfw.plugin import Block, Capabilities, Context, FitError, Fitted, InputError, Method, evidence
from mixfw_rules import Permutation
from problems import problem_of


def correlations(problem):
    """Adjusted for nothing, so that a feature scores highly for going with one that acts."""
    features, outcome = problem.feature_matrix, problem.outcome.values
    return np.abs((outcome - outcome.mean()) @ features) / np.maximum(features.std(axis=0), 1e-9) / len(outcome)


class Scored(Method):
    use = "scored"

    scores: Any = correlations

    def capabilities(self):
        return Capabilities("weight")

    def default_rule(self):
        return "nonzero"

    def fit(self, problem, ctx):
        return xr.Dataset(evidence(np.ones(len(problem.features)), np.zeros(len(problem.features))))

    def rough_scores(self, problem, ctx):
        ctx.warn("This is about a refit.")
        return self.scores(problem)


def permuted(problem, scores=correlations, seed=0, **options):
    method, rule, ctx = Scored(scores=scores), Permutation(**options), Context(seed)
    rule.check(method, problem)
    result = select_in_run(rule, Fitted(method, [problem], xr.DataTree(method.fit(problem, ctx))), ctx)
    return result.assign_attrs(warnings=" ".join(ctx.warnings))


@pytest.fixture
def problem(exposures):
    return problem_of(exposures.assign(**np.log(exposures[list("abcd")])), "abcd", covariates=["age"])


def test_only_the_feature_that_acts_is_selected(problem):
    assert (correlations(problem) > 1).all()
    result = permuted(problem)
    assert result["selected"].values.tolist() == [True, False, False, False]
    assert result["selection_p"][0] == 0.01
    assert result["selection_refits"][0] == 990
    assert result["selection_refits"][1:].max() < 300
    assert np.isnan(result["threshold"])
    assert not result.attrs["warnings"]


def test_the_level_holds_beside_a_feature_that_acts():
    rng, p = np.random.default_rng(0), []
    for seed in range(40):
        logs = 2 * rng.normal(size=(80, 1)) + rng.normal(size=(80, 5))
        frame = pd.DataFrame(np.exp(logs / 3), columns=list("abcde")).assign(y=logs[:, 0] + rng.normal(size=80))
        options = {"control": "each", "level": 0.2, "matches": 3, "resolution": 1}
        p += permuted(problem_of(frame, "abcde"), seed=seed, **options)["selection_p"].values[1:].tolist()
    assert np.mean(np.array(p) <= 0.2) == pytest.approx(0.2, abs=3 * np.sqrt(0.2 * 0.8 / len(p)))


@pytest.mark.parametrize("control", ["fdr", "fwer", "each"])
def test_stopping_early_changes_no_selection(problem, control):
    outcome = problem.feature_matrix @ [0.5, 0.4, 0.3, 0] + np.random.default_rng(2).normal(size=problem.n_rows)
    problem, options = replace(problem, outcome=replace(problem.outcome, values=outcome)), {"level": 0.1, "matches": 3}
    early, late = (permuted(problem, control=control, resolution=least, **options) for least in (1, 0.002))
    xr.testing.assert_equal(early["selected"], late["selected"])
    assert 0 < early["selected"].sum() < 4
    assert early["selection_refits"].sum() < late["selection_refits"].sum() / 2
    assert (late["selection_p"] <= early["selection_p"]).all()
    assert ((late["selection_p"] == early["selection_p"]) | early["selected"]).all()


def test_a_score_at_its_ceiling_keeps_both_level_and_power(problem):
    assert permuted(problem, lambda _: np.ones(4))["selected"].values.tolist() == [True, False, False, False]


def test_a_score_of_zero_is_no_evidence(problem):
    assert (permuted(problem, lambda _: np.zeros(4))["selection_p"] == 1).all()


def test_the_order_of_the_features_changes_no_p_value(problem):
    backward = replace(problem, features=Block.of(list(problem.features)[::-1]))
    np.testing.assert_array_equal(permuted(backward)["selection_p"][::-1], permuted(problem)["selection_p"])


@pytest.mark.parametrize("raises", [True, False])
def test_failed_refits_are_counted_against_the_feature(problem, raises):
    def fragile(refit):
        if refit.feature_matrix[0, 0] <= problem.feature_matrix[0, 0]:
            return correlations(refit)
        if raises:
            raise FitError("no answer.")
        return np.full(4, np.nan)

    result = permuted(problem, fragile)
    assert result["selection_failures"].values.tolist() == [10, 0, 0, 0]
    assert not result["selected"].any()
    assert "refits of the rule permutation failed. They count against selecting a." in result.attrs["warnings"]


def test_a_failure_on_the_data_themselves_fails_the_method(problem):
    with pytest.raises(FitError, match="no score to test"):
        permuted(problem, lambda _: np.linalg.inv(np.zeros((1, 1))))


def test_a_fault_in_the_code_is_not_taken_for_a_failed_refit(problem):
    with pytest.raises(ZeroDivisionError):
        permuted(problem, lambda refit: correlations(refit) * (1 // (refit is problem)))


def test_features_that_cannot_be_tested_are_named(exposures):
    result = permuted(problem_of(exposures.assign(c=exposures["b"] ** 2, d=1.0), "abcd"))
    assert np.isnan(result["selection_p"]).values.tolist() == [False, True, True, True]
    assert "cannot test b, c, d" in result.attrs["warnings"]


def test_genotype_calls_are_redrawn_as_calls():
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, size=(3, 150)).astype(np.int8)
    problem = problem_of(pd.DataFrame({"a": calls[0], "y": calls[0] + rng.normal(size=150)}), "a")
    calls[:, :5] = -1
    problem = replace(problem, features=Block(list("abc"), calls, means=np.full(3, 0.8)))
    result = permuted(problem, lambda refit: correlations(refit) * refit.features.holds_calls)
    assert result["selected"].values.tolist() == [True, False, False]


def test_inputs_too_wide_to_condition_on_are_named(problem):
    wide = Block(list("ABCDEFGHIJK"), np.random.default_rng(0).normal(size=(11, problem.n_rows)))
    assert "many columns of `markers`" in permuted(replace(problem, inputs={"markers": wide})).attrs["warnings"]


def test_the_cost_is_that_of_the_run(problem):
    assert "about 56 refits for a feature that does nothing and up to 999 for" in Permutation().cost(problem)
    assert "up to 79 for one that acts" in Permutation(matches=1, resolution=1).cost(problem)


def test_refusals(exposures, problem):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 101))).rename(columns=str).assign(y=exposures["y"])
    by_region = exposures.assign(region=exposures["site"] % 12, d=exposures["site"] % 12 * 0.5)
    refusals = {
        "100 features at most, not 101. Use the rule `conditional`": problem_of(wide, wide.columns[:-1]),
        "needs 120 rows, and there are 100. Use the rule `conditional`": problem_of(wide[:100], wide.columns[:60]),
        "needs 20 rows, and there are 19": problem.take(np.arange(19)),
        "needs 20 clusters .* as is d, and there are 12": problem_of(by_region, "abcd", cluster="region"),
        "cannot honour `data.strata`": replace(problem, strata=Strata(np.arange(240), np.arange(240) % 2)),
    }
    for message, refused in refusals.items():
        with pytest.raises(InputError, match=message):
            permuted(refused)
