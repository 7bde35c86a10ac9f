"""A whole `mixfw run` on a simulated PLINK set, and the time of one sweep on parts of that set.

    python tests/benchmarks/vigor_scaling.py [--rows 10000] [--markers 100000] [--model bayes_c] [--defaults published]

Neighbouring markers correlate about 0.8, 1% of the calls are missing, and 50 markers have a heritability of 0.5.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed
from threadpoolctl import threadpool_limits
from vigor_speed import mixfw_run

import mixfw
from mixfw.data.readers.matrix import read_matrix
from mixfw.data.readers.plink import CALLS_PER_BYTE, MAGIC
from mixfw_vigor.model.features import FeatureMatrix, SweepStep

QTL, CHROMOSOMES, LINKAGE, MISSING, FREQUENCY = 50, 20, 0.8, 0.01, 0.3


def write_plink(bed, rows, markers, rng):
    """Each byte, of four calls, is the previous marker's or is drawn afresh."""
    law = [
        FREQUENCY**2,
        MISSING / (1 - MISSING),
        2 * FREQUENCY * (1 - FREQUENCY),
        (1 - FREQUENCY) ** 2,
    ]  # PLINK's order
    pool = (rng.choice(4, (2**20, CALLS_PER_BYTE), p=law / np.sum(law)) @ [1, 4, 16, 64]).astype(np.uint8)
    redrawn, width = rng.random(len(pool)) > LINKAGE, -(-rows // CALLS_PER_BYTE)
    line = pool[:width]
    with bed.open("wb") as file:
        file.write(MAGIC)
        for one, other in rng.integers(len(pool) - width, size=(markers, 2)):
            line = np.where(redrawn[one : one + width], pool[other : other + width], line)
            file.write(line)
    places = (f"{1 + marker * CHROMOSOMES // markers} m{marker} 0 {1000 * marker} A G\n" for marker in range(markers))
    bed.with_suffix(".bim").write_text("".join(places))
    bed.with_suffix(".fam").write_text("".join(f"0 L{row} 0 0 0 -9\n" for row in range(rows)))


def write_trait(bed, rows, markers, rng):
    """Returns the markers that act."""
    qtl = np.sort(rng.choice(markers, QTL, replace=False))
    calls = open_bed(bed, iid_count=rows, sid_count=markers).read(np.s_[:, qtl])
    value, sex = np.nan_to_num(calls, nan=2 * FREQUENCY) @ rng.choice([-1, 1], QTL), rng.choice(["F", "M"], rows)
    trait = value / value.std() + (sex == "M") + rng.normal(size=rows)
    table = pd.DataFrame({"id": [f"L{row}" for row in range(rows)], "trait": trait, "sex": sex})
    table.to_csv(bed.with_suffix(".csv"), index=False)
    return {f"m{marker}" for marker in qtl}


def whole_run(folder, model, defaults, qtl):
    data = {"path": "set.csv", "id": "id", "outcome": "trait", "covariates": "sex", "features": {"path": "set.bed"}}
    spec = {"defaults": defaults, "data": data, "methods": [{"use": "vigor", "model": model}]}
    seconds, peak, printed = mixfw_run(spec, folder)
    result = mixfw.load(folder / "out")["vigor"]
    names, signal = result["feature"].values, result["signal"].values
    are_true = [not qtl.isdisjoint(names[signal == number]) for number in range(1, signal.max() + 1)]
    print(f"`mixfw run` took {seconds:.1f} CPU s and {peak / 1e3:.2f} GB.", f"Sweeps: {result.sizes['iteration']}.")
    print(f"Of its {len(are_true)} discoveries, {sum(are_true)} hold one of the {len(qtl)} markers that act.")
    size = (folder / "out/report.html").stat().st_size / 1e6
    print(f"It printed {len(printed.splitlines())} lines, and the report has {size:.1f} MB.")


def sweep_times(bed, rng):
    calls = read_matrix(bed).block.values
    sweeps = {}
    for markers, rows in product(*((size // 10, size) for size in calls.shape)):
        design = FeatureMatrix.of(calls[:markers, :rows], standardize=False).projected(np.full((rows, 1), rows**-0.5))
        step = SweepStep(1 / (design.squares + markers), None, 1.0, rng)
        sweeps[rows, markers] = design, step, np.zeros(len(design.squares)), np.zeros(rows)
    seconds = {shape: [] for shape in sweeps}
    for _, (shape, (design, *arguments)) in product(range(5), sweeps.items()):
        start = time.process_time()
        design.sweep(*arguments)
        seconds[shape].append(time.process_time() - start)
    for (rows, markers), times in seconds.items():
        median = np.median(times)
        print(f"{rows:6} x {markers:7}: {1e3 * median:6.1f} ms a sweep, {1e9 * median / rows / markers:.2f} ns a call")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--markers", type=int, default=100_000)
    parser.add_argument("--model", default="bayes_c")
    parser.add_argument("--defaults", default="calibrated")
    parser.add_argument("--keep", type=Path, help="an existing folder in which to leave the data and the results")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        bed = (given.keep or Path(temporary)) / "set.bed"
        write_plink(bed, given.rows, given.markers, rng)
        whole_run(bed.parent, given.model, given.defaults, write_trait(bed, given.rows, given.markers, rng))
        sweep_times(bed, rng)


if __name__ == "__main__":
    main()
