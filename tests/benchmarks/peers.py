"""What the benchmarks share: R as a peer, where it is installed, and the peak memory."""

import os
import shutil
import subprocess
import sys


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


def peak_bytes():
    """The most memory that this process has held."""
    import resource  # Windows lacks it, and most benchmarks do without

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
