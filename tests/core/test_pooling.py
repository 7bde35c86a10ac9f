"""The numbers of `single` are checked against R's mice in cases/prepare."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mixfw

DATA = {"outcome": "y", "features": "a:c", "covariates": "age"}


@pytest.fixture
def imputed(cohort):
    rng = np.random.default_rng(2)
    filled = [cohort["a"].where(cohort.index >= 30, rng.choice(cohort["a"], 120)) for _ in range(3)]
    return pd.concat([cohort.assign(imp=number, a=a) for number, a in enumerate(filled, 1)], ignore_index=True)


def test_estimates_follow_rubins_rules_and_the_score_their_p_values(imputed):
    frame = imputed.assign(y=(imputed["y"] > 1).astype(int))
    pooled = mixfw.fit("qgcomp", frame, imputations="imp", **DATA)
    each = [mixfw.fit("qgcomp", part, **DATA) for _, part in frame.groupby("imp")]
    psi, se = (np.array([one[name] for one in each]) for name in ("psi", "psi_se"))
    assert pooled["psi"].item() == pytest.approx(psi.mean())
    assert pooled["psi_se"].item() ** 2 == pytest.approx(np.mean(se**2) + 4 / 3 * psi.var(ddof=1))
    assert pooled["psi_ratio_upper"].item() == pytest.approx(np.exp(pooled["psi_upper"].item()))
    np.testing.assert_allclose(2 * stats.norm.sf(pooled["score"]), pooled[pooled["score"].attrs["estimate"] + "_p"])
    np.testing.assert_allclose(pooled["imputation_score"], [one["score"] for one in each])


@pytest.mark.parametrize(
    "entry", [{"use": "wqs", "repeats": 5, "bootstrap": 10}, {"use": "bkmr", "chains": 2, "draws": 100, "warmup": 50}]
)
def test_weights_and_probabilities_are_averaged_and_every_figure_is_drawn(imputed, entry, tmp_path, recwarn):
    tree = mixfw.run({"data": DATA | {"imputations": "imp"}, "methods": [entry]}, imputed, tmp_path, jobs=1)
    result = tree[entry["use"]]
    np.testing.assert_allclose(result["score"], result["imputation_score"].mean("imputation"))
    assert (result["joint_lower"][1:] < result["joint"][1:]).all()
    assert [warning for warning in recwarn if "failed" in str(warning.message)] == []
    if "posterior" in result.children:
        assert mixfw.load(tmp_path)["bkmr/posterior"].sizes["chain"] == 2 * 3


def test_a_rule_that_refits_is_refused(imputed):
    with pytest.raises(mixfw.InputError, match="no way to pool imputations"):
        mixfw.fit("qgcomp", imputed, imputations="imp", select="stability", **DATA)


def test_a_coefficient_counts_as_not_zero_only_in_most_imputations(imputed):
    result = mixfw.fit("elastic_net", imputed, imputations="imp", **DATA)
    result["imputation_score"].values[:] = [[0.5, 0.5, 0], [0.5, 0.4, 0.1], [1, 0, 0]]
    assert mixfw.select(result, "nonzero")["selected"].values.tolist() == [True, True, False]
