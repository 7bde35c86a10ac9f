"""From the files that NONMEM and Monolix write, through `mixfw init`, to the results."""

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw.commands.draft import draft_spec

STEPS = ("1: Stochastic Approximation Expectation-Maximization", "2: First Order Conditional Estimation")


def table(frame, title="1"):
    rows = (
        "".join(f"{value:13.0f}" if value <= -1e9 else f"{value:13.5E}" for value in row)
        for row in frame.to_numpy(float)
    )
    return "\n".join([f"TABLE NO.  {title}", "".join(f" {name:<12}" for name in frame), *rows, ""])


def steps(*frames):
    ending = ": Problem=1 Subproblem=0 Superproblem1=0 Iteration1=0 Superproblem2=0 Iteration2=0"
    return "".join(table(frame, title + ending) for frame, title in zip(frames, STEPS, strict=True))


@pytest.fixture
def folder(tmp_path, population):
    subjects = population.assign(STAGE=1 + (population["STAGE"] == "II"), ETA2=population["ETA"])
    records = subjects.loc[subjects.index.repeat(2)].assign(TIME=[0, 1] * 90, DV=np.arange(180) % 17)
    for name, columns in {"sdtab7": ["TIME", "DV"], "cotab7": ["TIME", "WT", "AGE"], "catab7": ["STAGE"]}.items():
        (tmp_path / name).write_text(table(records[["ID", *columns]]))
    phi = pd.DataFrame({"SUBJECT_NO": range(1, 91), "ID": subjects["ID"], "ETA(2)": subjects["ETA"]})
    phi = phi.assign(
        **{"ETC(1,1)": subjects["KA"], "ETC(2,1)": subjects["KA"] / 2, "ETC(2,2)": 0.1, "OBJ": subjects["CL"]}
    )
    (tmp_path / "run7.phi").write_text(steps(phi.rename(columns={"ETA(2)": "PHI(2)"}) * 2, phi))
    ext = pd.DataFrame({"ITERATION": [0, 9, -1e9, -1e9 - 1], "OMEGA(1,1)": 1.0, "OMEGA(2,2)": [1, 0.5, 0.25, 0.01]})
    (tmp_path / "run7.ext").write_text(steps(ext.assign(**{"OMEGA(2,2)": 9.0}), ext))
    return tmp_path, records


def run_draft(file):
    (spec := file.parent / "spec.yaml").write_text(text := draft_spec(file, file.parent))
    assert "Not ready" not in text
    return mixfw.run(spec, jobs=1)["mlcov"]


@pytest.mark.parametrize(("first", "has_patab"), [("run7.phi", False), ("sdtab7", False), ("catab7", True)])
def test_a_nonmem_run_is_drafted_whole_from_any_of_its_files(folder, population, first, has_patab):
    path, records = folder
    if has_patab:
        (path / "patab7").write_text(table(records[["ID", "TIME", "CL", "ETA2"]]))
    result = run_draft(path / first)
    assert result["selected"].to_series().to_dict() == {"WT": True, "AGE": False, "STAGE": True}
    assert result["shrinkage"] == pytest.approx(1 - population["ETA"].std() / 0.5, abs=1e-4)


def test_an_ext_file_needs_the_number_of_a_parameters_eta(folder, run):
    ext = str(folder[0] / "run7.ext")
    with pytest.raises(mixfw.InputError, match=r"`etas: \{CL: 1\}`"):
        run(omega=ext)
    with pytest.raises(mixfw.InputError, match=r"no OMEGA\(3,3\)"):
        run(omega=ext, etas={"CL": 3})


@pytest.mark.parametrize("occasions", [[""], ["#1", "#2"]])
def test_monolixs_individual_parameters_are_drafted(tmp_path, population, occasions):
    each = [
        pd.DataFrame({"id": population["ID"].astype(str) + occasion, "Cl_SAEM": population["CL"] + 0.1})
        .assign(Cl_sd=population["KA"], Cl_mode=population["CL"] * (1 + place / 10))
        .join(population[["WT", "STAGE", "AGE"]])
        for place, occasion in enumerate(occasions)
    ]
    pd.concat(each).to_csv(file := tmp_path / "estimatedIndividualParameters.txt", index=False)
    result = run_draft(file)
    assert (result["n_obs"], result["rmse"].attrs["scale"]) == (90, "log Cl_mode")
    assert result["selected"].to_series().to_dict() == {"WT": True, "STAGE": True, "AGE": False}


@pytest.mark.parametrize("name", ["patab7", "run7.patab", "run7.tab"])
def test_a_run_finds_its_ext_file(folder, population, name):
    path, records = folder
    (path / name).write_text(table(records[["ID", "TIME", "CL", "ETA2", "WT", "AGE"]]))
    data = {"path": str(path / name), "cluster": "ID", "outcome": "CL", "features": ["WT", "AGE"]}

    def fit(**options):
        method = {"use": "mlcov", "folds": 2, "final_model": {"trees": 5}} | options
        return mixfw.run({"data": data, "methods": [method]}, jobs=1)["mlcov"]

    assert fit()["shrinkage"] == pytest.approx(1 - population["ETA"].std() / 0.5, abs=1e-4)
    if name == "patab7":
        assert fit(etas={"CL": 1})["omega"] == 1
        assert "shrinkage" not in fit(omega=None)
        assert "shrinkage" not in fit(log_outcome=False)
