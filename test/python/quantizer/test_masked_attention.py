"""Attention as PyTorch exports it: sizes, a mask of booleans, and a guard against NaN."""

import numpy as np
import pytest

import qkit
from support.checks import run, run_everywhere, run_onnxruntime, sqnr
from support.exports import export
from support.graphs import floats
from support.layer_texts import dense

MASKINGS = {
    "replaced": "%masked = qkit.select %mask, %scores, %lowest : (!mask, !scores, !f) -> !scores",
    "added": """
        %bias = qkit.select %mask, %zero, %lowest : (!mask, !f, !f) -> tensor<?x1x?xf32>
        %masked = qkit.add %scores, %bias : (!scores, tensor<?x1x?xf32>) -> !scores""",
}
PRECISIONS = {"static": ["int8", "int16/int8"], None: ["int8"]}


def attention(rng, masking):
    def layer(result, source):
        return f"""
          %w{result} = qkit.constant {dense(floats(rng, 16, 16) / 6)}
          %{result} = qkit.matmul %{source}, %w{result}, %b
              : (!tokens, tensor<16x16xf32>, tensor<16xf32>) -> !tokens"""

    return f"""
        !f = tensor<f32>
        !tokens = tensor<?x?x16xf32>
        !scores = tensor<?x?x?xf32>
        !mask = tensor<?x1x?xui1>
        func.func @main(%x: !tokens {{qkit.name = "x"}},
                        %keep: tensor<?x?xui1> {{qkit.name = "keep"}}) -> !tokens {{
          %batch = qkit.dim %x, 0 : !tokens
          %length = qkit.dim %x, 1 : !tokens
          %b = qkit.constant dense<0.25> : tensor<16xf32>
          %zero = qkit.constant dense<0.0> : !f
          %lowest = qkit.constant dense<0xFF800000> : !f
          {layer("q", "x")} {layer("k", "x")} {layer("v", "x")}
          %kt = qkit.transpose %k {{permutation = array<i64: 0, 2, 1>}}
              : (!tokens) -> tensor<?x16x?xf32>
          %scores = qkit.batch_matmul %q, %kt : (!tokens, tensor<?x16x?xf32>) -> !scores
          %mask = qkit.reshape %keep to [%batch, 1, %length] : (tensor<?x?xui1>) -> !mask
          {MASKINGS[masking]}
          %p = qkit.softmax %masked {{axis = 2}} : (!scores) -> !scores
          %nan = qkit.compare %p, %p {{predicate = #qkit.predicate<ne>}}
              : (!scores, !scores) -> tensor<?x?x?xui1>
          %guarded = qkit.select %nan, %zero, %p : (tensor<?x?x?xui1>, !f, !scores) -> !scores
          %mixed = qkit.batch_matmul %guarded, %v : (!scores, !tokens) -> !tokens
          %same = qkit.reshape %mixed to [%batch, %length, 16] : (!tokens) -> !tokens
          {layer("y", "same")}
          return %y : !tokens
        }}"""


def feeds(rng, batch, length):
    """The first sample is wholly masked, so its softmax is NaN."""
    keep = rng.random((batch, length)) < 0.7
    keep[0] = False
    return {"x": floats(rng, batch, length, 16), "keep": keep}


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize(("scales", "precisions"), PRECISIONS.items())
def test_both_products_take_codes(rng, tmp_path, load_mlir, masking, scales, precisions):
    model = load_mlir(attention(rng, masking))
    small = qkit.quantize(model, [feeds(rng, 12, 9), feeds(rng, 12, 5)], activation_scales=scales)
    unseen = feeds(rng, 4, 7)
    (expected,), (actual,) = run(model, unseen), run_everywhere(small, unseen)
    assert sqnr(actual, expected) > 30
    assert sqnr(run_onnxruntime(export(small, tmp_path), unseen)[0], actual) > 35

    report = qkit.compare(model, small, [unseen])
    products = [
        it for it in report.layers if {"attention", "batch_matmul"} & set(it.ops.split("+"))
    ]
    assert [layer.precision for layer in products] == precisions
    assert scales or "..attention" in str(report)
    np.testing.assert_array_equal(list(qkit.trace(small, unseen).values())[-1], actual)
