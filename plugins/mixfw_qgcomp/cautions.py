"""The warnings that need no fit."""

from collections.abc import Iterator

import numpy as np

from mixfw.numerics.quantiles import count_levels
from mixfw.plugin import Problem, listing
from mixfw_qgcomp.model import OutcomeModel
from mixfw_qgcomp.options import QgcompOptions
from mixfw_qgcomp.scoring import Scoring
from mixfw_qgcomp.split import given_training_rows

FEW_REPLICATES = 100


def cautions(options: QgcompOptions, problem: Problem, scoring: Scoring, model: OutcomeModel) -> Iterator[str]:
    names, scores, levels = np.array(problem.feature_names), model.design.scores, scoring.levels
    if scoring.cuts is not None and (short := names[count_levels(scores) < len(levels)]).size:
        yield f"Fewer than {len(levels)} distinct scores occur for {listing(short)}, so psi extrapolates their effects."
    outside = names[(scores.min(axis=0) > levels[0]) | (scores.max(axis=0) < levels[-1])]
    if scoring.cuts is None and options.marginal and outside.size:
        yield (
            f"The marginal model sets every feature from {levels[0]:.3g} to {levels[-1]:.3g}, beyond the range of "
            f"{listing(outside)}. Put the features on one scale, or score them with `q`."
        )
    yield from problem.cautions(len(model.design.terms) - (not problem.family.has_time))
    if 0 < (replicates := options.replicates(problem)) < FEW_REPLICATES:
        yield f"With {replicates} replicates, standard errors vary by {(2 * replicates) ** -0.5:.0%} from seed to seed."
    if isinstance(options.split, str):
        training = given_training_rows(problem.inputs["split"][0])
        if shared := problem.sampling.count_divided(training.astype(int)):
            yield (
                f"{shared} clusters have rows on both sides of {options.split}, so split_psi is not free of the "
                "choice of signs. Give `split` a share, which keeps clusters whole."
            )
