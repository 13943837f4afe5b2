"""Weights with a scale for each block, beside ONNX Runtime, and on their way back to it."""

import ml_dtypes
import numpy as np
import pytest

import qkit
from support.checks import assert_close, run, run_everywhere, run_onnxruntime, sqnr
from support.exports import count_ops, export
from support.graphs import Graph, floats, integers

MICROSOFT = {"domain": "com.microsoft"}


def matmul_n_bits(rng, inputs=96, outputs=37, bits=4, block=32, zeros=None, level=0, **changes):
    graph, blocks = Graph(21), -(-inputs // block)
    operands = {
        "codes": integers(rng, np.uint8, outputs, blocks, block * bits // 8),
        "scales": floats(rng, outputs, blocks) / 2**bits,
        "zeros": {
            None: "",
            "packed": integers(rng, np.uint8, outputs, -(-blocks * bits // 8)),
            "floats": floats(rng, outputs, blocks) + 8,
        }[zeros],
        "groups": "",
        "bias": floats(rng, outputs),
    } | changes
    x = graph.input("x", ["B", "S", inputs])
    sizes = {"K": inputs, "N": outputs, "bits": bits, "block_size": block, "accuracy_level": level}
    return graph.model(graph.op("MatMulNBits", x, *operands.values(), **sizes, **MICROSOFT))


def assert_round_trip(proto, feeds, folder):
    """Returns the ops of the exported file."""
    (expected,) = run_onnxruntime(proto, feeds)
    assert_close(run_everywhere(proto, feeds)[0], expected)
    path = export(qkit.load(proto), folder)
    assert_close(run_onnxruntime(path, feeds)[0], expected)
    return count_ops(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"inputs": 70, "block": 16, "zeros": "packed"},
        {"inputs": 200, "block": 128, "zeros": "floats"},
        {"bits": 8, "zeros": "packed"},
        {"bits": 2, "inputs": 128},
    ],
    ids=str,
)
def test_matmul_n_bits(rng, tmp_path, options):
    feeds = {"x": floats(rng, 2, 5, options.get("inputs", 96))}
    assert assert_round_trip(matmul_n_bits(rng, **options), feeds, tmp_path)["MatMulNBits"] == 1


@pytest.mark.parametrize("zeros", [None, "packed"])
def test_accuracy_level_4_multiplies_in_integers(rng, tmp_path, zeros):
    proto, feeds = matmul_n_bits(rng, zeros=zeros, level=4), {"x": floats(rng, 2, 5, 96)}
    model = qkit.load(proto)
    assert "qkit.block_matmul" in str(model)
    (expected,) = run_onnxruntime(proto, feeds)
    assert sqnr(run_everywhere(model, feeds)[0], expected) > 40
    assert_close(run_onnxruntime(export(model, tmp_path), feeds)[0], expected)


def test_weights_stay_4_bits_in_a_file(rng, tmp_path):
    qkit.load(matmul_n_bits(rng, 512, 512, block=128)).save(tmp_path / "model.qkit")
    assert (tmp_path / "model.qkit").stat().st_size < 512 * 512 * 0.6


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(rng, tmp_path, dtype, has_zeros):
    def draw(count):
        if dtype == np.uint8:
            return integers(rng, dtype, 21, count // 2)
        return (rng.integers(16, size=(21, count)) + ml_dtypes.iinfo(dtype).min).astype(dtype)

    graph = Graph(21)
    operands = [draw(64), graph.input("ids", ["B", "S"], np.int64), floats(rng, 21, 2)]
    operands += [draw(2)] if has_zeros else []
    proto = graph.model(graph.op("GatherBlockQuantized", *operands, block_size=32, **MICROSOFT))
    assert_round_trip(proto, {"ids": rng.integers(-21, 21, (2, 5))}, tmp_path)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_blocked_dequantize_linear_stays_packed(rng, tmp_path, dtype, is_transposed):
    def arrange(matrix):
        return matrix.T.copy() if is_transposed else matrix

    limits, graph = ml_dtypes.iinfo(dtype), Graph(21)
    codes, zeros = (
        rng.integers(limits.min, limits.max + 1, (rows, 19)).astype(dtype) for rows in (80, 3)
    )
    operands = map(arrange, (codes, floats(rng, 3, 19), zeros))
    weights = graph.op("DequantizeLinear", *operands, axis=int(is_transposed), block_size=32)
    y = graph.op("Gemm", graph.input("x", ["B", 80]), weights, transB=int(is_transposed))
    assert "qkit.unpack" in str(qkit.load(graph.model(y)))
    assert_round_trip(graph.model(y), {"x": floats(rng, 3, 80)}, tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": np.zeros(96, np.int32)}, "g_idx"),
        ({"scales": np.ones(5, np.float32)}, r"scales must have 37 x 3 elements, but are \[5\]"),
        ({"codes": np.zeros((37, 3, 16), np.int8)}, "weights must be uint8, but are int8"),
        ({"block": 24}, "block_size"),
        ({"bits": 3}, "bits"),
    ],
)
def test_what_is_refused(rng, changes, message):
    with pytest.raises(qkit.Error, match=message):
        run(matmul_n_bits(rng, **changes), {"x": floats(rng, 1, 1, 96)})
