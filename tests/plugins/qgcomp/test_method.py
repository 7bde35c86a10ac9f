import re
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from mixfw.numerics.ranks import near_normal
from mixfw.plugin import Block, Column, Context, InputError, Problem
from mixfw_qgcomp.method import Qgcomp
from mixfw_qgcomp.model.outcome import Tobit
from problems import problem_of

TRAINING, HELD_OUT = np.arange(360), np.arange(360, 480)


@pytest.fixture
def problem(study):
    def column(name):
        if study[name].dtype.kind in "if":
            return Column(name, study[name].to_numpy(float))
        levels, codes = np.unique(study[name], return_inverse=True)
        return Column(name, codes.astype(float), tuple(levels))

    def made(family="gaussian", outcome="y_linear", **roles):
        features, covariates = Block.of(map(column, ["x1", "x2", "x3"])), (column("age"), column("site"))
        named = {role: column(name) for role, name in roles.items()}
        return Problem(family, column(outcome), features, covariates, np.arange(480), **named)

    return made


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({}, {}),
        ({"offset": "log_years"}, {"q": None}),
        ({"weights": "weight", "cluster": "household"}, {}),
        ({}, {"marginal": True}),
        ({}, {"terms": "squares"}),
        ({"family": "poisson", "outcome": "days_off"}, {"zeros": "hurdle"}),
        ({"family": "multinomial", "outcome": "stage"}, {}),
        ({"family": "survival", "outcome": "months", "event": "died"}, {}),
    ],
)
def test_the_permutation_score_tells_the_data_from_a_shuffle(problem, data, options):
    rng, own = np.random.default_rng(0), problem(**data)
    score = Qgcomp(**options).redrawn_score(own, 0, Context(0))
    assert score(np.arange(own.n_rows)) > np.median([score(rng.permutation(own.n_rows)) for _ in range(20)])


def test_the_permutation_score_is_the_covariance_with_the_other_features_residuals(study):
    logs = study.assign(**np.log(study[["x1", "x2", "x3"]]))
    own = problem_of(logs, ["x1", "x2", "x3"], "y_linear")
    assert all(near_normal(column.values) is column.values for column in own.features)
    residuals = sm.OLS(logs["y_linear"], sm.add_constant(logs[["x2", "x3"]])).fit().resid
    score = Qgcomp().redrawn_score(own, 0, Context(0))(np.arange(len(logs)))
    assert score == pytest.approx(abs(residuals @ logs["x1"]) / logs["x1"].std(ddof=0))


def predicted(whole, training=TRAINING, held_out=HELD_OUT, **options):
    new = whole.take(held_out)
    new = replace(new, outcome=Column("y", np.full(len(held_out), np.nan), new.outcome.levels))
    return Qgcomp(**options).predict_held_out(whole.take(training), new, Context(0))


def test_held_out_rows_are_scored_by_the_training_cuts(problem):
    whole = problem("poisson", "visits", offset="log_years", weights="weight")
    x, offset = whole.feature_matrix, whole.offset.values
    scores = (x[:, :, None] > np.percentile(x[TRAINING], [25, 50, 75], axis=0).T).sum(axis=2)
    design = np.column_stack([whole.design, scores, scores**2])
    keys = {"offset": offset[TRAINING], "var_weights": whole.weights.values[TRAINING]}
    theirs = sm.GLM(whole.outcome.values[TRAINING], design[TRAINING], sm.families.Poisson(), **keys).fit(tol=1e-12)
    assert_allclose(predicted(whole, terms="squares"), theirs.predict(design, offset=offset)[HELD_OUT], rtol=1e-6)


def test_a_level_that_the_training_rows_lack_is_predicted_as_the_reference(problem):
    whole = problem("poisson", "days_off")
    age, site = whole.covariates
    last = site.values == site.values.max()
    recoded = replace(whole, covariates=(age, Column("site", site.values * ~last, site.levels[:-1])))
    rows, options = (np.flatnonzero(~last), np.flatnonzero(last)), {"zeros": "hurdle", "zero_model": "covariates"}
    assert_allclose(predicted(whole, *rows, **options), predicted(recoded, *rows, **options))


def test_survival_and_categories_are_not_predicted(problem):
    assert predicted(problem("survival", "months", event="died")) is None
    assert predicted(problem("multinomial", "stage")) is None


@pytest.mark.parametrize(("left", "right"), [(0, np.inf), (-np.inf, 1), (0, 1)])
def test_a_censored_outcome_is_predicted_as_it_is_seen(left, right):
    expected = np.clip(stats.norm(0.3, 2).ppf((np.arange(10**5) + 0.5) / 10**5), left, right).mean()
    assert_allclose(Tobit(left, right).censored_mean([0.3, np.log(2)]), expected, atol=1e-5)


def test_with_octiles_the_joint_effect_steps_over_two_scores(problem):
    """Each percentile is then a cut. At 14 rows, np.percentile and the cuts often differ in the last bit."""
    rng, small = np.random.default_rng(0), replace(problem().take(np.arange(14)), covariates=())
    for _ in range(8):
        rows = replace(small, features=Block(["a", "b", "c"], rng.normal(size=(3, 14))))
        result = Qgcomp(q=8).fit(rows, Context(0))
        assert_allclose(result["joint"], float(result["psi"]) * np.array([0, 2, 4, 6]), atol=1e-12)


def test_a_subgroup_keeps_the_cuts_and_percentiles_of_the_whole_sample(problem):
    whole = problem()
    part = replace(whole.take(np.flatnonzero(whole.feature_matrix[:, 0] > 1)), whole_sample=whole.features)
    assert Qgcomp().fit(part, Context(0))["breaks"].equals(Qgcomp().fit(whole, Context(0))["breaks"])
    result = Qgcomp(q=None).fit(part, Context(0))
    low, high = np.percentile(whole.feature_matrix, [12.5, 87.5], axis=0)
    assert_allclose(result["joint"][-1], result["effect"].values @ (high - low))
    assert_allclose(result["level"], np.percentile(whole.feature_matrix, [25, 50, 75]))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({}, {}, "scored in quartiles and entered together in a linear regression.*were model-based"),
        ({"cluster": "household"}, {"q": 6, "split": 0.4}, "6 quantile groups.*40% of the clusters.*t on 116 degrees"),
        ({}, {"censor": {"left": 0}, "terms": [["x1", "age"]]}, "on the left at 0.*x1 times age.*marginal.*sandwich"),
        ({"family": "survival"}, {"marginal": True, "breaks": [1]}, "fixed cuts.*Cox.*200 bootstrap resamples"),
        ({"family": "poisson"}, {"zeros": "hurdle", "zero_model": "constant"}, "hurdle Poisson.*an intercept alone"),
    ],
)
def test_the_methods_text_follows_the_options(problem, data, options, words):
    assert re.search(words, Qgcomp(**options).methods_text(problem(**data)))


def test_a_half_sample_too_small_to_split_is_still_scored(problem):
    method, half = Qgcomp(split=0.025), problem().subset(np.arange(240))
    method.check(problem())
    with pytest.raises(InputError, match="rows on one side"):
        method.check(half)
    lean = method.without_extras()
    lean.check(half)
    assert_allclose(lean.fit(half, Context(0))["score"], Qgcomp().fit(half, Context(0))["score"])
