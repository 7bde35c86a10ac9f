import json
from typing import Any

import numpy as np
import pytest
import xarray as xr

import mixfw
from mixfw.engine.fitting import select_in_run
from mixfw.plugin import Capabilities, Context, FitError, Fitted, Method, evidence, variable
from mixfw_rules import Fixed, Stability
from problems import problem_of

DATA = {"outcome": "y", "features": "a:d", "covariates": ["age"], "transform": "log"}


class Scored(Method):
    use = "scored"

    scores: Any
    converged: bool = True

    def capabilities(self):
        return Capabilities("weight")

    def default_rule(self):
        return "nonzero"

    def fit(self, problem, ctx):
        ctx.warn("This is about a refit.")
        converged = variable((), self.converged, "whether it converged")
        found = evidence(self.scores(problem), np.zeros(len(problem.features))) | {"converged": converged}
        return xr.Dataset(found, {"feature": problem.feature_names})


def stable(problem, scores, converged=True, **options):
    method, ctx = Scored(scores=scores, converged=converged), Context(0)
    rule = Stability(**{"base": Fixed(threshold=1), "refits": 10} | options)
    result = select_in_run(rule, Fitted(method, [problem], xr.DataTree(method.fit(problem, Context(0)))), ctx)
    return result.assign_attrs(warnings=" ".join(ctx.warnings))


def test_the_share_is_that_of_the_halves_that_choose_a_feature(exposures):
    def scores(half):
        return [1, 0 in half.rows, 0, np.nan]

    result = stable(problem_of(exposures, "abcd"), scores, share=0.5)
    assert result["selection_share"].values.tolist() == [1, 0.5, 0, 0]
    assert result["selected"].values.tolist() == [True, True, False, False]
    assert np.isnan(result["threshold"])
    assert not result.attrs["warnings"]


def test_halves_take_whole_clusters_and_share_the_events(exposures):
    halves, frame = [], exposures.assign(y=(exposures["site"] < 6) * 1)
    stable(problem_of(frame, "abcd", family="binomial", cluster="site"), lambda half: halves.append(half) or np.ones(4))
    for one, other in zip(halves[1::2], halves[2::2], strict=True):
        assert sorted([*one.rows, *other.rows]) == list(range(len(frame)))
        assert not set(one.cluster.levels) & set(other.cluster.levels)
        assert (one.n_rows, one.outcome.values.sum()) == (120, 12)
    assert len({tuple(half.rows) for half in halves[1:]}) == 10


def test_failed_and_unconverged_refits_are_counted(exposures):
    def scores(half):
        if 0 not in half.rows:
            raise FitError("no answer.")
        return np.ones(4)

    result = stable(problem_of(exposures, "abcd"), scores, converged=False)
    assert (result["selection_share"] == 0.5).all()
    assert (result["selection_failures"] == 5).all()
    assert "5 of the 10 refits of the rule stability failed" in result.attrs["warnings"]
    assert "5 of the 10 refits of the rule stability did not converge" in result.attrs["warnings"]


def test_a_feature_that_is_constant_in_a_half_fails_that_refit(exposures):
    result = stable(problem_of(exposures.assign(d=exposures.index == 0), "abcd"), lambda _: np.ones(4))
    assert "d has one value in a half-sample" in result.attrs["warnings"]


def test_the_method_fails_if_most_refits_do(exposures):
    with pytest.raises(FitError, match="10 of the 10 refits"):
        stable(problem_of(exposures, "abcd"), lambda half: np.linalg.inv(np.eye(4) * (half.n_rows == 240))[0])


def test_the_base_is_the_methods_own_rule_and_the_resolved_spec_runs_again(exposures):
    spec = {"data": DATA, "methods": [{"use": "qgcomp", "select": {"use": "stability", "refits": 4}}]}
    tree = mixfw.run(spec, exposures, jobs=1)
    resolved = json.loads(tree.attrs["spec"])
    assert resolved["methods"][0]["select"]["base"]["use"] == "conditional"
    assert tree["qgcomp"]["selected"].values.tolist() == [True, False, False, False]
    xr.testing.assert_identical(mixfw.run(resolved, exposures, jobs=1)["qgcomp"], tree["qgcomp"])
    assert "selection_share" not in mixfw.select(tree["qgcomp"], "top", k=2)


@pytest.mark.parametrize(
    ("method", "options", "rows", "message"),
    [
        ("qgcomp", {"base": "equal_weight"}, 240, "select.base: the rule equal_weight is for scores of kind weight"),
        ("qgcomp", {"base": "permutation"}, 240, "select.base: the rule permutation refits"),
        ("qgcomp", {"base": "stability"}, 240, "refits, so it cannot stand in stability"),
        ("qgcomp", {"base": {"use": "top", "n": 1}}, 240, "select.base.n: unknown key"),
        ("qgcomp", {"refits": 5}, 240, "multiple of 2"),
        ("single", {}, 9, "halves the rows, and needs 10 of them, not 9"),
        ("wqs", {}, 40, "half of the rows, which wqs refuses: each fit has 6 coefficients"),
    ],
)
def test_refusals(exposures, method, options, rows, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit(method, exposures[:rows], **DATA, select={"use": "stability", **options})
