"""Looking at a model's steps."""

import numpy as np
import pytest

import qkit
from support.checks import PLAIN, assert_close, assert_same, run, run_onnxruntime, sqnr
from support.graphs import classifier, floats


@pytest.fixture(scope="module")
def proto():
    return classifier(np.random.default_rng(1))


@pytest.fixture(scope="module")
def feeds():
    return {"x": floats(np.random.default_rng(2), 16, 3, 8, 8)}


@pytest.fixture(scope="module")
def quantized(proto, feeds):
    return qkit.quantize(proto, feeds)


@pytest.fixture(scope="module")
def expected(proto, feeds):
    """ONNX Runtime's hidden tensors, with their channels last."""
    names = ["c1", "r1", "c2", "r2"]
    exposed = type(proto)()
    exposed.CopyFrom(proto)
    for name in names:
        exposed.graph.output.add(name=name)
    images = run_onnxruntime(exposed, feeds)[1:]
    return {name: image.transpose(0, 2, 3, 1) for name, image in zip(names, images, strict=True)}


def test_a_float_model_gives_its_tensors_in_order(proto, feeds, expected):
    tensors = qkit.trace(proto, feeds)
    assert [name for name in tensors if name in expected] == list(expected)
    assert list(tensors)[-1] == "logits"
    for name, values in expected.items():
        assert_close(tensors[name], values)


def test_dequantized_tensors_are_close_to_the_float_ones(quantized, feeds, expected):
    tensors = qkit.trace(quantized, feeds)
    assert {array.dtype.name for array in tensors.values()} == {"float32"}
    for name in ("r1", "r2"):
        assert sqnr(tensors[name], expected[name]) > 25


def test_codes_come_as_integers(proto, feeds, expected):
    model = qkit.quantize(proto, feeds, **PLAIN)
    codes = qkit.trace(model, feeds, dequantize=False)["r1"]
    assert codes.dtype == np.uint8
    step = expected["r1"].max() / 255
    np.testing.assert_allclose(codes * step, qkit.trace(model, feeds)["r1"], rtol=1e-4)


@pytest.mark.parametrize("dequantize", [True, False])
def test_looking_changes_no_result(proto, quantized, feeds, dequantize):
    [before] = run(quantized, feeds)
    qkit.compare(proto, quantized, feeds)
    reference = qkit.trace(quantized, feeds, dequantize=dequantize, target="reference")
    for target in ("generic", "cpu", "cuda"):
        for name, array in qkit.trace(
            quantized, feeds, dequantize=dequantize, target=target
        ).items():
            assert_same(array, reference[name], name)
    assert_same(reference["logits"], before)
    assert_same(run(quantized, feeds)[0], before)


@pytest.mark.parametrize(
    ("until", "last"), [("conv2", "c2"), ("r1", "r1"), (-1, "logits"), ("linear", "logits")]
)
def test_until_is_inclusive(proto, feeds, until, last):
    whole, part = qkit.trace(proto, feeds), qkit.trace(proto, feeds, until=until)
    assert list(part) == list(whole)[: list(whole).index(last) + 1]
    assert_same(part[last], whole[last])


def test_until_counts_steps_from_zero(proto, feeds):
    assert list(qkit.trace(proto, feeds, until=0)) == list(qkit.trace(proto, feeds))[:1]


def test_one_step_quantized_alone_leaves_those_before_it(proto, feeds):
    model = qkit.quantize(proto, feeds, include="linear", **PLAIN)
    tensors, floating = qkit.trace(model, feeds), qkit.trace(proto, feeds)
    assert_same(tensors["r1"], floating["r1"])
    assert 25 < sqnr(tensors["logits"], floating["logits"]) < 80


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": "conv9"}, "no step has the node or tensor name 'conv9'"),
        ({"until": "\ud800"}, "no step has"),
        ({"until": 99}, r"there is no step 99: the model has \d+ steps"),
        ({"until": -(10**5000)}, "there is no step"),
        ({"until": 1.0}, "until must be"),
        ({"until": True}, "until must be"),
        ({"dequantize": "no"}, "dequantize must be True or False"),
        ({"target": "abacus"}, "abacus"),
    ],
)
def test_wrong_arguments(proto, feeds, options, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.trace(proto, feeds, **options)
