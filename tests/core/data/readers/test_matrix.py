import numpy as np
import pytest

from mixfw.base.errors import InputError
from mixfw.data.readers.matrix import read_matrix
from mixfw.plugin.options import FeatureFile

# Two bits a call, the first individual lowest: 00 is two of the first allele, 01 missing, 10 one, 11 none.
BED = bytes([0x6C, 0x1B, 0x01, 0b11_10_01_00, 0b00, 0b00_00_11_11, 0b10])
BIM = "1\trs1\t0\t100\tA\tG\nX\trs2\t0\t250\tT\tC\n"
FAM = "".join(f"family {name} 0 0 1 -9\n" for name in ("007", "7", "NA", "d", "e"))


def plink(folder, bed=BED, bim=BIM, fam=FAM):
    for suffix, content in {"bed": bed, "bim": bim and bim.encode(), "fam": fam and fam.encode()}.items():
        if content is not None:
            (folder / f"g.{suffix}").write_bytes(content)
    return folder / "g.bed"


def text_matrix(folder, text, rows=None, **options):
    (folder / "m.csv").write_text(text)
    return read_matrix(FeatureFile(path=folder / "m.csv", **options), rows)


def test_plink_counts_the_first_allele(tmp_path):
    found = read_matrix(plink(tmp_path))
    assert found.ids.tolist() == ["007", "7", "NA", "d", "e"]
    assert found.block.holds_calls
    assert found.block.values.flags.c_contiguous
    assert found.block.values.tolist() == [[2, -1, 1, 0, 2], [0, 0, 2, 2, 1]]
    markers = found.block.markers
    assert [list(markers.chromosome), list(markers.counted), list(markers.other)] == [
        ["1", "X"],
        ["A", "T"],
        ["G", "C"],
    ]
    assert (markers.position.tolist(), list(found.sha256)) == ([100, 250], ["g.bed", "g.bim", "g.fam"])


def test_only_the_rows_picked_are_loaded(tmp_path):
    found = read_matrix(plink(tmp_path), rows=lambda ids: np.array([4, 1]))
    assert (len(found.ids), found.block.values.tolist()) == (5, [[2, -1], [1, 0]])
    found = text_matrix(tmp_path, "id,a\nx,0.5\ny,3\nz,4\n", rows=lambda ids: np.flatnonzero(ids != "y")[::-1])
    assert found.block.values.tolist() == [[4, 0.5]]


@pytest.mark.parametrize(
    ("bim", "names"),
    [
        (BIM.replace("rs2", "."), ["rs1", "X:250"]),
        (BIM.replace("rs2", "rs1"), ["rs1@1:100", "rs1@X:250"]),
        ("1 . 0 5 G A\n1 . 0 5 T A\n", ["1:5:A:G", "1:5:A:T"]),
        ("1 . 0 5 G A\n" * 2, ["1:5:A:G#1", "1:5:A:G#2"]),
    ],
)
def test_markers_without_a_name_of_their_own_get_one(tmp_path, bim, names):
    found = read_matrix(plink(tmp_path, bim=bim))
    assert found.block.names == names
    assert names[1] in found.notes[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bim": None}, "needs g.bim beside it"),
        ({"fam": None}, "needs g.fam beside it"),
        ({"bed": BED[:-1]}, "has 6 bytes, .* which take 7"),
        ({"bed": b"chr1\t5\t9\n"}, "not a PLINK 1 file"),
        ({"bim": "1 rs1\n1 rs2\n"}, "g.bim cannot be read"),
        ({"bim": BIM.replace("250", "far")}, "g.bim cannot be read"),
        ({"fam": "\n"}, "g.fam cannot be read"),
        ({"fam": FAM.replace(" d ", " e ")}, "repeats the individual id 'e'"),
    ],
)
def test_plink_refusals(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_matrix(plink(tmp_path, **files))


@pytest.mark.parametrize("corner", ["id,", '"",', ""])
@pytest.mark.parametrize("transpose", [False, True])
def test_the_first_column_holds_the_ids(tmp_path, corner, transpose):
    text = "007,7\na,0,2\nb,NA,1\n" if transpose else "a,b\n007,0,NA\n7,2,1\n"
    found = text_matrix(tmp_path, corner + text, transpose=transpose)
    assert (found.ids.tolist(), found.block.names) == (["007", "7"], ["a", "b"])
    assert found.block.holds_calls
    assert found.block.values.tolist() == [[0, 2], [-1, 1]]


def test_other_values_stay_floats(tmp_path):
    np.testing.assert_array_equal(text_matrix(tmp_path, "id,a\nx,-1\ny,\n").block.values, [[-1, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\nx,1\nx,2\n", "repeats the id 'x'"),
        ("id,a,a\nx,1,2\n", "repeats the feature name 'a'"),
        ("id,a,b\nx,1,2\ny,AG,1\n", "column a holds 'AG' on row 3 of m.csv"),
        ("id,a,b\nx,1,2\ny,-Inf,1\n", "column a holds '-Inf' on row 3"),
        ("id,a,b\nx,1,2\n,1,1\n", "id is missing on row 3"),
        ("id\nx\n", "one column"),
    ],
)
def test_matrix_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        text_matrix(tmp_path, text)


def test_a_feature_may_be_called_nan(tmp_path):
    assert text_matrix(tmp_path, "gene,a,b\nnan,1.5,2\nwg,3,4\n", transpose=True).block.names == ["nan", "wg"]
