import os
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import settings

from mixfw.cli import main
from mixfw.numerics.threads import one_blas_thread
from mixfw.plan import make_plan
from mixfw.spec.registry import installed
from mixfw.spec.source import open_spec

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
one_blas_thread()


@pytest.fixture
def cohort():
    """a raises y and b lowers it; c does nothing."""
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(120, 3)) + 0.5 * rng.normal(size=(120, 1))
    frame = pd.DataFrame(np.exp(logs).round(4), columns=["a", "b", "c"])
    frame["age"] = rng.integers(20, 70, 120)
    frame["sex"] = rng.choice(["F", "M"], 120)
    frame["y"] = (logs @ [1, -0.7, 0] + 0.02 * frame["age"] + rng.normal(size=120)).round(4)
    return frame


@pytest.fixture
def write_spec(tmp_path, cohort):
    """Writes cohort.csv and spec.yaml, whose `methods` are on line 6 unless `data` adds lines."""

    def write(methods="[qgcomp]", data="", frame=cohort, features="a:c"):
        frame.to_csv(tmp_path / "cohort.csv", index=False)
        keys = f"path: cohort.csv\noutcome: y\nfeatures: {features}\ncovariates: [age, sex]\n{data}".strip()
        (tmp_path / "spec.yaml").write_text(f"data:\n{textwrap.indent(keys, '  ')}\nmethods: {methods}\n", "utf-8")
        return tmp_path / "spec.yaml"

    return write


@pytest.fixture
def command():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def stranger(monkeypatch):
    """Installs the plugins of tests/stranger, in this process and in those that it starts."""
    folder = str(Path(__file__).parent / "stranger")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    installed.cache_clear()
    yield
    installed.cache_clear()


@pytest.fixture
def planned(tmp_path):
    """Plans a spec, given as its `data` keys and its others, beside the frames that it saves as CSV files."""

    def plan(data, files, **keys):
        for name, frame in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            frame.to_csv(tmp_path / name, index=False)
        spec = {"data": {"path": "cohort.csv", "outcome": "y", "features": "a:c"} | data, "methods": []} | keys
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False), "utf-8")
        return make_plan(open_spec(tmp_path / "spec.yaml"), installed())

    return plan
