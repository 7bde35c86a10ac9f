import arviz
import numpy as np
import pytest
import xarray as xr

import mixfw

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"], "transform": "log"}


def test_the_default_run_converges_to_the_known_truth(cohort):
    result = mixfw.fit("bkmr", cohort, **DATA, jobs=1)
    assert result["converged"]
    assert result["pip_mcse"].max() <= 0.01
    assert result["rhat"].max() <= 1.01
    assert min(result["ess_bulk"].min(), result["ess_tail"].min()) >= 400
    assert result["selected"].values.tolist() == [True, True, False]
    assert result["sign"].values.tolist()[:2] == [1, -1]
    true_joint = np.diff(np.percentile(np.log(cohort[["a", "b"]]), [12.5, 87.5], axis=0), axis=0) @ [1, -0.7]
    assert result["joint_lower"][-1] < true_joint.item() < result["joint_upper"][-1]
    curve = result.sel(feature="a", grid=slice(10, 40))
    assert np.polyfit(curve["grid_value"], curve["curve"], 1)[0] == pytest.approx(1, abs=0.25)


def test_units_do_not_matter(cohort):
    plain = mixfw.fit("bkmr", cohort, **DATA, jobs=1, precision=0.02)
    rescaled = mixfw.fit(
        "bkmr", cohort.assign(y=cohort["y"] * 1e-6 + 5, c=cohort["c"] ** 9), **DATA, jobs=1, precision=0.02
    )
    np.testing.assert_allclose(rescaled["pip"], plain["pip"], atol=4 * 0.02 * np.sqrt(2))
    np.testing.assert_allclose(rescaled["sigma2"] * 1e12, plain["sigma2"], rtol=0.05)


def test_short_chains_are_flagged_and_arviz_reads_them(write_spec, tmp_path):
    with pytest.warns(mixfw.AnalysisWarning, match="have not converged: .*effective draws"):
        tree = mixfw.run(write_spec("[{use: bkmr, draws: 40, chains: 3}]"), out=tmp_path / "out", jobs=1)
    assert not tree["bkmr/converged"]
    posterior = xr.load_dataset(tmp_path / "out/results.nc", group="bkmr/posterior", engine="h5netcdf")
    assert posterior["r"].sizes == {"chain": 3, "draw": 40, "feature": 3}
    theirs = arviz.rhat(posterior, var_names=["sigma2"])["sigma2"]
    assert float(tree["bkmr/rhat"].sel(parameter="sigma2")) == pytest.approx(float(theirs))


def test_one_feature_and_no_covariate(cohort):
    result = mixfw.fit("bkmr", cohort, outcome="y", features="a", intercept=False, draws=30, jobs=1)
    assert result["pip"].values.tolist() == [1]
    assert result.sizes["term"] == 0


def test_a_mean_far_from_0_without_an_intercept_gets_a_warning(cohort):
    with pytest.warns(mixfw.AnalysisWarning, match="carry the outcome's mean"):
        mixfw.fit("bkmr", cohort.assign(y=cohort["y"] + 20), **DATA, intercept=False, draws=10, warmup=10, jobs=1)


def test_too_few_rows_are_refused(cohort):
    with pytest.raises(mixfw.InputError, match="5 rows are too few"):
        mixfw.fit("bkmr", cohort.groupby("sex").head(3)[:5], **DATA)
