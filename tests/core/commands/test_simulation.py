import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml

import mixfw

DATA = {"outcome": "y", "features": "z1:z4"}
SIMULATE = {"use": "normal", "rows": 200, "columns": 4, "signal": "2*z1 - z2 + 0*z3"}
TOP = {"use": "qgcomp", "select": {"use": "top", "k": 2}}


@pytest.fixture
def spec_file(tmp_path):
    def write(simulate=SIMULATE, methods=(), **data):
        spec = {"data": DATA | {"simulate": simulate, **data}, "methods": list(methods)}
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec), "utf-8")
        return tmp_path / "spec.yaml"

    return write


def test_the_truth_stands_beside_the_methods(command, spec_file, tmp_path):
    everything = {"use": "qgcomp", "name": "all", "select": {"use": "fixed", "threshold": 0}}
    run = command("run", spec_file(methods=[TOP, everything]), "--out", tmp_path / "out")
    tree, page = mixfw.load(tmp_path / "out"), (tmp_path / "out/report.html").read_text("utf-8")
    counts = [
        tree["comparison"][name].values.tolist() for name in ("true_positives", "false_positives", "false_negatives")
    ]
    assert counts == [[2, 3], [0, 1], [1, 0]]
    for said in (" ".join(run.output.split()), page):
        assert "2 of 3 found, 0 false" in said
        assert f"{tree['simulation/joint'].values[-1]:.2f}" in said
    assert "The dashed line is the truth." in page
    assert "a figure failed" not in page
    assert {"simulation_columns.png", "simulation_correlations.png"} <= {f.name for f in tmp_path.glob("out/figures/*")}
    assert all("long_name" in array.attrs for group in tree.subtree for array in group.data_vars.values())


@pytest.mark.parametrize(
    ("simulate", "data"),
    [
        ({"use": "expression", "genes": 3, "hidden": 0}, {"features": "g*", "outcome": ["x", "y"]}),
        ({"use": "pk", "rows": 30}, {"features": ["WT", "SEX"], "outcome": ["CL", "AGE"]}),
        (SIMULATE | {"signal": {"a": "z1", "b": "0"}}, {"family": "multinomial"}),
        ({"use": "gamma", "columns": ["µg/L", "µg_L", "row", "y"]}, {"features": ["µg/L", "row"]}),
    ],
)
def test_a_simulated_run_is_read_back_whole(spec_file, tmp_path, simulate, data):
    tree = mixfw.run(spec_file(simulate, **data), out=tmp_path / "out")
    xr.testing.assert_identical(mixfw.load(tmp_path / "out"), tree)
    assert "a figure failed" not in (tmp_path / "out/report.html").read_text("utf-8")
    if "columns" in simulate and "row" in data.get("features", ()):
        names = {key: array.attrs["long_name"] for key, array in tree["data"].data_vars.items()}
        assert names == {"µg_L_": "µg/L", "µg_L": "µg_L", "row_": "row", "y": "y"}


def test_the_data_group_holds_the_table_before_transforms(spec_file):
    raw, scaled = (mixfw.run(spec_file(transform=steps))["data"].to_dataset() for steps in ([], ["scale"]))
    xr.testing.assert_identical(raw, scaled)


@pytest.mark.parametrize("name", ["table.csv", "deep/table.tsv.gz"])
def test_the_written_table_gives_the_simulated_runs_numbers(command, spec_file, tmp_path, name):
    spec = spec_file(SIMULATE | {"derive": {"s": "case(z4 > 1, 'a, b', z4 < 0, 'c')"}}, [TOP], covariates="s")
    assert "200 rows and 6 columns" in command("simulate", spec, "--out", tmp_path / name).output
    from_file = mixfw.run({"data": DATA | {"path": tmp_path / name, "covariates": "s"}, "methods": [TOP]})
    xr.testing.assert_identical(from_file["qgcomp"], mixfw.run(spec)["qgcomp"])
    assert not list(tmp_path.rglob(".writing*"))


def test_simulate_replaces_no_file_that_the_spec_reads(command, spec_file, cohort, tmp_path):
    cohort.to_csv(tmp_path / "real.csv", index=False)
    (tmp_path / "link").symlink_to(tmp_path)
    run = command(
        "simulate", spec_file({"use": "resample", "like": "real.csv", "rows": 5}), "--out", tmp_path / "link/real.csv"
    )
    assert (run.exit_code, "the spec reads" in run.output) == (2, True)
    assert len(pd.read_csv(tmp_path / "real.csv")) == 120


@pytest.mark.parametrize(
    ("simulate", "out", "cause"),
    [
        (SIMULATE, "table.xlsx", "one of .csv"),
        (SIMULATE, "spec.yaml/table.csv", "cannot write"),
        (None, "table.csv", "nothing to draw"),
        (SIMULATE | {"signal": "z9"}, "table.csv", "spec.yaml:7: data.simulate.signal: there is no column 'z9'"),
    ],
)
def test_simulate_refuses(command, spec_file, tmp_path, simulate, out, cause):
    run = command("simulate", spec_file(simulate), "--out", tmp_path / out)
    assert (run.exit_code, cause in run.output) == (2, True), run.output
    assert [path.name for path in tmp_path.iterdir()] == ["spec.yaml"]


def test_a_frame_cannot_stand_beside_a_simulator(spec_file, cohort):
    with pytest.raises(mixfw.InputError, match="a data frame or from `simulate`"):
        mixfw.run(spec_file(), cohort)


def test_a_strangers_simulator_is_listed_and_described(command, spec_file, stranger):
    assert "coin: Tosses" in command("plugins").output
    assert {"const": "coin", "description": "Tosses two coins."} in json.loads(command("schema").output)["$defs"][
        "simulator"
    ]["anyOf"]
    tree = mixfw.run(spec_file("coin", features="x"))
    np.testing.assert_allclose(tree["simulation/sample_mean"].sel(column="x"), tree["data/x"].mean())


def test_a_feature_derived_from_an_active_column_acts():
    simulate = {"use": "normal", "columns": ["a", "b"], "signal": "a"}
    data = {
        "simulate": simulate,
        "derive": {"e": "exp(a)", "f": "2 * e", "g": "b^2"},
        "outcome": "y",
        "features": "f:g",
    }
    truth = mixfw.run({"data": data, "methods": []})["simulation"]
    assert truth["truth"].values.tolist() == [True, False]
    assert truth["joint"].isnull().all()
