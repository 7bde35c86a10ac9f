"""CPU seconds that a run spends on its report, apart from the fits and from results.nc.

python tests/benchmarks/report_speed.py [SPEC ...]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from bed_reader import to_bed

import mixfw
from mixfw.engine import store
from mixfw.report.folder import write_folder
from mixfw.report.summary import RunSummary

ROWS, MARKERS = 200, 100_000


def genome_spec(folder):
    rng, ids = np.random.default_rng(0), [f"i{row}" for row in range(ROWS)]
    calls = rng.binomial(2, rng.uniform(0.1, 0.5, MARKERS), (ROWS, MARKERS)).astype(np.int8)
    to_bed(folder / "geno.bed", calls, properties={"iid": ids})
    pd.DataFrame({"id": ids, "y": calls[:, 0] + rng.normal(size=ROWS)}).to_csv(folder / "pheno.csv", index=False)
    data = {"path": folder / "pheno.csv", "id": "id", "outcome": "y", "features": {"path": folder / "geno.bed"}}
    return {"data": data, "methods": ["single"]}


def measure(name, spec, out):
    tree = mixfw.run(spec, jobs=1)
    start = time.process_time()
    with mock.patch.object(store, "save", lambda _, path: path.touch()):
        write_folder(out, RunSummary(tree))
    print(f"{name}: {len(list(out.glob('figures/*.png')))} figures, {time.process_time() - start:.1f} CPU s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mixfw.AnalysisWarning)
    with tempfile.TemporaryDirectory() as temporary:
        for number, path in enumerate(sys.argv[1:]):
            measure(path, path, Path(temporary, str(number)))
        measure(f"single on {MARKERS:,} markers", genome_spec(Path(temporary)), Path(temporary, "genome"))
