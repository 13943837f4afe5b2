"""Slice, take, pad, concat, resize, reduce and iota."""

import itertools
import math

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import between, codes, floats, pick
from support.op_cases import BATCH, CODE_TYPES, FLOAT_CORNERS

DATA_TYPES = (np.float32, *CODE_TYPES, np.int32, np.int64)
NUMPY_BORDERS = {"zero": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap"}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: math.floor(x + 0.5),
}
COORDINATES = {
    "half_pixel": lambda i, n, m, scale: (i + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda i, n, m, scale: (
        (i + 0.5) / scale - 0.5 + n / 2 * (1 - m / (scale * n))
    ),
    "pytorch_half_pixel": lambda i, n, m, scale: (i + 0.5) / scale - 0.5 if m > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, n, m, scale: (i + 0.5) / scale,
    "align_corners": lambda i, n, m, scale: i * (n - 1) / (m - 1) if m > 1 else 0,
    "asymmetric": lambda i, n, m, scale: i / scale,
}


def any_axis(cases, dtype):
    """Returns an input, its values and an axis. The last has whole vectors and a tail."""
    shape = [*between(cases.rng, 1, 6, between(cases.rng, 0, 2)), pick(cases.rng, 1, 7, 37, 70)]
    return *cases.random(dtype, *shape), pick(
        cases.rng, len(shape), between(cases.rng, 1, len(shape))
    )


def expect(cases, op, x, expected, **attributes):
    cases.expect(cases.op(op, x, shape=expected.shape[1:], **attributes), expected)


def padded(array, x, axis, pads, border):
    widths = [pads if each == axis else (0, 0) for each in range(array.ndim)]
    fill = {"constant_values": x.codes.zero_point} if border == "zero" and x.codes else {}
    return np.pad(array, widths, NUMPY_BORDERS[border], **fill)


def test_slices(cases):
    x, array = cases.random(np.uint8, 75)
    huge = 2**63 - 1
    bounds = [(3, -2, 1), (0, huge, 2), (1, 75, 2), (-1, -huge - 1, -1), (huge, 0, -3)]
    bounds += [(-huge - 1, 5, huge), (70, -99, -huge - 1)]
    for start, end, step in bounds:
        expect(cases, "slice", x, array[:, start:end:step], axis=1, start=start, end=end, step=step)
    for dtype in DATA_TYPES:
        x, array, axis = any_axis(cases, dtype)
        size, step = array.shape[axis], pick(cases.rng, 1, 1, 2, -1)
        start, end = size // 3, size if step > 0 else -size - 1
        expected = array.take(np.arange(size)[start:end:step], axis)
        expect(cases, "slice", x, expected, axis=axis, start=start, end=end, step=step)
    cases.check()


def test_takes_and_concats(cases):
    for dtype in DATA_TYPES:
        x, array, axis = any_axis(cases, dtype)
        indices = between(cases.rng, 0, array.shape[axis] - 1, between(cases.rng, 1, 40))
        expect(cases, "take", x, array.take(indices, axis), axis=axis, indices=indices)
        if dtype in (np.int32, np.int64):
            cases.expect(cases.concat(x, x, axis=axis), np.concatenate([array, array], axis))
    for channels in 12, 48, 116:  # Those of a ShuffleNet.
        x, array = cases.random(np.uint8, 5, channels)
        indices = np.arange(channels).reshape(2, -1).T.ravel().tolist()
        expect(cases, "take", x, array[..., indices], axis=2, indices=indices)
    cases.check()


def test_pads(cases):
    for dtype, border in zip(DATA_TYPES * 2, sorted([*NUMPY_BORDERS] * 3), strict=True):
        x, array, axis = any_axis(cases, dtype)
        pads = between(cases.rng, 0, 9, 2)  # Often more than the axis has.
        expected = padded(array, x, axis, pads, border)
        expect(cases, "pad", x, expected, axis=axis, pads=pads, border=border)
    for dtype, axis in zip(CODE_TYPES, (1, 2, 2), strict=True):
        x, array = cases.random(dtype, 3, 35)
        expect(cases, "pad", x, padded(array, x, axis, [2, 1], "zero"), axis=axis, pads=[2, 1])
    cases.check()


def resampling(n, m, scale, filter, coordinates, antialias=False, exclude_outside=False, a=-0.75):
    """Returns the weight of each index of the input in each of the result."""
    matrix, stretch = np.zeros((m, n)), min(scale, 1) if antialias else 1
    for i, row in enumerate(matrix):
        x = float(COORDINATES[coordinates](*np.float32([i, n, m, scale])))
        if filter in ROUNDINGS:
            row[np.clip(ROUNDINGS[filter](x), 0, n - 1)] = 1
            continue
        for tap in range(n) if exclude_outside else range(-3 * n, 4 * n):
            d = float(abs(tap - x) * stretch)
            if filter == "linear":
                weight = max(1 - d, 0)
            elif d <= 1:
                weight = ((a + 2) * d - (a + 3)) * d * d + 1
            else:
                weight = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a if d < 2 else 0
            row[min(max(tap, 0), n - 1)] += weight
        if antialias or exclude_outside:
            row /= row.sum()
    return matrix


def expect_resized(cases, x, array, axis, length, y_codes=None, **options):
    """`length` holds a size or a scale."""
    n = array.shape[axis]
    m = length.get("size") or math.floor(n * length["scale"])
    matrix = resampling(n, m, np.float32(length.get("scale", m / n)), **options)
    values = oracle.dequantize(array, x.codes) if x.codes else array
    expected = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T, -1, axis)
    tolerance = 1e-5 * np.abs(values).max()
    if y_codes:
        limits = np.iinfo(y_codes.dtype)
        expected = (expected / y_codes.scale + y_codes.zero_point).clip(limits.min, limits.max)
        tolerance = 0.5 + tolerance / y_codes.scale
    if "a" in options:
        options["cubic_coefficient"] = options.pop("a")
    y = cases.op(
        "resize", x, shape=expected.shape[1:], codes=y_codes, axis=axis, **length, **options
    )
    cases.expect(y, expected, tolerance)


def test_where_a_resize_samples(cases):
    x, array = cases.random(np.float32, 5)
    lengths = [{"scale": 2.0}, {"scale": 0.5}, {"scale": 1.25}, {"size": 1}, {"size": 20}]
    filters = [*ROUNDINGS, "linear", "cubic"]
    for length, filter, coordinates in itertools.product(lengths, filters, COORDINATES):
        expect_resized(cases, x, array, 1, length, filter=filter, coordinates=coordinates)
    cases.check(targets=())


def test_resizes(cases):
    options = [
        {"filter": "floor"},
        {"filter": "linear"},
        {"filter": "linear", "antialias": True},
        {"filter": "cubic", "a": -0.5, "exclude_outside": True},
        {"filter": "cubic", "antialias": True},
    ]
    lengths = [{"scale": 2.0}, {"size": 11}, {"scale": 0.375}]
    for index, (dtype, axis) in enumerate(itertools.product((np.float32, *CODE_TYPES), (1, 2, 3))):
        x, array = cases.random(dtype, 8, 6, 35)
        y_codes = x.codes and pick(cases.rng, None, x.codes, codes(1.3 * x.codes.scale, 99))
        coordinates = pick(cases.rng, "half_pixel", "asymmetric")
        length = pick(cases.rng, *lengths)
        expect_resized(
            cases, x, array, axis, length, y_codes, coordinates=coordinates, **options[index % 5]
        )
    cases.check()


def expect_reduced(cases, x, array, axis):
    is_float = array.dtype == np.float32
    with np.errstate(all="ignore"):
        total = oracle.tree(np.add, array, axis)
        results = {"sum": total, "product": oracle.tree(np.multiply, array, axis)}
        if is_float:
            results["mean"] = total / np.float32(array.shape[axis])
    largest = array.max(axis, keepdims=True)
    has_plus_zero = ((array == 0) & ~np.signbit(array)).any(axis, keepdims=True)
    results["max"] = (
        np.where(largest == 0, np.where(has_plus_zero, 0, -0.0), largest) if is_float else largest
    )
    for combiner, expected in results.items():
        expect(cases, "reduce", x, expected.astype(array.dtype), axis=axis, combiner=combiner)
    first, from_end = (a.argmax(axis, keepdims=True) for a in (array, np.flip(array, axis)))
    for combiner, expected in ("argmax", first), ("last_argmax", array.shape[axis] - 1 - from_end):
        expect(cases, "reduce", x, expected, axis=axis, combiner=combiner, plain="i64")


def test_reductions_of_floats(cases, rng):
    for shape, axis in ((2, 77), 2), ((35, 19), 1):
        array = floats(rng, BATCH, *shape) * 2
        expect_reduced(cases, cases.given(array), array, axis)
    corners = rng.choice(FLOAT_CORNERS, (BATCH, 60, 3))
    corners[0, :8] = list(itertools.product([0, -0.0], repeat=3))
    expect_reduced(cases, cases.given(corners), corners, 2)
    cases.check()


def test_reductions_of_integers(cases, rng):
    x, array = cases.random(np.int64, 2, 45)
    expect_reduced(cases, x, array, 2)
    ties = rng.integers(-3, 0, (BATCH, 40, 5))
    expect_reduced(cases, cases.given(ties), ties, 1)
    cases.check()


def test_moves_between_padded_convolutions(cases):
    """Each op reads a tensor with a halo, and writes one."""
    x = cases.conv(cases.input(6, 7, 5), 20, (3, 3))
    cases.expect(cases.depthwise(x))
    moved = [
        cases.op("slice", x, shape=(6, 7, 10), axis=3, start=1, end=20, step=2),
        cases.op("slice", x, shape=(6, 7, 9), axis=3, start=11, end=20),
        cases.op("slice", x, shape=(3, 7, 20), axis=1, start=-1, end=0, step=-2),
        cases.op("take", x, shape=(6, 7, 4), axis=3, indices=[19, 0, 0, 7]),
        cases.op("pad", x, shape=(6, 10, 20), axis=2, pads=[2, 1], border="reflect"),
        cases.op("pad", x, shape=(6, 7, 23), axis=3, pads=[1, 2]),
        cases.op("resize", x, shape=(12, 7, 20), axis=1, scale=2.0, filter="floor"),
        cases.op("resize", x, shape=(6, 11, 20), axis=2, size=11, filter="linear"),
    ]
    for y in moved:
        cases.expect(cases.depthwise(cases.relu(y) if y.shape[0] == 6 else y))
    cases.check()


@pytest.mark.parametrize(("batch", "length"), [(2, 3), (5, 9)])
def test_symbolic_sizes(rng, load_mlir, batch, length):
    any_size = "tensor<?x?xf32>"
    model = load_mlir(f"""
        func.func @main(%x: {any_size} {{qkit.name = "x"}})
            -> (tensor<?xi64>, tensor<?xi64>, {any_size}, {any_size}, {any_size}) {{
          %height = qkit.dim %x, 0 : {any_size}
          %width = qkit.dim %x, 1 : {any_size}
          %rows = qkit.iota %height : tensor<?xi64>
          %columns = qkit.iota %width : tensor<?xi64>
          %rest = qkit.slice %x {{axis = 0, start = 1, end = 99}} : ({any_size}) -> {any_size}
          %wide = qkit.pad %x {{axis = 1, pads = array<i64: 1, 2>}} : ({any_size}) -> {any_size}
          %square = qkit.resize %x to %height {{axis = 1, filter = #qkit.filter<floor>,
              coordinates = #qkit.coordinates<asymmetric>}}
              : ({any_size}) -> {any_size}
          return %rows, %columns, %rest, %wide, %square
              : tensor<?xi64>, tensor<?xi64>, {any_size}, {any_size}, {any_size}
        }}""")
    x, rows = floats(rng, batch, length), np.arange(batch)
    expected = rows, np.arange(length), x[1:], np.pad(x, [(0, 0), (1, 2)])
    expected += (x[:, rows * length // batch],)
    for actual, wanted in zip(run_everywhere(model, {"x": x}), expected, strict=True):
        assert_same(actual, wanted)
