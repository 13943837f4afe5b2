"""`weight_bits=4` for convolutions and encoders. Language models have a file of their own."""

import numpy as np

import qkit
from support.checks import output_sqnr, run_everywhere, run_onnxruntime, saved_bytes, sqnr
from support.encoders import encoder, sentences
from support.exports import export
from support.graphs import Graph, floats


def network(rng):
    graph = Graph()
    x = graph.input("x", ["N", 3, 8, 8])
    for name, inputs in {"first": 3, "second": 64, "third": 64}.items():
        weights = floats(rng, 64, inputs, 3, 3) / np.float32(2 * inputs**0.5)
        x = graph.op("Relu", graph.op("Conv", x, weights, name=name, pads=[1] * 4))
    return graph.model(graph.op("MatMul", graph.op("Flatten", x), floats(rng, 64 * 64, 16) / 64))


def test_convolutions(rng, tmp_path):
    proto, x = network(rng), floats(rng, 96, 3, 8, 8)
    wide, narrow = (qkit.quantize(proto, x, weight_bits=bits, promote=False) for bits in (8, 4))
    assert str(narrow).count("qkit.unpack") == 3  # Three channels would be mostly padding.
    assert len(saved_bytes(narrow, tmp_path)) < 0.62 * len(saved_bytes(wide, tmp_path))

    unseen = floats(rng, 4, 3, 8, 8)
    assert output_sqnr(narrow, proto, unseen) > 15
    (y,) = run_everywhere(narrow, {"x": unseen})
    assert sqnr(run_onnxruntime(export(narrow, tmp_path), {"x": unseen})[0], y) > 30


def test_error_feedback_beats_plain_rounding(rng):
    proto, x = network(rng), floats(rng, 128, 3, 8, 8)
    plain, refined = (
        output_sqnr(
            qkit.quantize(proto, x[:96], weight_bits=4, promote=False, error_feedback=wanted),
            proto,
            x[96:],
        )
        for wanted in (False, True)
    )
    assert refined > plain + 1


def test_layers_keep_8_bits_to_meet_a_budget(rng):
    proto, x = network(rng), floats(rng, 128, 3, 8, 8)
    model = qkit.quantize(proto, x[:96], weight_bits=4, min_sqnr=23)
    assert 0 < str(model).count("qkit.unpack") < 3
    assert output_sqnr(model, proto, x[96:]) > 22


def test_an_encoder(rng):
    proto, feeds = encoder(rng), sentences(rng, [9, 14])
    samples = [sentences(rng, [20] * 4) for _ in range(8)]
    model = qkit.quantize(proto, samples, weight_bits=4, promote=False)
    assert "qkit.unpack" in str(model)
    real = feeds["mask"] == 1
    assert sqnr(run_everywhere(model, feeds)[0][real], run_onnxruntime(proto, feeds)[0][real]) > 15


def test_a_report_does_not_take_them_for_16_bits(rng):
    proto, x = network(rng), floats(rng, 16, 3, 8, 8)
    text = str(qkit.compare(proto, qkit.quantize(proto, x, weight_bits=4, promote=False), x))
    assert "int8/int4" in text
    assert "16-bit" not in text
