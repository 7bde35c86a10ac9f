"""The CPU time of `impute` beside R's mice, on 5,000 rows by 40 columns, and the regression that each then gives.

    python tests/benchmarks/impute_speed.py [IMPUTATIONS]

Of the 39 predictors, 31 are numbers, 5 are binary and 3 have four levels. Each lacks about 10% of its values, more
often where the outcome is high. Each program has its defaults: ten rounds here, and five in mice. mixfw's time is
that of planning the whole analysis from a table in memory.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers import has_r_package, run_r
from threadpoolctl import threadpool_limits

from mixfw.plan import make_plan
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

ROWS = 5000


def tables():
    """Whole, and with gaps."""
    rng = np.random.default_rng(0)
    latent = 0.6 * rng.normal(size=(ROWS, 1)) + 0.8 * rng.normal(size=(ROWS, 39))
    frame = pd.DataFrame(latent[:, :31]).add_prefix("x")
    for place in range(31, 39):
        cuts = [0.3] if place < 36 else [-0.7, 0, 0.8]
        frame[f"z{place}"] = np.array(list("abcd"))[np.digitize(latent[:, place], cuts)]
    y = latent[:, :3] @ [0.5, 0.3, -0.3] + 0.6 * (frame["z31"] == "b") + 0.6 * (frame["z36"] == "d")
    y += rng.normal(size=ROWS)
    is_gap = rng.uniform(size=frame.shape) < np.where(y > y.median(), 0.17, 0.03)[:, None]
    return frame.assign(y=y), frame.mask(is_gap).assign(y=y)


def with_mixfw(frame, imputations):
    """The seconds, and the slopes and standard errors of y on all the columns, by Rubin's rules."""
    data = {"outcome": "y", "features": "x*", "covariates": "z*", "impute": imputations}
    start = time.process_time()
    plan = make_plan(open_spec({"data": data, "methods": []}), installed(), frame)
    seconds, slopes, variances = time.process_time() - start, [], []
    for problem in (prepared.problem for prepared in plan.outcomes[0].prepared):
        design = np.column_stack([problem.feature_matrix, problem.design[:, 1:], np.ones(ROWS)])
        own, squares = np.linalg.lstsq(design, problem.outcome.values)[:2]
        slopes.append(own[:-1])
        variances.append(np.diag(np.linalg.inv(design.T @ design))[:-1] * squares / (ROWS - len(own)))
    between = np.var(slopes, axis=0) * (len(slopes) + 1) / max(len(slopes) - 1, 1)
    return seconds, np.mean(slopes, axis=0), np.sqrt(np.mean(variances, axis=0) + between)


def with_mice(frame, imputations):
    script = f"""
        library(mice)
        rows <- read.csv("rows.csv", na.strings = "", stringsAsFactors = TRUE)
        took <- system.time(imputed <- mice(rows, m = {imputations}, seed = 1, printFlag = FALSE))
        pooled <- summary(pool(lapply(complete(imputed, "all"), function(table) lm(y ~ ., table))))
        write(t(pooled[-1, c("estimate", "std.error")]), "pooled.txt", 2)
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "rows.csv"), index=False)
        return run_r(script, folder), *np.loadtxt(Path(folder, "pooled.txt")).T


def main(imputations):
    whole, frame = tables()
    true_slopes = with_mixfw(whole, None)[1]
    results = {"mixfw": with_mixfw(frame, imputations)}
    if has_r_package("mice"):
        results["mice"] = with_mice(frame, imputations)
    else:
        print("R's mice is not installed, and is left out.")
    print(f"{imputations} imputations. Distances are root mean squares over the slopes, in standard errors.")
    own_seconds, own_slopes, own_errors = results["mixfw"]
    for name, (seconds, slopes, errors) in results.items():
        from_whole, from_own = (np.sqrt(np.mean(((slopes - one) / errors) ** 2)) for one in (true_slopes, own_slopes))
        print(
            f"  {name:6} {seconds:6.1f} s {seconds / own_seconds:5.1f} x   from the whole table {from_whole:.2f}, "
            f"from mixfw {from_own:.2f}; standard errors {np.mean(errors / own_errors):.3f} of mixfw's"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
