"""The rules that know sets, against hand calculations and known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

import mixfw
from mixfw.engine.fitting import select_in_run
from mixfw.numerics.discoveries import by_p_values, by_probabilities, candidate_sets
from mixfw.plugin import Capabilities, Context, Fitted, Method, evidence, variable
from mixfw.plugin.discoveries import discoveries_sentence
from mixfw.testing import check_error_rate, error_rates
from mixfw_rules.discoveries import Conditional, CredibleSets
from mixfw_rules.given_others import GivenOthers
from problems import problem_of

PAIR_AND_TRIO = [np.array(own) for own in ([0], [1], [2], [0, 1], [0, 1, 2])]


def twins(rows=300, seed=0):
    """a acts alone. b acts too, and c is all but its copy. d and e do nothing, and d goes with a."""
    rng = np.random.default_rng(seed)
    a, b, noise, d, e, own = rng.normal(size=(6, rows))
    frame = pd.DataFrame({"a": a, "b": b, "c": b + 0.03 * noise, "d": 0.5 * a + d, "e": e})
    return frame.assign(eta=0.7 * a + 0.7 * b, y=0.7 * a + 0.7 * b + own), rng


class Given(Method):
    """A method whose result and draws are given."""

    use = "given"
    draws: object = None

    def capabilities(self):
        return Capabilities("probability")

    def default_rule(self):
        return "credible_sets"

    def fit(self, problem, ctx):
        count = len(problem.features)
        return xr.Dataset(evidence(np.full(count, 0.5), np.zeros(count)), {"feature": problem.feature_names})

    def inclusion_draws(self, result, problems, ctx):
        return self.draws


def selection(rule, problem, draws=None, **variables):
    method, ctx = Given(draws=draws), Context(0)
    result = method.fit(problem, ctx).assign(variables)
    return select_in_run(rule, Fitted(method, [problem], xr.DataTree(result)), ctx)


def test_sets_are_the_close_branches_of_the_tree():
    r = np.array([[1, -0.9, 0.7, 0], [-0.9, 1, -0.7, 0], [0.7, -0.7, 1, 0.5], [0, 0, 0.5, 1]])
    assert [own.tolist() for own in candidate_sets(r, 0.6, 25)[4:]] == [[0, 1], [0, 1, 2]]
    assert len(candidate_sets(r, 0.6, 2)) == 5
    assert len(candidate_sets(r, 0.95, 25)) == 4


@given(st.lists(st.floats(0, 1).map(lambda p: p**4), min_size=1, max_size=12))
def test_without_sets_the_steps_are_benjamini_and_hochbergs(p):
    found = by_p_values(list(np.arange(len(p))[:, None]), np.array(p), 0.05)
    assert found.tolist() == np.flatnonzero(stats.false_discovery_control(p) <= 0.05 * (1 + 1e-9)).tolist()


@pytest.mark.parametrize(
    ("p", "found"),
    [
        ([0.3, 0.3, 0.5, 0.001, 0.001], [3]),
        ([0.3, 0.3, 0.5, 0.02, 0.001], [4]),
        ([0.001, 0.3, 0.5, 0.001, 0.001], [0]),
        ([0.3, 0.3, 0.001, 0.02, 0.001], [2, 3]),
        ([0.3, 0.3, 0.015, 0.001, 0.001], [3]),
    ],
    ids=["smallest", "wider", "resolved", "a feature helps a set", "a set helps no feature"],
)
def test_the_smallest_significant_candidates_are_found(p, found):
    assert by_p_values(PAIR_AND_TRIO, np.array(p), 0.05).tolist() == found


@pytest.mark.parametrize(
    ("probability", "found"),
    [([0.55, 0.45, 1, 1, 1], [2, 3]), ([0.92, 0.1, 1, 1, 1], [0, 2]), ([0.4, 0.3, 0.3, 0.7, 0.9], [])],
)
def test_a_posterior_gives_a_feature_only_where_it_is_sure_enough(probability, found):
    assert by_probabilities(PAIR_AND_TRIO, np.array(probability), 0.05).tolist() == found


def test_the_p_values_are_those_of_one_regression_with_the_squares():
    frame, _ = twins(2000)
    features = frame[list("abde")]
    squares = features.apply(lambda own: sm.OLS(own**2, sm.add_constant(own)).fit().resid).add_suffix("2")
    theirs = sm.OLS(frame["y"], sm.add_constant(features.join(squares))).fit()
    assert_allclose(selection(Conditional(), problem_of(frame, "abde"))["selection_p"], theirs.pvalues[1:5], rtol=1e-6)


def outcomes(frame, rng):
    eta, rows = frame["eta"], len(frame)
    draw = (eta + rng.gumbel(size=rows)).to_numpy().reshape(-1, 3)
    return frame.assign(
        ill=1 * (rng.logistic(size=rows) < eta),
        visits=rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        stage=np.array(list("uvw"))[(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)],
        time=rng.exponential(np.exp(-eta)),
        died=rng.binomial(1, 0.8, rows),
        case=(draw == draw.max(axis=1, keepdims=True)).ravel() * 1,
        trio=np.arange(rows) // 3,
        site=np.arange(rows) % 40,
        region=np.arange(rows) % 20,
        weight=rng.uniform(1, 3, rows),
    )


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"outcome": "ill"},
        {"outcome": "visits", "family": "negative_binomial"},
        {"outcome": "stage", "family": "multinomial"},
        {"outcome": {"time": "time", "event": "died"}},
        {"outcome": "case", "matched": "trio"},
        {"weights": "weight", "cluster": "site", "strata": "region"},
    ],
    ids=["gaussian", "binary", "counts", "multinomial", "survival", "matched", "survey"],
)
def test_a_feature_and_a_set_are_found_in_every_family_and_design(data):
    result = mixfw.fit("qgcomp", outcomes(*twins(600)), **{"outcome": "y", "features": "a:e", "jobs": 1} | data)
    a, b, c, d, _ = result["signal"].values
    assert d == 0 < a < b == c
    assert result["selected"].values.tolist()[:4] == [True, False, False, False]


def test_imputations_that_disagree_weaken_the_test():
    frame, rng = twins()
    shuffled = [frame.assign(a=rng.permutation(frame["a"])) for _ in range(2)]

    def p(tables):
        stacked = pd.concat([own.assign(m=number) for number, own in enumerate(tables, 1)], ignore_index=True)
        return mixfw.fit("qgcomp", stacked, outcome="y", features="a:e", imputations="m", jobs=1)["selection_p"][0]

    alone = mixfw.fit("qgcomp", frame, outcome="y", features="a:e", jobs=1)["selection_p"][0]
    assert_allclose(p([frame] * 3), alone, rtol=1e-3)
    assert p([frame, *shuffled]) > 0.3


def test_a_direction_and_a_shape_are_respected():
    frame, rng = twins()
    problem = problem_of(frame.assign(y=frame["a"] - frame["b"] + frame["e"] ** 2 + rng.normal(size=300)), "abde")
    for options, expected in [({}, "ab"), ({"direction": "negative"}, "b"), ({"shape": "any"}, "abe")]:
        result = selection(Conditional(**options), problem)
        assert "".join(result["feature"].values[result["selected"]]) == expected
    assert not selection(Conditional(), problem, sign=variable("feature", [-1, 1, 0, 0], ""))["signal"].any()


def test_copies_factors_and_constants_are_tested_as_far_as_they_can_be():
    frame, rng = twins()
    level = rng.choice(list("uvw"), 300)
    frame = frame.assign(c=2 * frame["b"], d=level, e=1.0, y=frame["y"] + (level == "v"))
    result = selection(Conditional(), problem_of(frame, "abcde"))
    assert result["selected"].values.tolist() == [True, False, False, True, False]
    assert result["signal"].values.tolist()[1:3] == [3, 3]
    assert np.isnan(result["selection_p"]).values.tolist() == [False, True, True, False, True]


def test_with_more_features_than_rows_each_is_tested_given_its_neighbours():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(120, 1)) + rng.normal(size=(120, 50)).repeat(3, axis=1) + rng.normal(size=(120, 150))) / 1.7
    frame = pd.DataFrame(x).add_prefix("x").assign(y=1.5 * (x[:, 0] + x[:, 30]) + rng.normal(size=120))
    result = selection(Conditional(), problem_of(frame, frame.columns[:-1]))
    found = [set(np.flatnonzero(result["signal"] == number)) for number in range(1, int(result["signal"].max()) + 1)]
    assert sorted(min(own & {0, 30}, default=-1) for own in found) == [0, 30]
    assert "closest correlates" in result["selected"].attrs["description"]


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_draws_that_swap_twins_give_their_set(kind):
    draws = kind(np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]] * 50, dtype=bool))
    result = selection(CredibleSets(), problem_of(twins()[0], "abcde"), draws)
    assert result["signal"].values.tolist() == [1, 2, 2, 0, 0]
    assert discoveries_sentence(result) == "Found to act, given the other features: a, and at least one of b and c."


@pytest.mark.parametrize("rule", [Conditional(), CredibleSets()], ids=["conditional", "credible sets"])
def test_a_chain_that_has_not_converged_selects_nothing(rule):
    result = selection(rule, problem_of(twins()[0], "abcde"), np.ones((9, 5), bool), converged=variable((), False, ""))
    assert not result["signal"].any()


def test_a_rule_without_sets_numbers_its_features_from_the_strongest():
    result = mixfw.fit("single", twins()[0], outcome="y", features="a:e", select={"use": "top", "k": 3}, jobs=1)
    assert result["signal"].values[np.argsort(-result["score"].values)].tolist() == [1, 2, 3, 0, 0]


@pytest.mark.slow
def test_the_default_holds_its_rate_and_finds_twins_where_a_marginal_test_fails():
    rates = error_rates("qgcomp", sets=60)
    assert (rates[["fdr", "signal_fdr"]] < 0.12).all(axis=None)
    assert rates.loc["pairs at 0.97", "sensitivity"] < 0.5 < 0.9 < rates.loc["pairs at 0.97", "signal_power"]
    with pytest.raises(AssertionError, match=r"`fdr` exceeds 0\.05"):
        check_error_rate("single", sets=10)


def test_the_terminal_the_page_and_the_methods_text_lead_with_the_discoveries(tmp_path, command):
    twins()[0].to_csv(tmp_path / "d.csv", index=False)
    data = "{path: d.csv, outcome: y, features: 'a:e', labels: {a: lead, b: PCB 138, c: <PCB 153>}}"
    (tmp_path / "s.yaml").write_text(f"data: {data}\nmethods: [qgcomp, single]\n")
    shown = " ".join(command("run", tmp_path / "s.yaml", "--out", tmp_path / "out", "--jobs", 1).output.split())
    found = "lead, and at least one of PCB 138 and <PCB 153>."
    assert shown.index(found) < shown.index("Associated with the outcome") < shown.index("set 1")
    assert found in " ".join((tmp_path / "out/methods.txt").read_text().split())
    assert found.replace("<", "&lt;").replace(">", "&gt;") in (tmp_path / "out/report.html").read_text()
    assert mixfw.load(tmp_path / "out")["comparison/signal"].sel(model="qgcomp").values.tolist() == [1, 2, 2, 0, 0]


def test_a_feature_that_cannot_be_tested_is_named():
    frame, _ = twins()
    with pytest.warns(mixfw.AnalysisWarning) as warned:
        mixfw.fit("qgcomp", frame.assign(twice=2 * frame["a"]), outcome="y", features=["a", "e"], covariates="twice")
    assert any("could not test a, which may act" in str(own.message) for own in warned)


def test_squares_that_separate_the_outcome_do_not_cost_the_fit():
    frame, _ = twins()
    frame["ill"] = 1 * (abs(frame["a"] + 0.3) > 0.8)
    result = mixfw.fit("qgcomp", frame, outcome="ill", features=["a", "e"], sparse="unpenalized")
    logistic = sm.Logit(frame["ill"], sm.add_constant(frame[["a", "e"]])).fit(disp=0)
    assert_allclose(result["selection_p"], logistic.pvalues[1:], rtol=1e-4)


def test_a_sign_that_bars_a_feature_leaves_its_p_value():
    problem = problem_of(twins()[0], ["a", "e"])
    free, barred = (selection(Conditional(), problem, sign=("feature", [sign, 0])) for sign in (0, -1))
    assert (bool(free["selected"][0]), bool(barred["selected"][0])) == (True, False)
    assert_allclose(barred["selection_p"], free["selection_p"])


def test_qgcomp_with_squares_finds_a_u():
    frame, rng = twins()
    frame["y"] = frame["a"] ** 2 + rng.normal(size=len(frame))
    result = mixfw.fit("qgcomp", frame, outcome="y", features=["a", "e"], terms=["squares"], bootstrap=0)
    assert discoveries_sentence(result) == "Found to act, given the other features: a."


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"select": {"use": "conditional", "shape": "any"}}])
def test_the_short_way_for_many_rows_gives_the_same_tests(options, monkeypatch):
    frame, rng = twins(3000)
    frame = frame.assign(y=rng.normal(size=3000) * np.exp(frame["a"] / 2), w=rng.uniform(1, 3, 3000))
    frame["d"] = np.exp(frame["d"] / 2)
    data = {"outcome": "y", "features": ["a", "b", "d"], "covariates": "e", "jobs": 1, **options}
    usual = mixfw.fit("qgcomp", frame, **data)["selection_p"]
    monkeypatch.setattr("mixfw_rules.many_rows.MANY_ROWS", 0)
    monkeypatch.delattr("mixfw_rules.given_others._slopes")
    assert_allclose(mixfw.fit("qgcomp", frame, **data)["selection_p"], usual, rtol=1e-3)


def with_floor(seed, rows=2000, correlation=0.8, floor=1):
    """a acts through its true value, of which half are written as `floor` times the limit. b is its bystander."""
    rng = np.random.default_rng(seed)
    a, own, other, noise = rng.normal(size=(4, rows))
    b = correlation * a + np.sqrt(1 - correlation**2) * own
    return pd.DataFrame({"a": np.where(a < 0, floor, np.exp(a)), "b": b, "c": other, "y": a + noise})


@pytest.mark.parametrize(
    ("rows", "floor", "options"), [(2000, 1, {}), (2000, 0, {"shape": "any"}), (500, 0, {"variance": "larger"})]
)
def test_the_partner_of_a_feature_with_a_floor_has_uniform_p_values(rows, floor, options):
    found = [
        selection(Conditional(**options), problem_of(with_floor(seed, rows, floor=floor), "abc")) for seed in range(40)
    ]
    assert all(own["selected"][0] for own in found)
    assert stats.kstest([float(own["selection_p"][1]) for own in found], "uniform").pvalue > 0.01


def test_a_floor_costs_its_own_feature_nothing():
    frame = with_floor(0, 300)
    frame["y"] += np.random.default_rng(1).normal(size=300)
    problem, alone = replace(problem_of(frame, "abc"), robust=False), [np.array([0])]
    tests = GivenOthers(problem.regression(), problem.features, 1)
    theirs = sm.OLS(frame["y"].to_numpy(), sm.add_constant(tests.terms.values)).fit()
    assert theirs.tvalues[1] > 2
    assert tests.statistics(alone).z[0, 0] == pytest.approx(theirs.tvalues[1], rel=0.03)


def test_a_set_is_found_whose_floor_hides_what_its_twin_shows():
    found = selection(Conditional(), problem_of(with_floor(0, 400, correlation=0.9999), "abc"))
    assert found["signal"].values.tolist() == [1, 1, 0]
    assert "what lies under the floor" in str(found["selected"].attrs)


@pytest.mark.parametrize("others", [30, 200], ids=["no room for squares", "wide"])
def test_a_floor_is_adjusted_for_among_many_features(others):
    z = []
    for seed in range(12):
        noise = pd.DataFrame(np.random.default_rng([1, seed]).lognormal(size=(300, others))).add_prefix("x")
        frame = with_floor(seed, 300).join(noise)
        problem = problem_of(frame, ["a", "b", *noise])
        z.append(GivenOthers(problem.regression(), problem.features, 1).statistics(np.array([[0], [1]])).z[0, 1])
    assert abs(np.mean(z)) < 3 / np.sqrt(len(z))


def test_a_floor_leaves_the_test_of_several_categories_one_sided():
    frame, rng = with_floor(0, 1500), np.random.default_rng(1)
    frame["y"] = np.array(list("uvw"))[(np.outer(frame["y"], [0, -1, -1]) + rng.gumbel(size=(1500, 3))).argmax(axis=1)]
    keys = {"outcome": "y", "family": "multinomial", "features": "a:c", "jobs": 1}
    rules = ({"use": "conditional", "direction": side} for side in ("positive", "negative"))
    assert [bool(mixfw.fit("single", frame, select=rule, **keys)["selected"][0]) for rule in rules] == [False, True]
