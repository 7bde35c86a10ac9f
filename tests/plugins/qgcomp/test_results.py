import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import mixfw
from mixfw.plugin.declarations import label_of, role_of
from mixfw_qgcomp.method import Qgcomp

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}


def test_psi_and_the_curve_agree_with_statsmodels(cohort):
    result = mixfw.fit("qgcomp", cohort, defaults="published", **DATA)
    scored = cohort.assign(**{name: pd.qcut(cohort[name], 4, labels=False) for name in "abc"})
    model = smf.ols("y ~ age + sex + a + b + c", scored).fit()
    psi = model.t_test("a + b + c = 0")
    assert_allclose([result["psi"], result["psi_p"]], [psi.effect.item(), psi.pvalue])
    assert_allclose(result["curve"], [model.predict(scored.assign(a=a, b=a, c=a)).mean() for a in range(4)])


def test_near_copies_are_unstable_and_form_a_block(cohort):
    cohort["d"] = cohort["c"] * np.random.default_rng(1).lognormal(0, 0.05, 120)
    with pytest.warns(mixfw.AnalysisWarning, match=r"c \(r = 0.9\d with d\)"):
        result = mixfw.fit("qgcomp", cohort, **DATA | {"features": list("abcd")})
    assert result["sign"].values.tolist() == [1, -1, 0, 0]
    assert result["block"].values.tolist() == [1, 2, 3, 3]
    assert float(result["block_effect"][2]) == pytest.approx(float(result["effect"][2:].sum()))


def test_products_are_rebuilt_at_each_level(fit, scored):
    terms = ["squares", "pairs", ["x1", "x1"], ["site", "x2", "age"]]
    result = fit(outcome="y_curved", covariates=["age", "site"], terms=terms, marginal=False, offset="log_years")
    formula = "(x1 + x2 + x3) ** 2 + I(x1 ** 2) + I(x2 ** 2) + I(x3 ** 2) + age + site + x2:age:north + x2:age:west"
    frame = scored.join(pd.get_dummies(scored["site"], dtype=float))
    model = smf.ols(f"I(y_curved - log_years) ~ {formula}", frame).fit()

    def mean_at(x1, x2, x3):
        return (model.predict(frame.assign(x1=x1, x2=x2, x3=x3)) + frame["log_years"]).mean()

    assert result.sizes["term"] == len(model.params)
    assert_allclose(result["coef"].sel(term="x2:age:site[west]"), model.params["x2:age:west"])
    assert_allclose(result["curve"], [mean_at(a, a, a) for a in range(4)])
    assert_allclose(result["effect"], [mean_at(*1.5 + half) - mean_at(*1.5 - half) for half in np.eye(3) / 2])


def test_levels_of_a_modifier_are_matched_by_position(fit, study, scored):
    code = study["site"].map({"east": 0, "north": 1, "west": 10})
    result = fit(study.assign(code=code), outcome="case", covariates=[], categorical=["code"], modifier="code")
    apart = [smf.logit("case ~ x1 + x2 + x3", rows).fit(disp=0).params[1:] for _, rows in scored.groupby(code)]
    assert result["modifier_term"].values.tolist() == ["code[1]", "code[10]"]
    assert_allclose(result["stratum_effect"].sel(stratum=["0", "1", "10"]), apart, atol=1e-7)
    assert_allclose(result["interaction"], [each.sum() - apart[0].sum() for each in apart[1:]], atol=1e-7)


@pytest.mark.parametrize("marginal", [False, True])
def test_a_modifier_with_two_values_is_a_factor_whatever_its_codes(fit, study, marginal):
    options = {"outcome": "case", "modifier": "sex", "marginal": marginal}
    coded, text = fit(study.assign(sex=study["sex"].map({"F": 2, "M": 7})), **options), fit(**options)
    assert coded["stratum"].values.tolist() == ["2", "7"]
    for name in ("psi", "stratum_psi", "interaction", "interaction_se"):
        assert_allclose(coded[name], text[name])


def test_a_constant_zero_model_leaves_a_hurdles_count_part_alone(fit, study):
    options = {"outcome": "attacks", "family": "poisson", "zeros": "hurdle", "variance": "classical"}
    constant, full = fit(zero_model="constant", **options), fit(**options)
    assert_allclose(constant["effect"], full["effect"].sel(part="count"))
    assert_allclose(special.expit(constant["zero_coef"]), [(study["attacks"] == 0).mean()])
    # The parts of a hurdle are independent, so a feature's test over both adds their squared z.
    chi_square = ((full["effect"] / full["effect_se"]) ** 2).sum("part")
    assert_allclose(2 * stats.norm.sf(full["score"]), stats.chi2.sf(chi_square, 2))
    assert_allclose(full["sign"], np.sign(constant["effect"]))


def test_two_categories_give_the_logistic_fit(fit):
    multinomial, logistic = fit(outcome="case", family="multinomial", marginal=True), fit(outcome="case", marginal=True)
    for name in ("psi", "psi_se", "weight", "score"):
        assert_allclose(multinomial[name].squeeze(), logistic[name])
    assert "joint" not in multinomial
    assert not multinomial["sign"].any()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_tobit_fit_does_not_depend_on_units(fit, study, unit):
    plain = fit(outcome="assay", censor={"left": 0, "right": 2.5}, marginal=True)
    frame = study.assign(assay=study["assay"] * unit)
    rescaled = fit(frame, outcome="assay", censor={"left": 0, "right": 2.5 * unit}, marginal=True)
    for name in ("psi", "psi_se", "sigma"):
        assert_allclose(rescaled[name], plain[name] * unit, rtol=1e-6)


def test_percentiles_with_the_same_scores_have_the_same_joint_effect(fit):
    result = fit(outcome="case", q=2, risk_ratio=True)
    assert result["joint"][1] == result["joint_se"][1] == 0
    assert_allclose(result["joint"][2:], float(result["psi"]))
    assert_allclose(result["level_mean"], result["curve"])


def test_a_random_split_keeps_clusters_whole_and_leaves_the_rest_alone(fit, study):
    """Each cluster holds one row twice, so the result is that of a split of single rows."""
    rows = study.assign(household=study.index)
    options = {"features": ["x1", "x2"], "q": None, "cluster": "household"}
    once, twice = (
        fit(rows, split=0.4, splits=1, **options),
        fit(pd.concat([rows, rows], ignore_index=True), split=0.4, splits=1, **options),
    )
    assert_allclose(
        twice[["split_psi", "split_psi_se"]].to_dataarray(), once[["split_psi", "split_psi_se"]].to_dataarray()
    )
    assert np.isnan(once["split_psi"]).values.tolist() == [False, True]
    assert once["split_psi"][0] != once["psi"] == fit(rows, **options)["psi"]


@pytest.mark.parametrize(
    ("options", "scale", "words", "figures"),
    [
        (
            {"outcome": "case", "risk_ratio": True, "split": "train"},
            "log risk ratio",
            "marginal risk ratio 1.",
            "split",
        ),
        ({"outcome": {"time": "months", "event": "died"}}, "log hazard ratio", "hazard ratio 1.", "survival"),
        ({"outcome": "stage", "family": "multinomial"}, "log odds ratio", ") for category III", "categories"),
        (
            {"outcome": "attacks", "family": "poisson", "zeros": "inflated", "modifier": "sex"},
            "log rate ratio",
            ") for zero part, M.",
            "strata weights_zero_part curve correlations",
        ),
    ],
)
def test_ratios_are_named_exponentiated_and_drawn(fit, options, scale, words, figures):
    result = fit(**options)
    method = Qgcomp(**{key: value for key, value in options.items() if key in Qgcomp.model_fields})
    assert result["psi"].attrs["scale"] == result.get("joint", result["psi"]).attrs["scale"] == scale
    assert_allclose(result["psi_ratio_lower"], np.exp(result["psi_lower"]))
    assert [name for name in result.data_vars if "long_name" not in result[name].attrs] == []
    assert words in " ".join(method.findings(xr.DataTree(result)))
    assert set(figures.split()) <= {plot.name for plot in method.plots(xr.DataTree(result))}


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"outcome": "case", "split": 0.4}, "Odds ratio"),
        ({"outcome": "case", "risk_ratio": True, "bootstrap": 5}, "Risk ratio"),
        ({"outcome": "stage", "family": "multinomial"}, "Odds ratio"),
        ({"outcome": {"time": "months", "event": "died"}, "modifier": "sex"}, "Hazard ratio"),
        ({"outcome": "attacks", "family": "poisson", "zeros": "hurdle", "zero_model": "constant"}, "Rate ratio"),
        ({"outcome": "attacks", "family": "poisson", "zeros": "hurdle"}, "Rate ratio, or odds ratio for the zeros"),
    ],
)
def test_variables_have_labels_and_axes_of_names_have_roles(fit, options, label):
    result = fit(**options)
    assert label_of(result, "psi_ratio") == label
    unlabelled = {name for name, array in result.variables.items() if not {"label", "role"} & array.attrs.keys()}
    assert unlabelled <= {"feature", "score", "sign", "joint", "percentile", "n_obs", "n_levels", "breaks"}
    for axis in {"term", "zero_term", "modifier_term", "feature2"} & set(result.dims):
        assert role_of(result, axis) == ("columns" if axis == "feature2" else "terms")


@pytest.mark.slow
def test_the_report_uses_the_columns_labels_and_records_its_figures(study, tmp_path):
    labels = {"x1": "Lead", "Weight": "Body mass", "sex": "Sex at birth", "train": "Training half"}
    data = {"outcome": "case", "features": ["x1", "Weight"], "covariates": "age", "labels": labels}
    methods = [
        {"use": "qgcomp", "modifier": "sex", "terms": [["x1", "Weight"]]},
        {"use": "qgcomp", "name": "partial", "split": "train"},
    ]
    tree = mixfw.run({"data": data, "methods": methods}, study.rename(columns={"x2": "Weight"}), tmp_path, jobs=1)
    page = (tmp_path / "report.html").read_text()
    for words in ("By Sex at birth:", "Lead times Body mass", "vary with Sex at birth", "marked by Training half"):
        assert words in page
    for cell in ("Lead:Body mass", "Lead:Sex at birth[M]", "odds ratio (95% CI)", ">Weight<"):
        assert cell in page
    weights, curve = (pd.read_csv(tmp_path / f"figures/qgcomp_{name}.csv") for name in ("weights", "curve"))
    bars = weights[weights["mark"] == "bar"].set_index("y_name")
    assert bars["x_axis"].str.startswith("Weight (").all()
    assert_allclose(bars.loc[["Lead", "Body mass"], "x_end"], tree["qgcomp/weight"])
    assert_allclose(curve.loc[curve["series"] == "simultaneous", "y"], tree["qgcomp/band_lower"])
    assert_allclose(curve.loc[curve["mark"] == "point", "y"], tree["qgcomp/level_mean"])


COLUMN = st.sampled_from(["a", "age", 7])
OPTIONS = {
    "q": st.none() | st.integers(0, 5),
    "breaks": st.lists(st.integers(0, 5), max_size=2),
    "terms": st.just("pairs") | st.lists(st.just("squares") | COLUMN | st.lists(COLUMN, max_size=3), max_size=2),
    "marginal": st.none() | st.booleans(),
    "degree": st.integers(1, 2),
    "censor": st.dictionaries(st.sampled_from(["left", "right"]), st.integers(0, 3)),
    "split": st.floats(0, 1.5) | st.booleans() | COLUMN,
}


@given(st.fixed_dictionaries({}, optional=OPTIONS))
def test_options_are_refused_or_resolve_to_what_parses_alike(options):
    try:
        method = Qgcomp.parse(options)
    except mixfw.InputError:
        return
    assert method.marginal in (True, False)
    assert Qgcomp.parse(method.model_dump(mode="json")) == method
