import pandas as pd

import mixfw

DATA = {"outcome": "y", "covariates": "age"}


def test_constant_features_are_no_tests_under_fdr(cohort):
    frame = cohort.join(pd.DataFrame(1.0, cohort.index, range(200)).add_prefix("k"))
    level = {"use": "fdr", "level": 0.01}
    alone = mixfw.fit("vigor", frame, model="brr", features="a:c", select=level, **DATA)
    among = mixfw.fit("vigor", frame, model="brr", features=["a:c", "k*"], select=level, **DATA)
    assert among["tested"].sum() == 3
    assert among["selected"][:3].values.tolist() == alone["selected"].values.tolist() == [True, True, False]


def test_half_samples_are_not_cross_validated(cohort):
    rule = {"use": "stability", "refits": 4}
    shares = [
        mixfw.fit("vigor", cohort, features="a:c", select=rule, cv=cv, **DATA)["selection_share"] for cv in (None, 70)
    ]
    assert shares[0].equals(shares[1])
