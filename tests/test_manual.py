"""The manual builds, is current, and its examples run."""

import json
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import yaml
from bed_reader import to_bed
from bs4 import BeautifulSoup
from mkdocs.commands.build import build
from mkdocs.config import load_config

import mixfw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
METALS = yaml.safe_load((ROOT / "specs" / "metals.yaml").read_text("utf-8"))
# These blocks need a package or a machine of the reader's. The tutorial plugin has a test of its own.
NOT_RUN = re.compile(r"dask_jobqueue|--cluster|python3 -m venv|checks\(\"partial\"\)")
MOST_REPLICATES = 2


def blocks(page):
    found = re.findall(r"^```(yaml|python|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if not NOT_RUN.search(text)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """specs/, and a small stand-in for each file of the reader's that an example names."""
    folder, rng, rows = tmp_path_factory.mktemp("manual"), np.random.default_rng(0), 60
    shutil.copytree(ROOT / "specs", folder, dirs_exist_ok=True)
    (folder / "specs").mkdir()
    for file in (ROOT / "specs").glob("metals.*"):
        shutil.copy(file, folder / "specs")
    ids = pd.Index([f"n{row}" for row in range(rows)])

    def numbers(names):
        return pd.DataFrame(rng.lognormal(size=(rows, len(names))).round(3), columns=names)

    def levels(names):
        return pd.DataFrame(rng.integers(1, 3, (rows, len(names))), columns=names)

    people = numbers(["yield", "age"]).join(levels(["treated", "site"])).assign(line=ids, sample=ids)
    for name in ("samples", "lines", "phenotypes", "candidates"):
        people.to_csv(folder / f"{name}.csv", index=False)
    genes = pd.DataFrame(rng.poisson(50, (120, rows)), pd.Index([f"g{gene}" for gene in range(120)], name="gene"), ids)
    genes.to_csv(folder / "counts.csv")
    genes[:3].to_csv(folder / "expression.tsv", sep="\t")
    calls = rng.integers(0, 3, (rows, 20)).astype(float)
    for name in ("markers", "candidates"):
        to_bed(folder / f"{name}.bed", calls, {"iid": ids})
    pd.DataFrame(np.eye(rows) + 0.1, ids, ids).to_csv(folder / "pedigree.csv")
    subjects = numbers(["CL", "V", "ETA3", "WT", "AGE", "CRCL"]).join(levels(["SEX", "RACE", "FORM"]))
    (folder / "patab1").write_text("TABLE NO.  1\n" + subjects.assign(ID=range(rows)).to_csv(sep=" ", index=False))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, files, command, monkeypatch):
    monkeypatch.chdir(files)
    names = {"__name__": __name__}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                done = command(*arguments)
                assert (program, done.exit_code) == ("mixfw", 0), done.output
        elif named := re.match(r"# (\S+\.yaml)\n", text):
            Path(named[1]).write_text(text, "utf-8")
        elif yaml.safe_load(text) != METALS:  # which the README runs from its file
            spec = METALS | {"methods": ["qgcomp"]} | yaml.safe_load(text)
            if "study" in spec:
                spec["study"] |= {"replicates": MOST_REPLICATES}
            tree = mixfw.run(spec, jobs=1)
            assert tree.children
            assert [group.attrs["error"] for group in tree.subtree if "error" in group.attrs] == []
    for name, test in names.items():
        if name.startswith("test_"):
            test()


def test_the_notebook_runs_and_finds_what_it_says(monkeypatch):
    monkeypatch.chdir(ROOT / "docs")
    plt.switch_backend("agg")
    names = {}
    for cell in json.loads(Path("tour.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    plt.close(names["figure"])
    selected, twins = names["selected"], names["found"].loc[["lead", "lead_again"]]
    assert list(selected.columns[selected.loc["qgcomp"]]) == ["lead", "mercury", "selenium"]
    assert list(selected.loc["single", ["cadmium", "selenium"]]) == [True, False]
    assert not twins["selected"].any()
    assert twins["signal"].min() == twins["signal"].max() > 0


def test_the_specs_of_the_gallery_exist():
    named = re.findall(r"`(\w+\.yaml)`", (ROOT / "docs" / "gallery.md").read_text("utf-8"))
    assert set() < set(named) <= {spec.name for spec in (ROOT / "specs").glob("*.yaml")}


@pytest.mark.slow
def test_it_builds_in_strict_mode(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    assert "Choosing a method" in (tmp_path / "choosing.html").read_text("utf-8")
    for page in (tmp_path / "methods").glob("*.html"):
        prose = BeautifulSoup(page.read_text("utf-8"), "html.parser").select_one("[role=main]")
        for code in prose.select("code"):
            code.decompose()
        assert not re.findall(r"\$.*|\\\w+", prose.get_text()), f"LaTeX is left in {page.name}"


def test_the_reference_is_current(command):
    written = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert command("plugins", "--markdown").output == written, "Run: mixfw plugins --markdown > docs/reference.md"
