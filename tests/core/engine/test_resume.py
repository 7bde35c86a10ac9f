"""A rerun does only what is new, and never reuses what is stale."""

import os
import sys
import time

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import mixfw
from mixfw.engine import cache, versions
from mixfw.engine.cache import FOLDER, Cache, pack, unpack
from mixfw.engine.runner import Runner
from mixfw.plan import make_plan
from mixfw.plugin.context import inline
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec
from studies import numbers, spec_of, studied

TOP_TWO = {"use": "correlation", "name": "two", "select": {"use": "top", "k": 2}}


@pytest.fixture
def fits(stranger, monkeypatch):
    """Gives the number of the stranger's fits since it was last called."""
    installed()
    method, calls = sys.modules["stranger"].Correlation, []
    fit = method.fit
    monkeypatch.setattr(method, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    return lambda: sum(calls.pop() for _ in calls[:])


@pytest.fixture
def rerun(tmp_path, cohort):
    def run(methods, frame=cohort, data=None, **keys):
        spec = {"data": {"outcome": "y", "features": "a:c"} | (data or {}), "methods": methods} | keys
        runner = Runner(inline, Cache(tmp_path))
        return runner.run(make_plan(open_spec(spec), installed(), frame)), runner.reused

    return run


@settings(max_examples=25)
@given(
    arrays.arrays(arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))
)
def test_any_array_comes_back_to_the_bit(array):
    (back,) = unpack(pack([array]))
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.slow
def test_a_rerun_gives_the_same_tree_and_fits_only_what_is_new(rerun, fits):
    stable = {"use": "qgcomp", "name": "stable", "select": "stability"}
    methods = [{"use": "correlation", "draws": True}, "qgcomp", stable]
    (first, none), count = rerun(methods, validate={"folds": 2}), fits()
    again, reused = rerun(methods, validate={"folds": 2})
    xr.testing.assert_identical(first, again)
    assert (none, count, fits()) == ([], 1, 0)
    assert reused == ["correlation", "qgcomp", "the folds of qgcomp", "the selection of stable"]
    tree, reused = rerun(["single", TOP_TWO | {"draws": True}])
    assert (reused, fits(), tree["two/selected"].sum()) == (["two"], 0, 2)


def test_entries_that_differ_only_in_their_rule_share_a_fit(fits, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = mixfw.run({"data": {"outcome": "y", "features": "a:c"}, "methods": ["correlation", TOP_TWO]}, cohort)
    assert (fits(), tree["comparison/selected"].sum("feature").values.tolist()) == (1, [1, 2])
    mixfw.run(spec_of(["correlation", TOP_TWO]), jobs=1)
    assert (fits(), list(tmp_path.iterdir())) == (3, [])


def test_a_change_of_data_option_seed_or_code_fits_again(rerun, cohort, stranger, monkeypatch):
    nudged = cohort.assign(a=np.where(cohort.index == 7, np.nextafter(cohort["a"], 0), cohort["a"]))
    rerun(["correlation"])
    assert rerun(["correlation"], cohort.assign(age=0))[1] == ["correlation"]  # a column that it does not use
    assert rerun(["correlation"], nudged)[1] == []
    assert rerun(["correlation"], data={"weights": "age"})[1] == []
    assert rerun([{"use": "correlation", "draws": True}])[1] == []
    assert rerun(["correlation"], seed=1)[1] == []
    monkeypatch.setitem(versions.numerical_versions(), "numpy", "99")
    assert rerun(["correlation"])[1] == []


def test_a_plugins_digest_follows_its_files_and_the_editable_code_that_it_imports(tmp_path, monkeypatch):
    files = {"mine/__init__.py": "def fit():\n    import os, helpers as h\n", "mine/table.txt": "", "helpers.py": ""}
    (tmp_path / "mine").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert "edited during process" in versions.plugin_versions(["mine"])["mine"]
    monkeypatch.setattr(versions, "LOADED_AT", float("inf"))
    seen = [versions.plugin_versions(["mine"])]
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}from pluggy import HookimplMarker\n")
        seen.append(versions.plugin_versions(["mine"]))
        assert seen[-1] not in seen[:-1]
    assert list(seen[-1]) == ["helpers", "mine", "pluggy"]


@pytest.mark.parametrize("damage", [lambda kept: kept[:-9], lambda kept: kept[:-1] + b"?", lambda kept: b""])
def test_a_damaged_entry_is_fitted_again(rerun, stranger, tmp_path, damage):
    first, _ = rerun(["correlation"])
    (entry,) = (tmp_path / FOLDER).iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    again, reused = rerun(["correlation"])
    xr.testing.assert_identical(first, again)
    assert (reused, rerun(["correlation"])[1]) == ([], ["correlation"])


def test_unused_entries_go_when_old_or_many(tmp_path, monkeypatch):
    days = {"used": 90, "old": 31, "surplus": 3, "recent": 2}
    for key, age in days.items():
        Cache(tmp_path).write(key, bytes(1000))
        os.utime(tmp_path / FOLDER / f"{key}.kept", (time.time() - age * 24 * 3600,) * 2)
    run = Cache(tmp_path)
    run.read("used")
    for limit, left in ((10**6, {"used", "recent", "surplus"}), (1500, {"used", "recent"})):
        monkeypatch.setattr(cache, "MOST_UNUSED_BYTES", limit)
        run.prune()
        assert {path.stem for path in (tmp_path / FOLDER).iterdir()} == left


@pytest.mark.slow
def test_a_study_does_only_its_new_replicates_scenarios_and_methods(fits, tmp_path):
    studied(spec_of(["correlation"], {"rows": [30]}, 48), tmp_path)
    assert (fits(), len(list((tmp_path / FOLDER).iterdir()))) == (48, 3)
    larger = spec_of([TOP_TWO, "correlation"], {"rows": [30]}, 52)
    tree, told = studied(larger, tmp_path)
    assert (fits(), told) == (4, ["Reused 48 of the 104 results from earlier runs."])
    xr.testing.assert_identical(numbers(tree), numbers(studied(larger)[0]))
    fits()
    studied(
        spec_of(["correlation", {"use": "correlation", "name": "own", "naps": 0, "pids": "x"}], {"rows": [20, 30]}),
        tmp_path,
    )
    assert fits() == 3 + 6


def test_a_study_reuses_nothing_of_another_table_or_preparation(cohort, tmp_path):
    def reuses(frame=cohort, seed=0, **data):
        frame.to_csv(tmp_path / "cohort.csv", index=False)
        simulate = {"use": "resample", "like": tmp_path / "cohort.csv", "signal": "a"}
        spec = spec_of(["single"], None, 1, data={"simulate": simulate, "outcome": "w", "features": "a:c"} | data)
        return bool(studied(spec | {"seed": seed}, tmp_path)[1])

    assert [reuses(), reuses(), reuses(labels={"a": "Lead"})] == [False, True, True]
    changed = [reuses(cohort[1:]), reuses(seed=1), reuses(transform="log"), reuses(where="age > 30")]
    assert not any(changed)


def test_an_interrupted_study_keeps_what_it_finished_but_not_unforeseen_failures(fits, tmp_path):
    def stop(_, __, done, ___):
        if done == 4:
            raise KeyboardInterrupt

    faulty = [{"use": "correlation", "name": fault, "fault": fault} for fault in ("gives_up", "raises")]
    spec = spec_of(["correlation", *faulty], replicates=6)
    with pytest.raises(KeyboardInterrupt):
        studied(spec, tmp_path, progress=stop)
    assert studied(spec, tmp_path)[1] == ["Reused 8 of the 18 results from earlier runs."]


def test_a_module_installed_beside_a_plugin_counts_by_its_files(tmp_path, monkeypatch):
    files = {
        "own.py": "import sibling\n",
        "sibling.py": "",
        "own-1.dist-info/METADATA": "Name: own\nVersion: 1\n",
        "own-1.dist-info/top_level.txt": "own\nsibling\n",
        "own-1.dist-info/entry_points.txt": "[mixfw]\nown = own\n",
    }
    site = tmp_path / "site-packages"
    (site / "own-1.dist-info").mkdir(parents=True)
    for name, text in files.items():
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    before = versions.plugin_versions(["own"])
    (site / "sibling.py").write_text("POWER = 2\n")
    assert versions.plugin_versions(["own"]) != before


def test_the_cores_digest_leaves_out_the_report(monkeypatch):
    monkeypatch.setattr(versions, "_digest", lambda files: {path.parent.name for path in files})
    digested = versions.core_versions()["mixfw"]
    assert ({"engine", "numerics", "readers"} <= digested, {"report", "drawings", "commands"} & digested) == (
        True,
        set(),
    )
