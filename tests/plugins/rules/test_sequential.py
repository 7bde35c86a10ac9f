import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mixfw_rules.permutation import Tally, Verdict, critical_values, refits_to_reach, rejected


def holm(p):
    order = np.argsort(p)
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))[np.argsort(order)]


ADJUSTED = {"fdr": stats.false_discovery_control, "fwer": holm, "each": np.array}


@pytest.mark.parametrize("control", ["fdr", "fwer", "each"])
@given(st.lists(st.integers(1, 300), min_size=1, max_size=12))
def test_the_procedures_select_by_the_adjusted_p_values(control, counts):
    p = np.array(counts) / 2003
    assert rejected(p, control, 0.1).tolist() == (ADJUSTED[control](p) <= 0.1).tolist()


@pytest.mark.parametrize(("enough", "level"), [(1, 0.1), (3, 0.05), (10, 0.25)])
def test_the_level_is_exact(enough, level):
    """Given the observed statistic's quantile u, refits match independently. Integrate that over a uniform u."""
    nodes, weights = np.polynomial.legendre.leggauss(60)
    match, running, rejections = (nodes + 1) / 2, {Tally(enough): weights / 2}, 0
    while running:
        earlier, running = running, {}
        for tally, mass in earlier.items():
            for verdict, chance in ((Verdict.MATCHES, match), (Verdict.BELOW, 1 - match)):
                later = tally.after([verdict])
                if rejected(np.array([later.p]), "each", level)[0]:
                    rejections += np.sum(mass * chance)
                elif not later.finished:
                    running[later] = running.get(later, 0) + mass * chance
    assert rejections == pytest.approx(level)


def test_a_failure_counts_as_a_match_and_later_verdicts_are_left():
    verdicts = [Verdict.BELOW, Verdict.FAILED, Verdict.BELOW, Verdict.MATCHES, Verdict.BELOW]
    tally = Tally(2).after(verdicts)
    assert (tally.refits, tally.failures, tally.p) == (4, 1, 0.5)
    assert tally.after(verdicts) == tally


@given(st.integers(1, 20), st.integers(1, 40), st.sampled_from(["fdr", "fwer", "each"]))
def test_rounds_without_a_match_end_just_at_the_lowest_cut(enough, count, control):
    cuts, tally = critical_values(control, 0.05, count), Tally(enough)
    while tally.p > cuts.min() * (1 + 1e-9):
        size = tally.next_round(cuts)
        assert size > 0
        tally = Tally(enough, tally.refits + size)
    assert tally.refits == refits_to_reach(cuts.min(), enough)
