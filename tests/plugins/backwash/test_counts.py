"""log_cpm, and the refusal of counts that lack it. tests/cases/omics holds edgeR's values."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mixfw
from mixfw_backwash.model.depth import effective_depths, has_enough_counts, relative_depths

DEPTHS = np.tile([1, 0.7], 6)
DATA = {"outcome": "x", "features": "g*", "transform": ["log_cpm"]}


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return 1.0 * rng.poisson(np.outer(DEPTHS, rng.lognormal(4, 1.8, 400)) * rng.gamma(30, 1 / 30, (12, 400)))


def run(counts, methods=("moderated_t",), **data):
    frame = pd.DataFrame(counts).add_prefix("g").assign(x=np.arange(12) % 2, z=1 * (np.arange(12) < 3))
    with pytest.warns(mixfw.AnalysisWarning):
        return frame, mixfw.run({"data": DATA | data, "methods": list(methods)}, frame, jobs=1)


def test_tmm_is_not_moved_by_a_few_abundant_features(counts):
    counts[1::2, :10] += 50_000
    depths = effective_depths(counts)
    np.testing.assert_allclose(depths / depths.mean(), DEPTHS / DEPTHS.mean(), rtol=0.06)  # the counts' own noise


def test_a_feature_of_the_smallest_group_alone_is_kept():
    counts = np.column_stack([np.full(8, 1e6), [20] * 3 + [0] * 5, [20] * 2 + [0] * 6])
    design = np.column_stack([np.ones(8), np.arange(8) < 3])
    assert has_enough_counts(counts, design, 10).tolist() == [True, True, False]


@pytest.mark.parametrize(
    "scale", [np.positive, np.log1p, np.sqrt, lambda x: np.log2(x + 1).round(2), lambda x: np.log10(x + 0.5)]
)
def test_counts_are_known_on_any_usual_scale(counts, scale):
    assert relative_depths(scale(counts))[::2].min() > 1.25


def test_estimated_counts_are_known_but_logged_rates_are_not():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(DEPTHS, rng.lognormal(5, 2, 6000))) * rng.uniform(0.8, 1.2, (12, 6000))
    assert relative_depths(counts)[::2].min() > 1.25
    assert relative_depths(np.log2(counts + 1))[::2].min() > 1.25
    assert relative_depths(np.log2(1e6 * counts / counts.sum(axis=1, keepdims=True) + 1)) is None


def test_measurements_are_not_taken_for_counts(counts):
    rng = np.random.default_rng(0)
    intensities = rng.lognormal(14, 1, counts.shape)
    others = [intensities.round(), np.log2(intensities), rng.normal(7, 1, counts.shape).round(1), counts % 3]
    assert [relative_depths(values) for values in others] == [None] * len(others)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([], r"transform: \[log_cpm\]"),
        ([{"use": "log", "shift": 1}], r"transform: \[log_cpm\]"),
        ([{"use": "log", "shift": 1}, "log_cpm"], "Put it first"),
        ([{"use": "log_cpm", "columns": "g0:g9"}], "without `columns`"),
        ([{"use": "log_cpm", "min_count": 1e9}], "no feature has"),
    ],
)
def test_refusal(counts, transform, message):
    frame = pd.DataFrame(counts).add_prefix("g").assign(x=np.arange(12) % 2)
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("moderated_t", frame, **DATA | {"transform": transform})


@pytest.mark.parametrize(
    ("change", "message"),
    [(np.log1p, "needs raw counts"), (lambda x: x * (np.arange(12) != 4)[:, None], "number 5, have no read")],
)
def test_what_cannot_be_scaled_is_refused(counts, change, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.fit("moderated_t", pd.DataFrame(change(counts)).add_prefix("g").assign(x=np.arange(12) % 2), **DATA)


def test_the_resolved_spec_gives_the_same_numbers(counts):
    counts[2, 5] = np.nan
    frame, first = run(counts, transform=["log_cpm", "scale"])
    assert first["moderated_t"].sizes["feature"] < 400
    assert not first["moderated_t/selected"].any()
    with pytest.warns(mixfw.AnalysisWarning):
        xr.testing.assert_equal(first, mixfw.run(json.loads(first.attrs["spec"]), frame, jobs=1))


def test_each_outcome_of_a_list_keeps_its_own_features(counts):
    both, alone = run(counts, outcome=["x", "z"])[1], run(counts)[1]
    kept = both["moderated_t/effect"].sel(outcome="x").dropna("feature")
    assert kept.size < both["moderated_t"].sizes["feature"]
    np.testing.assert_allclose(kept.sel(feature=alone["moderated_t/feature"].values), alone["moderated_t/effect"])


def test_other_rows_are_not_predicted_from_unscaled_counts(counts):
    frame = pd.DataFrame(counts).add_prefix("g").assign(x=[np.nan, *np.sin(range(11))])
    with pytest.raises(mixfw.InputError, match="holds for the fitted rows only"):
        mixfw.fit("vigor", frame, **DATA)
