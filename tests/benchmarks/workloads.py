"""Default analyses, timed through Python and through the command line, each beside a peer where one is installed.

    python tests/benchmarks/workloads.py [--seed N] [--no-command] [NAME or PREFIX ...]

Times are CPU seconds on one thread. Python's is that of `mixfw.run` on a table in memory, after a first run has
imported and compiled; a peer does the same analysis from there. The command also starts Python, reads the file and
writes the report. Each size has a process of its own, whose peak memory includes Python, the libraries and the table.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import workload_data as simulated
from peers import has_r_package, peak_bytes, run_r

import mixfw

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "NUMBA", "RAYON")}
READ = """
    d <- read.csv("rows.csv", stringsAsFactors = TRUE)
    x <- log(as.matrix(d[grep("^x", names(d))])); z <- as.matrix(d[grep("^z", names(d))])
"""


class R(NamedTuple):
    package: str
    work: str
    before: str = READ

    @property
    def name(self):
        return f"R {self.package}"

    def seconds(self):
        script = f"suppressMessages(library({self.package})); {self.before}\ntook <- system.time({{ {self.work} }})"
        return run_r(script, ".") if has_r_package(self.package) else None


class Program(NamedTuple):
    name: str
    calls: list[str]

    def seconds(self):
        return sum(command([self.name, *call.split()]) for call in self.calls) if shutil.which(self.name) else None


class Workload(NamedTuple):
    simulate: Callable
    sizes: list[tuple[int, int]]
    spec: dict
    peer: R | Program | None = None


def exposures(outcome, *methods, variants=None, **data):
    data = {"outcome": outcome, "features": "x*", "covariates": "z*", "transform": "log", **data}
    return {"data": data, "methods": list(methods), "variants": variants or {}}


def markers(outcome, method):
    data = {"id": "IID", "outcome": outcome, "features": {"path": "calls.bed"}, "covariates": "z*"}
    return {"data": data, "methods": [method]}


def genes(method):
    data = {
        "id": "id",
        "outcome": "treated",
        "features": {"path": "reads.csv", "transpose": True},
        "transform": "log_cpm",
    }
    return {"data": data, "methods": [method]}


def each_feature(package, fit, before=""):
    return R(package, f"for (j in seq_len(ncol(x))) {{ d$v <- v <- x[, j]; {fit} }}", READ + before)


def glmnet(outcome, family):
    options = f'family = "{family}", alpha = 0.5, foldid = d$fold, penalty.factor = rep(0:1, c(ncol(z), ncol(x)))'
    return R("glmnet", f"cv.glmnet(cbind(z, x), {outcome}, {options})")


def plink2(outcome):
    files = "--bfile calls --pheno rows.tsv --covar rows.tsv --covar-name z1-z10"
    return Program("plink2", [f"{files} --1 --pheno-name {outcome} --glm hide-covar --threads 1"])


SURVIVAL = {"time": "days", "event": "died"}
SURVEY = {"weights": "weight", "strata": "stratum", "cluster": "psu"}
NET = {"use": "elastic_net", "folds": "fold"}
HC3 = each_feature("sandwich", "vcovHC(lm(d$y ~ v + z))")
LOGISTIC = each_feature("stats", "glm.fit(cbind(1, v, z), d$ill, family = binomial())")
COX = each_feature("survival", "cox.zph(coxph(Surv(d$days, d$died) ~ v + z))")
CLOGIT = each_feature("survival", "clogit(d$case ~ v + z + strata(d$set))")
SVYGLM = each_feature(
    "survey",
    "svyglm(ill ~ v + z1 + z2 + z3 + z4 + z5, update(design, v = x[, j]), family = quasibinomial)",
    "design <- svydesign(~psu, strata = ~stratum, weights = ~weight, data = d)",
)
SPLINES = each_feature(
    "splines", "for (t in list(v, ns(v, 3), cut(v, quantile(v), include.lowest = TRUE))) glm(d$ill ~ t + z, binomial)"
)
MICE = R("mice", "mice(d, m = 5, printFlag = FALSE)")
LIMMA = R(
    "edgeR",
    """y <- DGEList(as.matrix(read.csv("reads.csv", row.names = 1))); design <- cbind(1, d$treated)
    y <- calcNormFactors(y[filterByExpr(y, design), , keep.lib.sizes = FALSE])
    topTable(eBayes(lmFit(cpm(y, log = TRUE), design), trend = TRUE), 2, Inf)""",
    'd <- read.csv("rows.csv")',
)
GEMMA = Program("gemma", ["-bfile calls -gk", "-bfile calls -k output/result.cXX.txt -lmm"])

cohort = simulated.cohort
SCANS, MIXTURES, SAMPLED = [(600, 20), (8000, 200)], [(600, 8), (40_000, 30)], [(600, 8), (4000, 20)]
NETS, GENOMES, GENES = [(600, 20), (3000, 200)], [(400, 2000), (4000, 20_000)], [(12, 5000), (120, 25_000)]
WORKLOADS = {
    "single": Workload(cohort, SCANS, exposures("y", "single"), HC3),
    "single_binary": Workload(cohort, SCANS, exposures("ill", "single"), LOGISTIC),
    "single_survival": Workload(cohort, SCANS, exposures(SURVIVAL, "single"), COX),
    "single_matched": Workload(cohort, SCANS, exposures("case", "single", matched="set"), CLOGIT),
    "single_survey": Workload(cohort, SCANS, exposures("ill", "single", **SURVEY), SVYGLM),
    "single_splines": Workload(cohort, SCANS, exposures("ill", {"use": "single", "q": 4, "knots": 4}), SPLINES),
    "scan": Workload(simulated.genome, GENOMES, markers("y", "single"), plink2("y")),
    "scan_binary": Workload(simulated.genome, GENOMES, markers("ill", "single"), plink2("ill")),
    "elastic_net": Workload(cohort, [*NETS, (200, 4000)], exposures("y", NET), glmnet("d$y", "gaussian")),
    "elastic_net_binary": Workload(cohort, NETS, exposures("ill", NET), glmnet("d$ill", "binomial")),
    "elastic_net_survival": Workload(
        cohort, NETS, exposures(SURVIVAL, NET), glmnet("survival::Surv(d$days, d$died)", "cox")
    ),
    "qgcomp": Workload(cohort, MIXTURES, exposures("y", "qgcomp")),
    "qgcomp_counts": Workload(cohort, MIXTURES, exposures("count", "qgcomp", family="poisson", cluster="psu")),
    "qgcomp_non_detects": Workload(simulated.with_non_detects, MIXTURES, exposures("y", "qgcomp")),
    "qgcomp_subgroups": Workload(cohort, MIXTURES, exposures(SURVIVAL, "qgcomp", variants={"sex": {"by": "sex"}})),
    "qgcomp_splits": Workload(cohort, SAMPLED, exposures("ill", {"use": "qgcomp", "split": 0.4})),
    "qgcomp_permutation": Workload(cohort, SAMPLED, exposures("ill", {"use": "qgcomp", "select": "permutation"})),
    "qgcomp_imputed": Workload(simulated.with_gaps, SAMPLED, exposures("y", "qgcomp", impute=5), MICE),
    "many_outcomes": Workload(simulated.metabolome, [(400, 20), (1500, 150)], exposures("m[0-9]*", "qgcomp", "single")),
    "mediation": Workload(cohort, SAMPLED, exposures("ill", {"use": "mediation", "mediator": "mediator"})),
    "wqs": Workload(cohort, SAMPLED, exposures("y", "wqs")),
    "wqs_survival": Workload(cohort, SAMPLED, exposures(SURVIVAL, "wqs")),
    "wqs_survey": Workload(cohort, SAMPLED, exposures("ill", "wqs", **SURVEY)),
    "wqs_matched": Workload(cohort, SAMPLED, exposures("case", "wqs", matched="set")),
    "bwqs_counts": Workload(cohort, SAMPLED, exposures("count", "bwqs", family="poisson")),
    "vigor": Workload(simulated.genome, [(400, 2000), (2000, 20_000)], markers("y", "vigor"), GEMMA),
    "moderated_t": Workload(simulated.counts, GENES, genes("moderated_t"), LIMMA),
    "backwash": Workload(simulated.counts, GENES, genes("backwash")),
    "mlcov": Workload(cohort, [(120, 8), (1200, 24)], exposures("y", {"use": "mlcov", "log_outcome": False})),
}


def cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def command(words):
    started = cpu()
    subprocess.run(words, check=True, capture_output=True)
    return cpu() - started


def through_python(spec, table):
    started = cpu()
    with warnings.catch_warnings(action="ignore"):
        tree = mixfw.run(spec, table, jobs=1)
    if errors := [group.attrs["error"] for group in tree.subtree if "error" in group.attrs]:
        raise RuntimeError(errors[0])
    return cpu() - started


def measure(name, size, seed, with_command):
    simulate, sizes, spec, peer = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        through_python(spec, simulate(np.random.default_rng(0), *sizes[0]))
        table = simulate(np.random.default_rng(seed), *size)
        seconds = through_python(spec, table)
        peak = peak_bytes()
        table.to_csv("rows.csv", index=False)
        Path("spec.yaml").write_text(json.dumps(spec | {"data": spec["data"] | {"path": "rows.csv"}}))
        words = [sys.executable, "-m", "mixfw", "run", "spec.yaml", "--jobs", "1"]
        cells = [f"`{name}`", f"{size[0]:,} x {size[1]:,}", f"{seconds:.2f}", f"{peak / 1e9:.2f}"]
        cells.append(f"{command(words):.1f}" if with_command else "")
        if peer and (theirs := peer.seconds()):
            cells += [f"{peer.name}, {theirs:.2f}", f"{theirs / seconds:.1f}"]
        else:
            cells += [f"{peer.name} is not installed" if peer else "", ""]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[""], help=", ".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-command", action="store_true", help="leave out the command line")
    given = parser.parse_args()
    os.environ.update(ONE_THREAD)
    print("| workload | rows x columns | Python, s | peak GB | command, s | peer, s | peer over Python |")
    print("| --- " * 7 + "|", flush=True)
    for name in (name for name in WORKLOADS if name.startswith(tuple(given.names))):
        for size in WORKLOADS[name].sizes:
            arguments = name, size, given.seed, not given.no_command
            process = multiprocessing.get_context("spawn").Process(target=measure, args=arguments)
            process.start()
            process.join()


if __name__ == "__main__":
    main()
