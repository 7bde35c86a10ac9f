import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
import xarray as xr

import mixfw

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"], "where": {"adults": "age > 22"}}
VARIANTS = {
    "crude": {"covariates": []},
    "older": {"where": {"forty": "age >= 40"}, "methods": ["alone"]},
    "ill": {"derive": {"ill": "y > 1"}, "outcome": "ill", "features": ["a", "b"]},
    "by_sex": {"by": "sex", "methods": ["alone", {"use": "qgcomp", "q": 3}]},
}
SPEC = {
    "data": DATA | {"transform": ["standardize", {"use": "log", "columns": "age"}]},
    "methods": [{"use": "single", "name": "alone"}, "qgcomp"],
    "variants": VARIANTS,
}


def test_a_variant_is_the_run_of_its_own_spec(cohort):
    tree = mixfw.run(SPEC, cohort)
    older = mixfw.run({"data": SPEC["data"] | {"where": "age >= 40"}, "methods": SPEC["methods"][:1]}, cohort)
    xr.testing.assert_identical(tree["variants/older/alone"].to_dataset(), older["alone"].to_dataset())
    assert tree["variants/older"].children.keys() == {"alone", "comparison"}
    assert tree["variants/crude/qgcomp/term"].values.tolist() == ["Intercept", "a", "b", "c"]
    assert tree["variants/ill/qgcomp/joint"].attrs["scale"] == "log odds ratio"


def test_a_subgroup_keeps_the_whole_samples_transforms_and_cuts(cohort):
    tree, adults = mixfw.run(SPEC, cohort), cohort[cohort["age"] > 22]
    scored = {name: sum(adults[name] > cut for cut in adults[name].quantile([1 / 3, 2 / 3])) for name in "abc"}
    women = adults["sex"] == "F"
    one = smf.ols("y ~ a + np.log(age)", adults[women]).fit()
    together = smf.ols("y ~ a + b + c + np.log(age)", adults.assign(**scored)[women]).fit()
    assert tree["variants/by_sex/F/alone/effect"][0] == pytest.approx(one.params["a"] * np.std(adults["a"], ddof=1))
    assert tree["variants/by_sex/F/qgcomp/psi"].item() == pytest.approx(together.params[list("abc")].sum())


def test_a_variant_of_one_sex_drops_that_covariate_with_a_warning(cohort):
    data = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}
    with pytest.warns(mixfw.AnalysisWarning, match="In the variant men: sex has one value here"):
        tree = mixfw.run({"data": data, "methods": ["single"], "variants": {"men": {"where": "sex == 'M'"}}}, cohort)
    expected = smf.ols("y ~ a + age", cohort[cohort["sex"] == "M"]).fit().params["a"]
    assert tree["variants/men/single/effect"][0] == pytest.approx(expected)


def test_check_shows_a_variants_warnings(cohort, tmp_path, command):
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    spec = {"data": DATA | {"path": "cohort.csv"}, "methods": [], "variants": {"men": {"where": "sex == 'M'"}}}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    assert "In the variant men: sex has one value here" in command("check", tmp_path / "spec.yaml").output


def test_the_resolved_spec_runs_again_with_its_variants(cohort, tmp_path):
    tree = mixfw.run(SPEC, cohort)
    again = mixfw.run(json.loads(tree.attrs["spec"]), cohort)
    xr.testing.assert_equal(again, tree)
    assert again.attrs["spec"] == tree.attrs["spec"]


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"covariats": []}, r"variants\.v\.covariats: unknown key 'covariats'. Did you mean 'covariates'"),
        ({"covariates": ["agee"]}, r"variants\.v\.covariates: .* no column 'agee'"),
        ({"methods": ["qgcom"]}, r"variants\.v\.methods: no method 'qgcom'"),
        ({"by": "age"}, r"variants\.v\.by: age has \d+ values .* cut\(\)"),
        ({"by": "a"}, "a is under `features`"),
        ({"where": "sex == 'F'", "covariates": ["sex"]}, r"variants\.v\.covariates: sex has one value"),
        ({"family": "poisson"}, r"data\.outcome: the family poisson has no negative .* \(In the variant v\.\)"),
    ],
)
def test_faults_in_a_variant(cohort, variant, message):
    with pytest.raises(mixfw.InputError, match=message):
        mixfw.run({"data": DATA, "methods": ["qgcomp"], "variants": {"v": variant}}, cohort)


def test_a_level_cannot_leave_its_group(cohort):
    frame = cohort.assign(sex=cohort["sex"].map({"F": "..", "M": "a/b"}))
    tree = mixfw.run({"data": DATA, "methods": ["single"], "variants": {"v": {"by": "sex"}}}, frame)
    assert tree["variants/v"].children.keys() == {"__", "a_b"}


def test_a_variant_of_one_level_needs_no_reference(planned, cohort):
    data, variants = {"covariates": "sex", "categorical": {"sex": "M"}}, {"women": {"where": "sex == 'F'"}}
    plan = planned(data, {"cohort.csv": cohort}, variants=variants)
    assert plan.variants["women"].outcomes[0].prepared[0].problem.terms == ["Intercept"]


def test_a_subgroup_without_the_reference_category_is_refused(planned, cohort):
    frame = cohort.assign(y=np.where(cohort["sex"] == "M", np.resize(["b", "c"], 120), np.resize(["a", "b", "c"], 120)))
    with pytest.raises(mixfw.InputError, match="y is never a where sex is M"):
        planned({"family": "multinomial"}, {"cohort.csv": frame}, variants={"sex": {"by": "sex"}})
