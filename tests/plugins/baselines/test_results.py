"""What readers see: the columns' labels, the tables' headings, and the figures' data."""

import pytest

import mixfw
from mixfw.plugin.labels import Labels
from mixfw.report.details import details, single_values
from mixfw.report.images import figure_data
from mixfw_baselines import ElasticNet, Single

LABELS = {"x1": "Lead", "x2": "Zinc", "fold": "Study wave"}


@pytest.mark.parametrize("method", [Single(), ElasticNet(folds="fold")])
def test_readers_see_labels_and_every_panel_has_its_data(study, method):
    data = {"outcome": "case", "features": "x1:x2", "covariates": "age", "labels": LABELS}
    tree = mixfw.run({"data": data, "methods": [method.entry()]}, study.assign(fold=study.index % 3), jobs=1)
    shown = Labels(LABELS).applied_to(tree[method.use])
    assert ("given by Study wave" in tree.attrs["methods_text"]) == (method.use == "elastic_net")

    headings = [heading for table in details(shown) for heading in (*table.axes, *table.headings)]
    assert all(heading in ("p", "q") or heading[0].isupper() for heading in (*headings, *single_values(shown)["Name"]))

    (plot,) = method.plots(shown)
    table = figure_data(plot.figure)
    assert table["panel"].nunique() == (2 if method.use == "elastic_net" else 1)
    assert {"Lead", "Zinc"} <= set(table.values.ravel())
