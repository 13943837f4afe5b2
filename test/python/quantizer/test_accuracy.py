"""Each technique of the quantizer, on a model that is made to need it."""

import re
from itertools import chain, repeat

import numpy as np
import pytest

import qkit
from support.checks import PLAIN, output_sqnr, run, run_everywhere, run_onnxruntime, sqnr
from support.graphs import Graph, classifier, floats, single_op
from support.network_texts import schedule
from support.plans import plan

TRIMMING_CLIPS = ["average", "stddev", "gauss", "laplace", "percentile", "entropy", "mse"]


@pytest.fixture
def proto(rng):
    return classifier(rng)


@pytest.fixture
def samples(rng):
    return floats(rng, 64, 3, 8, 8)


@pytest.mark.parametrize("clip", ["auto", "minmax", *TRIMMING_CLIPS])
def test_every_clip_gives_a_usable_model(proto, samples, clip):
    assert output_sqnr(qkit.quantize(proto, samples, clip=clip), proto, samples) > 18


@pytest.mark.parametrize("clip", ["minmax", *TRIMMING_CLIPS])
def test_only_minmax_spends_codes_on_an_outlier(rng, clip):
    samples = floats(rng, 500, 32, 32)
    samples[7, 0, 0] = 30
    proto = single_op("MatMul", samples[:1], np.eye(32, dtype=np.float32))
    [y] = run(qkit.quantize(proto, samples, **PLAIN | {"clip": clip}), {"x": samples[7:8]})
    if clip == "minmax":
        assert y[0, 0, 0] == pytest.approx(30, abs=0.15)
    else:
        assert 1.5 < y[0, 0, 0] < 27


def gain_from(option, weights, samples):
    """Returns the decibels that an option adds to plain rounding, on samples it has not seen."""
    calibration, unseen = np.split(samples.astype(np.float32), 2)
    proto = single_op("MatMul", unseen, weights)
    without, with_it = (
        qkit.quantize(proto, calibration, **PLAIN | {option: is_on}) for is_on in (False, True)
    )
    assert (without.int8_share, with_it.int8_share) == (1, 1)
    return output_sqnr(with_it, proto, unseen) - output_sqnr(without, proto, unseen)


def test_bias_correction_restores_the_mean_of_weights_that_round_to_zero(rng):
    weights = np.full((64, 8), 0.002, np.float32)
    weights[0] = 1
    assert gain_from("bias_correction", weights, rng.uniform(0.9, 1.1, (128, 64))) > 15


def test_error_feedback_cancels_rounding_errors_on_correlated_inputs(rng):
    samples, weights = floats(rng, 512, 1) + floats(rng, 512, 64) / 20, floats(rng, 64, 32)
    samples[:, 0], weights[0] = 0, 40  # This makes the weights' steps coarse.
    assert gain_from("error_feedback", weights, samples) > 3


def force_pairs(conv):
    attributes = filter(None, [conv[2], f"qkit.schedule = {schedule('pairs')}"])
    return f"{conv[1]} {{{', '.join(attributes)}}} :"


@pytest.mark.parametrize("per_channel", [True, False])
def test_weights_stay_pair_safe(rng, write_mlir, per_channel):
    # Large weights of one sign are the worst case for a sum of two products in 16 bits.
    weights = rng.uniform(0.5, 1, (32, 32, 3, 3)).astype(np.float32)
    samples = np.abs(floats(rng, 8, 32, 8, 8))
    proto = single_op("Conv", samples, weights)
    text = str(qkit.quantize(proto, samples, per_channel=per_channel))
    # The scheduler refuses this for any other weights.
    forced = re.sub(r"(qkit\.conv [^{:]*)(?:\{(.*?)\} )?:", force_pairs, text)
    assert "pairs" in [kernel.algorithm for kernel in plan(write_mlir(forced), "avx2")]


@pytest.mark.parametrize("power_of_two", [False, True])
def test_more_bits_are_more_accurate_and_as_portable(proto, samples, power_of_two):
    sqnrs = {}
    for bits in [(8, 8), (16, 8), (16, 16)]:
        model = qkit.quantize(
            proto, samples, activation_bits=bits[0], weight_bits=bits[1], power_of_two=power_of_two
        )
        run_everywhere(model, {"x": samples[:5]})
        assert model.int8_share == (bits == (8, 8))
        sqnrs[bits] = output_sqnr(model, proto, samples)
    assert sqnrs[16, 16] > sqnrs[8, 8] + 20
    assert sqnrs[16, 16] > sqnrs[16, 8] > 25


@pytest.mark.parametrize("bits", [8, 16])
def test_scales_that_are_powers_of_two(proto, samples, bits):
    model = qkit.quantize(proto, samples, activation_bits=bits, power_of_two=True, equalize=False)
    values = qkit.trace(model, {"x": samples})
    scales = [
        np.ptp(values[name].astype(float)) / np.ptp(codes.astype(float))
        for name, codes in qkit.trace(model, {"x": samples}, dequantize=False).items()
        if codes.dtype.kind in "iu"
    ]
    assert len(scales) >= 2
    assert {np.frexp(scale)[0] for scale in scales} == {0.5}


def test_a_budget_that_int8_meets_promotes_nothing(proto, samples):
    assert qkit.quantize(proto, samples, min_sqnr=20).int8_share == 1


def test_min_sqnr_is_met(proto, samples):
    budget = output_sqnr(qkit.quantize(proto, samples), proto, samples) + 10
    model = qkit.quantize(proto, samples, min_sqnr=budget)
    assert model.int8_share < 1
    # The budget is held on some of the samples, and this measures all of them.
    assert output_sqnr(model, proto, samples) > budget - 2
    run_everywhere(model, {"x": samples[:3]})


def test_max_drop_is_met(proto, samples):
    [expected] = run(proto, {"x": samples})

    def metric(model):
        return 1 - np.abs(run(model, {"x": samples})[0] - expected).mean()

    max_drop = (1 - metric(qkit.quantize(proto, samples))) / 4
    model = qkit.quantize(proto, samples, metric=metric, max_drop=max_drop)
    assert metric(model) >= 1 - max_drop


def test_an_sqnr_out_of_reach_is_refused(proto, samples):
    with pytest.raises(qkit.Error, match=r"\d dB"):
        qkit.quantize(proto, samples, min_sqnr=1000)


def test_a_metric_out_of_reach_is_refused_with_the_best_figure(proto, samples):
    scores = chain([1], repeat(0.25))  # The float model is scored first.
    with pytest.raises(qkit.Error, match=r"0\.25"):
        qkit.quantize(proto, samples, metric=lambda model: next(scores), max_drop=0.1)


@pytest.mark.parametrize("score", [None, "good", np.nan])
def test_a_metric_must_return_a_number(proto, samples, score):
    with pytest.raises(qkit.Error, match="the result of metric must be a finite number"):
        qkit.quantize(proto, samples, metric=lambda model: score, max_drop=0.1)


def test_an_error_of_the_metric_is_not_disguised(proto, samples):
    with pytest.raises(ZeroDivisionError):
        qkit.quantize(proto, samples, metric=lambda model: 1 / 0, max_drop=0.1)


def perceptron(rng):
    graph = Graph()
    x = graph.input("x", ["N", 32])
    for inputs in [32, 64]:
        x = graph.op("Relu", graph.op("Gemm", x, floats(rng, inputs, 64), floats(rng, 64)))
    return graph.model(graph.op("Gemm", x, floats(rng, 64, 10)))


def test_few_samples_do_not_change_the_float_function(rng):
    proto, feeds = perceptron(rng), {"x": floats(rng, 200, 32)}
    quantized = qkit.quantize(proto, floats(rng, 8, 32), activation_bits=16, weight_bits=16)
    assert sqnr(run(quantized, feeds)[0], run_onnxruntime(proto, feeds)[0]) > 60


def test_min_sqnr_needs_samples_to_hold_out(rng):
    with pytest.raises(qkit.Error, match="at least 4"):
        qkit.quantize(perceptron(rng), floats(rng, 3, 32), min_sqnr=30)


def test_smoothing_reaches_past_a_normalization(rng):
    graph = Graph()
    gains = np.geomspace(0.05, 20, 32, dtype=np.float32)
    x = graph.op("LayerNormalization", graph.input("x", ["N", 32]), gains, gains)
    proto = graph.model(graph.op("MatMul", x, floats(rng, 32, 16) / gains[:, None]))
    calibration, unseen = floats(rng, 2, 400, 32)
    plain, smooth = (
        qkit.quantize(proto, calibration, **PLAIN | {"equalize": is_on}) for is_on in (False, True)
    )
    assert smooth.int8_share == 1
    assert output_sqnr(smooth, proto, unseen) > max(30, output_sqnr(plain, proto, unseen) + 15)
    run_everywhere(smooth, {"x": unseen[:3]})


def test_the_defaults_promote_only_what_would_ruin_an_output(rng):
    graph = Graph()
    x = graph.input("x", ["N", 32])
    # The second half is nearly the first, and their difference drowns in 8 bits.
    near = floats(rng, 32, 16)
    twins = graph.op("MatMul", x, np.hstack([near, near + floats(rng, 32, 16) / 30]))
    difference = graph.op("MatMul", twins, np.vstack([np.eye(16), -np.eye(16)]).astype(np.float32))
    proto = graph.model(graph.op("MatMul", graph.op("Relu", difference), floats(rng, 16, 256)))
    calibration, unseen = floats(rng, 2, 128, 32)
    assert output_sqnr(qkit.quantize(proto, calibration, promote=False), proto, unseen) < 15
    mended = qkit.quantize(proto, calibration)
    assert output_sqnr(mended, proto, unseen) > 20
    assert 0.5 < mended.int8_share < 1
    run_everywhere(mended, {"x": unseen[:3]})
