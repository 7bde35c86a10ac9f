"""CPU time and peak memory from a file to the arrays that a method is given, beside pandas.read_csv.

    python tests/benchmarks/prepare_scaling.py [tall] [wide] [plink]

Each measurement has a process of its own. Its peak includes Python and the libraries; its time leaves out their import.
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from peers import peak_bytes

from mixfw.data.readers.matrix import read_matrix
from mixfw.data.readers.plink import MAGIC
from mixfw.plan import make_plan
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec


def write_table(path, rows, features):
    """An id, an outcome, two covariates, and log-normal features to four decimals with a few gaps."""
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(rows) + 1,
        "y": rng.normal(size=rows).round(4),
        "age": rng.integers(20, 80, rows),
        "group": rng.integers(0, 2, rows),
    }
    for feature in range(features):
        gaps = rng.random(rows) < 0.05 / features
        columns[f"x{feature + 1}"] = pa.array(rng.lognormal(size=rows).round(4), mask=gaps)
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_plink(path, rows, markers):
    path.write_bytes(MAGIC + np.random.default_rng(0).bytes(rows // 4 * markers))
    path.with_suffix(".fam").write_text("".join(f"0 line{row} 0 0 0 -9\n" for row in range(rows)))
    path.with_suffix(".bim").write_text("".join(f"1\trs{marker}\t0\t{marker}\tA\tG\n" for marker in range(markers)))


def check(path):
    data = {"path": path, "id": "id", "outcome": "y", "features": "x*", "covariates": ["age", "group"]}
    make_plan(open_spec({"data": data | {"categorical": "group"}, "methods": []}), installed())


def measure(read, path):
    installed()
    start = time.process_time()
    read(path)
    peak = peak_bytes()
    print(f"  {read.__name__:12} {time.process_time() - start:6.2f} s {peak / 1e9:5.2f} GB", flush=True)


def apart(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


WORKLOADS = {
    "tall": [("csv", 100_000, 46, [check, pd.read_csv]), ("csv", 1_000_000, 46, [check, pd.read_csv])],
    "wide": [
        ("csv", 100, 20_000, [check, read_matrix, pd.read_csv]),
        ("csv", 2000, 10_000, [read_matrix, pd.read_csv]),
    ],
    "plink": [("bed", 10_000, 100_000, [read_matrix])],
}

if __name__ == "__main__":
    for suffix, rows, features, readers in (load for name in sys.argv[1:] or WORKLOADS for load in WORKLOADS[name]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"data.{suffix}")
            apart(write_plink if suffix == "bed" else write_table, path, rows, features)
            print(f"{rows:,} rows, {features:,} features, {path.stat().st_size / 1e6:.0f} MB of .{suffix}", flush=True)
            for read in readers:
                apart(measure, read, path)
