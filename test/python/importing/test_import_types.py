"""Element types other than float32: at ports, in Cast, and as codes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import qkit
from support.checks import assert_same, run, run_everywhere, run_onnxruntime, sqnr
from support.graphs import Graph, floats, integers, single_op

INTEGERS = [f"{sign}int{bits}" for bits in (2, 4, 8, 16, 32, 64) for sign in ("", "u")]
SMALL_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = ["float32", "float16", "bfloat16", "float4_e2m1fn", *SMALL_FLOATS]


def element(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast_to_all(x, dtypes, is_constant=False, **attributes):
    graph = Graph(25)
    source = graph.constant(x) if is_constant else graph.input("x", x.shape, x.dtype)
    casts = [graph.op("Cast", source, to=element(dtype), **attributes) for dtype in dtypes]
    return run(graph.model(*casts), {} if is_constant else {"x": x}, "reference")


def assert_equal(actual, expected):
    assert actual.dtype == expected.dtype
    wide = np.uint64 if expected.dtype.name in INTEGERS else np.float64
    np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide), expected.dtype.name)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("source", INTEGERS)
def test_integers_keep_their_low_bits(rng, source, is_constant):
    x = np.concatenate([integers(rng, np.int64, 40), [0, 1, -1]]).astype(source)
    exact = x.astype(np.uint64 if source.startswith("u") else np.int64)
    targets = [*INTEGERS, "bool", "float32"]
    for y, target in zip(cast_to_all(x, targets, is_constant), targets, strict=True):
        assert_equal(y, exact.astype(target))


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("source", [*FLOATS, "float64", "bool"])
def test_floats_are_rounded(rng, source, is_constant):
    x = np.concatenate([floats(rng, 60) * 3, [0]]).astype(source)
    for y, target in zip(cast_to_all(x, FLOATS, is_constant), FLOATS, strict=True):
        assert_equal(y, x.astype(np.float32).astype(target))


def test_floats_are_truncated():
    x = np.float32([0, 0.9, 1.5, 100.7, 127])
    for y in cast_to_all(x, INTEGERS[4:]):
        assert y.tolist() == [0, 0, 1, 100, 127]
    large = np.float32([2**63, 2**64 - 2**40])
    assert cast_to_all(large, ["uint64"])[0].tolist() == [2**63, 2**64 - 2**40]


@pytest.mark.parametrize("is_constant", [False, True])
def test_saturation(is_constant):
    x = np.float32([1e6, -np.inf, np.nan])
    for y in cast_to_all(x, SMALL_FLOATS, is_constant):
        largest = float(ml_dtypes.finfo(y.dtype).max)
        np.testing.assert_array_equal(y.astype(np.float32), [largest, -largest, np.nan])
    for y in cast_to_all(x, SMALL_FLOATS, is_constant, saturate=0):
        assert_equal(y, x.astype(y.dtype))


@pytest.mark.parametrize(("source", "target"), [("float64", "int64"), ("int32", "float64")])
def test_a_cast_that_float32_would_spoil_is_refused(source, target):
    with pytest.raises(qkit.Error, match=f"Cast with a conversion from {source} to {target}"):
        cast_to_all(np.ones(2, source), [target])


def test_float64_passes_only_unchanged():
    x = np.float64([[0.1, 0.2]])
    assert_same(run(single_op("Identity", x), {"x": x}, "reference")[0], x)
    with pytest.raises(qkit.Error, match="Transpose with float64 data"):
        qkit.load(single_op("Transpose", x))


def test_a_cast_to_float16_and_back_rounds(rng):
    x = floats(rng, 50) * 1e3
    graph = Graph()
    half = graph.op("Cast", graph.input("x", x.shape), to=TensorProto.FLOAT16)
    [y] = run_everywhere(graph.model(graph.op("Cast", half, to=TensorProto.FLOAT)), {"x": x})
    assert_same(y, np.float32(np.float16(x)))


def masked_network(rng, dtype):
    """The weights are the same for any type."""
    graph = Graph()

    def weights(*shape):
        return np.float16(floats(rng, *shape) / 3).astype(dtype)

    x, mask = graph.input("x", ["N", 3, 6, 6], dtype), graph.input("mask", ["N", 8], bool)
    x = graph.op("Relu", graph.op("Conv", x, weights(8, 3, 3, 3), weights(8)))
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    x = graph.op("Where", mask, graph.op("Sub", x, weights(8)), np.zeros((), dtype))
    graph.op("Gemm", x, weights(8, 5), weights(5), output="y")
    return graph.model("y", graph.op("Greater", "y", np.zeros((), dtype), output="is_positive"))


@pytest.fixture
def feeds(rng):
    return {"x": np.float16(floats(rng, 16, 3, 6, 6)), "mask": floats(rng, 16, 8) > -1}


def test_a_float16_network_is_computed_in_float32(feeds):
    half, single = (masked_network(np.random.default_rng(1), t) for t in (np.float16, np.float32))
    y, is_positive = run_everywhere(half, feeds)
    expected, signs = run_onnxruntime(single, feeds | {"x": np.float32(feeds["x"])})
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected, rtol=2**-11, atol=1e-5)
    assert_same(is_positive, signs)


def test_ports_have_their_stated_types(rng, feeds, tmp_path):
    qkit.load(masked_network(rng, np.float16)).save(tmp_path / "model.qkit")
    model = qkit.load(tmp_path / "model.qkit")
    session = qkit.Session(model, "reference")
    for ports in (session.get_inputs(), session.get_outputs()):
        assert [port.type for port in ports] == ["tensor(float16)", "tensor(bool)"]
    assert "'mask': bool[N, 8]" in repr(model)
    with pytest.raises(qkit.Error, match="input 'mask' takes bool, but got uint8"):
        session.run(None, feeds | {"mask": np.uint8(feeds["mask"])})
    with pytest.raises(qkit.Error, match="input 'mask' takes bool, but the data is uint8"):
        qkit.calibrate(model, feeds | {"mask": np.uint8(feeds["mask"])})
    assert_same(
        qkit.trace(model, feeds, target="reference")["is_positive"] > 0, session.run(None, feeds)[1]
    )


def test_quantizing_with_float16_and_bool_ports(rng, feeds):
    model = qkit.load(masked_network(rng, np.float16))
    small = qkit.quantize(model, feeds | {"x": np.float32(feeds["x"])})
    assert small.int8_share > 0.9
    measured = sqnr(run(small, feeds)[0], np.float64(run(model, feeds)[0]))
    assert measured > 25
    assert qkit.compare(model, small, feeds).outputs["y"].sqnr == pytest.approx(measured, abs=0.5)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int4", "uint2", "float8_e4m3fn"])
@pytest.mark.parametrize(("shape", "block"), [((), 0), ((7,), 0), ((3, 3, 4), 3)])
@pytest.mark.parametrize("is_fed", [False, True])
def test_scales_for_channels_and_blocks(rng, dtype, shape, block, is_fed):
    graph, feeds = Graph(25), {"x": floats(rng, 3, 7, 4)}
    scale = np.asarray(rng.uniform(0.1, 0.5, shape), np.float32)
    zero_point = np.asarray(rng.integers(0, 3, shape) * ("int" in dtype)).astype(dtype)
    if is_fed:
        feeds |= {"scale": scale, "zero": zero_point}
        scale, zero_point = graph.input("scale", shape), graph.input("zero", shape, dtype)
    x = graph.input("x", ["N", 7, 4] if not block else [3, 7, 4])
    codes = graph.op("QuantizeLinear", x, scale, zero_point, block_size=block)
    values = graph.op("DequantizeLinear", codes, scale, zero_point, block_size=block)
    model = graph.model(codes, values)
    expected = ReferenceEvaluator(model).run(None, feeds)
    for actual, wanted in zip(run(model, feeds, "reference"), expected, strict=True):
        assert_equal(actual, wanted)


def test_scales_of_the_wrong_shape():
    x = np.ones((2, 6), np.float32)
    with pytest.raises(qkit.Error, match=r"must be \[2, 2\], but are \[2, 3\]"):
        qkit.load(single_op("QuantizeLinear", x, x[:, :3], opset=21, block_size=4))


def test_int4_weights_and_float16_scales_run_as_integers(rng):
    x, weights = np.float16(floats(rng, 4, 8)), rng.integers(-8, 8, (8, 5)).astype("int4")
    step, zero, scales = np.float16(1 / 32), np.uint8(128), np.float16(rng.uniform(0.1, 0.2, 5))
    graph = Graph(21)
    rows = graph.op("QuantizeLinear", graph.input("x", x.shape, x.dtype), step, zero)
    rows = graph.op("DequantizeLinear", rows, step, zero)
    model = qkit.load(
        graph.model(graph.op("MatMul", rows, graph.op("DequantizeLinear", weights, scales)))
    )
    assert model.int8_share == 1
    [y] = run(model, {"x": x}, "reference")
    expected = np.rint(np.float64(x) * 32).clip(-128, 127) / 32 @ (np.float64(weights) * scales)
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected, rtol=2**-10)
