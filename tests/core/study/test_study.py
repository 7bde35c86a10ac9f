import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from scipy import special

import mixfw
from mixfw.base.errors import AnalysisWarning
from mixfw.commands.run import plan_work
from mixfw.spec.source import open_spec
from studies import numbers, spec_of

CONTRACT = "sensitivity specificity fdr fwer auc selection_rate failure_rate bias empirical_se rmse coverage power"


def run(*arguments, **keys):
    return mixfw.run(spec_of(*arguments, **keys), jobs=1)


@pytest.mark.slow
def test_a_replicate_is_the_plain_run_with_its_seed():
    methods = ["qgcomp", {"use": "single", "select": {"use": "permutation", "level": 0.4, "control": "each"}}]
    tree = run(methods, {"rows": [40, 60]}, replicates=2)
    one = tree["replicates"].to_dataset().sel(scenario="rows=60", replicate=2)
    spec = spec_of(methods, simulate={"rows": 60}) | {"seed": one["seed"].item(), "study": None}
    plain = mixfw.run(spec, jobs=1)
    for name in ("score", "sign", "selected", "joint", "joint_lower", "joint_upper"):
        np.testing.assert_array_equal(one[name], plain["comparison"][name])
    np.testing.assert_array_equal(one["selection_p"].sel(model="single"), plain["single/selection_p"])
    np.testing.assert_array_equal(one["true_joint"], plain["simulation/joint"])
    assert one["truth"].values.tolist() == [True, False, False]
    assert {name + end for name in CONTRACT.split() for end in ("", "_mcse")} <= set(tree["performance"].data_vars)
    assert all("long_name" in own.attrs for group in tree.leaves for own in group.variables.values())


def test_more_replicates_scenarios_or_methods_change_no_old_number():
    small = run(["qgcomp"], {"noise": [1]}, replicates=2, simulate={"rows": 50})
    large = run(["single", {"use": "qgcomp", "name": "renamed"}], {"rows": [30, 50], "noise": [2, 1.0]}, replicates=3)
    old = numbers(small).isel(scenario=0, model=0)
    new = numbers(large).sel(scenario="rows=50, noise=1.0", model="renamed", replicate=[1, 2])
    xr.testing.assert_equal(old.reset_coords(drop=True), new.reset_coords(drop=True))
    assert len(np.unique(large["replicates/seed"])) == 12
    assert large["performance/rows"].values.tolist() == [30, 30, 50, 50]


def test_the_resolved_spec_runs_again_and_scenarios_may_differ_in_their_features():
    tree = run(["single"], {"columns": [2, 4], "r2": [None, 0.5]}, replicates=2)
    xr.testing.assert_identical(numbers(tree), numbers(mixfw.run(json.loads(tree.attrs["spec"]), jobs=1)))
    rates = tree["performance/selection_rate"].isel(model=0)
    assert rates.notnull().sum("feature").values.tolist() == [2, 2, 4, 4]
    assert tree["replicates/null"].isel(replicate=0).sum("feature").values.tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize(("signal", "excess"), [("z", 1.079), ("exp(z)", 1.283)])
def test_the_binned_truth_exceeds_the_point_contrast_as_theory_says(tmp_path, signal, excess):
    """Three slopes of the line through the quartiles' means, over the distance between the quartiles' middles."""
    pd.DataFrame({"z": special.ndtri((np.arange(10_000) + 0.5) / 10_000)}).to_csv(tmp_path / "z.csv", index=False)
    simulate = {"use": "resample", "like": tmp_path / "z.csv", "signal": signal}
    performance = run(["single"], replicates=1, data={"simulate": simulate})["performance"]
    assert (performance["true_joint_binned"] / performance["true_joint"]).item() == pytest.approx(excess, abs=0.002)


def test_each_method_meets_its_own_truth_and_a_missed_confounder_is_bias():
    methods = ["qgcomp", {"use": "qgcomp", "name": "points", "q": None}]
    keys = {"replicates": 2, "simulate": {"rows": 400, "correlation": 0.5, "noise": 1e-6, "signal": "z1 + z3"}}
    filtered = {"features": ["z1", "z2"], "covariates": "z3", "where": "z1 > 0"}
    adjusted = run(methods[1:], data=filtered, **keys)["performance"]
    assert abs(adjusted["bias"].item()) < 1e-5
    assert (run(methods, data={"features": ["z1", "z2"]}, **keys)["performance/bias"] > 1).all()
    assert (abs(run(methods, **keys)["performance/bias"]) < 1e-5).all()


def test_the_binned_truth_averages_over_a_modifier():
    simulate = {"rows": 2000, "noise": 1e-6, "derive": {"girl": "bernoulli(0.5)"}, "signal": "z1 * girl + girl"}
    found = run(["qgcomp"], replicates=4, simulate=simulate, data={"features": "z*", "covariates": "girl"})
    assert abs(found["performance/rmse"].item()) < 1e-5


def test_a_ratio_has_a_binned_truth_but_none_at_points():
    simulate = {
        "rows": 400,
        "noise": 1e-6,
        "derive": {"cr": "exp(normal())", "pb": "exp(z1)"},
        "signal": "log(pb / cr)",
    }
    data = {"features": "pb", "transform": [{"use": "ratio", "by": "cr"}, "log"]}
    with pytest.warns(AnalysisWarning, match="A transform brings cr into the features"):
        found = run(["qgcomp"], replicates=2, simulate=simulate, data=data)["performance"]
    assert abs(found["bias"].item()) < 1e-5
    assert found["true_joint"].isnull().all()


def test_features_that_act_through_a_derived_column_draw_a_warning():
    simulate = {"derive": {"sum": "z1 + z2", "half": "sum / 2"}, "signal": "half + z2"}
    with pytest.warns(AnalysisWarning, match="depends on z1 only through the simulator's `derive`"):
        run(["qgcomp"], replicates=2, simulate=simulate, data={"features": "z*"})


def test_a_truth_on_another_scale_gives_power_but_no_bias():
    with pytest.warns(AnalysisWarning, match="qgcomp has no bias, RMSE or coverage .* log odds ratio .* probit"):
        found = run(["qgcomp"], {"link": ["logit", "probit"]}, 2, {"rows": 200}, {"family": "binomial"})["performance"]
    assert found["power"].notnull().all()
    for name in ("bias", "rmse", "coverage"):
        assert found[name].notnull().values.tolist() == [[True], [False]]


def test_failed_fits_and_refused_data_sets_are_counted(stranger):
    methods = ["correlation", {"use": "correlation", "name": "broken", "fault": "raises"}]
    with pytest.warns(AnalysisWarning) as caught:
        tree = run(methods, replicates=12, simulate={"rows": 12, "signal": "-2.8 + 0*z1"}, data={"family": "binomial"})
    failed, said = tree["replicates/failed"].isel(scenario=0), "\n".join(str(each.message) for each in caught)
    refused = int(failed.sel(model="correlation").sum())
    assert 0 < refused < 12
    assert tree["performance/failure_rate"].values.tolist() == [[refused / 12, 1]]
    assert tree["performance/selection_rate"].sel(model="correlation").sum() == pytest.approx(1)
    assert f"correlation failed on {refused} of 12 data sets, such as: the data set was refused" in said
    assert f"broken failed on {12 - refused} of 12 data sets, such as: ZeroDivisionError" in said
    assert "broken failed on every replicate" in said


def test_a_list_of_outcomes_adds_a_dimension():
    tree = run(["qgcomp"], replicates=2, simulate={"signal": {"y": "z1", "w": "z2"}}, data={"outcome": ["y", "w"]})
    assert tree["performance/fdr"].dims == ("outcome", "scenario", "model")
    assert tree["replicates/truth"].sel(outcome="w", replicate=1).values.tolist() == [[False, True, False]]
    alone = run(["qgcomp"], replicates=2, simulate={"signal": {"y": "z1"}})
    assert mixfw.one_outcome(tree, "y")["replicates"].sizes == alone["replicates"].sizes


def test_an_outcome_without_a_signal_has_rates_but_no_errors():
    with pytest.warns(AnalysisWarning, match="z3 has no `signal`"):
        found = run(["qgcomp"], None, 2, {"signal": None}, {"outcome": "z3", "features": "z1:z2"})["performance"]
    assert found["selection_rate"].notnull().all()
    assert np.isnan([found[name].item() for name in ("sensitivity", "specificity", "fdr", "fwer", "bias")]).all()


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        ("rose: [50]", ":5: study.grid.rose: unknown key 'rose'. Did you mean 'rows'?"),
        ("use: [gamma]", ":5: study.grid: unknown key 'use'"),
        ("rows: 50", ":5: study.grid.rows: should be a valid list"),
        ("rows: []", ":5: study.grid.rows: should list at least 1"),
        ("rows:\n      - 50\n      - many", ":7: study.grid.rows: should be a valid integer, not 'many'"),
        ("signal:\n      - z1\n      - z9", ":7: study.grid.signal: "),
        ("theta: [2]", ":5: study.grid.theta: `theta` has no use here"),
        ("noise: [1, 1.0]", "the scenarios noise=1 and noise=1.0 are the same"),
        ("columns: [3, [a, b]]", "(In the scenario columns=[a, b].)"),
        (f"rows: {[*range(10, 50)]}\n    noise: {[*range(40)]}", "1,600 scenarios, and the limit is 1,000"),
    ],
)
def test_a_bad_grid_is_refused_at_its_line(tmp_path, grid, said):
    data = "{simulate: {use: normal, columns: 3, signal: z1}, outcome: y, features: 'z*'}"
    (tmp_path / "spec.yaml").write_text(f"data: {data}\nmethods: [single]\nstudy:\n  grid:\n    {grid}\n")
    with pytest.raises(mixfw.InputError, match=re.escape(said)):
        plan_work(open_spec(tmp_path / "spec.yaml"))


@pytest.mark.parametrize(
    ("keys", "data", "said"),
    [
        ({"variants": {"crude": {}}}, {}, "variants: this cannot be combined with `study`"),
        ({"validate": {}}, {}, "validate: this cannot be combined with `study`"),
        ({}, {"imputations": "z3"}, "data.imputations: this cannot be combined"),
        ({}, {"join": "other.csv"}, "data.join: this cannot be combined"),
        ({}, {"features": {"path": "other.csv"}}, "data.features: this cannot be combined"),
        ({}, {"simulate": None, "path": "cohort.csv"}, "State a simulator under `data.simulate`"),
        ({}, {"simulate": "nromal"}, "data.simulate: no simulator 'nromal'"),
        ({}, {"derive": {"zz": "z1 * 2"}}, "the simulator does not draw zz"),
        ({"methods": []}, {}, "a study measures methods"),
        ({"methods": ["mlcov"]}, {"family": "poisson"}, "mlcov cannot fit the family poisson"),
        ({"study": {"replicates": 10**9}}, {}, "3,000,000,000 scores, and the limit is"),
        ({"study": {"replicates": 0}}, {}, "study.replicates: should be greater than or equal to 1"),
    ],
)
def test_what_a_study_cannot_do_is_refused(keys, data, said):
    with pytest.raises(mixfw.InputError, match=re.escape(said)):
        plan_work(open_spec(spec_of(["single"], data=data) | keys))


@pytest.mark.slow
def test_the_commands_show_the_work_and_write_the_folder(command, tmp_path):
    spec, out = tmp_path / "spec.yaml", tmp_path / "out"
    stated = spec_of([{"use": "single", "select": "permutation"}], {"rows": [40, 60]}, 500)
    spec.write_text(yaml.safe_dump(stated))
    said = " ".join(command("check", spec).output.split())
    assert "2 scenarios x 500 replicates x 1 method = 1,000 results" in said
    assert "Cost In each replicate, single: Selection by permutation" in said

    spec.write_text(
        yaml.safe_dump(spec_of([{"use": "qgcomp", "name": "<b>", "ignore": ["weights"]}], {"rows": [40, 60]}, 3))
    )
    done = command("run", spec, "--out", out, "--jobs", 1)
    assert (done.exit_code, "Sensitivity" in done.output, "a figure failed" in done.output) == (0, True, False)
    page, performance = (out / "report.html").read_text("utf-8"), mixfw.load(out)["performance"]
    assert ("&lt;b&gt;" in page, "<b>" in page) == (True, False)
    assert "ignores weights" not in page, "the data have none"
    drawn = {path.stem for path in (out / "figures").glob("*.png")}
    assert drawn == {"study_selection", "study_features", "study_power", "study_accuracy"}
    table = pd.read_csv(out / "tables" / "performance_scenario_model.csv")
    np.testing.assert_allclose(table[["rows", "bias"]].T, [performance["rows"], performance["bias"][:, 0]])
    assert len(pd.read_csv(out / "tables" / "replicates_scenario_replicate_model.csv")) == 6
