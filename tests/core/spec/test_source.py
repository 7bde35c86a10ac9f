import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixfw.base.errors import InputError
from mixfw.spec.source import parse_yaml


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("NO", "NO"),
        ("y", "y"),
        ("1e-5", 1e-5),
        ("1:20", "1:20"),
        ("007", "007"),
        ("2024-01-05", "2024-01-05"),
        ("TRUE", True),
        ("null", None),
        ("'12'", "12"),
        ("-3", -3),
    ],
)
def test_scalars_mean_what_was_typed(typed, meant):
    value = parse_yaml(f"key: {typed}", "spec").content["key"]
    assert value == meant
    assert isinstance(value, type(meant))


def test_keys_know_their_lines():
    document = parse_yaml("# note\na:\n  - x\n  - b: 1\n    c: 2\n", "spec")
    assert [document.line_of(key) for key in [("a",), ("a", 0), ("a", 1, "c"), ("a", 1, "absent")]] == [2, 3, 5, 4]


def test_anchors_merge():
    assert parse_yaml("a: &base {x: 1, y: 2}\nb: {<<: *base, y: 3}", "spec").content["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nfeatures: *LA", "spec:2: .*\n.*quote it"),
        ("a:\n\tb: 1", "spaces, not tabs"),
        ('path: "C:\\Users\\x"', "write / for"),
        ("a: [1, 2\nb: 3", "spec:1: "),
        ("a: !!python/object/apply:len [[]]", "no use for the tag"),
        ("# nothing", "is empty"),
        ("a: &loop [*loop]", "32 levels"),
        ("[" * 5000, "32 levels"),
        ("k0: &k0 [x]\n" + "".join(f"k{i + 1}: &k{i + 1} [{f'*k{i},' * 9}]\n" for i in range(12)), "200,000 values"),
    ],
    ids=range(9),
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "spec")


WORDS = st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=8).filter(lambda word: word != "<<")
SCALARS = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e30, 1e30) | WORDS


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=12))
def test_json_reads_as_itself(value):
    assert parse_yaml(json.dumps([value], ensure_ascii=False), "spec").content == [value]


@given(st.text("ab1:- \n\t[]{},&*!'\"#?|\0", max_size=30))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        assert parse_yaml(text, "spec").line_of(()) == 1


def test_no_break_spaces_from_a_web_page_are_spaces():
    text = "data:\n\xa0\xa0outcome:\xa0Pb\xa0level\nmethods:\n\xa0\xa0-\xa0use:\xa0wqs\n"
    assert parse_yaml(text, "spec.yaml").content == {"data": {"outcome": "Pb\xa0level"}, "methods": [{"use": "wqs"}]}
