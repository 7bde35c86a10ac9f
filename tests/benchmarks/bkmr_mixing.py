"""Effective draws of BKMR's inclusion indicators per CPU second, beside R's bkmr and kernelmix.

    python tests/benchmarks/bkmr_mixing.py niehs2.xls

The measure is the median, over the features with a PIP from 0.05 to 0.95, of ArviZ's effective size for the mean.
Every sampler gets one thread, standardised features and an intercept. Warm-up counts as time but gives no
draws, and compiling does not count. mixfw's time includes all its summaries, and the peers' none. The binary outcome
is y above its median, under the probit link. With y standardised, counts are exp(1 + y) rounded, and survival times
are exp(-y), censored at 2. A peer that is not installed, or lacks the family, is skipped.
"""

import argparse
import importlib.util
import tempfile
import time
import warnings
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
from peers import has_r_package, run_r

import mixfw
from mixfw.numerics.threads import one_blas_thread

FEATURES = [f"x{number}" for number in range(1, 15)]
COVARIATES = ["z1", "z2", "z3"]
R_FAMILIES = ["gaussian", "binomial"]


def run_mixfw(frame, arguments, seed):
    outcome = {"time": "y", "event": "event"} if arguments.family == "survival" else "y"
    data = {"outcome": outcome, "family": arguments.family, "features": FEATURES, "covariates": COVARIATES}
    keys = {"defaults": "published", "seed": seed}
    with warnings.catch_warnings(action="ignore"):  # this run only compiles
        mixfw.fit("bkmr", frame, **data, **keys, draws=10, warmup=8, chains=1, jobs=1)
    started = time.process_time()
    tree = mixfw.run(keys | {"data": data, "methods": ["bkmr"]}, frame, jobs=1)
    seconds, pip = time.process_time() - started, tree["bkmr/pip"].values
    worth = np.median((pip * (1 - pip) / tree["bkmr/pip_mcse"].values ** 2)[(pip >= 0.05) & (pip <= 0.95)])
    print(f"mixfw's PIPs, which may also use the sweeps between its draws, are worth {worth:.0f} independent draws")
    return tree["bkmr/posterior/included"].values, seconds


def run_bkmr(frame, arguments, seed):
    """Without `est.h`, R's probit stops at this size, when a determinant underflows."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        seconds = run_r(
            f"""
            d <- read.csv("data.csv"); set.seed({seed})
            Z <- scale(d[paste0("x", 1:14)]); X <- cbind(1, as.matrix(d[c("z1", "z2", "z3")]))
            took <- system.time(fit <- bkmr::kmbayes(
                d$y, Z, X, iter = {arguments.iterations}, family = "{arguments.family}", varsel = TRUE,
                est.h = {str(arguments.family == "binomial").upper()}))
            write.csv(fit$delta, "delta.csv", row.names = FALSE)
            """,
            folder,
        )
        return pd.read_csv(Path(folder, "delta.csv")).to_numpy()[None, arguments.iterations // 10 :], seconds


def run_kernelmix(frame, arguments, seed):
    import kernelmix

    started = time.process_time()
    sweeps = arguments.iterations // 10  # each tries every feature, where an iteration of R's tries one
    fit = kernelmix.fit(
        *(frame[columns].to_numpy() for columns in ("y", FEATURES, COVARIATES)),
        family=arguments.family,
        selection="component",
        chains=1,
        warmup=sweeps // 10,
        draws=sweeps - sweeps // 10,
        seed=seed,
        **({"event": frame["event"].to_numpy()} if arguments.family == "survival" else {}),
    )
    return np.asarray(fit.samples["r"]) > 0, time.process_time() - started


def effective_draws(included):
    uncertain = [draws for draws in np.moveaxis(included * 1.0, -1, 0) if 0.05 <= draws.mean() <= 0.95]
    return np.median([arviz.ess(draws, method="mean") for draws in uncertain])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the second data set of the 2015 NIEHS mixtures workshop")
    parser.add_argument("--iterations", type=int, default=10_000, help="for R; kernelmix gets a tenth")
    parser.add_argument("--family", choices=[*R_FAMILIES, "negative_binomial", "survival"], default="gaussian")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    frame = pd.read_excel(arguments.data, engine="calamine")
    y = (frame["y"] - frame["y"].mean()) / frame["y"].std()
    outcomes = {
        "binomial": 1 * (y > y.median()),
        "negative_binomial": np.exp(1 + y).round(),
        "survival": np.exp(-y).clip(0, 2),
    }
    frame = frame.assign(y=outcomes.get(arguments.family, frame["y"]), event=1 * (np.exp(-y) < 2))
    one_blas_thread()
    rates = {}
    for name, run, present in (
        ("mixfw", run_mixfw, True),
        ("R bkmr", run_bkmr, arguments.family in R_FAMILIES and has_r_package("bkmr")),
        ("kernelmix", run_kernelmix, importlib.util.find_spec("kernelmix")),
    ):
        if not present:
            print(f"{name}: not installed or not applicable, so not run")
            continue
        included, seconds = run(frame, arguments, arguments.seed)
        effective = effective_draws(included)
        rates[name] = effective / seconds
        print(
            f"{name}: {effective:.0f} effective draws in {seconds:.0f} CPU s = {rates[name]:.3g} per second; "
            f"mixfw is {rates['mixfw'] / rates[name]:.0f} times that\n  PIPs {included.mean(axis=(0, 1)).round(2)}"
        )


if __name__ == "__main__":
    main()
