"""`mixfw report` needs results.nc alone."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import mixfw
from mixfw.spec.registry import installed
from mixfw_qgcomp.method import Qgcomp
from studies import spec_of

STORED = Path(__file__).parents[2] / "stored"


def files_of(folder):
    return {name: (folder / name).read_bytes() for name in (folder / ".mixfw-files").read_text().splitlines()}


@pytest.fixture
def rebuilt(tmp_path, command):
    """Reports on a copy of a results file, in a folder of its own."""

    def report(results):
        (folder := tmp_path / "alone").mkdir()
        shutil.copy(results, folder / "results.nc")
        assert command("report", folder).exit_code == 0
        assert (folder / "results.nc").read_bytes() == results.read_bytes()
        return files_of(folder)

    return report


def analysis(cohort):
    data = {"outcome": ["y", "ill"], "features": "a:c", "covariates": "age", "cluster": "site", "transform": "log"}
    spec = {"data": data | {"labels": {"a": "Arsenic"}}, "methods": ["single"], "variants": {"sexes": {"by": "sex"}}}
    return spec | {"validate": {"folds": 2}}, cohort.assign(ill=cohort["y"] > 1, site=cohort.index % 40)


def simulation(cohort):
    data = {"simulate": {"use": "resample", "like": "cohort.csv", "signal": "a"}, "outcome": "w", "features": "a:c"}
    return {"data": data | {"labels": {"a": "Arsenic"}}, "methods": ["single"]}, None


def study(cohort):
    return spec_of(["single"], {"rows": [30, 40]}), None


@pytest.mark.slow
@pytest.mark.parametrize("make", [analysis, simulation, study])
def test_every_file_comes_back_to_the_byte(make, cohort, tmp_path, monkeypatch, rebuilt):
    monkeypatch.chdir(tmp_path)
    cohort.to_csv("cohort.csv", index=False)
    mixfw.run(*make(cohort), out=tmp_path / "run", jobs=1)
    (tmp_path / "cohort.csv").unlink()
    original = files_of(tmp_path / "run")
    del original["results.nc"]
    assert b"failed (" not in original["report.html"]
    assert rebuilt(tmp_path / "run/results.nc") == original


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "figure", "shown"),
    [("0.1.0", "y_qgcomp_weights", "(95% CI)"), ("0.2.0", "variants_joint", "share of the half-samples")],
)
def test_an_older_run_shows_what_it_holds(release, figure, shown, rebuilt):
    files = rebuilt(STORED / f"{release}.nc")
    page = files["report.html"].decode()
    assert f"figures/{figure}.png" in files
    assert shown in page
    assert "Psi (95% CI)" in page
    assert "kept neither Table 1 nor the methods text" in page
    assert "failed (" not in page
    assert "could not be worded" not in page


@pytest.mark.slow
def test_files_that_cannot_be_rebuilt_stay(tmp_path, command):
    shutil.copy(STORED / "0.2.0.nc", tmp_path / "results.nc")
    (tmp_path / "methods.txt").write_text("As the run wrote it.")
    (tmp_path / ".mixfw-files").write_text("methods.txt\nresults.nc")
    assert command("report", tmp_path).exit_code == 0
    assert files_of(tmp_path)["methods.txt"] == b"As the run wrote it."


def test_a_run_is_reported_without_its_plugin(cohort, stranger, tmp_path, monkeypatch, rebuilt):
    mixfw.run({"data": {"outcome": "y", "features": "a:c"}, "methods": ["correlation"]}, cohort, tmp_path / "run")
    monkeypatch.undo()
    installed.cache_clear()
    files = rebuilt(tmp_path / "run/results.nc")
    assert b"correlation: no installed plugin takes its stored options" in files["report.html"]
    assert files["methods.txt"] == (tmp_path / "run/methods.txt").read_bytes()


def test_a_folder_without_results_and_someone_elses_page_are_refused(tmp_path, command):
    refused = command("report", tmp_path)
    assert (refused.exit_code, "cannot read results" in refused.output) == (2, True)
    shutil.copy(STORED / "0.2.0.nc", tmp_path / "results.nc")
    (tmp_path / "report.html").write_text("mine")
    assert "was not written there by mixfw" in command("report", tmp_path).output


def test_a_label_renames_its_column_and_no_other_text(cohort, tmp_path, monkeypatch):
    def findings(self, result):
        return ["Weight", "Weight is a word.", f"{result['feature'].values[0]} was strongest."]

    monkeypatch.setattr(Qgcomp, "findings", findings)
    data = {"outcome": "y", "features": ["Weight", "b", "c"], "labels": {"Weight": "Body mass"}}
    spec = {"data": data, "methods": [{"use": "qgcomp"}]}
    mixfw.run(spec, cohort.rename(columns={"a": "Weight"}), tmp_path, jobs=1)
    page = (tmp_path / "report.html").read_text()
    drawn = pd.read_csv(tmp_path / "figures/qgcomp_weights.csv")
    assert "Body mass" in set(drawn["y_name"])
    assert "Weight Weight is a word" in page
    assert "Body mass was strongest" in page
