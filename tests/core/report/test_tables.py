import csv
import io

import numpy as np
import pandas as pd
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from mixfw.plugin.labels import Labels
from mixfw.report.tables import as_csv, tree_tables

TEXTS = st.text(st.sampled_from('=+-@\t\r\n ",a1µ'), min_size=1)


@given(TEXTS, TEXTS, st.floats(allow_nan=False))
def test_no_text_in_a_csv_can_run_as_a_formula_and_numbers_keep_every_digit(heading, text, number):
    content = as_csv(pd.DataFrame([[text, number]], columns=[heading, "number"])).decode("utf-8-sig")
    (read_heading, _), (read_text, read_number) = csv.reader(io.StringIO(content, newline=""))
    for written, read in ((heading, read_heading), (text, read_text)):
        assert read.removeprefix("'") == written
        assert not read.lstrip().startswith(tuple("=+-@"))
    assert float(read_number) == number


def test_child_groups_get_tables_but_draws_and_what_no_spreadsheet_opens_do_not():
    result = xr.Dataset(
        {"score": ("feature", [1.0, 2.0]), "loading": (("feature", "part"), np.zeros((2, 2**19), bool))},
        {"feature": ["a", "b"]},
        {"ignored": '["weights"]'},
    )
    learner = xr.Dataset({"effect": ("feature", [3.0, 4.0]), "fitted": ("new_row", [5.0])})
    posterior = xr.Dataset({"effect": (("chain", "draw"), [[1.0]])})
    tree = xr.DataTree.from_dict({"m": result, "m/learner": learner, "m/posterior": posterior})
    tables = {table.stem: table for table in tree_tables(tree, {"y": tree}, Labels({"a": "Arsenic"}))}
    assert {stem: table.row_level for stem, table in tables.items() if table.frame is not None} == {
        "m_feature": False,
        "m/learner_feature": False,
        "m/learner_new_row": True,
    }
    assert tables["m_feature_part"].frame is None
    assert tables["m/learner_feature"].frame.values.tolist()[0] == ["a", "Arsenic", 3.0, '["weights"]']
