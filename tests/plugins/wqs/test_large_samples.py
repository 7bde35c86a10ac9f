"""The normal approximation in a large sample, against exact fits to the same resamples."""

import numpy as np
import pandas as pd
import pytest

import mixfw

ROWS = 2400


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, z = (rng.normal(size=(ROWS, 1)) + rng.normal(size=(ROWS, 6))) / 2**0.5, rng.normal(size=ROWS)
    eta = x[:, :3] @ [0.3, 0.15, -0.2] + 0.3 * z
    return (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(
            z=z,
            y=eta + rng.standard_t(4, ROWS),
            ill=1 * (rng.logistic(size=ROWS) < eta - 1),
            visits=rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
            kind=np.array(list("uvw"))[(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)],
            weight=rng.lognormal(0, 0.5, ROWS),
            sex=rng.choice(["F", "M"], ROWS),
            site=np.arange(ROWS) % 50,
            rare=1 * (rng.random(ROWS) < 0.03),
        )
    )


def run(frame, data=None, defaults="calibrated", **options):
    data = {"outcome": "y", "features": "x*", "covariates": "z"} | (data or {})
    spec = {"defaults": defaults, "data": data, "methods": [{"use": "wqs", "repeats": 4, "bootstrap": 50} | options]}
    return mixfw.run(spec, frame, jobs=1)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({}, {}),
        ({"weights": "weight"}, {}),
        ({"outcome": "ill"}, {}),
        ({"outcome": "visits", "family": "negative_binomial"}, {}),
        ({"outcome": "kind", "family": "multinomial"}, {}),
        ({}, {"stratify": "sex"}),
        ({}, {"modifier": "z", "direction": "positive"}),
        ({}, {"penalty": 0.2, "direction": "positive", "constrain": False}),
    ],
    ids=["gaussian", "weights", "binary", "counts", "multinomial", "stratified", "modified", "penalised"],
)
def test_it_is_close_to_exact_fits(frame, data, options):
    quick, exact = (run(frame, data, approximate=own, **options) for own in (True, False))
    assert 0 < abs(quick["wqs/weight"] - exact["wqs/weight"]).max() < 0.01
    assert (abs(quick["wqs/beta"] - exact["wqs/beta"]) / exact["wqs/beta_se"]).max() < 0.1
    assert "normal approximation" in quick.attrs["methods_text"]
    assert "normal approximation" not in exact.attrs["methods_text"]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"cluster": "site"}, {}),
        ({"outcome": "rare"}, {}),
        ({}, {"defaults": "published"}),
        ({}, {"subset": 3}),
        ({}, {"q": None}),
    ],
    ids=["few clusters", "few events", "published", "subsets", "uncut"],
)
def test_the_fits_stay_exact_where_it_would_not_serve(frame, data, options):
    default, exact = run(frame, data, **options), run(frame, data, approximate=False, **options)
    np.testing.assert_array_equal(default["wqs/weight"], exact["wqs/weight"])
    assert "normal approximation" not in default.attrs["methods_text"]


def test_a_level_without_events_needs_no_penalty(frame):
    frame = frame.assign(ward=1 * ((frame["ill"] == 0) & (frame["site"] == 0)))
    data = {"outcome": "ill", "covariates": ["z", "ward"], "sparse": "unpenalized"}
    default, exact = (run(frame, data, approximate=own)["wqs"] for own in (True, False))
    assert (abs(default["beta"] - exact["beta"]) / exact["beta_se"]).max() < 0.3
