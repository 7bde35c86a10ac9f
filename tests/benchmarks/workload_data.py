"""Simulated inputs for `workloads.py`. Each writes `rows.csv`, and any file of features, into the working directory."""

import numpy as np
import pandas as pd
from bed_reader import to_bed

COVARIATES, FOLDS, STRATA, SET_SIZE = 5, 10, 15, 4


def cohort(rng, rows, features):
    """Skewed exposures x1, x2, ... of which three act, with the columns of each family and design."""
    logs = 0.6 * rng.normal(size=(rows, 1)) + 0.8 * rng.normal(size=(rows, features))
    covariates, row = rng.normal(size=(rows, COVARIATES)), np.arange(rows)
    mediator = 0.4 * logs[:, 0] + rng.normal(size=rows)
    eta = logs[:, :3] @ [0.3, 0.2, -0.2] + 0.3 * covariates[:, 0] + 0.2 * mediator
    death, censoring = rng.exponential(np.exp(-eta)), rng.uniform(0, 2, rows)
    liability = (eta + rng.gumbel(size=rows)).reshape(-1, SET_SIZE)
    columns = {
        "y": eta + rng.normal(size=rows),
        "ill": 1 * (rng.logistic(size=rows) < eta - 1),
        "count": rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, rows)),
        "days": np.ceil(1000 * np.minimum(death, censoring)),
        "died": 1 * (death < censoring),
        "case": 1 * (liability == liability.max(axis=1, keepdims=True)).ravel(),
        "set": row // SET_SIZE,
        "stratum": row % STRATA,
        "psu": row % (2 * STRATA),
        "weight": rng.lognormal(0, 0.6, rows),
        "fold": 1 + rng.permutation(rows) % FOLDS,
        "sex": rng.choice(["F", "M"], rows),
        "mediator": mediator,
    }
    return pd.concat([pd.DataFrame(columns), _named("z", covariates), _named("x", np.exp(0.5 * logs))], axis=1)


def with_non_detects(rng, rows, features):
    """The lowest 30% of each exposure are filled as a laboratory fills them."""
    table = cohort(rng, rows, features)
    exposures = table.filter(regex=r"^x\d")
    limits = exposures.quantile(0.3)
    return table.assign(**exposures.mask(exposures < limits, limits / np.sqrt(2), axis=1))


def with_gaps(rng, rows, features):
    table = cohort(rng, rows, features).filter(regex=r"^(y|[xz]\d+)$")
    return table.mask(rng.random(table.shape) < 0.08).assign(y=table["y"])


def metabolome(rng, rows, outcomes):
    table = cohort(rng, rows, 12)
    return pd.concat([table, _named("m", 0.2 * table[["x1"]].to_numpy() + rng.normal(size=(rows, outcomes)))], axis=1)


def genome(rng, rows, markers):
    calls = rng.binomial(2, rng.uniform(0.05, 0.5, markers), (rows, markers)).astype(np.int8)
    value, ids = calls[:, :: markers // 20] @ rng.normal(size=20), [f"i{row}" for row in range(rows)]
    y = (value - value.mean()) / value.std() + rng.normal(size=rows)
    positions = {"chromosome": ["1"] * markers, "bp_position": 1000 * np.arange(1, markers + 1)}
    to_bed("calls.bed", calls, properties={"iid": ids, "pheno": y, **positions})
    table = pd.DataFrame({"IID": ids, "y": y, "ill": 1 * (y > 0.8)}).join(_named("z", rng.normal(size=(rows, 10))))
    table.to_csv("rows.tsv", sep="\t", index=False)
    return table


def counts(rng, rows, genes):
    """RNA-seq with three hidden factors, in which a tenth of the genes respond to `treated`."""
    treated, ids = np.arange(rows) % 2, [f"s{row}" for row in range(rows)]
    logs = rng.normal(5, 1.5, genes) + rng.normal(0, 0.3, (rows, 1))
    logs += rng.normal(size=(rows, 3)) @ rng.normal(0, 0.15, (3, genes))
    logs += np.outer(treated, rng.normal(0, 0.6, genes) * (rng.random(genes) < 0.1))
    reads = rng.poisson(np.exp(logs) * rng.gamma(20, 1 / 20, logs.shape))
    _named("g", reads).set_axis(ids).T.to_csv("reads.csv", index_label="gene")
    return pd.DataFrame({"id": ids, "treated": treated})


def _named(prefix, values):
    return pd.DataFrame(values, columns=[f"{prefix}{place + 1}" for place in range(values.shape[1])])
