"""Each spec under cases/ beside what its run must show. The JSON's `source` says where the numbers come from."""

import json
from pathlib import Path

import numpy as np
import pytest

import mixfw

SPECS = sorted((Path(__file__).parent / "cases").glob("*/*.yaml"))
SLOW = {
    "bkmr/dynamic_pip",
    "bkmr/force_and_priors",
    "bkmr/gaussian",
    "bkmr/groups",
    "bkmr/knots",
    "bkmr/no_selection",
    "bkmr/no_signal",
    "bkmr/probit",
    "bkmr/r_model",
    "bkmr/random_intercept",
    "bkmr/transforms",
    "bkmr/uniform_prior",
    "mlcov/pinned_folds",
    "simulators/bkmr_surface",
    "vigor/synthetic_leave_one_out",
    "wqs/permutation",
}


def case(spec):
    name = f"{spec.parent.name}/{spec.stem}"
    return pytest.param(spec, id=name, marks=[pytest.mark.slow] if name in SLOW else [])


@pytest.mark.parametrize("spec", list(map(case, SPECS)))
def test_case(spec):
    expected = json.loads(spec.with_suffix(".json").read_text())
    if "error" in expected:
        with pytest.raises(mixfw.InputError) as refusal:
            mixfw.run(spec)
        message = str(refusal.value).removeprefix(str(spec)).lower()
        assert [word for word in expected["error"] if word.lower() not in message] == []
        return
    tree = mixfw.run(spec, jobs=1)
    for check in expected["checks"]:
        labels = check.get("sel", {})
        array = tree[check["var"]].sel(labels)
        got = array.transpose(*(dim for dim in labels if dim in array.dims), ...).values.astype(float).squeeze()
        assert np.all(got >= check["min"]) if "min" in check else got.size, check
        assert np.all(got <= check["max"]) if "max" in check else got.size, check
        if "min_corr" in check:
            assert np.corrcoef(got.ravel(), np.ravel(check["value"]))[0, 1] >= check["min_corr"], check
        if "value" in check and check.keys() != {"var", "sel", "value", "min_corr"}:
            tolerances = {"atol": check.get("atol", 0), "rtol": check.get("rtol", 0)}
            np.testing.assert_allclose(got, np.squeeze(check["value"]), **tolerances, err_msg=check["var"])
