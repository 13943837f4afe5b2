"""The ONNX forms of ops along an axis, on plain numbers and on tables, against the interpreter."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import qkit
from support.checks import assert_close, assert_same, run, run_onnxruntime
from support.exports import count_ops, export, run_optimized
from support.graphs import Graph, codes, floats, integers
from support.layer_texts import plain
from support.network_texts import pair_safe_weights
from support.op_cases import BATCH


def assert_exported_alike(cases, folder, steps=0):
    """Codes may differ by `steps`. Returns the ops that ONNX Runtime ran."""
    expected = cases.check(targets=())
    outputs, kernels = run_optimized(export(qkit.load(cases.path), folder), cases.fed)
    for actual, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype == np.float32:
            assert_close(actual, wanted)
        else:
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=steps, strict=True)
    return kernels


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8, np.int64])
def test_selections(cases, tmp_path, dtype):
    x = cases.transpose(cases.random(dtype, 3, 4, 5)[0], 0, 3, 1, 2)
    cases.expect(cases.op("slice", x, shape=(2, 3, 4), axis=1, start=-2, end=-(2**63), step=-2))
    cases.expect(cases.op("slice", x, shape=(5, 3, 3), axis=3, start=1, end=99))
    cases.expect(cases.op("take", x, shape=(5, 4, 4), axis=2, indices=[2, 0, 0, 1]))
    cases.expect(cases.concat(x, x, axis=2))
    for border in "zero", "edge", "reflect", "wrap":
        for pads in [2, 1], [0, 7]:
            cases.expect(
                cases.op("pad", x, shape=(5, 3 + sum(pads), 4), axis=2, pads=pads, border=border)
            )
    assert_exported_alike(cases, tmp_path)


@pytest.mark.parametrize("shape", [(6,), (6, 5), (6, 4, 3)])
def test_resizes(cases, tmp_path, shape):
    samplings = [
        {"filter": "ceil", "coordinates": "asymmetric"},
        {"filter": "linear"},
        {"filter": "linear", "coordinates": "half_pixel_symmetric", "antialias": True},
        {"filter": "cubic", "cubic_coefficient": -0.5, "exclude_outside": True},
    ]
    for dtype, sampling in zip((np.float32, np.uint8) * 2, samplings, strict=True):
        x = cases.input(*shape, dtype=dtype)
        for size, length in (4, {"scale": 0.75}), (9, {"size": 9}):
            cases.expect(
                cases.op("resize", x, shape=(size, *shape[1:]), axis=1, **length, **sampling)
            )
    assert_exported_alike(cases, tmp_path, steps=1)


def test_reductions_and_arithmetic(cases, rng, tmp_path):
    x = cases.transpose(
        cases.given(rng.uniform(0.5, 3, (BATCH, 4, 5)).round(1).astype("f4")), 0, 2, 1
    )
    for combiner in "sum", "mean", "product", "max", "argmax", "last_argmax":
        element = "i64" if "arg" in combiner else "f32"
        cases.expect(cases.op("reduce", x, shape=(1, 4), plain=element, axis=1, combiner=combiner))
    for function in "abs", "erf", "exp", "floor", "log", "round", "sqrt", "tanh", "sin", "cos":
        cases.expect(cases.op("div", cases.math(function, x), x))
    a, b = (cases.given(rng.choice([-7, -2, 2, 9], (BATCH, *shape))) for shape in ((3, 9), (1, 9)))
    for operation in "add", "sub", "mul", "div", "rem", "mod", "min", "max", "greater", "equal":
        cases.expect(cases.op("integer", a, b, kind=operation))
    assert_exported_alike(cases, tmp_path)


def test_comparisons_and_choices(cases, rng, tmp_path):
    x, y = (cases.given(rng.integers(3, size=(BATCH, 4, 4)).astype("f4")) for _ in range(2))
    x = cases.transpose(x, 0, 2, 1)
    p, q = (cases.given(rng.random((BATCH, 4, size)) < 0.5) for size in (4, 1))
    for predicate in "eq", "ne", "lt", "le", "gt", "ge":
        cases.expect(cases.op("compare", x, y, plain="ui1", predicate=predicate))
        cases.expect(cases.op("compare", p, q, predicate=predicate))
    for kind in "min", "max":
        cases.expect(cases.op("integer", p, q, kind=kind))
    cases.expect(cases.op("select", p, q, p))
    cases.expect(cases.op("select", p, cases.op("sub", x, y), y, plain="f32"))
    assert_exported_alike(cases, tmp_path)


def test_moves_of_stored_types(cases, rng, tmp_path):
    mask = cases.given(rng.random((BATCH, 3, 4)) < 0.5)
    indices = cases.given(rng.integers(3, size=(BATCH, 3, 4)))
    for dtype in bool, np.float16, np.float64, np.int8, np.uint16:
        x = cases.given(rng.integers(3, size=(BATCH, 3, 4)).astype(dtype))
        cases.expect(cases.concat(x, x, axis=2))
        cases.expect(cases.op("pad", x, shape=(6, 4), axis=1, pads=[2, 1]))
        moved = cases.op("gather", x, indices, axis=1)
        cases.expect(cases.op("select", mask, x, moved, plain=x.plain))
    assert_exported_alike(cases, tmp_path)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_indexing(cases, rng, tmp_path, dtype):
    x = cases.transpose(cases.random(dtype, 5, 1, 4)[0], 0, 3, 1, 2)
    for shape in (1, 7, 1), (4, 2, 1), (1, 2, 3):
        indices = cases.given(rng.integers(-5, 5, (BATCH, *shape)))
        cases.expect(cases.op("gather", x, indices, shape=(4, *shape[1:]), axis=2))
    rows, values = cases.random(dtype, 6)
    operands = rows, cases.given(np.int32([2, -3, 2])), cases.given(values[::-1], rows.codes)
    cases.expect(cases.op("scatter", *operands))
    if dtype != np.uint8:
        for reduction in "add", "mul", "min", "max":
            cases.expect(cases.op("scatter", *operands, reduction=reduction))
        cases.expect(cases.op("cumsum", x, axis=2, exclusive=True))
        cases.expect(cases.op("cumsum", x, axis=1, reverse=True))
    assert_exported_alike(cases, tmp_path)


@pytest.mark.parametrize(
    "dtype",
    [bool, np.uint16, np.float16, np.float64]
    + [getattr(ml_dtypes, name) for name in ("bfloat16", "float8_e5m2", "int4", "float4_e2m1fn")],
)
def test_plain_ports(cases, tmp_path, dtype):
    """ONNX Runtime takes no arrays of ml_dtypes."""
    values = np.tile(np.float32([0, 1.25, 3, 7]), (BATCH, 1))
    cases.expect(cases.unary("cast", cases.given(values), plain=plain(dtype)))
    cases.expect(cases.unary("cast", cases.given(values.astype(dtype)), plain="f32"))
    expected = cases.check(targets=())
    path = export(qkit.load(cases.path), tmp_path)
    for pair in zip(ReferenceEvaluator(str(path)).run(None, cases.fed), expected, strict=True):
        assert_same(*pair)


def test_symbolic_sizes(rng, tmp_path, load_mlir):
    any_size = "tensor<?x?xf32>"
    model = load_mlir(f"""
        func.func @main(%x: {any_size} {{qkit.name = "x"}}) -> (tensor<?xi64>, {any_size}) {{
          %t = qkit.transpose %x {{permutation = array<i64: 1, 0>}} : ({any_size}) -> {any_size}
          %width = qkit.dim %t, 0 : {any_size}
          %columns = qkit.iota %width : tensor<?xi64>
          %square = qkit.resize %x to %width {{axis = 0, filter = #qkit.filter<linear>}}
              : ({any_size}) -> {any_size}
          return %columns, %square : tensor<?xi64>, {any_size}
        }}""")
    feeds = {"x": floats(rng, 3, 7)}
    columns, square = run_onnxruntime(export(model, tmp_path), feeds)
    assert_same(columns, np.arange(7))
    assert_close(square, run(model, feeds, "reference")[1])


def test_products_of_computed_matrices(cases, tmp_path):
    a, b = cases.input(2, 5, 9), cases.transpose(cases.input(1, 4, 9), 0, 1, 3, 2)
    for result in None, codes(0.1, 120):
        cases.expect(cases.op("batch_matmul", a, b, shape=(2, 5, 4), codes=result))
        a = cases.input(2, 5, 9)
    kernels = assert_exported_alike(cases, tmp_path, steps=1)
    assert kernels["QLinearMatMul"] == kernels["MatMulIntegerToFloat"] == 1


def test_plain_sums(cases, tmp_path):
    x, options = cases.input(5, 6, 4), {"as_sums": True, "weights": pair_safe_weights}
    cases.expect(cases.conv(x, 3, (3, 3), **options))
    cases.expect(cases.matmul(x, 7, **options))
    assert_exported_alike(cases, tmp_path)


@pytest.mark.parametrize("bits", [None, 8, 4, 2])
@pytest.mark.parametrize("pooling", [None, "ReduceMean"])
def test_tables(rng, tmp_path, bits, pooling):
    graph, table = Graph(), floats(rng, 500, 21)
    rows = graph.op("Gather", table, graph.input("x", ["N", 6], np.int64))
    source = graph.model(graph.op(pooling, rows, axes=[1], keepdims=0) if pooling else rows)
    model = qkit.quantize(source, embedding_bits=bits) if bits else qkit.load(source)
    feeds = {"x": integers(rng, np.int8, 4, 6).astype(np.int64)}
    path = export(model, tmp_path)
    assert_close(run_onnxruntime(path, feeds)[0], run(model, feeds, "reference")[0])
    assert count_ops(path)["Gather"] == (3 if bits else 1)
    assert (path.stat().st_size < table.nbytes / 2) == bool(bits)
