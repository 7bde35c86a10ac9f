import operator
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixfw.plugin import Expression, InputError
from mixfw.plugin.expressions.syntax import MOST_CHARACTERS, MOST_DEPTH

NAN = np.nan
TABLE = {
    "x": np.array([-1, 0, 2, 7.0]),
    "gap": np.array([1, NAN, 0, NAN]),
    "Sex": np.array(["F", "M", "", "M"]),
    "Pb (µg/L)": np.array([1, 2, 3, 4], dtype=np.int8),
    "order": np.array([4, 3, 2, 1.0]),
}


def values(text, table=TABLE, rng=None):
    return Expression.parse(text, list(table), rng).values(table)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2*3 - 8/4/2", 6),
        ("-2^2", -4),
        ("2^-1", 0.5),
        ("2^3^2", 512),
        ("1e2 + .5 + 1.", 101.5),
        ("2 * -x", [2, 0, -4, -14]),
        ("100 * `Pb (µg/L)` * `Pb (µg/L)`", [100, 400, 900, 1600]),
        ("ORDER + 1", [5, 4, 3, 2]),
        ("(x > 0) + (x >= 0) + (x != 7)", [1, 2, 3, 2]),
        ("not x > 0 and x < 0 or x == 7", [1, 0, 0, 1]),
        ("min(x, 1, order) + max(x, 0)", [-1, 0, 3, 8]),
        ("log(exp(1)) + sqrt(abs(-4)) + sin(0) + cos(0) + tanh(0) + logistic(0) + logistic(-1e4)", 4.5),
        ("cut(x, 0, 5)", [0, 0, 1, 2]),
        ("x in (0, 7)", [0, 1, 0, 1]),
        ("x not in [-1]", [0, 1, 1, 1]),
        ("x == '2'", [0, 0, 1, 0]),
        ("Sex == 'M'", [0, 1, NAN, 1]),
        ('Sex in ("F", "X")', [1, 0, NAN, 0]),
        ("0*gap + gap^0 + (gap > 5) + max(gap, 1)", [2, NAN, 2, NAN]),
        ("not gap", [0, NAN, 1, NAN]),
        ("gap and x > 0", [0, 0, 0, NAN]),
        ("gap or x > 0", [1, NAN, 1, 1]),
        ("missing(gap) + 2*missing(Sex)", [0, 1, 2, 1]),
        ("coalesce(gap, x)", [1, 0, 0, 7]),
        ("coalesce(Sex, 'unknown')", ["F", "M", "unknown", "M"]),
        ("case(x < 0, 'low', x < 5, 'mid')", ["low", "mid", "mid", ""]),
        ("case(gap == 1, 10, x > 5, 20, 30)", [10, NAN, 30, 20]),
        ("case(x > 0, log(x), 0)", [0, 0, np.log(2), np.log(7)]),
        ("x > 0 and log(x) > 1", [0, 0, 0, 1]),
        ("std(gap)", [0.5**0.5, NAN, -(0.5**0.5), NAN]),
    ],
)
def test_values(text, expected):
    got = values(text)
    assert got.shape == (4,)
    assert got.tolist() == pytest.approx(np.broadcast_to(expected, 4).tolist(), nan_ok=True)


def test_quartiles_are_those_of_pandas():
    x = np.random.default_rng(0).lognormal(size=101)
    np.testing.assert_array_equal(values("quartile(x)", {"x": x}), pd.qcut(x, 4, labels=False))


def test_other_rows_get_the_tables_constants_and_no_refusal():
    expression = Expression.parse("std(x) + quartile(x) + 0*log(x + 3)", ["x"])
    got = expression.values_at({"x": np.array([2, 100, -3.0])}, TABLE)
    np.testing.assert_allclose(got, [2, 98 / TABLE["x"].std(ddof=1) + 3, NAN])


def test_random_functions_follow_their_laws():
    table, rng = {"x": np.full(40_000, 0.2)}, np.random.default_rng(0)
    assert values("normal() - normal()", table, rng).std() == pytest.approx(2**0.5, abs=0.02)
    assert values("uniform()", table, rng).var() == pytest.approx(1 / 12, abs=0.002)
    assert values("bernoulli(x)", table, rng).mean() == pytest.approx(0.2, abs=0.008)
    with pytest.raises(InputError, match=r"bernoulli\(x \+ 1\) has no finite value for 1.2"):
        values("bernoulli(x + 1)", table, rng)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends at its start"),
        ("x +", "ends after 'x \\+'"),
        ("(x", "'\\)' must stand here"),
        ("2x", "an operator such as"),
        ("x ** 2", "power with \\^"),
        ("x = 2", "Compare with =="),
        ("x & gap", "Write `and`"),
        ("Sex == 'M", "Close the quote"),
        ("0 < x < 2", "chain of comparisons"),
        ("x.mean()", "'.' is out of place"),
        ("x[0]", "out of place"),
        ("__import__('os')", "no function '__import__'"),
        ("lambda: 1", "out of place"),
        ("gaps", "no column 'gaps'. Did you mean 'gap'"),
        ("Sex == M", "Text needs quotes"),
        ("log(x, 10)", "takes one value"),
        ("max(x)", "takes 2 or more values"),
        ("normal()", "only a simulator's `derive`"),
        ("Sex + 1", "Sex is text, such as 'F'"),
        ("Sex < 'M'", "where a number is needed"),
        ("Sex == 1", "compares numbers with text"),
        ("case(x, 1, 'a')", "both text and numbers"),
        ("1e999", "too large"),
        ("log(x)", "log\\(x\\) has no finite value for -1, on row 0 and in 1 more"),
        ("tanh(1/x)", "1/x has no finite value"),
        ("coalesce(sqrt(x), 0)", "no finite value"),
        ("std(0*x)", "needs values that vary"),
        ("x" + " " * MOST_CHARACTERS, "20,000 characters"),
        *((opening * 2000 + "x", "levels deep") for opening in ("(", "-", "not ", "2^", "abs(", "x in (")),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        values(text)


def test_the_limits_can_be_reached():
    assert values("+".join(["x"] * (MOST_CHARACTERS // 2)))[0] == -MOST_CHARACTERS // 2
    deep = "x"
    for _ in range(MOST_DEPTH):
        deep = f"0 or 1 and 0 < 0 + 1 * std({deep})^1"
    assert values(deep).tolist() == [0, 0, 0, 1]


OPERATORS = {"+": (1, operator.add), "-": (1, operator.sub), "*": (2, operator.mul)}


def _joined(symbol, left, right):
    """Text with only the brackets that precedence needs, its precedence, and its value."""
    level, function = OPERATORS[symbol]
    first = left[0] if left[1] >= level else f"({left[0]})"
    second = right[0] if right[1] > level else f"({right[0]})"
    return f"{first} {symbol} {second}", level, function(left[2], right[2])


def _squared(base):
    return f"{base[0] if base[1] > 4 else f'({base[0]})'}^2", 4, base[2] ** 2


def _negated(inner):
    return f"-{inner[0] if inner[1] >= 3 else f'({inner[0]})'}", 3, -inner[2]


arithmetic = st.recursive(
    st.sampled_from([("x", 5, TABLE["x"]), ("gap", 5, TABLE["gap"]), ("3", 5, np.full(4, 3.0))]),
    lambda inner: (
        st.builds(_joined, st.sampled_from(sorted(OPERATORS)), inner, inner) | inner.map(_squared) | inner.map(_negated)
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(arithmetic)
def test_precedence_and_gaps_are_numpys(case):
    np.testing.assert_allclose(values(case[0]), case[2], rtol=1e-12)


WORDS = "x gap Sex 'M' '' 0 2.5 ( ) [ ] , + - * / ^ == < and or not in log( std( quartile( case( coalesce( cut( ` . é"


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join) | st.text(max_size=12))
def test_any_text_gives_finite_values_or_a_refusal(text):
    with suppress(InputError):
        got = values(text)
        assert got.shape == (4,)
        assert got.dtype.kind == "U" or not np.isinf(got).any()
