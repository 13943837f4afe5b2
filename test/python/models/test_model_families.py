"""Transformers load as PyTorch exports them, and match ONNX Runtime at any batch and length."""

import os

import onnx
import pytest

import qkit
from support.checks import assert_close, assert_same, run, run_onnxruntime, sqnr
from support.exports import export

pytest.importorskip("transformers")
import torch

from support.model_families import FAMILIES, TEST_SIZES

PRETRAINED = [name for name, family in FAMILIES.items() if family.make_pretrained]


def run_beside_onnxruntime(rng, family, module, path, share=1e-4, **options):
    """Yields the model, feeds and checked outputs of each size. One session serves them all."""
    family.export(module, path, **options)
    model = qkit.load(path)
    session = qkit.Session(model)
    for sizes in TEST_SIZES:
        feeds = family.make_feeds(rng, module, *sizes)
        outputs = session.run(None, feeds)
        for actual, expected in zip(outputs, run_onnxruntime(path, feeds), strict=True):
            assert_close(actual, expected, share)
        yield model, feeds, outputs


def assert_attention_is_found(model):
    assert "softmax" not in {step.op for step in model._handle.steps()}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_tiny_random_model(rng, tmp_path, name):
    family = FAMILIES[name]
    runs = run_beside_onnxruntime(rng, family, family.tiny(), tmp_path / "model.onnx")
    for model, feeds, outputs in runs:
        assert_attention_is_found(model)
        for actual, expected in zip(outputs, run(model, feeds, "reference"), strict=True):
            assert_same(actual, expected)


def test_an_export_with_the_attention_op(rng, tmp_path):
    family, path = FAMILIES["distilbert"], tmp_path / "model.onnx"
    runs = run_beside_onnxruntime(rng, family, family.tiny(), path, opset_version=23)
    (model, *_), *others = runs
    assert len(others) + 1 == len(TEST_SIZES)
    assert_attention_is_found(model)
    assert "Attention" in {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.filterwarnings("ignore")
def test_an_export_by_torchscript(rng, tmp_path):
    """At opset 14, it writes each normalization as arithmetic."""
    family, path = FAMILIES["encoder-layer"], tmp_path / "model.onnx"
    layer = family.tiny()
    feeds, module = family.make_feeds(rng, layer, 2, 5), torch.nn.Sequential(layer).eval()
    example = (torch.from_numpy(feeds["src"]),)
    torch.onnx.export(module, example, path, input_names=["src"], opset_version=14, dynamo=False)
    model = qkit.load(path)
    ops = [step.op for step in model._handle.steps()]
    assert (ops.count("attention"), ops.count("normalize")) == (1, 2)
    assert_close(run(model, feeds)[0], run_onnxruntime(path, feeds)[0])


def test_a_decoder_is_quantized_and_exported(rng, tmp_path):
    """It has a mask, rotary embeddings, and a past, which in one call is empty."""
    family = FAMILIES["llama"]
    runs = run_beside_onnxruntime(rng, family, family.tiny(), tmp_path / "model.onnx")
    (model, *_), calls, expected = zip(*runs, strict=True)
    small = qkit.quantize(model, list(calls))
    session, path = qkit.Session(small), export(small, tmp_path)
    for feeds, (logits, *_) in zip(calls, expected, strict=True):
        assert 20 < sqnr(session.run(None, feeds)[0], logits) < 80
        assert 20 < sqnr(run_onnxruntime(path, feeds)[0], logits) < 80


@pytest.mark.skipif(
    not os.environ.get("QKIT_PRETRAINED"), reason="set QKIT_PRETRAINED=1 to download 2 GB of models"
)
@pytest.mark.parametrize("name", PRETRAINED)
def test_a_pretrained_model(rng, tmp_path, name):
    family = FAMILIES[name]
    # On padded noise, DETR magnifies the last bits of its backbone's sums a hundredfold. Even its
    # results in float64 can be further than 1e-4 from ONNX Runtime's.
    share = 5e-4 if name == "detr" else 1e-4
    runs = run_beside_onnxruntime(rng, family, family.pretrained(), tmp_path / "model.onnx", share)
    assert len(list(runs)) == len(TEST_SIZES)
