"""The score test of proportional hazards (Grambsch and Therneau, 1994), as R's `cox.zph` makes it.

It asks whether a Cox model would gain from the product of a column with a function of time, g(t). Here g is one minus
the Kaplan-Meier estimate of all the rows, so that a few late events cannot decide the test.
"""

from collections.abc import Sequence

import numpy as np

from mixfw.numerics.arrays import Floats
from mixfw.numerics.cox import Hazards
from mixfw.numerics.regression import CoxRegression, RegressionFit
from mixfw.numerics.wald import all_zero_p

NO_INFORMATION = 1e-9


def kaplan_meier_time(regression: CoxRegression) -> Floats:
    """(event, 1): g just before each event, about its mean, in the order of the risk sets."""
    time, entry = regression.outcome, regression.entry
    times, deaths = np.unique(time[regression.event == 1], return_counts=True)
    entered = len(time) if entry is None else np.searchsorted(np.sort(entry), times)
    at_risk = entered - np.searchsorted(np.sort(time), times)
    failed = 1 - np.cumulative_prod(1 - deaths / at_risk, include_initial=True)
    by_event = failed[np.searchsorted(times, time[regression.risk_sets.events])]
    return (by_event - by_event.mean())[:, None]


def hazards_p(fit: RegressionFit, tested: Sequence[Floats]) -> Floats:
    """For each set of the model's columns (row, term), the p-value that their effects are constant over time.

    The score's variance is the model's own or, where the design has robust variances, the design's sandwich.
    """
    regression, sampling = fit.regression, fit.regression.sampling
    assert isinstance(regression, CoxRegression)
    own, added = regression.likelihood.columns[0], np.hstack(tested)
    added = (added - added.mean(axis=0)) / added.std(axis=0)
    eta, time = own @ fit.maximum.position + regression.offset, kaplan_meier_time(regression)
    plain = Hazards(regression.risk_sets, eta, sampling.weights)
    timed, twice = plain.weighted(time), plain.weighted(time**2)

    across = timed.information(np.hstack([own, added]))[: own.shape[1], own.shape[1] :]
    explained = fit.maximum.position_inverse @ across
    score = timed.score @ added - plain.score @ own @ explained  # the second part is 0 unless the fit was penalised
    variance: Floats = twice.information(added) - across.T @ explained
    is_informative = np.diagonal(variance) > NO_INFORMATION
    if sampling.robust:
        by_row = timed.row_scores(added) - plain.row_scores(own) @ explained
        variance = sampling.sandwich(by_row)
    variance = variance * np.outer(is_informative, is_informative)
    places = np.split(np.arange(len(score)), np.cumsum([each.shape[1] for each in tested])[:-1])
    return np.array([all_zero_p(score[at], variance[np.ix_(at, at)], sampling.df()) for at in places])
