"""Small seeded simulations of the rules in wqs and bwqs that have no counterpart in R to compare with.

    python tests/benchmarks/wqs_rules.py [RULE ...]

They take the classical variances and no penalty, as under `defaults: published`. Monte Carlo errors stand in brackets.
"""

import argparse
from dataclasses import replace
from unittest import mock

import arviz
import numpy as np
import xarray as xr
from scipy import stats
from wqs_data import MIXED, POSITIVE, cohort, covers, fit, share

from mixfw.numerics import newton
from mixfw.numerics.threads import one_blas_thread
from mixfw.plugin import Block, Column
from mixfw.plugin.context import Context
from mixfw_wqs import Bwqs, Wqs
from mixfw_wqs.model import resamples
from mixfw_wqs.model.ensemble import TrainingFits, WeightEnsemble
from mixfw_wqs.model.holdout import RandomSplit
from mixfw_wqs.model.sample import ScoredProblem

QUICK = {"repeats": 10, "bootstrap": 10}


def cohorts(count, effects, **design):
    return [cohort(np.random.default_rng([7, seed]), effects, **design) for seed in range(count)]


def leave_one_out_deviance(posterior, log_likelihood):
    tree = xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": log_likelihood})
    if arviz.__version__.startswith("0."):
        return -2 * arviz.loo(arviz.from_datatree(tree), reff=1).elpd_loo
    return -2 * arviz.loo(tree, reff=1).elpd


def results(method, problems):
    return [fit(method, problem, seed) for seed, problem in enumerate(problems)]


def resampled_fits(problem, warm):
    """100 bootstrap fits, and how many times each evaluated its likelihood."""
    training = TrainingFits(
        WeightEnsemble((1,), 100), ScoredProblem(problem, 4).sample, np.ones(problem.n_rows, dtype=bool)
    )
    counts = np.random.default_rng(0).multinomial(problem.n_rows, np.full(problem.n_rows, 1 / problem.n_rows), 100)
    start, iterated = training.start() if warm else training.rough_start(), resamples.IteratedResamples
    with mock.patch.object(iterated, "_local", autospec=True, side_effect=iterated._local) as local:
        fits = training.fit(counts * 1.0, start)
    return fits, sum(len(call.args[2]) for call in local.call_args_list) / 100


def halving():
    """One row in 100 has a level with 1000 times the rate, which makes a full Newton step overshoot."""

    def with_outbreak(problem):
        level = np.arange(problem.n_rows) % 100 == 0
        counts = np.where(level, 1000 * (problem.outcome.values + 1), problem.outcome.values)
        return replace(problem, outcome=Column("y", counts), covariates=(Column("outbreak", level * 1.0),))

    for family in ("poisson", "negative_binomial"):
        problems = list(map(with_outbreak, cohorts(3, POSITIVE, family=family)))
        for most in (newton.MOST_HALVINGS, 0):
            with mock.patch.object(newton, "MOST_HALVINGS", most):
                failed = [np.isnan(resampled_fits(problem, warm=False)[0].loss) for problem in problems]
            print(f"  {family}, at most {most} halvings: unconverged {np.mean(failed):.3f}")


def warm_start():
    for family in ("binomial", "poisson", "negative_binomial"):
        pairs = [
            [resampled_fits(problem, warm) for warm in (True, False)] for problem in cohorts(5, POSITIVE, family=family)
        ]
        gap = max(np.abs(warm[0].weights - cold[0].weights).max() for warm, cold in pairs)
        warm, cold = np.mean([[steps for _, steps in pair] for pair in pairs], axis=0)
        print(f"  {family}: weights differ by at most {gap:.0e}; {warm:.1f} evaluations against {cold:.1f}")


def penalty():
    found = results(Wqs(penalty=0.2, **QUICK), cohorts(200, MIXED))
    right = [(result["sign"].values[[0, 1, 3]] == [1, 1, -1]).all() for result in found]
    print(f"  both, penalty 0.2: coverage {share([covers(result, sum(MIXED)) for result in found])}")
    print(f"  right signs for the three largest effects {share(right)}")
    null = results(Wqs(penalty=0.2, **QUICK), cohorts(200, []))
    print(f"  null: coverage {share([covers(result, 0) for result in null])}")


def constrain():
    method = Wqs(direction="positive", constrain=False, **QUICK)
    for name, effects, count in (("null", [], 200), ("positive", POSITIVE, 30), ("negative", -np.array(POSITIVE), 30)):
        found = results(method, cohorts(count, effects))
        empty = np.mean([result["empty_share"] for result in found])
        print(
            f"  {name} effects: supported {share([result['supported'] for result in found])}, fits dropped {empty:.2f}"
        )


def clusters():
    problems = cohorts(400, MIXED, clusters=16)
    found = results(Wqs(**QUICK), problems)
    normal = [abs(result["beta_total"] - sum(MIXED)) < 1.96 * result["beta_total_se"] for result in found]
    ignored = results(Wqs(**QUICK), [replace(problem, cluster=None) for problem in problems[:100]])
    print(f"  16 clusters: coverage by t on the clusters {share([covers(result, sum(MIXED)) for result in found])}")
    print(f"  by the normal {share(normal)}; clusters ignored {share([covers(one, sum(MIXED)) for one in ignored])}")


def stratified_splits():
    problems, rng = cohorts(150, MIXED, family="binomial", intercept=-2.5, features=5), np.random.default_rng(0)
    for name, used in (("stratified", 1), ("plain", 0)):
        outcome = problems[0].outcome.values
        split = RandomSplit(0.4, used * outcome[:, None], problems[0].sampling.units)
        events = [outcome[split.draw(rng)].sum() for _ in range(200)]
        print(f"  {name}: {min(events):.0f} to {max(events):.0f} training events")
    print(f"  9% events: coverage {share([covers(result, sum(MIXED)) for result in results(Wqs(**QUICK), problems)])}")


def median():
    found = results(Wqs(average="median", repeats=20, bootstrap=10), cohorts(300, MIXED))
    print(f"  coverage {share([covers(result, sum(MIXED)) for result in found])}")


def permutation():
    """With 9 permutations a valid test has a uniform p on 0.1, 0.2, ..., or a larger one."""
    for family in ("binomial", "poisson"):
        problems = cohorts(200, [], family=family, rows=150, features=5, confounding=0.8)
        found = results(Wqs(direction="positive", split=1, bootstrap=0, permutations=9), problems)
        p = np.array([result["beta_p"].item() for result in found])
        naive = [result["statistic"] > stats.norm.isf(0.1) for result in found]
        print(f"  {family}, confounded null: p <= 0.1 in {share(p <= 0.1)}; by the ordinary z {share(naive)}")


def twins():
    gaps = []
    for seed, problem in enumerate(cohorts(10, POSITIVE)):
        twin = Column("twin", np.exp(problem.features[0].values))
        doubled = replace(problem, features=Block.of([*problem.features, twin]))
        alone, shared = (fit(Wqs(**QUICK), one, seed) for one in (problem, doubled))
        weights = shared["weight"].sel(direction="positive", feature=["x1", "twin"]).values
        gaps.append([np.ptp(weights), abs(float(alone["beta_total"] - shared["beta_total"]))])
    print("  largest gap between the twins {:.0e}, and in beta_total {:.0e}".format(*np.max(gaps, axis=0)))


def truncation():
    method = Bwqs(direction="positive", chains=1, draws=500, warmup=50)
    found = results(method, cohorts(300, [], features=5))
    print(f"  null: the interval excludes 0 in {share([result['beta_lower'] > 0 for result in found])}")
    print(f"  null: supported {share([result['supported'] for result in found])}")
    print(
        f"  effect: supported {share([one['supported'] for one in results(method, cohorts(30, POSITIVE, features=5))])}"
    )


def bayesian_glm():
    """Weights come from their prior, so a right sampler covers them 95% of the time."""
    rng = np.random.default_rng(0)
    for family in ("binomial", "poisson"):
        slopes, weights = [], []
        for seed in range(100):
            weight = rng.dirichlet(np.ones(4))
            problem = cohort(rng, 0.6 * weight, family, rows=200, features=4)
            result = fit(Bwqs(chains=1, draws=400, warmup=50), problem, seed)
            slopes.append(covers(result, 0.6, "beta"))
            weights.extend((result["weight_lower"].values < weight) & (weight < result["weight_upper"].values))
        print(f"  {family}: coverage of beta {share(slopes)}, of the weights {np.mean(weights):.3f}")
    method = Bwqs(chains=1, draws=400, warmup=50)
    rescaled = replace(problem, covariates=(Column("age", 2000 + problem.covariates[0].values / 1e4),))
    gap = abs(fit(method, problem)["beta"] - fit(method, rescaled)["beta"])
    print(f"  a covariate in other units moves beta by {gap:.0e}")


def waic():
    distributions = {
        "gaussian": lambda eta, draws: stats.norm(eta, draws["sigma"].values[..., None]).logpdf,
        "binomial": lambda eta, draws: stats.bernoulli(1 / (1 + np.exp(-eta))).logpmf,
        "poisson": lambda eta, draws: stats.poisson(np.exp(eta)).logpmf,
    }
    for family, distribution in distributions.items():
        gaps = []
        for problem in cohorts(3, POSITIVE, family=family, rows=200, features=4):
            tree = Bwqs(chains=2, draws=1000, warmup=100).fit(problem, Context(0))
            draws, scores = tree["posterior"].to_dataset(), ScoredProblem(problem, 4).sample.scores
            eta = draws["coef"].values @ problem.design.T + (draws["beta"] * draws["weight"]).values @ scores.T
            pointwise = xr.Dataset({"y": (("chain", "draw", "row"), distribution(eta, draws)(problem.outcome.values))})
            gaps.append(float(tree["waic"]) - leave_one_out_deviance(draws, pointwise))
        print(f"  {family}: WAIC differs from ArviZ's leave-one-out deviance by at most {np.abs(gaps).max():.2f}")


RULES = [halving, warm_start, twins, waic, truncation, bayesian_glm, clusters, penalty, constrain, median]
RULES += [stratified_splits, permutation]


def main():
    by_name = {rule.__name__: rule for rule in RULES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rules", nargs="*", help=f"default: all of {', '.join(by_name)}")
    one_blas_thread()
    for name in parser.parse_args().rules or by_name:
        print(name, flush=True)
        by_name[name]()


if __name__ == "__main__":
    main()
