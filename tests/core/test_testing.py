"""The conformance suite finds the faults that it looks for."""

from typing import ClassVar

import numpy as np
import pytest
import xarray as xr

from mixfw.plugin import Capabilities, Method, evidence, hookimpl
from mixfw.spec.registry import installed
from mixfw.testing import checks


class Faulty(Method):
    """Correlations, with one fault."""

    use: ClassVar[str] = "faulty"

    fault: str = ""
    """Which."""

    def capabilities(self):
        return Capabilities("weight", honours=("weights",) if self.fault == "ignores weights" else ())

    def default_rule(self):
        return "equal_weight"

    def findings(self, result):
        return "All is well." if self.fault == "bare text" else ["All is well."]

    def fit(self, problem, ctx):
        rows = slice(50 if self.fault == "first rows" else None)
        design = problem.design[:, : 1 if self.fault == "crude" else None]
        outcome = problem.outcome.values - design @ np.linalg.lstsq(design, problem.outcome.values)[0]
        r = np.corrcoef(problem.feature_matrix[rows].T, outcome[rows])[-1, :-1]
        result = xr.Dataset(evidence(np.abs(r) * (1 + 9 * (self.fault == "range")), np.sign(r)))
        match self.fault:
            case "own generator":
                result["score"] *= 1 + 1e-9 * np.random.default_rng().random()
            case "shared state":
                seen = []
                result.attrs["order"] = ctx.map("tasks", lambda item, _: seen.append(item) or len(seen), range(3))
            case "writes":
                problem.rows.setflags(write=True)
                problem.rows[0] = -1
            case "unexplained":
                result["r"] = "feature", r
            case "unstorable":
                result.attrs["settings"] = {}
        return result.assign_coords(feature=problem.feature_names)


class Package:
    @staticmethod
    @hookimpl
    def mixfw_plugins():
        return [Faulty]


@pytest.fixture(autouse=True)
def faulty():
    installed().add(Package.mixfw_plugins())
    yield
    installed.cache_clear()


def failures(fault):
    for check in checks({"use": "faulty", "fault": fault}):
        try:
            check()
        except AssertionError:
            yield str(check).removeprefix("faulty-")


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("", []),
        ("own generator", ["one_seed_gives_one_answer", "rough_scores_cover_the_features"]),
        ("shared state", ["one_seed_gives_one_answer"]),
        ("writes", ["input_is_untouched"]),
        ("range", ["results_use_the_vocabulary"]),
        ("unexplained", ["results_use_the_vocabulary"]),
        ("unstorable", ["results_survive_netcdf"]),
        ("first rows", ["order_does_not_matter"]),
        ("ignores weights", ["honours_weights"]),
        ("crude", ["adjusts_for_covariates"]),
        ("bare text", ["results_can_be_told_and_drawn"]),
    ],
)
def test_each_fault_fails_its_own_check(fault, found):
    assert list(failures(fault)) == found
