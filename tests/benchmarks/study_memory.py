"""The driver's memory through a study of 100,000 fits on two workers, with every fit kept for a rerun.

    python tests/benchmarks/study_memory.py [REPLICATES]

Each data set meets 25 entries of the cheapest of methods. Their options differ, so none shares a fit.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import cheap_method
import psutil
from peers import peak_bytes

from mixfw.commands.run import Execution, plan_work
from mixfw.engine.cache import FOLDER
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

METHODS, REPLICATES, READINGS = 25, 4000, 10
MB = 1e6


def spec(replicates):
    simulate = {"use": "normal", "rows": 100, "columns": 10, "correlation": 0.5, "signal": "z1 + z2"}
    return {
        "data": {"simulate": simulate, "outcome": "y", "features": "z*"},
        "study": {"replicates": replicates},
        "methods": [{"use": "covariance", "name": f"m{n}", "power": 1 + n / METHODS} for n in range(METHODS)],
    }


def read_memory(name, _, done, total):
    if name == "study" and done % (total // READINGS or 1) == 0:
        print(f"{done * METHODS:8,} fits {psutil.Process().memory_info().rss / MB:6.0f} MB", flush=True)


if __name__ == "__main__":
    installed().add(cheap_method.mixfw_plugins())
    study = plan_work(open_spec(spec(int(sys.argv[1]) if sys.argv[1:] else REPLICATES)))
    with tempfile.TemporaryDirectory() as folder:
        tree = Execution(Path(folder), jobs=2, progress=read_memory).run(study).tree
        assert not tree["replicates/failed"].any()
        peak = peak_bytes()
        kept = [path.stat().st_size for path in Path(folder, FOLDER).iterdir()]
        print(f"results {tree.nbytes / MB:.0f} MB; peak, the report included, {peak / MB:.0f} MB")
        print(f"kept for a rerun: {len(kept):,} files, {sum(kept) / MB:.0f} MB")
        print(f"CPU: driver {time.process_time():.0f} s, workers {sum(os.times()[2:4]):.0f} s")
