import hashlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import mixfw
from mixfw.engine import store
from mixfw.plugin import hooks
from mixfw.spec.registry import Registry

DATA = {"outcome": "y", "features": "a:c", "covariates": ["age", "sex"]}
QUICK_WQS = {"use": "wqs", "repeats": 3, "bootstrap": 5}


def test_a_frame_and_its_file_give_one_result(cohort, write_spec):
    from_file = mixfw.run(write_spec())["qgcomp"].to_dataset()
    xr.testing.assert_identical(mixfw.fit("qgcomp", cohort, **DATA), from_file)


def test_nothing_is_written_without_out_and_the_frame_is_untouched(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = cohort.copy()
    mixfw.run({"data": DATA | {"transform": "log"}, "methods": ["qgcomp"]}, cohort)
    assert list(tmp_path.iterdir()) == []
    assert cohort.equals(before)


@pytest.mark.slow
def test_a_run_is_read_back_whole(write_spec, tmp_path):
    spec = write_spec("[qgcomp, wqs, {use: bkmr, draws: 20, warmup: 20}]")
    tree = mixfw.run(spec, out=tmp_path / "out", jobs=1)
    loaded = mixfw.load(tmp_path / "out")
    xr.testing.assert_identical(loaded, tree)
    assert loaded["comparison/selected"].dtype == bool
    digest = hashlib.sha256((tmp_path / "cohort.csv").read_bytes()).hexdigest()
    assert json.loads(loaded.attrs["sha256"]) == {"cohort.csv": digest}
    assert str(tmp_path) not in str(loaded.attrs)
    assert all("long_name" in array.attrs for group in loaded.subtree for array in group.data_vars.values())


def test_the_resolved_spec_runs_again_to_the_same_numbers(cohort):
    methods = [QUICK_WQS, {"use": "qgcomp", "breaks": [0, 1]}]
    first = mixfw.run({"seed": 3, "data": DATA | {"transform": ["log"]}, "methods": methods}, cohort)
    xr.testing.assert_identical(mixfw.run(json.loads(first.attrs["spec"]), cohort), first)


def test_numbers_follow_the_seed_and_not_the_other_methods_or_the_name(cohort):
    def beta(seed, methods, name="wqs"):
        return mixfw.run({"seed": seed, "data": DATA, "methods": methods}, cohort)[name]["beta"].values.tolist()

    assert beta(1, [QUICK_WQS]) == beta(1, ["qgcomp", QUICK_WQS | {"name": "mine"}], "mine") != beta(2, [QUICK_WQS])


def test_select_applies_another_rule_to_a_copy(cohort):
    result = mixfw.fit("qgcomp", cohort, **DATA)
    chosen = mixfw.select(result, "top", k=1)
    assert chosen["selected"].values.tolist() == [True, False, False]
    assert (chosen["selected"].attrs["rule"], result["selected"].attrs["rule"]) == ("top", "conditional")
    with pytest.raises(mixfw.InputError, match="kind weight"):
        mixfw.select(result, "equal_weight")


def test_the_comparison_lines_up_its_models(cohort, stranger):
    tree = mixfw.run({"data": DATA, "methods": ["qgcomp", "correlation"]}, cohort)
    comparison = tree["comparison"].to_dataset()
    assert comparison["kind"].values.tolist() == ["abs_z", "weight"]
    assert comparison["rank"].sel(model="qgcomp").values.tolist() == [1, 2, 3]
    assert comparison["votes"].values.tolist() == [2, 1, 0]
    np.testing.assert_array_equal(comparison["joint"].sel(model="qgcomp"), tree["qgcomp/joint"])
    assert comparison["joint"].sel(model="correlation").isnull().all()


def test_no_methods_only_reads(cohort, tmp_path):
    tree = mixfw.run({"data": DATA, "methods": []}, cohort, tmp_path)
    assert not tree.children
    assert json.loads(tree.attrs["analyses"])[0]["rows_used"] == 120


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("gives_up", "no answer"), ("no_score", r"score\(feature\)"), ("unstorable", "cannot be stored")],
)
def test_a_faulty_method_fails_alone(cohort, stranger, tmp_path, fault, cause):
    methods = [{"use": "correlation", "fault": fault}, "qgcomp"]
    with pytest.warns(mixfw.AnalysisWarning, match=cause):
        mixfw.run({"data": DATA, "methods": methods}, cohort, tmp_path)
    stored = mixfw.load(tmp_path)
    assert "error" in stored["correlation"].attrs
    assert "psi" in stored["qgcomp"]
    with pytest.raises(mixfw.FitError, match=cause):
        mixfw.fit("correlation", cohort, fault=fault, **DATA)


@pytest.mark.slow
def test_a_dead_worker_fails_only_its_method(cohort, stranger):
    methods = [{"use": "correlation", "fault": "kills_worker", "naps": 20}, QUICK_WQS]
    tree = mixfw.run({"data": DATA, "methods": methods}, cohort, jobs=2)
    assert "error" in tree["correlation"].attrs
    assert "beta" in tree["wqs"]


def test_a_newer_format_is_refused(cohort, tmp_path):
    tree = mixfw.run({"data": DATA, "methods": []}, cohort)
    tree.attrs["format_version"] += 1
    (tmp_path / "results.nc").write_bytes(store.as_bytes(tree))
    with pytest.raises(mixfw.InputError, match="Upgrade mixfw"):
        mixfw.load(tmp_path)


def test_inputs_of_one_name_each_keep_their_digest(cohort, stranger, tmp_path):
    files = [tmp_path / column / "extra.csv" for column in "ab"]
    for file in files:
        file.parent.mkdir()
        cohort[[file.parent.name, "c"]].to_csv(file, index=False)
    tree = mixfw.run({"data": DATA, "methods": [{"use": "correlation", "files": [*files, files[0]]}]}, cohort)
    assert list(json.loads(tree.attrs["sha256"])) == ["the data frame", "extra.csv", "extra.csv (2)"]


def test_an_option_may_be_a_function(stranger, cohort):
    result = mixfw.fit("correlation", cohort, outcome="y", features="a:c", link=np.log, jobs=1)
    assert '"link": "log"' in result.attrs["options"]
    with pytest.raises(mixfw.InputError, match="overview needs a run"):
        mixfw.overview(result)


def test_a_grid_may_be_an_array():
    data = {"simulate": {"use": "normal", "columns": ["a", "b"], "signal": "a"}, "outcome": "y", "features": "a:b"}
    study = {"replicates": 2, "grid": {"rows": np.array([50, 60]), "r2": np.linspace(0.25, 0.5, 2)}}
    performance = mixfw.run({"data": data, "study": study, "methods": ["single"]}, jobs=1)["performance"]
    assert performance["r2"].values.tolist() == [0.25, 0.5] * 2


def test_a_hook_without_its_decorator_is_named(monkeypatch):
    module = SimpleNamespace(mixfw_plugins=lambda: [])
    monkeypatch.setattr(hooks, "entry_points", lambda group: [SimpleNamespace(value="mine", load=lambda: module)])
    assert "@hookimpl" in Registry().broken["mine"]
