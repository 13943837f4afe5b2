"""The checks that GreenWaves' nntool makes on its two models, here with integer execution."""

import numpy as np
import pytest
from PIL import Image

import qkit
from support.checks import run, run_everywhere, sqnr

Q_FORMAT = {"power_of_two": True, "per_channel": False}


def steps(model, op):
    return [step for step in model._handle.steps() if step.op == op]


def feed(model, sample):
    return {qkit.Session(model).get_inputs()[0].name: sample[np.newaxis]}


def logits(model, samples):
    name = steps(model, "matmul")[-1].tensor
    session = qkit.Session(qkit.Model(model._handle.select([name], True)))
    input_name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {input_name: x[np.newaxis]})[0] for x in samples])


@pytest.fixture(scope="module")
def mnist(data_folder):
    return qkit.load(data_folder / "greenwaves" / "mnist_model.tflite")


@pytest.fixture(scope="module")
def digits(data_folder):
    with np.load(data_folder / "mnist" / "mnist_test_3000.npz") as arrays:
        return arrays["x"][:128, ..., np.newaxis] / np.float32(255), arrays["y"][:128]


@pytest.fixture(scope="module")
def wake(data_folder):
    return qkit.load(data_folder / "greenwaves" / "visual_wake.tflite")


@pytest.fixture(scope="module")
def scenes(data_folder):
    """Returns the pictures, and whether each shows a person."""
    paths = sorted((data_folder / "greenwaves" / "vww_images").iterdir())
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    return pixels / np.float32(127.5) - 1, np.array([int(path.stem[-1]) for path in paths])


def test_a_zero_is_class_zero(mnist, digits):
    pictures, labels = digits
    [probabilities] = run_everywhere(mnist, feed(mnist, pictures[labels == 0][0]))
    assert np.rint(probabilities).tolist() == [[1] + [0] * 9]


def test_one_step_at_16_bits(mnist, digits):
    calibration, unseen = np.split(digits[0], 2)
    second = steps(mnist, "conv")[1].node
    model = qkit.quantize(
        mnist, calibration, include=second, activation_bits=16, weight_bits=16, **Q_FORMAT
    )
    assert [step.precision for step in steps(model, "conv")] == ["float", "int16"]
    assert 0 < np.abs(logits(model, unseen) - logits(mnist, unseen)).max() < 2


@pytest.mark.parametrize("options", [{}, Q_FORMAT], ids=["default", "q format"])
def test_8_bits_up_to_the_linear_layer(mnist, digits, options):
    calibration, unseen = np.split(digits[0], 2)
    model = qkit.quantize(mnist, calibration, **options)
    assert model.int8_share == 1
    run_everywhere(model, feed(model, unseen[0]))
    assert 0 < np.abs(logits(model, unseen) - logits(mnist, unseen)).max() < 9


def test_equalizing_through_relu6_changes_nothing_between_the_groups(wake, scenes):
    level, feeds = qkit.equalize(wake, threshold=1e-4), feed(wake, scenes[0][0])
    before, after = (qkit.trace(model, feeds, dequantize=False) for model in (wake, level))
    changes = {name: np.abs(after[name] - before[name]).max() for name in before.keys() & after}
    assert max(changes.values()) > 1

    residuals = steps(wake, "add")
    assert len(residuals) == 11
    assert max(changes[step.tensor] for step in residuals) < 1e-4
    assert np.abs(run(level, feeds)[0] - run(wake, feeds)[0]).max() < 1e-4


@pytest.mark.parametrize(("bits", "least_sqnr"), [(8, 18), (16, 50)])
def test_visual_wake_words_on_integers(wake, scenes, bits, least_sqnr):
    pictures, labels = scenes
    model = qkit.quantize(wake, pictures, activation_bits=bits, weight_bits=bits)
    assert "float" not in {step.precision for step in steps(model, "conv")}
    actual = logits(model, pictures)
    assert actual.argmax(axis=1).tolist() == labels.tolist()
    assert sqnr(actual, logits(wake, pictures)) > least_sqnr
