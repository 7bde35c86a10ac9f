"""VCF and HapMap files, centred calls, and the filters of markers."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mixfw
from mixfw.commands.draft import draft_spec
from mixfw.data.readers.genotypes import filtered, from_centred_calls
from mixfw.data.readers.matrix import read_matrix
from mixfw.plugin import Block, InputError
from mixfw.plugin.options import FeatureFile

VCF_HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
HAPMAP_HEADER = "rs#\talleles\tchrom\tpos\tstrand\tassembly#\tcenter\tprotLSID\tassayLSID\tpanelLSID\tQCcode\t"


def vcf(*sites, ids="a b c"):
    """Each site is `ID REF ALT FORMAT` and its calls."""
    lines = [VCF_HEADER + "\t".join(ids.split())]
    for number, site in enumerate(sites, start=1):
        name, ref, alt, *rest = site.split()
        lines.append("\t".join(["2", str(100 * number), name, ref, alt, ".", ".", ".", *rest]))
    return "\n".join([*lines, ""])


def hapmap(*markers, ids="a b c"):
    """Each marker is `name alleles` and its calls."""
    lines = [HAPMAP_HEADER + "\t".join(ids.split())]
    for number, marker in enumerate(markers, start=1):
        name, alleles, *calls = marker.split()
        lines.append("\t".join([name, alleles, "2", str(100 * number), "+", *["NA"] * 6, *calls]))
    return "\n".join([*lines, ""])


def written(calls, form):
    ids = " ".join(f"L{row}" for row in range(calls.shape[1]))
    write, opening, words = {
        "vcf": (vcf, "A G GT", ["0/0", "1|0", "1/1", "./."]),
        "letters": (hapmap, "A/G", ["AA", "GA", "GG", "NN"]),
        "iupac": (hapmap, "A/G", ["A", "R", "G", "N"]),
    }[form]
    return write(*(f"m{at} {opening} {' '.join(np.take(words, own))}" for at, own in enumerate(calls)), ids=ids)


@pytest.fixture
def read(tmp_path):
    def reading(name, text, rows=None):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return read_matrix(tmp_path / name, rows)

    return reading


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(np.int8, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.integers(-1, 2)), st.booleans())
@pytest.mark.parametrize(
    ("name", "form"), [("g.vcf", "vcf"), ("g.VCF.gz", "vcf"), ("g.hmp.txt.gz", "letters"), ("g.txt", "iupac")]
)
def test_calls_are_read_back(read, name, form, calls, windows):
    text = written(calls, form).replace("\n", "\r\n" if windows else "\n")
    block = read(name, text, lambda ids: np.arange(len(ids))[::-1]).block
    np.testing.assert_array_equal(block.values, calls[:, ::-1])
    assert (block.markers.counted[0], block.markers.other[0], block.markers.position[0]) == ("G", "A", 100)


def test_each_further_allele_is_a_marker_and_a_haploid_call_counts_twice(read):
    block = read("g.vcf", vcf("x A G,T GT:DP 1/2:5 2/2:. ./1:3", ". C T GT 1 0/1 .", "y C . GT 0/0 0/0 0/0")).block
    assert block.names == ["x@2:100:A:G", "x@2:100:A:T", "2:200", "y"]
    assert block.values.tolist() == [[1, 0, -1], [1, 2, -1], [2, 1, -1], [0, 0, 0]]


def test_blank_lines_and_trailing_separators_change_no_hapmap(read):
    assert read("g.hmp.txt", hapmap("x A/G A R G").replace("\n", "\t\n\n")).block.values.tolist() == [[0, 1, 2]]


def test_hapmap_indels_and_unlisted_alleles(read):
    block = read("g.hmp.txt", hapmap("i +/- + 0 -", "u NA TT CT --", "one A AA AA NN", "t A/C/G AC G/G M")).block
    assert block.values.tolist() == [[0, 1, 2], [2, 1, -1], [0, 0, -1], [1, 0, 1], [0, 2, 0]]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("g.vcf", "id,m1\na,0\n", "no sound VCF header"),
        ("g.vcf", vcf("x A G GT 0/0 0/1 1/1") + "\n", "after 2:100. The next line is blank"),
        ("g.vcf", vcf(), "lists no marker"),
        ("g.vcf", vcf("x A G DS 0.1 1.2 2"), "no calls"),
        ("g.vcf", vcf("x A G GT 0/0/1/1 0/0/0/0 0/1/1/1"), "polyploid"),
        ("g.vcf", vcf("x A G GT 0/2 0/0 0/1"), "does not list"),
        ("g.vcf", vcf("x A G GT 0/1 0/0 0/1", "y A G GT 0/1"), "cannot be read after 2:100"),
        ("g.hmp.txt", "id,m1\na,0\n", "lacks a HapMap header"),
        ("g.hmp.txt", hapmap("x A/G AA CT GG"), "has the call 'CT', but the alleles A/G"),
        ("g.hmp.txt", hapmap("x A/G AA AA GG", "y A/G AA"), "the row of y .* ends early"),
        ("g.hmp.txt", hapmap("x A/G AA AA GG", ids="a b a"), "repeats the id 'a'"),
    ],
)
def test_refusals(read, name, text, words):
    with pytest.raises(InputError, match=words):
        read(name, text)


def test_a_compressed_vcf_that_is_cut_short_is_refused(tmp_path):
    calls = np.random.default_rng(0).integers(0, 3, (3000, 40))
    (tmp_path / "g.vcf.gz").write_bytes(gzip.compress(written(calls, "vcf").encode())[:-5000])
    with pytest.raises(InputError, match="cut short"):
        read_matrix(tmp_path / "g.vcf.gz")


def test_filters_count_either_allele_among_the_called():
    calls = np.array([[0, 0, 0, 0, 1], [2, 2, 2, 2, 1], [0, 0, 0, 1, -1], [0, 1, 2, -1, -1], [0, 0, 0, 1, 1]], np.int8)
    block, (note,) = filtered(Block(list("abcde"), calls), FeatureFile(path="g.vcf", min_maf=0.125, min_call_rate=0.8))
    assert block.names == ["c", "e"]
    assert "2 of 5 markers pass the filters, which drop 1 with a call rate under 0.8 and 2 with a minor" in note
    for alone, kept in [({"min_maf": 0.125}, "cde"), ({"min_call_rate": 0.8}, "abce")]:
        assert filtered(Block(list("abcde"), calls), FeatureFile(path="g.vcf", **alone))[0].names == list(kept)
    with pytest.raises(InputError, match="are for genotypes"):
        filtered(Block(["a"], np.array([[0.0, 7.0]])), FeatureFile(path="g.csv", min_maf=0.1))


def test_centred_calls_keep_their_gaps():
    assert from_centred_calls(Block(["a"], np.array([[-1, 0, 1, np.nan]]))).values.tolist() == [[0, 1, 2, -1]]
    assert not from_centred_calls(Block(["a"], np.array([[-1, 0.5, 1]]))).holds_calls


@pytest.mark.parametrize("name", ["g.vcf", "g.hmp.txt", "centred.csv"])
def test_the_draft_for_replicated_lines_runs(tmp_path, name):
    rng = np.random.default_rng(0)
    calls, lines = rng.integers(0, 3, (60, 30)), [f"L{row}" for row in range(30)]
    centred = pd.DataFrame(calls.T - 1, lines).add_prefix("m").to_csv()
    (tmp_path / name).write_text(
        {"g.vcf": written(calls, "vcf"), "g.hmp.txt": written(calls, "iupac")}.get(name, centred)
    )
    pd.DataFrame({"line": lines * 2, "height": rng.normal(size=60)}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "s.yaml").write_text(text := draft_spec(tmp_path / "t.csv", tmp_path, features=tmp_path / name))
    assert "  id: line\n" in text
    assert "  cluster: line\n" in text
    assert mixfw.run(tmp_path / "s.yaml", jobs=1)["vigor/line"].values.tolist() == lines * 2
