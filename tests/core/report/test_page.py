"""One run with hostile names, and its folder as a reader, a spreadsheet and a browser find it."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw.plugin import Plot, feature_panels
from mixfw.plugin.figures import draw_line
from mixfw_baselines import Single

SCRIPT, FORMULA, DOLLARS = "<script>document.title='ran'</script>", "=SUM(A1)", r"$\frac$ [bold]"
METHOD = r"..\..\<b>"
SECRET = 8765.4321
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --allow-file-access-from-files --dump-dom"
)
INSPECTOR = """<iframe src="out/report.html" width="1000" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    title: page.title,
    features: all('.comparison tbody th').map(cell => cell.innerText),
    shaded: all('td.selected').map(cell => page.defaultView.getComputedStyle(cell).backgroundColor),
    images: all('img').map(image => image.naturalWidth > 0 && image.clientWidth > 300),
    injected: all('script, h2 b').length,
    dead_links: all('a').filter(link => !page.querySelector(link.getAttribute('href'))).length,
    fetched: page.defaultView.performance.getEntriesByType('resource').length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  })"></iframe>"""


def _rows_plot(*_):
    figure, (axes,) = feature_panels([FORMULA, "c"])
    draw_line(axes, [1, 2], [0, 1], label=FORMULA)
    yield Plot("../../rows", figure, SCRIPT, row_level=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("run") / "out"
    frame = pd.DataFrame(rng.lognormal(size=(60, 4)), columns=[SCRIPT, FORMULA, "c", "w"])
    frame = frame.assign(
        y=3 * np.log(frame[SCRIPT]) + rng.normal(size=60), site=["../up", "@home"] * 30, age=np.arange(60.0)
    )
    frame.loc[0, "c"], frame.loc[1, "age"] = np.nan, SECRET
    data = {"outcome": ["y"], "features": [SCRIPT, FORMULA, "c"], "covariates": ["site", "age"], "weights": "w"}
    spec = {
        "data": {**data, "transform": ["log"], "labels": {"c": DOLLARS, "y": "../$y$"}},
        "methods": [{"use": "single", "name": METHOD, "ignore": ["weights"]}],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Single, "plots_across_outcomes", _rows_plot)
        patch.setattr(Single, "extra_tables", lambda *_: {"../../own": pd.DataFrame({FORMULA: [FORMULA]})})
        mixfw.run(spec, frame, folder, jobs=1)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return (folder / "report.html").read_text("utf-8")


def test_every_file_lands_in_the_folder_and_every_figure_has_its_three(folder, page):
    assert [path.name for path in folder.parent.iterdir() if path.is_dir()] == ["out"]
    listed = (folder / ".mixfw-files").read_text("utf-8").splitlines()
    assert all(re.fullmatch(r"((tables|figures)/)?[\w-]+\.\w+", name) and (folder / name).is_file() for name in listed)
    figures = re.findall(r'<code class="quiet">(.*?)</code>', page)
    assert len(figures) == page.count("<img") == 5
    assert {name for name in listed if name.startswith("figures")} == {
        f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf", "csv")
    }
    assert {"methods.txt", "tables/y_table1.csv", "tables/y_flow.csv"} < set(listed)
    assert "failed" not in page


def test_no_cell_of_any_csv_is_a_formula(folder):
    cells = set()
    for path in folder.glob("*/*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells.update(cell for row in csv.reader(file) for cell in row)
    assert {f"'{FORMULA}", "'@home", DOLLARS} < cells
    assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.e+-]+$)", cell)]


def test_an_ignore_shows_in_every_table_and_figure_of_the_method(folder):
    own = list(folder.glob("*/*ltbgt*.csv"))
    assert len(own) == 5
    assert all(re.search("ignore.*weights", path.read_text("utf-8"), re.DOTALL) for path in own)


def test_the_page_names_its_row_level_files_and_holds_no_cell_of_the_input(page):
    assert "This page holds row-level data, in 1 marked figure." in page
    assert re.search(r'id="row-level">.*?figures/\w+rows\.png.*?</ul>', page, re.DOTALL)
    assert str(int(SECRET)) not in re.sub(r"base64,[^\"]*|SHA-256 \w+", "", page).replace(",", "")


@pytest.mark.slow
@pytest.mark.skipif(BROWSER is None, reason="no Chromium or Chrome is on PATH")
def test_a_browser_shows_names_as_text_and_every_figure_without_a_network(folder, tmp_path):
    inspector = folder.parent / "inspector.html"
    inspector.write_text(INSPECTOR)
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *BROWSER_FLAGS.split(), *as_root, f"--user-data-dir={tmp_path}", inspector.as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))
    assert seen.pop("features")[0] == SCRIPT
    assert seen == {
        "title": "../$y$ and 3 features",
        "shaded": ["rgb(253, 240, 196)"],
        "images": [True] * 5,
        "injected": 0,
        "dead_links": 0,
        "fetched": 0,
        "overflows": False,
    }
