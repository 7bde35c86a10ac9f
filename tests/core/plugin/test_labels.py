import pytest
import xarray as xr

from mixfw.plugin import labels_of, variable
from mixfw.plugin.labels import Labels

LABELS = Labels({"pb": "Lead", "sex": "Sex", "u": "Twin", "v": "Twin", "w": "age"}, ["age", "pb:sex2", "site"])


@pytest.mark.parametrize(
    ("term", "shown"),
    [
        ("pb", "Lead"),
        ("sex[M]", "Sex[M]"),
        ("sex[M [a]]", "Sex[M [a]]"),
        ("site[sex]", "site[sex]"),
        ("pb:sex[M]", "Lead:Sex[M]"),
        ("pb:sex2", "pb:sex2"),
        ("pb2", "pb2"),
        ("v", "Twin (v)"),
        ("w", "age (w)"),
    ],
)
def test_a_term_gets_the_labels_of_its_columns_and_no_two_columns_share_one(term, shown):
    assert LABELS.term(term, ":") == shown


def test_only_axes_that_list_columns_or_terms_are_relabelled():
    coords = {
        "feature": ["pb", "age"],
        "stratum": ["pb", "sex"],
        "pair": variable("pair", ["pb|sex"], "two features", role="terms", separator="|"),
    }
    group = xr.DataTree.from_dict({"/": xr.Dataset(coords=coords), "child": xr.Dataset({"x": ("feature", [1, 2])})})
    shown = LABELS.applied_to(group)
    assert [shown[dim].values.tolist() for dim in coords] == [["Lead", "age"], ["pb", "sex"], ["Lead|Sex"]]
    assert shown["child/x"].sel(feature="Lead") == 1
    assert (labels_of(shown)("sex"), labels_of(group)("sex")) == ("Sex", "sex")
