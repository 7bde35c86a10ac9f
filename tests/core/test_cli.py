import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import psutil
import pytest
import xarray as xr
import yaml

import mixfw

MIXFW = [sys.executable, "-m", "mixfw"]
EXAMPLES = sorted((Path(__file__).parents[2] / "specs").glob("*.yaml"))


@pytest.mark.slow
def test_help_imports_no_numerical_library():
    run = subprocess.run([sys.executable, "-X", "importtime", *MIXFW[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in run.stderr.splitlines()}
    assert "check" in run.stdout
    assert "click" in imported
    assert not imported & {"numpy", "scipy", "pandas", "xarray", "numba", "matplotlib"}


@pytest.mark.slow
def test_check_imports_no_library_that_only_a_fit_or_a_report_needs(write_spec):
    words = [sys.executable, "-X", "importtime", *MIXFW[1:], "check", str(write_spec())]
    run = subprocess.run(words, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "ready to run" in run.stdout
    assert not imported & {"numba", "xgboost", "matplotlib", "docx"}
    assert not any(name.startswith(("scipy.stats", "scipy.optimize", "scipy.spatial")) for name in imported)


@pytest.mark.slow
def test_run_prints_the_comparison_and_writes_under_results(command, write_spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = command("run", write_spec())
    assert run.exit_code == 0
    assert "120 of 120 rows used" in run.output
    assert "false discovery" in run.output
    written = {path.name for path in (tmp_path / "results" / "spec").glob("[!.]*")}
    assert written == {"results.nc", "report.html", "methods.txt", "tables.docx", "tables.xlsx", "tables", "figures"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_passes_the_check_and_the_schema(command, example):
    assert command("check", example).exit_code == 0
    jsonschema.validate(yaml.safe_load(example.read_text()), json.loads(command("schema").output))


@pytest.mark.slow
def test_the_schema_knows_each_plugins_options(command):
    schema = json.loads(command("schema").output)
    spec = {"data": {"outcome": "y", "features": "a"}, "methods": [{"use": "wqs", "select": {"use": "top", "k": 2}}]}
    jsonschema.validate(spec, schema)
    jsonschema.validate(spec | {"variants": {"crude": {"covariates": [], "methods": ["wqs"]}}, "validate": {}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec | {"variants": {"crude": {"covariats": []}}}, schema)
    spec["methods"][0]["chains"] = 2
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, schema)


def test_check_shows_the_resolved_columns_and_writes_nothing(command, write_spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = command("check", write_spec())
    assert "a, b, c" in run.output
    assert "sex (F, M)" in run.output
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", ["check", "run"])
def test_a_refusal_exits_with_2(command, write_spec, name):
    run = command(name, write_spec("[qgcmop]"))
    assert run.exit_code == 2
    assert "spec.yaml:6: methods: no method 'qgcmop' is installed. Did you mean 'qgcomp'?" in run.output


def test_a_missing_spec_exits_with_2(command, tmp_path):
    run = command("run", tmp_path / "absent.yaml")
    assert (run.exit_code, "there is no file" in run.output) == (2, True)


def test_plugins_lists_options_and_broken_packages(command, stranger):
    said = command("plugins").output
    assert "correlation: Correlates each feature with the outcome." in said
    assert "chains" in said
    assert "no_such_module failed to load" in said


@pytest.mark.slow
def test_one_failure_exits_with_1_and_keeps_the_rest(command, stranger, write_spec, tmp_path):
    run = command("run", write_spec("[{use: correlation, fault: raises}, qgcomp]"), "--out", tmp_path / "out")
    assert run.exit_code == 1
    assert "correlation failed: ZeroDivisionError: oops" in run.output
    assert mixfw.load(tmp_path / "out")["comparison/model"].values.tolist() == ["qgcomp"]
    assert "correlation failed" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_one_job_and_two_give_identical_numbers(stranger, write_spec, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))  # so the first run compiles and the second loads
    # The naps are long enough to start the workers, which then serve the real methods.
    pids = tmp_path / "pids"
    pids.mkdir()
    methods = f"[{{use: correlation, naps: 12, pids: '{pids}'}}, {{use: bkmr, draws: 50}}, wqs, qgcomp]"
    for jobs in "12":
        subprocess.run([*MIXFW, "run", write_spec(methods), "--jobs", jobs, "--out", tmp_path / jobs], check=True)
    assert len(list(pids.iterdir())) > 2
    xr.testing.assert_identical(mixfw.load(tmp_path / "1"), mixfw.load(tmp_path / "2"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_worker_and_no_file(stranger, write_spec, tmp_path, stop):
    pids = tmp_path / "pids"
    pids.mkdir()
    spec = write_spec(f"[{{use: correlation, naps: 400, pids: '{pids}'}}]")
    arguments = [*MIXFW, "run", spec, "--jobs", "2", "--out", tmp_path / "out"]
    with subprocess.Popen(
        arguments,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as driver:
        while len(list(pids.iterdir())) < 3 and driver.poll() is None:
            time.sleep(0.1)
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(stop)
        said = driver.communicate(timeout=60)[1]
    assert (driver.returncode, said.strip()) == (130, "Stopped.")
    assert [child for child in children if _runs(child)] == []
    assert not (tmp_path / "out").exists()


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE and bool(psutil.wait_procs([process], timeout=5)[1])
    except psutil.NoSuchProcess:
        return False


@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
@pytest.mark.parametrize(("fault", "cause"), [("exits", "sys.exit(3)"), ("square", "one dimension twice")])
def test_a_plugin_that_would_end_the_run_fails_alone(command, stranger, write_spec, tmp_path, fault, cause):
    run = command("run", write_spec(f"[{{use: correlation, fault: {fault}}}, single]"), "--out", tmp_path / "out")
    tree = mixfw.load(tmp_path / "out")
    assert (run.exit_code, "score" in tree["single"]) == (1, True)
    assert cause in tree["correlation"].attrs["error"]


def test_a_plugin_with_an_unknown_type_is_broken_and_spares_the_schema(command, stranger, write_spec):
    assert '"correlation"' in command("schema").output
    assert "has not imported" in command("check", write_spec("[unimported]")).output
