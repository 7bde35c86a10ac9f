"""What breeders' trials bring: several records of a line, binary traits, and candidates with genotypes alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from bed_reader import to_bed
from scipy import special

import mixfw
from mixfw_vigor.method import Vigor

BY_LINE = {"cluster": "id"}


@pytest.fixture
def plots(lines):
    """Two to four plots of each line. No marker acts, and the site and the age vary within lines."""
    rng = np.random.default_rng(0)
    plots = lines.assign(own=rng.normal(size=90)).loc[lines.index.repeat(2 + lines.index % 3)].reset_index(drop=True)
    plots = plots.assign(site=rng.choice(["A", "B"], 270), age=rng.normal(size=270))
    return plots.assign(y=plots["own"] + (plots["site"] == "B") + 0.3 * plots["age"] + rng.normal(0, 0.5, 270))


@pytest.mark.parametrize("model", ["bayes_c", "blup"])
def test_records_of_a_line_share_its_effect_and_its_fold(run, plots, model):
    result, mixed = (
        run(plots, BY_LINE, model=model, cv=3, starts=2),
        smf.mixedlm("y ~ site + age", plots, groups="id").fit(),
    )
    assert float(result["residual_variance"]) == pytest.approx(mixed.scale, rel=0.02)
    np.testing.assert_allclose(result["coef"][1:], mixed.fe_params[1:], atol=0.005)
    np.testing.assert_allclose(result["coef_sd"][1:], mixed.bse_fe[1:], rtol=0.03)
    assert np.corrcoef(result["prediction"], mixed.fittedvalues)[0, 1] > 0.995
    assert not result["signal"].any()
    tested = [set(plots["id"][rows[rows > 0] - 1]) for rows in result["cv_partition"].values]
    assert sum(map(len, tested)) == 90


def test_a_kernel_and_new_lines_join_replicated_lines(run, plots, kinship, lines, tmp_path):
    kinship.to_csv(tmp_path / "k.csv")
    plots.drop_duplicates("id")[:3].to_csv(tmp_path / "new.csv", index=False)
    options = {"model": "blup", "predict": str(tmp_path / "new.csv")}
    result = run(plots, BY_LINE | {"features": None}, kernel=str(tmp_path / "k.csv"), **options)
    assert result["new_row"].values.tolist() == ["L0", "L1", "L2"]
    first = [0, 2, 5]
    np.testing.assert_allclose(result["new_prediction"], (result["prediction"] - result["line_effect"])[first])


@pytest.mark.parametrize("option", ["cv", "tune_folds"])
def test_folds_may_not_divide_a_line(spec, plots, option):
    with pytest.raises(mixfw.InputError, match=f"`{option}` puts the records of .* in different folds"):
        mixfw.run(spec(BY_LINE, **{option: "fold"}), plots.assign(fold=plots.index % 3))


def test_fixed_is_logistic_regression_for_a_binary_trait(run, cohort):
    frame = cohort.assign(y=1 * (cohort["y"] > 1))
    result = run(frame, {"id": None, "features": "a:c", "covariates": "age"}, model="fixed", tol=1e-9)
    logit = smf.logit("y ~ a + b + c + age", frame).fit(disp=False)
    np.testing.assert_allclose(result["effect"], logit.params[["a", "b", "c"]], rtol=1e-5)
    np.testing.assert_allclose(result["z_p"], logit.pvalues[["a", "b", "c"]], rtol=1e-4)
    np.testing.assert_allclose(result["prediction"], logit.predict(), atol=1e-6)
    assert result["joint"].attrs["scale"] == "log odds ratio"


@pytest.mark.parametrize("model", ["bayes_c", "bl", "blup"])
def test_a_binary_trait_is_predicted_as_a_probability(run, model):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (400, 60))
    risk = special.expit(-1.5 + 1.5 * calls[:, 3] - 1.5 * calls[:, 30])
    frame = pd.DataFrame(calls).add_prefix("m").assign(y=1 * (rng.random(400) < risk))
    result = run(frame, {"id": None, "covariates": None}, model=model, cv=3, starts=2)
    assert result["converged"]
    assert 0 < result["cv_prediction"].min() < result["cv_prediction"].max() < 1
    assert float(result["prediction"].mean()) == pytest.approx(frame["y"].mean(), abs=1e-4)
    assert np.mean((result["cv_prediction"].values - risk) ** 2) < 0.7 * risk.var()
    assert np.flatnonzero(result["signal"]).tolist() == [3, 30]
    assert {"manhattan", "qq"} <= {plot.name for plot in Vigor().plots(result)}


@pytest.mark.parametrize("form", ["path", "features"])
def test_genotypes_alone_are_predicted_at_the_mean_covariates(run, lines, warned, tmp_path, form):
    calls = lines.filter(regex=r"^m\d")
    to_bed(tmp_path / "new.bed", calls[:4].to_numpy(float, copy=True), {"iid": list("abcd"), "sid": calls.columns})
    result = run(lines, predict={form: str(tmp_path / "new.bed")}, starts=2)
    genetic = (result["bayes_c/contribution"] + result["relatedness/contribution"]).values
    np.testing.assert_allclose(result["new_prediction"], genetic[:4] + (result["prediction"].values - genetic).mean())
    assert result["new_row"].values.tolist() == list("abcd")
    assert "at the fitted rows' means" in warned(result)


def test_blup_leaves_one_out_as_refits_with_its_variances_would(run, lines, kinship):
    result = run(lines, {"covariates": "age"}, model="blup", cv="loo", tol=1e-10)
    df, design = 5 + 70, np.column_stack([np.ones(90), lines["age"]])
    genetic = kinship.to_numpy() * float(result["blup/effect_variance"]) * (df - 2) / df
    covariance = genetic + float(result["residual_variance"]) * np.eye(90)
    for row in (0, 41):
        rest = np.delete(np.arange(90), row)
        weight, y = np.linalg.inv(covariance[np.ix_(rest, rest)]), lines["y"].to_numpy()[rest]
        coef = np.linalg.solve(design[rest].T @ weight @ design[rest], design[rest].T @ weight @ y)
        expected = design[row] @ coef + genetic[row, rest] @ weight @ (y - design[rest] @ coef)
        assert float(result["cv_prediction"][row]) == pytest.approx(expected)


def test_a_learner_after_a_kernel_finds_its_features_in_the_data(run, lines, kinship, tmp_path):
    kinship.to_csv(tmp_path / "k.csv")
    learners = [{"model": "blup", "kernel": str(tmp_path / "k.csv")}, {"model": "fixed", "features": ["m1"]}]
    result = run(lines, {"features": None}, learners=learners)
    assert result["fixed/effect"].size == 1


@pytest.fixture
def uneven(lines):
    """Twelve noisy plots of a third of the lines, and one plot of each of the others."""
    plots = lines.loc[lines.index.repeat(np.where(lines.index % 3, 1, 12))].reset_index(drop=True)
    return plots.assign(y=plots["y"] + np.random.default_rng(0).normal(0, 4, len(plots)))


def line_weights(plots, fixed="1"):
    """1 / (between + its error + within / records), with the variances by moments."""
    by_line, within = plots.groupby("id", sort=False), smf.ols("y ~ id", plots).fit()
    noise = within.scale / by_line.size().to_numpy()
    total = max(smf.ols(f"y ~ {fixed}", by_line.mean(numeric_only=True)).fit().scale, noise.mean())
    error = np.sqrt(2 * total**2 / len(noise) + 2 * noise.mean() ** 2 / within.df_resid)
    return 1 / (total - noise.mean() + error + noise)


def test_a_lines_mean_counts_by_its_precision(run, uneven):
    result = run(uneven, BY_LINE | {"features": ["m5", "m40"], "covariates": None}, model="fixed")
    means = uneven.groupby("id", sort=False)[["y", "m5", "m40"]].mean()
    fit = smf.wls("y ~ m5 + m40", means, weights=line_weights(uneven, "m5 + m40")).fit()
    np.testing.assert_allclose(result["effect"], fit.params[1:])
    np.testing.assert_allclose(result["effect_sd"], fit.bse[1:])


@pytest.mark.parametrize("markers", [30, 140])
def test_blup_and_ridge_of_uneven_lines_solve_the_weighted_equations(run, lines, uneven, markers):
    calls = np.random.default_rng(0).binomial(2, 0.4, (90, markers))
    calls[:, :2] = lines[["m5", "m40"]]
    frame = uneven[["id", "y"]].merge(pd.DataFrame(calls).add_prefix("m").assign(id=lines["id"]))
    first, weights = frame.drop_duplicates("id").index, line_weights(frame)
    y, weights = frame.groupby("id", sort=False)["y"].mean().to_numpy(), weights * np.mean(1 / weights)
    for model in ("blup", "brr"):
        result = run(frame, BY_LINE | {"covariates": None}, model=model, standardize=True, tol=1e-9)
        fitted = (result["prediction"] - result["line_effect"]).values[first]
        np.testing.assert_allclose(
            fitted - calls @ result["effect"].values, np.mean(fitted - calls @ result["effect"].values)
        )
        assert weights @ (y - fitted) == pytest.approx(0, abs=1e-6)
        # For standardised markers, X'W r is one penalty times the effects.
        penalty = calls.T @ (weights * (y - fitted)) / result["effect"].values / frame.filter(like="m").var().to_numpy()
        np.testing.assert_allclose(penalty, np.median(penalty), rtol=1e-3)


def test_records_that_repeat_their_markers_need_their_line(spec, run, plots):
    with pytest.raises(mixfw.InputError, match=r"180 of the 270 rows have the same markers.*`data\.cluster`"):
        mixfw.run(spec({"id": None}), plots)
    assert run(plots, {"id": None}, model="blup", check_repeats=False)["n_obs"] == 270


def test_new_lines_may_be_coded_from_minus_one(run, lines, tmp_path):
    new = lines[:5].assign(**{name: lines[name] - 1 for name in lines.filter(regex=r"^m\d")})
    new.to_csv(tmp_path / "new.csv", index=False)
    lines.set_index("id").filter(regex=r"^m\d").to_csv(tmp_path / "calls.csv")
    data = {"features": {"path": str(tmp_path / "calls.csv")}}
    result = run(lines[["id", "y", "site", "age"]], data, model="blup", predict=str(tmp_path / "new.csv"))
    np.testing.assert_allclose(result["new_prediction"], result["prediction"][:5])
