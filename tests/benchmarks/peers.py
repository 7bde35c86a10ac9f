"""Runs R beside a benchmark, where it is installed."""

import os
import shutil
import subprocess


def has_r_package(name):
    if not shutil.which("Rscript"):
        return False
    return subprocess.run(["Rscript", "-e", f"library({name})"], capture_output=True).returncode == 0


def run_r(script, folder):
    """Run a script on one thread, and return the CPU seconds of the `system.time` that it keeps in `took`."""
    run = subprocess.run(
        ["Rscript", "-"],
        input=f'{script}\ncat("\\n", took[["user.self"]] + took[["sys.self"]])\n',
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    if run.returncode:
        raise RuntimeError(run.stderr)
    return float(run.stdout.split()[-1])
