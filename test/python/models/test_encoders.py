"""Transformer encoders in int8: a scale for each token, and bytes that no neighbour changes."""

from functools import cache

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import qkit
from support import gpus
from support.checks import assert_same, run, run_everywhere, run_onnxruntime, sqnr
from support.encoders import encoder, sentences
from support.exports import export
from support.graphs import Graph, between, floats
from support.plans import call, run_file

HEADS = ("states", "first", "mean")


@cache
def quantized(head, **options):
    """Returns the ONNX model, and qkit's int8 one."""
    rng = np.random.default_rng(0)
    proto = encoder(rng, head)
    return proto, qkit.quantize(proto, [sentences(rng, [12, 20, 17]) for _ in range(4)], **options)


def list_ops(model):
    return [step.op for step in model._handle.steps()]


@pytest.mark.parametrize("head", HEADS)
def test_a_sentence_has_the_same_bytes_in_any_batch(rng, head):
    proto, model = quantized(head)
    assert list_ops(model).count("attention") == 2
    sessions = [qkit.Session(model, "cpu", threads) for threads in (1, 3)]
    sessions += [qkit.Session(model, target) for target in ("generic", "reference")]
    for _ in range(8):
        lengths = between(rng, 1, 45, between(rng, 1, 5))
        batch = sentences(rng, lengths, max(lengths) + between(rng, 0, 20))
        together = [session.run(None, batch)[0] for session in sessions]
        for i, length in enumerate(lengths):
            (alone,) = sessions[0].run(None, {k: x[i : i + 1, :length] for k, x in batch.items()})
            for results in together:
                assert_same(results[i : i + 1, : alone.shape[1]], alone)
    assert sqnr(together[0], run_onnxruntime(proto, batch)[0]) > 26


@pytest.mark.parametrize("head", HEADS[1:])
def test_any_mask_gives_the_same_bytes_on_any_target(rng, tmp_path, head):
    """One has a gap, one is padded on the left, and one hides all."""
    proto, model = quantized(head)
    batch = sentences(rng, [5, 7, 7, 0])
    batch["mask"][1, 2] = batch["mask"][2, :3] = 0
    (expected,) = run(model, batch, "reference")
    model.save(path := tmp_path / "model.qkit")
    for target in ("cpu", "amx", gpus.list_targets()[0]):
        assert_same(run_file(path, batch, target)[0], expected, target)
    assert sqnr(expected[:3], run_onnxruntime(proto, batch)[0][:3]) > 26


@pytest.mark.parametrize("head", HEADS)
def test_padding_is_skipped_unless_the_model_returns_it(tmp_path, head):
    (path := tmp_path / "model.mlir").write_text(str(quantized(head)[1]))
    flags = "--qkit-to-kernels=target=avx2", "--mlir-elide-elementsattrs-if-larger=8"
    kernels = call("qkit-opt", path, *flags).split("qkit.kernel")
    first_layer = [text for text in kernels if "qkit.matmul" in text][:4]
    assert [("used_rows" in text) for text in first_layer] == [head != "states"] * 4


def test_static_scales_leave_attention_to_its_parts(rng):
    proto, model = quantized("first", activation_scales="static")
    assert {"attention", "hadamard"} & set(list_ops(model)) == set()
    batch = sentences(rng, [9] * 16)
    assert sqnr(run(model, batch)[0], run_onnxruntime(proto, batch)[0]) > 26


def test_dynamic_scales_serve_tokens_of_any_size(rng):
    graph = Graph()
    proto = graph.model(graph.op("MatMul", graph.input("x", ["B", "S", 48]), floats(rng, 48, 20)))
    model = qkit.quantize(proto, floats(rng, 8, 9, 48), activation_scales="dynamic")
    x = floats(rng, 4, 5, 48) * np.float32([1, 1e3, 1e9, 0])[:, None, None]
    (actual,), (expected,) = run_everywhere(model, {"x": x}), run_onnxruntime(proto, {"x": x})
    assert model.int8_share == 1
    assert min(map(sqnr, actual[:3], expected[:3])) > 35
    np.testing.assert_allclose(actual[3], 0, atol=0.05)


@pytest.mark.parametrize(
    ("name", "scales"), [("attention", "static"), ("attention", None), ("Softmax_17", None)]
)
def test_attention_can_stay_in_float(name, scales):
    steps = quantized("first", exclude=name, activation_scales=scales)[1]._handle.steps()
    assert next(it for it in steps if it.op in ("attention", "batch_matmul")).precision == "float"


def test_one_mask_may_hide_all_that_another_leaves(rng):
    graph = Graph()
    op, x = graph.op, graph.input("x", ["B", 6, 8])
    window = np.where(np.eye(6), 0, -np.inf).astype(np.float32)
    scores = op("Add", op("MatMul", x, op("Transpose", x, perm=[0, 2, 1])), window)
    scores = op("Add", scores, graph.input("padding", ["B", 1, 6]))
    mixed = op("MatMul", op("Softmax", scores, axis=-1), x)
    proto = graph.model(op("MatMul", mixed, floats(rng, 8, 8)))
    feeds = {"x": floats(rng, 4, 6, 8), "padding": np.zeros((4, 1, 6), np.float32)}
    model = qkit.quantize(proto, feeds)
    feeds["padding"][..., 3:] = -1e4
    assert "attention" in list_ops(model)
    assert sqnr(run(model, feeds)[0], run_onnxruntime(proto, feeds)[0]) > 30


def test_an_export_is_near_its_model(rng, tmp_path):
    _, model = quantized("mean")
    batch = sentences(rng, [4, 11, 8])
    (exported,) = run_onnxruntime(export(model, tmp_path), batch)
    assert sqnr(exported, run(model, batch)[0]) > 30


def test_a_file_from_quantize_dynamic_runs_in_integers(rng, tmp_path):
    onnx.save(encoder(rng, "first", layers=1), source := tmp_path / "float.onnx")
    quantization.quantize_dynamic(source, path := tmp_path / "dynamic.onnx")
    model, batch = qkit.load(path), sentences(rng, [4, 11, 8])
    assert {step.precision for step in model._handle.steps() if step.op == "matmul"} == {"int8"}
    assert sqnr(run(model, batch)[0], run_onnxruntime(path, batch)[0]) > 40
