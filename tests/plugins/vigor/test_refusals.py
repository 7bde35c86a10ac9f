import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mixfw
from mixfw.data.table import Table
from mixfw.plugin import Block, Column, Problem
from mixfw_vigor.method import Vigor
from mixfw_vigor.method.folds import outer_folds


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kappa": 0}, "kappa: should be greater than 0"),
        ({"kappa": [0.1, 2]}, "kappa: should be less than or equal to 1"),
        ({"explained": 1.2}, "explained: should be less than or equal to 1"),
        ({"model": "bl", "explained": 1}, "`explained` must be below 1"),
        ({"sets": [{"s2": -1}]}, "s2: should be greater than 0"),
        ({"model": "brr", "kappa": 0.1}, "`kappa` is no hyperparameter of the model brr"),
        ({"model": "bl", "sets": [{"theta": 1}]}, "`theta` is no hyperparameter of the model bl"),
        ({"model": "fixed", "explained": 0.3}, "which takes none"),
        ({"nu": [5, 2]}, "`nu` must be above 2"),
        ({"explained": 0.4, "s2": 0.1}, "`explained` serves to derive `s2`"),
        ({"model": "ebl", "explained": 0.4, "theta": 0.1}, "`explained` serves to derive `theta`"),
        ({"nu": [4, 5], "sets": [{"s2": 1}]}, "Move the values of `nu` into `sets`"),
        ({"nu": [3] * 200, "s2": [1] * 200}, "40,000 sets"),
        ({"kernel": "k.csv"}, "`kernel` is for the model blup"),
        ({"keep_inverse": True}, "`keep_inverse` is for the model blup"),
        ({"model": "blup", "kernel": "k.csv", "coding": "dominance"}, "`coding` cannot apply"),
        ({"learners": [{}, {}]}, "two learners are named 'bayes_c'"),
        ({"learners": [{"name": "a/b"}]}, "'a/b' cannot name a learner"),
        ({"learners": [{"name": "effect"}]}, "'effect' names a variable"),
        ({"learners": [{"name": "row"}]}, "'row' names a variable"),
        ({"learners": [{}], "kappa": 0.1}, "`kappa` is an option of one learner"),
        ({"features": "age", "inbreeding": 0}, "`inbreeding: 0.0` needs genotypes"),
        ({"learners": [{"features": "age", "coding": "dominance"}]}, "`coding: dominance` needs genotypes"),
        ({"features": ["m1", "site"]}, "site has levels"),
        ({"features": "inbred", "coding": "dominance"}, "varies, once coded for dominance"),
        ({"model": "fixed", "features": ["m1", "inbred", "m2", "both"]}, "both is collinear"),
        ({"model": "fixed", "features": "twice"}, "give y exactly"),
        ({"learners": [{"model": "fixed"}, {"model": "fixed", "name": "more"}]}, "too many for 90 rows"),
        ({"cv": 1}, "2 or more"),
        ({"cv": True}, "2 or more"),
        ({"tune_folds": 2.5}, "whole number"),
        ({"cv": 91}, "`cv` asks for 91 folds of 90 rows"),
        ({"cv": 2, "tune_folds": 46, "s2": [1, 2]}, "`tune_folds` asks for 46 folds of 45 rows"),
        ({"cv": "one"}, "a fold of `cv` leaves 0 rows"),
        ({"cv": "inbred", "tune_folds": "inbred", "s2": [1, 2]}, "a fold of `tune_folds` leaves 0 rows"),
    ],
)
def test_options(spec, lines, options, words):
    more = {"inbred": lines["m3"] // 2 * 2, "both": lines["m1"] + lines["m2"], "twice": 2 * lines["y"], "one": 1}
    with pytest.raises(mixfw.InputError) as refusal:
        mixfw.run(spec(**options), lines.assign(**more))
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"outcome": "sick", "cluster": "fold"}, "only for a continuous outcome"),
        ({"weights": "fold"}, "data.weights"),
        ({"offset": "fold"}, "data.offset"),
        ({"cluster": "fold"}, "tells rows of one fold apart"),
    ],
)
def test_designs(spec, lines, data, words):
    with pytest.raises(mixfw.InputError, match=words):
        mixfw.run(spec(data), lines.assign(sick=1 * (lines["y"] > 11)))


@pytest.mark.parametrize(
    ("spoil", "data", "words"),
    [
        (lambda k: k + np.triu(np.ones(k.shape), 89), {}, "not symmetric: its two entries for L0 and L89"),
        (lambda k: k - 0.01 * np.eye(len(k)), {}, "eigenvalues run from -0.01"),
        (lambda k: k.iloc[2:, 2:], {}, "lacks 2 of the ids to fit or predict: L0, L1"),
        (lambda k: k.iloc[2:], {}, "fails for L0, L1"),
        (lambda k: k.assign(L4=k["L4"].mask(k.index == "L9")), {}, "a gap in its column L4"),
        (lambda k: k.assign(L4="high"), {}, "'high' in its column L4"),
        (lambda k: k, {"id": None}, "never by position"),
    ],
)
def test_kernels(spec, lines, kinship, tmp_path, spoil, data, words):
    spoil(kinship).to_csv(tmp_path / "k.csv")
    with pytest.raises(mixfw.InputError, match=words):
        mixfw.run(spec(data, model="blup", kernel=str(tmp_path / "k.csv")), lines)


@pytest.mark.parametrize(
    ("spoil", "options", "words"),
    [
        (lambda new: new.drop(columns="m8"), {}, "m8"),
        (lambda new: new.assign(site="D"), {}, "D"),
        (lambda new: new.assign(m8=0.4), {"coding": "dominance"}, "in the rows to predict too"),
        (
            lambda new: new.assign(id=["N1", "N2"]),
            {"model": "blup", "kernel": "k.csv"},
            "predict: the kernel .* N1, N2",
        ),
    ],
)
def test_new_rows(spec, lines, kinship, tmp_path, monkeypatch, spoil, options, words):
    monkeypatch.chdir(tmp_path)
    kinship.to_csv("k.csv")
    spoil(lines[:2]).to_csv("new.csv", index=False)
    with pytest.raises(mixfw.InputError, match=words):
        mixfw.run(spec(predict="new.csv", **options), lines)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n0,3\n", "'0' under a"),
        ("a,b\n1,2.5\n", "'2.5' under b"),
        ("a,b\n1,L2\n3,4\n", "'L2' under b"),
        ("a,b\n1,-9\n", "no row under b"),
        ("a,b\n90,90\n", "no row that is analysed"),
        ("14,3\n1,2\n", "Add a header"),
    ],
)
def test_partitions(spec, lines, tmp_path, text, words):
    (tmp_path / "folds.csv").write_text(text)
    with pytest.raises(mixfw.InputError, match=words):
        mixfw.run(spec(cv={"partition": str(tmp_path / "folds.csv")}), lines.assign(y=lines["y"][:-1]))


@given(st.lists(st.sampled_from(["1", "2", "5", "5.0", "-9", "", "NA", "0", "6", "-1", "1.5", "inf", "x"]), min_size=1))
def test_a_fold_is_read_whole_or_refused(entries):
    table = Table.of("folds.csv", ["fold"], [entries], range(len(entries)))
    outcome = Column("y", np.arange(5.0))
    problem = Problem("gaussian", outcome, Block.of([outcome]), (), np.arange(5), files={"cv.partition": table})
    arguments = Vigor(cv={"partition": "folds.csv"}), problem, None, pytest.fail
    listed = set(entries) - {"-9", "", "NA"}
    if listed and listed <= {"1", "2", "5", "5.0"}:
        assert outer_folds(*arguments)[0].observed.tolist() == sorted({int(float(entry)) - 1 for entry in listed})
    else:
        with pytest.raises(mixfw.InputError, match="no row"):
            outer_folds(*arguments)
