import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import mixfw
from mixfw.commands.run import plan_work
from mixfw.engine import multiplicity, store
from mixfw.engine.outcomes import one_outcome, stack
from mixfw.spec.source import open_spec

DATA = {"features": "a:c", "covariates": ["age", "sex"]}


@pytest.fixture
def frame(cohort):
    """Each outcome has gaps of its own, and z lacks every row of one site."""
    cohort["site"] = np.resize(["east", "north", "west"], len(cohort))
    cohort["z"] = (np.exp(cohort["y"] / 3) + cohort["c"]).where(cohort["site"] != "north")
    cohort["ill"] = (cohort["y"] > 1).astype(int)
    cohort.loc[:4, "y"] = None
    return cohort


def run(frame, outcome, methods, out=None, **data):
    return mixfw.run({"data": DATA | {"outcome": outcome, **data}, "methods": methods}, frame, out, jobs=1)


@pytest.mark.slow
def test_each_outcome_has_the_numbers_of_a_run_of_its_own(frame, stranger, tmp_path):
    methods = ["qgcomp", {"use": "correlation", "draws": True}]
    data = {"covariates": ["age", "site"], "transform": "standardize"}
    run(frame, ["y", "z"], methods, tmp_path, **data)
    both = mixfw.load(tmp_path)
    assert both["qgcomp/n_obs"].values.tolist() == [115, 80]
    assert all("outcome" in array.dims for group in both.subtree for array in group.data_vars.values())
    assert np.isnan(both["qgcomp/coef"].sel(outcome="z", term="site[north]"))
    assert both["correlation/posterior/r"].dims == ("chain", "draw", "outcome", "feature")
    for outcome in "yz":
        alone = run(frame, outcome, methods, **data)
        for name, group in mixfw.one_outcome(both, outcome).children.items():
            group.dataset = group.to_dataset().drop_vars(multiplicity.MEANINGS, errors="ignore")
            xr.testing.assert_identical(group, alone[name])


@pytest.mark.slow
def test_a_method_may_fail_on_one_outcome(frame, stranger, command, write_spec, tmp_path):
    spec = write_spec("[{use: correlation, fails_on: y}, qgcomp]", frame=frame)
    spec.write_text(spec.read_text().replace("outcome: y", "outcome: [y, z]"))
    said = command("run", spec, "--out", tmp_path / "out")
    assert (said.exit_code, "correlation (y) failed: no answer" in said.output) == (1, True)
    tree = mixfw.load(tmp_path / "out")
    assert tree["correlation"].attrs["error"] == "y: no answer was found."
    assert tree["comparison/model"].values.tolist() == ["correlation", "qgcomp"]
    assert tree["comparison/kind"].values.tolist() == ["weight", "abs_z"]
    for failed in (tree["correlation"].sel(outcome="y"), tree["comparison"].sel(outcome="y", model="correlation")):
        assert failed["selected"].dtype == bool
        assert not failed["selected"].any()
        assert failed["score"].isnull().all()
    assert mixfw.select(tree["correlation"], "top", k=2)["selected"].sum("feature").values.tolist() == [0, 2]


def test_every_method_may_fail_on_every_outcome(frame, stranger, tmp_path):
    tree = run(frame, ["y", "z"], [{"use": "correlation", "fault": "gives_up"}], tmp_path)
    assert list(tree.children) == ["correlation"]


def test_select_uses_each_outcomes_own_degrees_of_freedom(frame):
    frame["few"] = frame["y"].where(frame.index < 16)
    both = mixfw.fit("qgcomp", frame, outcome=["y", "few"], **DATA)
    for level in (0.001, 0.05, 0.3):
        chosen = mixfw.select(both, "fdr", level=level)
        for outcome in ("y", "few"):
            alone = mixfw.select(mixfw.fit("qgcomp", frame, outcome=outcome, **DATA), "fdr", level=level)
            xr.testing.assert_identical(mixfw.one_outcome(chosen, outcome), alone)
            xr.testing.assert_identical(mixfw.select(both.sel(outcome=outcome), "fdr", level=level), alone)


def test_families_and_transforms_follow_the_outcome_and_the_resolved_spec_runs_again(frame, stranger):
    tree = run(frame, ["z", "ill"], ["correlation"], transform=[{"use": "log", "columns": "z"}])
    assert [analysis["family"] for analysis in json.loads(tree.attrs["analyses"])] == ["gaussian", "binomial"]
    xr.testing.assert_identical(mixfw.run(json.loads(tree.attrs["spec"]), frame), tree)


def test_events_that_share_a_time_are_told_apart(frame):
    frame["other"] = 1 - frame["ill"]
    outcomes = [{"time": "z", "event": "ill"}, {"time": "z", "event": "other"}]
    assert len(json.loads(run(frame, outcomes, []).attrs["analyses"])) == 2


@pytest.mark.slow
def test_the_report_the_figures_and_the_tables_stand_by_outcome(frame, tmp_path):
    run(frame, ["y", "z"], ["qgcomp"], tmp_path, covariates=["site"])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("115 of 120") < page.index('id="outcome-2-comparison"')
    assert "a figure failed" not in page
    assert {"y_comparison_joint.png", "z_comparison_joint.png"} <= {path.name for path in tmp_path.glob("figures/*")}
    terms = pd.read_csv(tmp_path / "tables/qgcomp_outcome_term.csv")
    assert terms.loc[terms["term"] == "site[north]", "outcome"].tolist() == ["y"]


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        (["y", "Y"], "y is listed twice"),
        ([], "at least 1"),
        (["y", "a"], r"both `outcome` and `features`.*With the outcome a"),
        (["y", "zz"], "no column 'zz'"),
    ],
)
def test_refusals(frame, outcome, cause):
    with pytest.raises(mixfw.InputError, match=cause):
        run(frame, outcome, [])


def test_one_outcome_refuses_what_has_none(frame):
    with pytest.raises(mixfw.InputError, match="no dimension `outcome`"):
        mixfw.one_outcome(run(frame, "y", ["qgcomp"]), "y")
    with pytest.raises(mixfw.InputError, match="no outcome 'q'"):
        mixfw.one_outcome(run(frame, ["y"], ["qgcomp"]), "q")


@st.composite
def groups(draw):
    terms = draw(st.lists(st.sampled_from(["a", "b/c", "long label"]), min_size=1, max_size=4))
    rows = draw(st.lists(st.integers(0, 5), max_size=4, unique=True))
    draws = draw(st.integers(1, 3))
    offered = {
        "count": ("term", np.arange(len(terms)), {"df": draw(st.integers(1, 2))}),
        "flag": ("row", np.ones(len(rows), bool)),
        "text": ("term", np.array(terms)),
        "psi": draw(st.sampled_from([((), 1.5), ("term", np.arange(len(terms)) / 2)])),
    }
    names = draw(st.lists(st.sampled_from(sorted(offered)), unique=True))
    coords = {"term": terms, "row": np.array(rows, int), "scale": draw(st.sampled_from(["log", "outcome"]))}
    posterior = xr.Dataset({"coef": (("chain", "draw", "term"), np.ones((2, draws, len(terms))))})
    children = {"posterior": xr.DataTree(posterior)} if draw(st.booleans()) else {}
    return xr.DataTree(xr.Dataset({name: offered[name] for name in names}, coords, {"n": len(rows)}), children)


@settings(max_examples=30, phases=[Phase.generate])
@given(st.lists(groups(), min_size=1, max_size=3))
def test_stacking_loses_nothing(listed):
    stacked = stack({f"y{index}": group for index, group in enumerate(listed)})
    for index, group in enumerate(listed):
        back = one_outcome(stacked, f"y{index}")
        xr.testing.assert_identical(back, group)
        assert {name: back[name].dtype for name in back.variables} == {
            name: group[name].dtype for name in group.variables
        }


def test_labels_that_repeat_or_hold_a_slash_survive_storing(tmp_path):
    def group(terms):
        return xr.DataTree(xr.Dataset({"coef": ("term", np.arange(len(terms)) / 2)}, {"term": terms}))

    own = {"a/b": group(["x[1]", "µg/L", "x[1]"]), "z": group(["µg/L"])}
    (tmp_path / "results.nc").write_bytes(
        store.as_bytes(xr.DataTree(xr.Dataset(attrs={"format_version": 1}), {"m": stack(own)}))
    )
    for outcome, expected in own.items():
        xr.testing.assert_identical(one_outcome(mixfw.load(tmp_path)["m"], outcome).to_dataset(), expected.to_dataset())


def many_outcomes(count=14):
    """a acts on the first outcome alone."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 3 + count)), columns=[*"abc", *(f"m{n}" for n in range(count))])
    return table.assign(m0=table["m0"] + table["a"]), list(table)[3:]


def test_a_list_of_outcomes_is_corrected_as_a_whole():
    table, outcomes = many_outcomes()
    tree = run(table, outcomes, ["single", "qgcomp", "elastic_net"], covariates=[])
    comparison = tree["comparison"].to_dataset()
    for model, p in {"single": tree["single/effect_p"], "qgcomp": tree["qgcomp/selection_p"]}.items():
        expected = stats.false_discovery_control(p.values, axis=None)
        np.testing.assert_allclose(comparison["feature_q"].sel(model=model).values.ravel(), expected, rtol=1e-6)
        found, selected = (comparison[name].sel(model=model).values for name in ("selected_across", "selected"))
        assert found[0, 0]
        assert (found == selected & (expected.reshape(found.shape) <= 0.05)).all()
    joint_q = stats.false_discovery_control(tree["qgcomp/psi_p"])
    np.testing.assert_allclose(comparison["joint_q"].sel(model="qgcomp"), joint_q, rtol=1e-6)
    assert comparison["feature_q"].sel(model="elastic_net").isnull().all()


@pytest.mark.slow
@pytest.mark.parametrize("stated", ["m*", "m1:m3", ["m1:m2", "M3"]])
def test_a_range_or_a_glob_lists_outcomes(stated):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 6)), columns=["m1", "m2", "m3", "a", "b", "c"])
    spec = {"methods": ["single"], "variants": {"adjusted": {"covariates": "c"}}}
    listed, found = (
        mixfw.run(spec | {"data": {"outcome": outcome, "features": "a:b"}}, table, jobs=1)
        for outcome in (["m1", "m2", "m3"], stated)
    )
    xr.testing.assert_equal(found, listed)
    assert [name.lower() for name in json.loads(found.attrs["spec"])["data"]["outcome"]] == ["m1", "m2", "m3"]
    with pytest.raises(mixfw.InputError, match="both `outcome` and `features`"):
        mixfw.run({"data": {"outcome": "m1:a", "features": "a:b"}, "methods": ["single"]}, table)


def test_outcomes_with_the_same_rows_share_one_copy_of_the_features():
    table, outcomes = many_outcomes(3)
    table.loc[0, "m2"] = None
    data = {"outcome": outcomes, "features": "a:c", "transform": "standardize"}
    plan = plan_work(open_spec({"data": data, "methods": ["single"]}), table)
    first, second, third = (own.fits[0].problem.features for own in plan.outcomes)
    assert first is second
    np.testing.assert_allclose(third.matrix, stats.zscore(table.loc[1:, "a":"c"], ddof=1))


def test_many_outcomes_get_an_overview_and_any_one_on_request(tmp_path, command):
    table, outcomes = many_outcomes()
    run(table, outcomes, ["single"], tmp_path, covariates=[])
    assert " of the 14 outcomes." in (tmp_path / "report.html").read_text()
    assert [path.name for path in tmp_path.glob("figures/*_forest.png")] == []
    assert len(pd.read_csv(tmp_path / "tables/single_outcome_feature.csv")) == 14 * 3
    assert command("report", tmp_path, "--outcome", "m3").exit_code == 0
    assert [path.name for path in tmp_path.glob("figures/*_forest.png")] == ["m3_single_forest.png"]
    assert "Did you mean 'm13'" in command("report", tmp_path, "--outcome", "m133").output


@pytest.mark.slow
def test_a_rerun_draws_again_only_if_the_results_or_the_files_changed(frame, tmp_path):
    def written(**data):
        run(frame, "y", ["single"], tmp_path, **data)
        return (tmp_path / "report.html").stat().st_mtime_ns

    first = written()
    assert written() == first
    (tmp_path / "tables/single.csv").write_text("edited")
    assert first < written() < written(covariates=[])
    assert (tmp_path / "tables/single.csv").read_text() != "edited"
