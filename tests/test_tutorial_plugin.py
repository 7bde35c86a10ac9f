"""docs/tutorial-plugin, installed as a stranger would install it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mixfw

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "docs" / "tutorial-plugin"
METALS = ["lead", "cadmium", "mercury", "arsenic", "manganese", "selenium"]

COMPARISON = {
    "data": {"path": str(ROOT / "specs" / "metals.csv"), "outcome": "score", "features": METALS, "covariates": "age"},
    "methods": ["single", "partial", {"use": "partial", "name": "tested", "ranks": True, "select": "permutation"}],
}
STUDY = {
    "data": {
        "simulate": {"use": "normal", "columns": ["a", "b", "c"], "rows": 100, "signal": "a", "r2": 0.5},
        "outcome": "y",
        "features": "a:c",
    },
    "study": {"replicates": 20},
    "methods": ["partial"],
}


def test_the_manual_shows_the_whole_package_in_under_60_lines():
    for name in ("mixfw_partial.py", "test_partial.py"):
        assert f"```python\n{(PACKAGE / name).read_text('utf-8')}```" in (ROOT / "docs/plugins.md").read_text("utf-8")
    assert len((PACKAGE / "mixfw_partial.py").read_text("utf-8").splitlines()) < 60


@pytest.mark.slow
def test_in_a_new_environment_it_conforms_compares_selects_and_joins_a_study(tmp_path):
    folder = tmp_path / "environment"
    venv.create(folder, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    # The dependencies are borrowed from this environment, so that the test needs no network.
    Path(paths["purelib"], "borrowed.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    package = shutil.copytree(PACKAGE, tmp_path / "package")

    def python(*arguments):
        command = [Path(paths["scripts"], Path(sys.executable).name), "-m", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    python("pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", package)
    (package / "mixfw_partial.py").unlink()
    python("pytest", "-q", package / "test_partial.py")
    for name, spec in (("comparison", COMPARISON), ("study", STUDY)):
        (tmp_path / f"{name}.yaml").write_text(json.dumps(spec))
        python("mixfw", "run", f"{name}.yaml", "--jobs", "1")

    compared, studied = (mixfw.load(tmp_path / "results" / name) for name in ("comparison", "study"))
    regression = smf.ols(f"score ~ age + {' + '.join(METALS)}", pd.read_csv(ROOT / "specs" / "metals.csv")).fit()
    np.testing.assert_allclose(compared["comparison/score"].sel(model="partial"), regression.tvalues[METALS].abs())
    assert compared["tested/selected"].sel(feature=["lead", "cadmium"]).values.tolist() == [True, False]
    assert studied["performance/sensitivity"].item() == 1
