"""Fits per CPU second of repeated holdout, beside R's gWQS.

    python tests/benchmarks/wqs_speed.py nhanes_pops.csv

The data are NHANES 2001-2002: telomere length, 18 persistent pollutants and 19 covariate columns on 1003 rows.
mixfw makes its default 100 splits of 100 bootstraps, timed from the table to the results; compiling does not count.
gWQS makes fewer, and is skipped if it is not installed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import has_r_package, run_r

import mixfw

FACTORS = ["bmi_cat3", "edu_cat", "race_cat"]
NUMBERS = [
    "age_cent",
    "age_sq",
    "male",
    "ln_lbxcot",
    "LBXWBCSI",
    *(f"LBX{cell}PCT" for cell in ("LY", "MO", "NE", "EO", "BA")),
]


def run_mixfw(frame, features, direction):
    data = {"outcome": "y", "features": features, "covariates": NUMBERS + FACTORS, "categorical": FACTORS}
    seconds = []
    for _ in range(4):  # the first run may compile
        started = time.process_time()
        tree = mixfw.run({"data": data, "methods": [{"use": "wqs", "direction": direction}]}, frame, jobs=1)
        seconds.append(time.process_time() - started)
    return float(tree["wqs/beta_total"]), np.median(seconds[1:])


def run_gwqs(frame, splits, bootstraps):
    terms = " + ".join([*NUMBERS, *(f"factor({name})" for name in FACTORS)])
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        seconds = run_r(
            f"""
            suppressMessages(library(gWQS)); d <- read.csv("data.csv")
            took <- system.time(fit <- gwqs(
                y ~ wqs + {terms}, data = d, mix_name = grep("^LBX.*LA$", names(d), value = TRUE), q = 4,
                validation = 0.6, rh = {splits}, b = {bootstraps}, b1_pos = TRUE, b_constr = TRUE, seed = 1))
            write(fit$fit$coefficients["wqs", 1], "beta.txt")
            """,
            folder,
        )
        return float(Path(folder, "beta.txt").read_text()), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=2, help="for gWQS")
    parser.add_argument("--bootstraps", type=int, default=10, help="for gWQS")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.data)
    features = list(frame.filter(regex="^LBX.*LA$"))
    frame = frame[features + NUMBERS + FACTORS].assign(y=np.log(frame["TELOMEAN"])).dropna()
    rates = {}
    for direction in ("positive", "both"):
        beta, seconds = run_mixfw(frame, features, direction)
        rates[direction] = 10_000 / seconds
        print(f"mixfw, {direction}: 10,000 fits in {seconds:.2f} CPU s = {rates[direction]:,.0f}/s; beta {beta:.3f}")
    if not has_r_package("gWQS"):
        print("gWQS: not installed, so not run")
        return
    beta, seconds = run_gwqs(frame, arguments.splits, arguments.bootstraps)
    fits = arguments.splits * arguments.bootstraps
    print(f"gWQS, positive: {fits} fits in {seconds:.0f} CPU s = {fits / seconds:.2f}/s; beta {beta:.3f}")
    print(f"mixfw is {rates['positive'] * seconds / fits:,.0f} times as fast")


if __name__ == "__main__":
    main()
