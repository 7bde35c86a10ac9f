"""featureCounts tables, GEO series matrices and h5ad files."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixfw.base.errors import InputError
from mixfw.commands.draft import draft_spec
from mixfw.data.readers import read_table
from mixfw.data.readers.matrix import read_matrix
from mixfw.plugin.options import FeatureFile
from mixfw.spec.source import parse_yaml

DATA = Path(__file__).parents[3] / "data"
H5AD = DATA / "formats/samples.h5ad"
COUNTS = """# Program:featureCounts v2.0.6; Command:"featureCounts" "-o" "out, final.txt"
Geneid\tChr\tStart\tEnd\tStrand\tLength\tgene_name\tbam/a_Aligned.sortedByCoord.out.bam\tbam/b.sorted.bam
7157\t1;1;1;1;1\t1;3;5;7;9\t2;4;6;8;10\t+;+;+;+;+\t10\tTP53\t5\t0
672\tX\t1\t2\t-\t2\tBRCA1\t1200\t7
"""
SERIES = """!Series_title\t"A, b; c"

!Sample_title\t"one"\t"two"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"age: 31"\t"tissue: liver: left"
!Sample_characteristics_ch1\t"tissue: lung"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
10\t7.125\tnull
"1_at"\t\t8.5
!series_matrix_table_end
"""


def saved(folder, text, name="m.txt"):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder / name


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    "ids",
    [
        ["a", "b"],
        ["a_Aligned.sortedByCoord.out", "b.sorted"],
        ["bam/a_Aligned.sortedByCoord.out.bam", "bam/b.sorted.bam"],
    ],
)
def test_counts_go_by_the_names_that_the_samples_have(tmp_path, ids, transpose):
    matrix = read_matrix(FeatureFile(path=saved(tmp_path, COUNTS), transpose=transpose), known=ids)
    assert (matrix.ids.tolist(), list(matrix.block.names)) == (ids, ["7157", "672"])
    assert matrix.block.values.tolist() == [[5, 0], [1200, 7]]


@pytest.mark.parametrize(("name", "line_end"), [("m.txt", "\n"), ("m.txt.gz", "\r\n")])
def test_a_series_matrix_holds_features_and_samples(tmp_path, name, line_end):
    path = saved(tmp_path, SERIES.replace("\n", line_end), name)
    matrix, samples = read_matrix(path), read_table(path)
    assert (matrix.ids.tolist(), list(matrix.block.names)) == (["GSM1", "GSM2"], ["10", "1_at"])
    np.testing.assert_array_equal(matrix.block.values, [[7.125, np.nan], [np.nan, 8.5]])
    assert samples.values("tissue").tolist() == ["lung", "liver: left"]
    np.testing.assert_array_equal(samples.values("age"), [31, np.nan])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('10\t7.125\tnull\n"1_at"\t\t8.5\n', "", "is empty.*supplementary"),
        ("!series_matrix_table_end\n", "", "Download it again"),
        ("8.5", "high", "'high' on row 10"),
    ],
)
def test_a_faulty_series_matrix_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(tmp_path, SERIES.replace(old, new)))


@given(text=st.sampled_from([COUNTS, SERIES]), start=st.integers(0, 300), length=st.integers(1, 300))
def test_a_file_with_a_piece_missing_is_read_or_refused(tmp_path_factory, text, start, length):
    path = saved(tmp_path_factory.getbasetemp(), text[:start] + text[start + length :])
    for read in (read_matrix, read_table):
        try:
            assert read(path).source == "m.txt"
        except InputError as error:
            assert "m.txt" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (None, [[9, 0], [0, 0], [55, 10]]),
        ("by_column", [[10, 1], [1, 1], [56, 11]]),
        ("dense", [[4.5, 0], [0, 0], [27.5, 5]]),
    ],
)
def test_h5ad_layers(layer, expected):
    matrix = read_matrix(FeatureFile(path=H5AD, sheet=layer), lambda ids: np.array([3, 0]))
    assert (matrix.block.names, matrix.block.values.tolist()) == (["A", "B", "C"], expected)


def test_h5ad_samples():
    samples = read_table(H5AD)
    assert list(samples.names) == ["sample", "group", "age", "litter", "passed", "note"]
    assert list(samples.cells("group").order) == ["wt", "ko"]
    assert samples.values("note").tolist() == ["a", "b", "", "é"]
    np.testing.assert_array_equal(samples.values("litter"), [1, np.nan, 2, 2])


def test_h5ad_refusals(tmp_path):
    with pytest.raises(InputError, match=r"no layer 'dence'.*dense"):
        read_matrix(FeatureFile(path=H5AD, sheet="dence"))
    (tmp_path / "cut.h5ad").write_bytes(H5AD.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read as h5ad"):
        read_table(tmp_path / "cut.h5ad")


@pytest.mark.parametrize(
    ("table", "features", "expected"),
    [
        ("series_matrix.txt", None, ({"tissue": "normal"}, None)),
        ("featurecounts_samples.csv", "featurecounts.txt", ({"genotype": "wt"}, [{"use": "log_cpm"}])),
    ],
)
def test_init_drafts_a_spec_that_is_ready(table, features, expected):
    folder = DATA / "synthetic"
    text = draft_spec(folder / f"fields_{table}", folder, features=features and folder / f"fields_{features}")
    spec = parse_yaml(text, "draft").content
    assert "Not ready" not in text
    assert (spec["data"]["categorical"], spec["data"].get("transform")) == expected
    assert spec["methods"] == ["backwash", "moderated_t"]
