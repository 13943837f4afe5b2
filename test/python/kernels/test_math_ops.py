"""Sub, div, math, integer, compare, select and cast."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from support import oracle
from support.graphs import floats, integers
from support.layer_texts import plain
from support.op_cases import BATCH, FLOAT_CORNERS

f32 = np.float32
EXACT = {"abs": np.abs, "floor": np.floor, "round": np.rint, "sqrt": np.sqrt}
APPROXIMATE = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": np.vectorize(math.erf)}
NARROW_FLOATS = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
INTEGERS += [
    np.dtype(getattr(ml_dtypes, f"{sign}int{bits}")) for sign in ("", "u") for bits in (2, 4)
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of corners.


def rows(*arrays):
    """Joins values into a batch, which repeats the first few to fill its rows."""
    values = np.concatenate([np.ravel(array) for array in arrays])
    return np.resize(values, (BATCH, -(-len(values) // BATCH)))


def with_neighbours(values):
    values = f32(values)
    return np.stack([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])


def any_floats(rng, count):
    return integers(rng, np.uint32, count).view(f32)


def pairs(values):
    return map(rows, np.meshgrid(values, values))


def poly(x, *coefficients):
    result = f32(coefficients[0])
    for coefficient in coefficients[1:]:
        result = oracle.fma(result, x, f32(coefficient))
    return result


def stated_exp(x):
    half = oracle.exp(np.minimum(x, f32(176)) * f32(0.5))
    return np.where(x > 88, half * half, oracle.exp(x))


def stated_log(x):
    m, n = np.frexp(x)
    is_low = m < f32(0.707106769)
    m, n = np.where(is_low, 2 * m, m), (n - is_low).astype(f32)
    s = (m - 1) / (m + 1)
    series = oracle.fma(n, f32(0.693147182), s * poly(s * s, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2))
    return np.where((x > 0) & (x < np.inf), series, np.log(x))


def stated_tanh(x):
    e = oracle.exp(np.abs(x) * -2)
    series = x * poly(x * x, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1)
    return np.where(np.abs(x) < 0.25, series, np.copysign((1 - e) / (1 + e), x))


def stated_erf(x):
    c = x.clip(-4, 4)
    p = 1.98678003e-6, 2.8456733e-4, 3.88338813e-3, 0.0531018786, 0.193546027, 1.12837911
    q = 3.74202282e-5, 1.18558272e-3, 0.0152073372, 0.115350403, 0.504858255, 1
    return (c * poly(c * c, *p) / poly(c * c, *q)).clip(-1, 1)


STATED = {"exp": stated_exp, "log": stated_log, "tanh": stated_tanh, "erf": stated_erf}


def test_functions(cases, rng):
    seams = with_neighbours(
        [0.25, 0.5, 1.5, 2.5, 4, 87, 88, 88.72283, 176, 2**23, 0.5**0.5, 2**0.5]
    )
    spread = floats(rng, 3, 2000) * f32([[0.3], [2], [40]])
    array = rows(FLOAT_CORNERS, seams, -seams, spread, any_floats(rng, 2000))
    x = cases.given(array)
    for name, function in (STATED | EXACT).items():
        cases.expect(cases.math(name, x), function(array))
    outputs = cases.check()

    for actual, (name, function) in zip(outputs, APPROXIMATE.items(), strict=False):
        true = function(array.astype(np.float64))
        fits = np.isfinite(true.astype(f32))
        error = np.abs(actual - true)[fits] / np.maximum(1, np.abs(true[fits]))
        assert error.max() <= 4e-7, f"{name} at {array[fits][error.argmax()]}"
        np.testing.assert_array_equal(actual[~fits], true[~fits].astype(f32), name)


def arctangent_of_inverse(n, terms=100):
    return sum(Fraction((-1) ** i, (2 * i + 1) * n ** (2 * i + 1)) for i in range(terms))


def stated_sine_and_cosine(x):
    two_pi = 32 * arctangent_of_inverse(5) - 8 * arctangent_of_inverse(239)
    turns = {n: math.floor(2 ** (n + 64) / two_pi) for n in range(-23, 105)}
    k, r = np.zeros(x.shape, int), np.where(np.isfinite(x), np.abs(x), np.nan)
    for at in zip(*np.nonzero(r >= 1), strict=True):
        mantissa, exponent = math.frexp(r[at])
        t = int(mantissa * 2**24) * turns[exponent - 24]
        quarters = (t + 2**61) // 2**62
        k[at], r[at] = quarters % 4, f32(t // 2**30 - quarters * 2**32) * f32(1.57079637 * 2**-32)
    s = r * poly(r * r, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1)
    c = poly(r * r, -1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1)
    return np.choose(k, [s, c, -s, -c]) * np.copysign(f32(1), x), np.choose(k, [c, -s, -c, s])


def test_sine_and_cosine(cases, rng):
    seams = with_neighbours([1, *np.pi / 4 * np.arange(1, 40), *2.0 ** np.arange(128)])
    spread = floats(rng, 3, 1000) * f32([[1], [100], [1e5]])
    array = rows(FLOAT_CORNERS, seams, -seams, spread, any_floats(rng, 2000))
    x = cases.given(array)
    for name, stated in zip(("sin", "cos"), stated_sine_and_cosine(array), strict=True):
        cases.expect(cases.math(name, x), stated)
    for actual, function in zip(cases.check(), (np.sin, np.cos), strict=True):
        np.testing.assert_allclose(actual, function(array.astype(np.float64)), rtol=0, atol=2e-7)


def test_subtraction(cases, rng):
    a, b = pairs(np.concatenate([FLOAT_CORNERS, any_floats(rng, 21)]))
    cases.expect(cases.op("sub", cases.given(a), cases.given(b)), a - b)
    (x, x_values), (y, y_values) = (cases.random(f32, *shape) for shape in ((5, 19), (5, 1)))
    cases.expect(cases.op("sub", y, x, shape=x.shape), y_values - x_values)
    cases.check()


PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def test_comparisons(cases):
    whole = [0, 1, -1, 2**31 - 1, -(2**31)]
    longer = np.int64([*whole, 2**32, 2**62, 2**62 + 1])
    for values in FLOAT_CORNERS, np.int32(whole), longer, np.array([False, True]):
        a, b = pairs(values)
        x, y = cases.given(a), cases.given(b)
        for name, holds in PREDICATES.items():
            cases.expect(cases.op("compare", x, y, plain="ui1", predicate=name), holds(a, b))
    cases.check()


def test_selection(cases, rng):
    """The condition is an input, or is computed in the same kernel."""
    mask = rng.random((BATCH, 1, 37)) < 0.5
    given, (level, levels) = cases.given(mask), cases.random(f32, 5, 1)
    computed = cases.op("compare", level, cases.scalar(0), plain="ui1", predicate="lt")
    for dtype in f32, np.int64, bool, np.float16, ml_dtypes.bfloat16:
        a, b = (rng.integers(-2, 3, (BATCH, *shape)).astype(dtype) for shape in ((5, 37), (1, 1)))
        if dtype == f32:
            a[:, 0], b[0] = np.nan, -np.inf
        x, y = cases.given(a), cases.given(b)
        for condition, values in (given, mask), (computed, levels < 0):
            chosen = cases.op("select", condition, x, y, shape=x.shape, plain=x.plain)
            cases.expect(chosen, np.where(values, a, b))
    x, a = cases.random(np.int8, 5, 37)
    chosen = cases.op("select", given, x, cases.given(~a, x.codes), shape=x.shape, codes=x.codes)
    cases.expect(chosen, np.where(mask, a, ~a))
    cases.check()


def test_logic(cases, rng):
    a, b = rng.random((BATCH, 4, 70)) < 0.5, rng.random((BATCH, 4, 1)) < 0.5
    x, y = cases.given(a), cases.given(b)
    cases.expect(cases.op("integer", x, y, kind="min"), a & b)
    cases.expect(cases.op("integer", x, y, kind="max"), a | b)
    cases.check()


def test_division(cases, rng):
    a, b = pairs(np.concatenate([FLOAT_CORNERS, any_floats(rng, 21)]))
    cases.expect(cases.op("div", cases.given(a), cases.given(b)), a / b)
    (x, x_values), (y, y_values) = (cases.random(f32, *shape) for shape in ((5, 19), (5, 1)))
    cases.expect(cases.op("div", x, y), x_values / y_values)
    cases.expect(cases.op("div", y, x, shape=x.shape), y_values / x_values)
    # A product with the reciprocal would round twice.
    cases.expect(cases.op("div", x, cases.scalar(6)), x_values / f32(6))
    cases.check()


def truncated_quotient(a, b):
    return b and abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def low_bits(numbers, dtype):
    """Takes an array of Python's integers, which do not wrap."""
    limits = ml_dtypes.iinfo(dtype)
    wrapped = (numbers - int(limits.min)) % 2**limits.bits + int(limits.min)
    return wrapped.astype(np.int64 if limits.min else np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_operations(cases, rng, dtype):
    limits = np.iinfo(dtype)
    a, b = pairs(dtype([0, 1, -1, 2, 7, -7, limits.min, limits.max, *integers(rng, dtype, 3)]))
    x, y = cases.given(a), cases.given(b)
    operations = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.frompyfunc(truncated_quotient, 2, 1),
        "rem": np.frompyfunc(lambda a, b: a - truncated_quotient(a, b) * b, 2, 1),
        "mod": np.frompyfunc(lambda a, b: a % b if b else a, 2, 1),
        "min": np.minimum,
        "max": np.maximum,
        "greater": np.greater,
        "equal": np.equal,
    }
    for name, operation in operations.items():
        expected = low_bits(operation(a.astype(object), b.astype(object)).astype(object), dtype)
        cases.expect(cases.op("integer", x, y, kind=name), expected)
    column = b[:, :1]
    cases.expect(cases.op("integer", x, cases.given(column), kind="sub"), a - column)
    cases.check()


def cast(cases, x, dtype):
    return cases.unary("cast", x, plain=plain(dtype))


def every_value(dtype):
    storage = f"u{np.dtype(dtype).itemsize}"
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(storage).view(dtype)


def test_narrow_floats(cases, rng):
    """Widens each value. Narrows each value, each tie, and the neighbours of both."""
    narrowed = []
    for dtype in NARROW_FLOATS:
        narrow = rows(every_value(dtype))
        cases.expect(cast(cases, cases.given(narrow), f32), narrow.astype(f32))

        values = np.unique(np.abs(narrow.astype(np.float64)))
        values = values[np.isfinite(values)]
        steps = np.append(np.diff(values), values[-1] - values[-2])
        near = with_neighbours([values, values + steps / 2]).T
        near = near if len(near) < 1000 else near[np.r_[:300, 300:-300:37, -300:0] % len(near)]
        wide = rows(FLOAT_CORNERS, near, -near, any_floats(rng, 100))
        cases.expect(cast(cases, cases.given(wide), dtype))
        has_nan = dtype != ml_dtypes.float4_e2m1fn
        narrowed.append(np.where(np.isnan(wide) & (not has_nan), 0, wide).astype(dtype))
    for actual, expected in zip(cases.check()[1::2], narrowed, strict=True):
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(actual), is_nan, str(expected.dtype))
        assert actual[~is_nan].tobytes() == expected[~is_nan].tobytes(), expected.dtype


def test_doubles(cases, rng):
    singles = rows(FLOAT_CORNERS[~np.isnan(FLOAT_CORNERS)], floats(rng, 30))
    cases.expect(cast(cases, cases.given(singles), np.float64), singles.astype(np.float64))
    ties = 1 + np.arange(8) / 2**24
    doubles = rows(ties, ties + 2**-50, [1e39, -1e39, 7e-46, 8e-46, np.nan], rng.normal(size=30))
    cases.expect(cast(cases, cases.given(doubles), f32), doubles.astype(f32))
    cases.check()


def test_floats_to_integers(cases, rng):
    edges = with_neighbours(2.0 ** np.array([1, 3, 7, 8, 15, 16, 31, 32, 63, 64]))
    array = rows(FLOAT_CORNERS, edges, -edges, floats(rng, 40) * 5)
    limited = np.nan_to_num(array.astype(np.float64)).clip(-(2**63), 2**63 - 2**39)
    x = cases.given(array)
    for dtype in INTEGERS:
        cases.expect(
            cast(cases, x, dtype), low_bits(limited.astype(np.int64).astype(object), dtype)
        )
    cases.expect(cast(cases, x, bool), array != 0)
    cases.check()


def test_casts_of_integers(cases, rng):
    # The last would round twice by way of a double.
    special = [0, 1, -1, 256, 2**24 + 1, 2**24 + 3, 2**31, 2**32, 2**63, 2**60 + 2**36 + 1]
    numbers = rows(np.array([*special, *integers(rng, np.int64, 40).tolist()], object))
    others = itertools.cycle([np.int64, bool, np.int32, ml_dtypes.int4, np.uint16])
    for dtype, other in zip(INTEGERS, others, strict=False):
        array = low_bits(numbers, dtype)
        x, wide = cases.given(array), array.astype(np.uint64 if dtype == np.uint64 else np.int64)
        cases.expect(cast(cases, x, f32), wide.astype(f32))
        expected = wide != 0 if other is bool else low_bits(wide.astype(object), other)
        cases.expect(cast(cases, x, other), expected)
    flags = rng.random((BATCH, 21)) < 0.5
    for dtype in f32, np.int64:
        cases.expect(cast(cases, cases.given(flags), dtype), flags.astype(dtype))
    cases.check()
