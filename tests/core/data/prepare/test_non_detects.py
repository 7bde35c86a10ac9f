import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mixfw
from mixfw import InputError
from mixfw.data.prepare.non_detects import is_filled_by_laboratory
from mixfw.numerics.quantiles import quantile_cuts, quantile_scores

LIMIT = 1.3
LOD_AND_LOG = [{"use": "lod", "limit": LIMIT, "columns": ["a", "b"]}, "log"]


@pytest.fixture
def files(cohort):
    return {"cohort.csv": cohort.assign(a=["<0.05", "< 0,2", "<LOD", 0.08, *(1 + cohort["a"][4:])])}


def test_a_cell_states_its_own_limit_and_all_are_counted(planned, files):
    data = {"transform": [{"use": "lod", "columns": "a", "limit": 0.1}, {"use": "ratio", "by": "age"}]}
    (outcome,) = planned(data, files, defaults="published").outcomes
    expected = np.array([0.05, 0.2, 0.1, 0.1]) / np.sqrt(2) / files["cohort.csv"]["age"][:4]
    np.testing.assert_allclose(outcome.prepared[0].problem.feature_matrix[:4, 0], expected)
    assert outcome.analysis.non_detects == {"a": 4}


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([], "'<0.05' among its numbers, on row 2 .* `lod`"),
        (["lod"], "lod of a is not defined for the non-detect on row 4 .*`limit`"),
        (["log", {"use": "lod", "limit": 0.1}], "an earlier transform has changed a, b, c.* Put lod first"),
        ([{"use": "lod", "limit": 0.1}, {"use": "ratio", "by": "b"}], "ratio would use b on itself"),
    ],
)
def test_faults(planned, files, transform, message):
    with pytest.raises(InputError, match=message):
        planned({"transform": transform}, files)


def exposures(rows, seed=0):
    """Log-normal features that correlate at 0.7. About 60% of each lies under `LIMIT`."""
    rng = np.random.default_rng(seed)
    logs = 0.7**0.5 * rng.normal(size=(rows, 1)) + 0.3**0.5 * rng.normal(size=(rows, 3))
    frame = pd.DataFrame(np.exp(logs), columns=["a", "b", "c"])
    return frame.assign(y=logs @ [0.5, 0, 0.5] + 0.1 * rng.normal(size=rows))


def features_of(plan):
    return plan.outcomes[0].prepared[0].problem.feature_matrix


@pytest.mark.parametrize(("method", "estimate"), [("single", "effect"), ("qgcomp", "psi")])
def test_estimates_are_those_of_the_uncensored_values(method, estimate):
    frame = exposures(20_000)
    whole, censored, substituted = (
        mixfw.fit(method, frame, outcome="y", features="a:c", transform=transform)[estimate].values
        for transform in (["log"], LOD_AND_LOG, [LOD_AND_LOG[0] | {"fill": "substitution"}, "log"])
    )
    np.testing.assert_allclose(censored, whole, rtol=0.025)
    assert np.abs(substituted / whole - 1).max() > 0.05


def test_cuts_and_scores_are_those_of_the_uncensored_values(planned):
    frame = exposures(4000)
    problem = planned({"transform": LOD_AND_LOG}, {"cohort.csv": frame}).outcomes[0].prepared[0].problem
    logs = np.log(frame[["a", "b", "c"]].to_numpy())
    cuts, true_cuts = quantile_cuts(problem.reference_matrix, 4), quantile_cuts(logs, 4)
    np.testing.assert_allclose(cuts[:, :2], true_cuts[:, :2], atol=0.08)
    np.testing.assert_allclose(cuts[:, 2], true_cuts[:, 2])
    scores = problem.scores(cuts)
    np.testing.assert_allclose(scores.mean(axis=0), 1.5, atol=1e-3)
    assert stats.linregress(scores[:, 0], quantile_scores(logs, true_cuts)[:, 0]).slope == pytest.approx(1, abs=0.02)
    rows = np.arange(0, 4000, 7)[::-1]
    np.testing.assert_array_equal(problem.take(rows).scores(cuts), scores[rows])


def test_the_expected_value_is_taken_after_the_later_transforms(planned):
    frame = exposures(4000).assign(urine=np.linspace(0.5, 2, 4000))
    under, lod = frame["a"] < LIMIT, LOD_AND_LOG[0]
    for later, true in [
        ([], frame["a"]),
        ([{"use": "ratio", "by": "urine"}, "log"], np.log(frame["a"] / frame["urine"])),
    ]:
        filled = features_of(planned({"transform": [lod, *later]}, {"cohort.csv": frame}))[:, 0]
        assert filled[under].mean() == pytest.approx(true[under].mean(), abs=0.04)
        np.testing.assert_allclose(filled[~under], true[~under])


def test_a_column_of_limits_a_flag_and_a_laboratorys_fill_agree(planned):
    frame = exposures(300)
    under = frame["a"] < LIMIT
    frame = frame.assign(limit=np.where(under, LIMIT, np.nan), flag=under * 1)

    def filled(cell, **options):
        lod = [{"use": "lod", "columns": "a", **options}] if options else []
        return features_of(
            planned({"transform": [*lod, "log"]}, {"cohort.csv": frame.assign(a=frame["a"].mask(under, cell))})
        )

    stated = filled(0, limit=LIMIT)
    np.testing.assert_allclose(filled(0, limit={"column": "limit"}), stated)
    np.testing.assert_allclose(filled(np.nan, limit={"column": "limit"}, flag="flag"), stated)
    for divisor in (1, 2**0.5, 2):
        np.testing.assert_allclose(filled(LIMIT / divisor, flag="flag"), stated)
    for divisor in (2**0.5, 2):
        np.testing.assert_allclose(filled(LIMIT / divisor), stated)


def test_each_non_detect_stays_under_its_own_limit(planned):
    frame = exposures(2000).assign(limit=np.resize([0.3, 2], 2000))
    lod = {"use": "lod", "columns": "a", "limit": {"column": "limit"}}
    (outcome,) = planned({"transform": [lod, "log"]}, {"cohort.csv": frame}).outcomes
    filled, under = outcome.prepared[0].problem.feature_matrix[:, 0], frame["a"] < frame["limit"]
    assert (filled < np.log(frame["limit"]))[under].all()
    assert np.abs((np.log(frame["a"]) - filled).groupby(frame["limit"]).mean()).max() < 0.03
    assert outcome.analysis.limits == {"a": [0.3, 2]}
    assert outcome.analysis.detection_rates == {"a": pytest.approx(1 - under.mean())}


def test_a_laboratorys_fill_is_reported_and_can_be_denied(planned):
    frame = exposures(300)
    files = {"cohort.csv": frame.assign(a=frame["a"].mask(frame["a"] < LIMIT, LIMIT / 2))}
    analysis = planned({}, files).outcomes[0].analysis
    assert analysis.prefilled == analysis.expected == ["a"]
    assert analysis.limits["a"] == pytest.approx([LIMIT, LIMIT])
    assert "a (0.65) look like non-detects" in analysis.warnings[0]
    for plan in (planned({"as_measured": "a"}, files), planned({}, files, defaults="published")):
        np.testing.assert_allclose(features_of(plan)[:, 0], files["cohort.csv"]["a"])
        assert not plan.outcomes[0].analysis.non_detects


def test_a_floor_at_the_limit_is_named_until_the_spec_says_what_it_is(planned):
    frame = exposures(300)
    files = {"cohort.csv": frame.assign(a=frame["a"].clip(LIMIT), c=frame["c"].mask(frame["c"] < 1, 0))}
    plan = planned({}, files)
    np.testing.assert_allclose(features_of(plan)[:, 0], files["cohort.csv"]["a"])
    assert "the lowest value of a (1.3), which is taken as measured" in plan.outcomes[0].analysis.warnings[0]
    assert not planned({"as_measured": "a"}, files).outcomes[0].analysis.warnings
    gappy = {"cohort.csv": files["cohort.csv"].assign(a=lambda rows: rows["a"].mask(rows.index % 3 == 0))}
    assert "the lowest value of a (1.3)" in planned({"impute": 2}, gappy).outcomes[0].analysis.warnings[0]
    flagged = {"derive": {"low": f"a <= {LIMIT}"}, "transform": [{"use": "lod", "columns": "a", "flag": "low"}]}
    analysis = planned(flagged, files).outcomes[0].analysis
    assert not analysis.warnings
    assert analysis.limits["a"] == pytest.approx([LIMIT, LIMIT])


@pytest.mark.parametrize(
    ("draw", "is_filled"),
    [
        (lambda x, rng: np.where(x < 1, 0.071, (x / 10).round(2)), True),
        (lambda x, rng: np.where(x < 0.3, 0.15, x), True),
        (lambda x, rng: np.where(x < 1, 0, x), False),
        (lambda x, rng: np.maximum(x, 1), False),
        (lambda x, rng: np.ceil(5 * x), False),
        (lambda x, rng: np.ceil(2 * x**2) / 2, False),
        (lambda x, rng: np.ceil(3 * x**2) / 10, False),
        (lambda x, rng: rng.choice([2.5, 2.5, 2.5, 5, 6, 7.5, 8, 10], len(x)), False),
    ],
    ids=["rounded", "half", "true zeros", "a floor", "counts", "scores", "coarsely rounded", "doses"],
)
def test_only_a_laboratorys_pile_is_recognised(draw, is_filled):
    rng = np.random.default_rng(0)
    assert is_filled_by_laboratory(draw(rng.lognormal(size=500), rng)) == is_filled


def test_held_out_rows_have_no_part_in_the_regression(planned):
    frame, training = exposures(300), np.arange(200)
    changed = frame.copy()
    changed.loc[200:, ["a", "c"]] *= 3
    first, second = (
        planned({"transform": LOD_AND_LOG}, {"cohort.csv": own}).outcomes[0].prepared[0].learnt_on(training).problem
        for own in (frame, changed)
    )
    np.testing.assert_allclose(first.feature_matrix[training], second.feature_matrix[training], atol=5e-3)


def test_subgroups_fill_their_non_detects_at_their_own_level(planned):
    frame = exposures(4000).assign(sex=np.resize(["F", "M"], 4000))
    frame["a"] *= np.where(frame["sex"] == "F", 0.6, 2)
    data, variants = {"transform": LOD_AND_LOG}, {"sexes": {"by": "sex"}}
    plan = planned(data, {"cohort.csv": frame}, variants=variants, methods=["single", "qgcomp"])
    for sex, own in frame.groupby("sex"):
        for fit in plan.variants[f"sexes/{sex}"].outcomes[0].fits:
            assert fit.problem.feature_matrix[:, 0].mean() == pytest.approx(np.log(own["a"]).mean(), abs=0.06)


def test_columns_without_a_regression_keep_a_substitute_and_are_named(planned):
    frame = exposures(100)
    frame = frame.assign(y=np.exp(frame["y"]), b=np.where(np.arange(100) < 5, 2 + frame["b"], 0))
    plan = planned({"transform": [{"use": "lod", "limit": 1, "columns": ["b", "y"]}]}, {"cohort.csv": frame})
    np.testing.assert_allclose(features_of(plan)[5:, 1], 0.5**0.5)
    few, outcome = plan.record.warnings
    assert few.startswith("b has fewer than 10 distinct detected values")
    assert outcome.startswith("y is no feature or covariate")


def test_a_code_in_the_outcome_is_refused_beside_many_whole_features(planned):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 200, (100, 60))).add_prefix("x").assign(y=[99, *rng.normal(size=99)])
    with pytest.raises(InputError, match="y holds 99"):
        planned({"features": "x*"}, {"cohort.csv": frame})
