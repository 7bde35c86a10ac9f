"""CPU seconds of the covariate search and the residual check together, beside R's mlcov.

    python tests/benchmarks/mlcov_speed.py nonmem_tab33

The table is mlcov's own example: 180 subjects, the parameters V1 and CL, and 20 covariates. The work depends on the
seed, through the terms that reach Boruta, so mixfw runs with several; R runs once, with its default. mixfw is timed
from the file to the results, and R from the table in memory. Imports and compiling do not count. Neither program
renders a figure, but R builds some to get its p-values, so its time is also given for the search and refits alone.
R is skipped if mlcov is not installed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import has_r_package, run_r

import mixfw

PARAMETERS = ["V1", "CL"]
FACTORS = ["SEX", "RACE", "DIAB", "ALQ", "WACT", "SMQ"]
NUMBERS = ["AGE", "WT", "HT", "BMI", "ALB", "CRT", "FER", "CHOL", "WBC", "LYPCT", "RBC", "HGB", "HCT", "PLT"]


def run_mixfw(path, seed):
    data = {"path": str(path), "cluster": "ID", "outcome": PARAMETERS, "features": FACTORS + NUMBERS}
    started = time.process_time()
    tree = mixfw.run(
        {"seed": seed, "defaults": "published", "data": data | {"categorical": FACTORS}, "methods": ["mlcov"]}, jobs=1
    )
    seconds = time.process_time() - started
    chosen = tree["mlcov/selected"].to_pandas()
    return seconds, "; ".join(f"{name}: {' '.join(row.index[row]) or 'none'}" for name, row in chosen.iterrows())


def r_vector(names):
    return f"c({', '.join(map(repr, names))})"


def run_mlcov(path):
    """The seconds in all, those of the search, those of the residual check's XGBoost fits, and what it chose."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_r(
            f"""
            suppressMessages({{
                library(mlcov); for (name in c("glmnet", "Boruta", "Metrics", "progress")) loadNamespace(name)
            }})
            d <- read.table({str(path)!r}, skip = 1, header = TRUE); parameters <- {r_vector(PARAMETERS)}
            search <- system.time(found <- ml_cov_search(d, parameters, {r_vector(NUMBERS)}, {r_vector(FACTORS)}))
            cpu <- function(time = proc.time()) time[["user.self"]] + time[["sys.self"]]
            refits <- 0
            trace("xgboost", quote(refits <<- refits - cpu()), quote(refits <<- refits + cpu()),
                  print = FALSE, where = asNamespace("xgboost"))
            took <- search + system.time(for (name in parameters) generate_residuals_plot(d, found, name))
            chosen <- found$result_ML[parameters, "cov_selected"]
            chosen <- paste0(parameters, ": ", ifelse(is.na(chosen) | chosen == "", "none", chosen), collapse = "; ")
            writeLines(c(cpu(search), refits, chosen), "parts.txt")
            """,
            folder,
        )
        search, refits, chosen = Path(folder, "parts.txt").read_text().splitlines()
        return seconds, float(search), float(refits), chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    run_mixfw(arguments.table, 0)  # imports, and may compile
    times = []
    for seed in range(arguments.seeds):
        seconds, chosen = run_mixfw(arguments.table, seed)
        times.append(seconds)
        print(f"mixfw, seed {seed}: {seconds:.2f} s. {chosen}", flush=True)
    ours = np.mean(times)
    print(f"mixfw, mean: {ours:.2f} s")
    if not has_r_package("mlcov"):
        print("R's mlcov is not installed, so there is no ratio.")
        return
    seconds, search, refits, chosen = run_mlcov(arguments.table)
    print(f"R: {seconds:.1f} s, ratio {seconds / ours:.1f}. {chosen}")
    print(f"R's search and refits alone: {search:.1f} + {refits:.1f} s, ratio {(search + refits) / ours:.1f}")


if __name__ == "__main__":
    main()
