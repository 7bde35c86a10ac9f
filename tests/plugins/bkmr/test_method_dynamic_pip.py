import pytest
import xarray as xr

import mixfw


def result(mean, method="bkmr"):
    score = xr.Variable("feature", [0.65, 0.66], {"kind": "probability"})
    return xr.Dataset({"score": score, "outcome_mean": mean, "outcome_sd": 7.5, "n_obs": 300}, attrs={"method": method})


def test_the_threshold_is_simbkmrdatas_and_comes_with_its_real_error_rate():
    with pytest.warns(mixfw.AnalysisWarning, match="does not hold that level.*23%"):
        chosen = mixfw.select(result(-1), "dynamic_pip")
    assert float(chosen["threshold"]) == pytest.approx(0.6549943, abs=1e-7)
    assert chosen["selected"].values.tolist() == [False, True]


def test_a_mean_of_0_is_an_infinite_coefficient_of_variation():
    limit = float(mixfw.select(result(1e-30), "dynamic_pip")["threshold"])
    assert float(mixfw.select(result(0), "dynamic_pip")["threshold"]) == pytest.approx(limit)


def test_another_method_is_refused(write_spec):
    with pytest.raises(mixfw.InputError, match="is for bkmr only"):
        mixfw.run(write_spec("[{use: qgcomp, select: dynamic_pip}]"))
    with pytest.raises(mixfw.InputError, match="is for bkmr only"):
        mixfw.select(result(1, "other"), "dynamic_pip")
