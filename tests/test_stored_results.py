"""Each release's stored results open whole in this one. A release adds a file to stored/, and never changes one."""

import json
import shutil
from pathlib import Path

import h5netcdf
import numpy as np
import pytest

import mixfw
from mixfw.engine.store import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(STORED.glob("*.nc"))


def groups_in(group):
    yield group
    for child in group.groups.values():
        yield from groups_in(child)


@pytest.mark.slow
@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_every_group_variable_and_attribute_is_there(path):
    tree = mixfw.load(path)
    with h5netcdf.File(path, decode_vlen_strings=True) as file:
        for group in groups_in(file):
            loaded = tree[group.name].to_dataset()
            assert group.attrs.keys() <= loaded.attrs.keys()
            for name, stored in group.variables.items():
                assert loaded[name].dims == stored.dimensions
                np.testing.assert_array_equal(loaded[name], stored[...])


@pytest.mark.slow
def test_the_present_format_has_a_sample():
    assert FORMAT_VERSION in {mixfw.load(path).attrs["format_version"] for path in RELEASES}


def test_the_first_releases_results_can_be_used_and_made_again():
    tree = mixfw.load(STORED / "0.1.0.nc")
    own = mixfw.one_outcome(tree, "z")
    assert own["bkmr/posterior"].sizes["chain"] == 2
    assert mixfw.select(own["qgcomp"], "top", k=1)["selected"].values.tolist() == [False, False, True]
    assert "z: Methods" in mixfw.overview(tree).tables
    spec = json.loads(tree.attrs["spec"])
    again = mixfw.run(spec | {"methods": spec["methods"][:1]})
    np.testing.assert_allclose(again["qgcomp/psi"], tree["qgcomp/psi"])


@pytest.mark.slow
def test_a_stored_run_with_its_description_gives_the_papers_tables(tmp_path, command):
    shutil.copy(STORED / "0.3.0.nc", tmp_path / "results.nc")
    assert command("report", tmp_path).exit_code == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Table 1" in page
    assert "failed (" not in page
    assert (tmp_path / "tables.docx").exists()
    assert "quantile g-computation" in (tmp_path / "methods.txt").read_text("utf-8").lower()
