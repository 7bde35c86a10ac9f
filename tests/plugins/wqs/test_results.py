"""What readers see: the columns' labels, the tables' headings, and the figures' data."""

import json

import numpy as np
import pandas as pd
import pytest

import mixfw
from mixfw.plugin.labels import Labels
from mixfw.report.details import details, single_values
from mixfw.report.images import figure_data
from mixfw_wqs import Bwqs, Lwqs, Wqs

QUICK = {"direction": "positive", "repeats": 2, "bootstrap": 0}
COLUMNS = ["col_a", "col_b", "col_arm", "col_visit", "col_child", "col_w", "Weight"]
LABELS = {name: f"Label {place}" for place, name in enumerate(COLUMNS)}


@pytest.mark.parametrize(
    ("method", "data", "named"),
    [
        (Wqs(modifier="col_arm", **QUICK), {"weights": "col_w", "cluster": "col_child"}, "with Label 2[v]"),
        (Wqs(stratify="col_arm", **QUICK), {"offset": "col_w"}, "where Label 2 is u"),
        (Wqs(direction="positive", split=1, bootstrap=0, permutations=5), {"family": "binomial"}, ""),
        pytest.param(Bwqs(draws=20, warmup=10), {}, "", marks=pytest.mark.slow),
        (Lwqs(time="col_visit", **QUICK), {"cluster": "col_child"}, "largest at Label 3"),
    ],
)
def test_readers_see_labels_and_every_panel_has_its_data(method, data, named):
    rng, rows = np.random.default_rng(0), np.arange(240)
    frame = pd.DataFrame(rng.lognormal(size=(240, 4)), columns=["col_a", "col_b", "col_w", "Weight"])
    frame = frame.assign(col_arm=rng.choice(["u", "v"], 240), col_visit=rows % 2, col_child=rows // 2, y=rows // 2 % 2)
    data = {"outcome": "y", "family": "gaussian", "features": ["col_a", "col_b", "Weight"], "labels": LABELS} | data
    tree = mixfw.run({"data": data, "methods": [method.entry()]}, frame, jobs=1)
    shown = Labels(LABELS).applied_to(tree[method.use])

    findings = " ".join(method.findings(shown))
    assert named in findings
    assert "col_" not in findings + str(json.loads(tree.attrs["methods_text"]))

    headings = [heading for table in details(shown) for heading in (*table.axes, *table.headings)]
    headings += single_values(shown)["Name"].tolist()
    assert {heading for heading in headings if not heading[0].isupper() and heading.split()[0] != "p"} <= {"n_levels"}

    tables = {}
    for plot in method.plots(shown):
        tables[plot.name] = table = figure_data(plot.figure)
        assert table["panel"].nunique() == len(plot.figure.axes)
        assert "col_" not in table.to_csv()
    assert "Weight" in tables["weights"][["x_axis", "y_axis"]].values
    assert "Label 6" in tables["weights"].values
