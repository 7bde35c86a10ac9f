"""Runs the chains until they converge, and summarises their draws. All parallel work starts here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.plugin import Context
from mixfw_bkmr.contrasts import Mixture
from mixfw_bkmr.convergence import Diagnostics
from mixfw_bkmr.sampler import Chain, Draws, Model, sample, warm_up
from mixfw_bkmr.summaries import Contrasts, conditional_laws

FIRST_DRAWS = 200
MOST_DRAWS = 10_000
FEWEST_SUMMARY_DRAWS = 800
SUMMARY_TASKS = 8


def run_chains(
    model: Model,
    n_chains: int,
    warmup: int,
    draws: int | None,
    diagnose: Callable[[Draws], Diagnostics],
    ctx: Context,
) -> tuple[Draws, Diagnostics]:
    """With `draws` None, sample in rounds until `diagnose` is content or `MOST_DRAWS` is reached."""
    chains = ctx.map("warming up", partial(_warm_up, model, warmup), range(n_chains))
    rounds: list[Draws] = []
    done, target = 0, draws or FIRST_DRAWS
    while True:
        ends = ctx.map(f"draws {done + 1} to {target}", partial(_sample, model, target - done), chains)
        chains, done = [chain for chain, _ in ends], target
        rounds.append(_joined([new for _, new in ends], np.stack))
        everything = _joined(rounds, partial(np.concatenate, axis=1))
        diagnostics = diagnose(everything)
        if draws or diagnostics.converged or done >= MOST_DRAWS:
            return everything, diagnostics
        target = min(round(done * np.clip(1.05 * diagnostics.shortage, 1.2, 3)), MOST_DRAWS)


def summarise(model: Model, draws: Draws, wanted: Mapping[str, Contrasts], ctx: Context) -> dict[str, Mixture]:
    """The law of each contrast, from evenly spaced draws."""
    total = draws.lambda_h.size
    chosen = np.unique(np.linspace(0, total - 1, FEWEST_SUMMARY_DRAWS).round().astype(int))
    r, lambda_h, sigma2 = draws.r.reshape(total, -1), draws.lambda_h.ravel(), draws.sigma2.ravel()
    batches = [(r[part], lambda_h[part], sigma2[part]) for part in np.array_split(chosen, SUMMARY_TASKS)]
    parts = ctx.map("summaries", partial(_laws, model, wanted), batches)
    return {
        name: Mixture(
            np.concatenate([part[name].means for part in parts]),
            np.concatenate([part[name].sds for part in parts]),
        )
        for name in wanted
    }


def _joined(parts: Sequence[Draws], join: Callable[[Sequence[Floats]], Floats]) -> Draws:
    return Draws(*map(join, zip(*parts, strict=True)))


def _warm_up(model: Model, iterations: int, _: int, ctx: Context) -> Chain:
    return warm_up(model, iterations, ctx.rng())


def _sample(model: Model, count: int, chain: Chain, ctx: Context) -> tuple[Chain, Draws]:
    return sample(model, chain, count, ctx.rng())


def _laws(
    model: Model,
    wanted: Mapping[str, Contrasts],
    batch: tuple[Floats, Floats, Floats],
    _: Context,
) -> dict[str, Mixture]:
    return conditional_laws(model.data, wanted, *batch)
