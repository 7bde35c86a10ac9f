import pytest

import mixfw

SURVIVAL = {"outcome": {"time": "months", "event": "died"}}
COUNTS = {"outcome": "visits", "family": "poisson"}
STAGES = {"outcome": "stage", "family": "multinomial"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x3": lambda frame: frame.index < 5}, {}, "numeric features"),
        ({"x3": lambda frame: 1 * (frame.index < 5)}, {"ties": "drop"}, "same score for x3"),
        ({"x3": lambda frame: frame["x1"] ** 2}, {}, "once scored, x1, x3 are collinear"),
        ({"y_linear": lambda frame: frame["y_linear"][:6]}, {"features": "x1:x4", "covariates": "x5"}, "only 6 rows"),
        ({}, {"breaks": [2, 1]}, "each above the one before"),
        ({}, {"breaks": [1], "q": 4}, "Keep one"),
        ({}, {"breaks": {"x1": [1], "x2": [1]}}, "no cuts for x3"),
        ({}, {"breaks": {"x1": [1], "x9": [1]}}, "x9 is not a feature"),
        ({}, {"breaks": {"x1": [1], "x2": [1], "x3": [1, 2]}}, "differ in length"),
        ({}, {"terms": ["x1", "x2"]}, "list of two or more columns"),
        ({}, {"terms": [["x1"]]}, "list of two or more columns"),
        ({}, {"terms": [["x1", "site"]]}, "site is neither a feature nor a covariate"),
        ({}, {"terms": [["x1", "x1"]], "q": 2}, "x1, x1:x1 are collinear"),
        ({}, {"degree": 2, "q": 2}, "needs more than the 2 levels"),
        ({}, {"degree": 2, "marginal": False}, "`degree` above 1 needs the marginal model"),
        ({}, {"outcome": "case", "risk_ratio": True, "marginal": False}, "`risk_ratio` needs the marginal model"),
        ({}, {"zeros": "hurdle"}, "`zeros` is for the family poisson or negative_binomial"),
        ({}, COUNTS | {"zero_model": "constant"}, "`zero_model` needs `zeros`"),
        ({"visits": lambda frame: frame["visits"] + 1}, COUNTS | {"zeros": "inflated"}, "no zeros to model"),
        ({}, COUNTS | {"censor": {"left": 0}}, "`censor` is for the family gaussian"),
        ({}, {"censor": {}}, "give `left`, `right` or both"),
        ({}, {"censor": {"left": 1, "right": 1}}, "must be below"),
        ({}, {"censor": {"left": 100}}, "no outcome uncensored"),
        ({}, {"bootstrap": 1}, "one replicate has no spread"),
        ({}, SURVIVAL | {"marginal": True, "bootstrap": 0}, "takes its variance from the bootstrap"),
        ({"household": 1}, {"cluster": "household"}, "in one cluster"),
        ({}, STAGES | {"offset": "log_years"}, "no place for `data.offset`"),
        ({}, {"modifier": "x2"}, "x2 is a feature"),
        ({}, {"modifier": "y_linear"}, "y_linear is the outcome"),
        ({"site": "north"}, {"modifier": "site"}, "site has one value"),
        ({}, {"split": 1}, "a share between 0 and 1"),
        ({}, {"split": 0.01}, "about 5 rows on one side"),
        ({}, {"split": 0.8, "cluster": "region"}, "5 clusters would train, and 1 would be left"),
        ({}, {"split": "visits"}, r"split: visits holds 2\b"),
        ({}, {"split": "site"}, "site holds north"),
        ({"train": 1}, {"split": "train"}, "0 would be left"),
        (
            {"train": lambda frame: 1 * (frame["sex"] == "M")},
            {"split": "train"},
            r"is 1, once scored, sex\[M\] is const",
        ),
        (
            {"train": lambda frame: frame["died"]},
            SURVIVAL | {"split": "train"},
            "where train is 0, there are no events",
        ),
        ({}, {"split": 0.5, "terms": "pairs"}, "which `terms` does not leave"),
        ({}, {"split": 0.5, "modifier": "sex"}, "which `modifier` does not leave"),
        ({}, STAGES | {"split": 0.5}, "a multinomial fit lacks"),
    ],
)
def test_refusals(fit, study, change, options, message):
    with pytest.raises(mixfw.InputError, match=message):
        fit(study.assign(**change), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["x1", "x6"]}, "for x6, so psi extrapolates"),
        ({"cluster": "region"}, "only 6 clusters"),
        (
            {"outcome": "case", "features": "x1:x5", "terms": ["squares", "pairs"]},
            r"events \(or rows of the rarest outcome\) for 22 coefficients",
        ),
        ({"features": ["x1", "household", "age"], "covariates": [], "q": None, "marginal": True}, "range of x1, age"),
        ({"bootstrap": 50}, "vary by 10%"),
        ({"split": "train", "cluster": "household"}, "clusters have rows on both sides of train"),
    ],
)
def test_warnings(fit, options, message):
    with pytest.warns(mixfw.AnalysisWarning, match=message):
        fit(defaults="published", **options)


@pytest.mark.parametrize(
    ("rows", "options", "term"),
    [
        ("case == 1", {"outcome": "case"}, "rare"),
        ("died == 0", SURVIVAL, "rare"),
        ("assay <= 0", {"outcome": "assay", "censor": {"left": 0}}, "rare"),
        ("stage != 'III'", STAGES, r"rare \(category III\)"),
        ("visits > 1", COUNTS | {"zeros": "hurdle"}, r"rare \(zero part\)"),
    ],
)
def test_separation_needs_the_penalty_and_without_it_the_term_is_named(fit, study, rows, options, term):
    frame = study.assign(rare=1 * study.index.isin(study.query(rows).index[:12]))
    with pytest.raises(mixfw.FitError, match=f"estimates for {term} diverge"):
        fit(frame, covariates=["age", "rare"], sparse="unpenalized", **options)
    result = fit(frame, covariates=["age", "rare"], **options)
    assert result["penalized"]
    assert (abs(result["coef"].sel(term="rare")) < 6).all()
