import numpy as np
import pytest

from mixfw import InputError

DESIGN = {"strata": "stratum", "cluster": "psu"}


@pytest.fixture
def survey(cohort):
    return cohort.assign(stratum=cohort.index // 30, psu=cohort.index % 3)


def test_clusters_are_nested_and_count_even_where_no_row_is_left(planned, survey):
    plan = planned(DESIGN | {"where": "stratum > 0 or psu == 1"}, {"cohort.csv": survey})
    problem = plan.outcomes[0].prepared[0].problem
    assert problem.sampling.df() == 12 - 4
    assert problem.cluster.levels[:3] == ("0:1", "1:0", "1:1")
    assert np.bincount(problem.strata.cluster_of_row).tolist() == [0, 10, 0, *[10] * 9]


def test_without_clusters_each_row_is_one(planned, survey):
    assert planned({"strata": "stratum"}, {"cohort.csv": survey}).outcomes[0].prepared[0].problem.sampling.df() == 116


def test_a_lone_cluster_adds_no_degree_of_freedom(planned, survey):
    files = {"cohort.csv": survey.assign(psu=survey["psu"].where(survey["stratum"] != 2, 0))}
    assert planned(DESIGN, files).outcomes[0].prepared[0].problem.sampling.df() == 10 - 4
    assert planned(DESIGN | {"where": "stratum != 2"}, files).outcomes[0].prepared[0].problem.sampling.df() == 9 - 3


def test_a_method_refuses_strata_unless_it_is_told_to_ignore_them(planned, survey):
    with pytest.raises(InputError, match=r"elastic_net cannot honour `data\.strata`"):
        planned(DESIGN, {"cohort.csv": survey}, methods=["elastic_net"])
    with pytest.raises(InputError, match="Ignore `strata` too"):
        planned(DESIGN, {}, methods=[{"use": "single", "ignore": ["cluster"]}])
    (fit,) = planned(DESIGN, {}, methods=[{"use": "elastic_net", "ignore": ["strata"]}]).outcomes[0].fits
    assert (fit.problem.strata, len(fit.problem.cluster.levels)) == (None, 12)
