"""Wherever the work runs, and whatever befalls it, the numbers are the same."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr
import yaml
from distributed import LocalCluster

import mixfw
from mixfw.engine.cache import FOLDER
from mixfw.engine.workers import ClusterWorkers, LocalWorkers
from mixfw.plugin.context import Context
from studies import numbers, spec_of, studied

STRANGER = Path(__file__).parents[2] / "stranger"
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 240
NO_PAGES = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


@contextmanager
def process(*arguments, cwd=None, **environment):
    """Killed at the end, with all that it started."""
    path = os.pathsep.join(filter(None, [str(STRANGER), os.environ.get("PYTHONPATH")]))
    own = os.environ | {"PYTHONPATH": path} | environment
    command = [sys.executable, "-m", *map(str, arguments)]
    with psutil.Popen(command, cwd=cwd, env=own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as started:
        try:
            yield started
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (started, *started.children(recursive=True)):
                    each.kill()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def scheduler():
    with LocalCluster(n_workers=0, host=LOOPBACK, dashboard_address=None, scheduler_kwargs=NO_PAGES) as started:
        yield started


@pytest.fixture
def add_workers(scheduler, tmp_path):
    """Each works in an empty folder, where the spec's relative paths lead nowhere, and asks for two BLAS threads."""

    def add(count):
        (tmp_path / "node").mkdir()
        options = [
            "--host",
            LOOPBACK,
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            f"{LOOPBACK}:0",
        ]
        arguments = ["distributed.cli.dask_worker", scheduler.scheduler_address, *options]
        started = [
            stack.enter_context(process(*arguments, cwd=tmp_path / "node", OPENBLAS_NUM_THREADS="2"))
            for _ in range(count)
        ]
        wait_until(lambda: len(scheduler.scheduler.workers) == count)
        return started

    with ExitStack() as stack:
        yield add


@pytest.fixture
def study(stranger, cohort, tmp_path, monkeypatch):
    """Its naps leave the ids of the processes that took them in `pids`."""
    monkeypatch.chdir(tmp_path)
    cohort.to_csv("cohort.csv", index=False)
    (tmp_path / "pids").mkdir()
    simulate = {"use": "resample", "like": "cohort.csv", "signal": "log(a)"}
    methods = ["qgcomp", {"use": "correlation", "naps": 1, "nap_seconds": 0.05, "pids": str(tmp_path / "pids")}]
    return spec_of(methods, {"rows": [50, 80]}, 12, data={"simulate": simulate, "outcome": "w", "features": "a:c"})


def workers_seen():
    seen = {int(path.name) for path in Path("pids").iterdir()} - {os.getpid()}
    shutil.rmtree("pids")
    Path("pids").mkdir()
    return seen


@pytest.mark.slow
def test_inline_local_and_dask_agree_even_when_a_dask_worker_is_lost(
    study, scheduler, add_workers, cohort, monkeypatch
):
    expected, address = numbers(mixfw.run(study, jobs=1)), scheduler.scheduler_address
    xr.testing.assert_identical(numbers(studied(study, workers=LocalWorkers(2, patience=0))[0]), expected)
    assert workers_seen()

    lost, left = add_workers(2)
    xr.testing.assert_identical(numbers(mixfw.run(study, cluster=address)), expected)
    assert workers_seen() == {lost.pid, left.pid}

    def kill_once_busy(*_):
        if Path("pids", str(lost.pid)).exists() and lost.poll() is None:
            lost.kill()

    tree, _ = studied(study, workers=ClusterWorkers(address, []), progress=kill_once_busy)
    xr.testing.assert_identical(numbers(tree), expected)
    assert [worker.pid for worker in scheduler.scheduler.workers.values()] == [left.pid]

    plain = {"data": {"outcome": "y", "features": "a:c"}, "methods": [study["methods"][1] | {"naps": 5}]}
    workers_seen()
    xr.testing.assert_identical(mixfw.run(plain, cohort, cluster=address), mixfw.run(plain, cohort, jobs=1))
    assert workers_seen() == {left.pid}

    with ClusterWorkers(address, []) as workers:
        assert Context(0, executor=workers).map("threads", _blas_threads(), [0]) == [{1}]
        monkeypatch.setitem(workers._versions, "numpy", "0.1")  # as if this worker had joined late
        with pytest.raises(mixfw.FitError, match=r"a worker that joined the cluster has numpy .* \(here 0.1\)"):
            Context(0, executor=workers).map("threads", _blas_threads(), [0])
    monkeypatch.setattr("mixfw.engine.workers.core_versions", lambda: {"mixfw": "other"})
    with pytest.raises(mixfw.InputError, match=r"the worker .* has mixfw \w+ \(here other\). Install the same"):
        mixfw.run(study, cluster=address)


def _blas_threads():
    def count(*_):  # a local function travels by value, and the workers cannot import this file
        from threadpoolctl import threadpool_info

        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    return count


@pytest.mark.slow
def test_a_study_killed_outright_leaves_no_worker_and_resumes_to_the_same_numbers(study):
    study["study"] = {"replicates": 24}
    study["methods"][1]["nap_seconds"] = 0.2  # long enough for workers to start
    Path("spec.yaml").write_text(yaml.safe_dump(study))
    with process("mixfw", "run", "spec.yaml", "--out", "out", "--jobs", 2) as driver:
        wait_until(lambda: list(Path("out", FOLDER).glob("*-0.kept"))[4:] and list(Path("pids").iterdir())[1:])
        children = driver.children(recursive=True)
        driver.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    assert not Path("out", "results.nc").exists()
    tree, (told,) = studied(study, Path("out"))
    assert 0 < int(re.fullmatch(r"Reused (\d+) of the 48 results from earlier runs.", told)[1]) < 48
    study["methods"][1]["nap_seconds"] = 0
    xr.testing.assert_identical(numbers(tree), numbers(studied(study)[0]))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_scheduler_that_goes_away_ends_the_run_with_a_message(scheduler):
    with ClusterWorkers(scheduler.scheduler_address, []) as workers:
        assert workers.describe() == "The scheduler has no workers yet. The run waits for them."

        def tasks():
            yield int
            scheduler.close()
            yield int

        with pytest.raises(mixfw.FitError, match="the scheduler was lost"):
            list(workers.as_finished(tasks(), 2))


@pytest.mark.slow
def test_a_cluster_that_cannot_be_had_is_refused(command, write_spec, tmp_path, monkeypatch):
    def refusal(*options):
        done = command("run", write_spec(), "--out", tmp_path / "out", *options)
        assert (done.exit_code, (tmp_path / "out").exists()) == (2, False)
        return done.output

    with socket.socket() as unheard, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unheard.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{unheard.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in refusal("--cluster", address)
        assert "Leave out one of them" in refusal("--cluster", address, "--jobs", 2)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "Install mixfw with its extra: mixfw[cluster]" in refusal("--cluster", address)
