"""An option of `quantize` either acts, or is refused."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from support.graphs import Graph, classifier, floats


@pytest.fixture
def samples(rng):
    return floats(rng, 4, 3, 8, 8)


def test_options_for_layers_that_are_quantized_already(rng, samples):
    small = qkit.quantize(classifier(rng), samples)
    for name, value in {"activation_bits": 16, "exclude": "conv1", "min_sqnr": 60}.items():
        with pytest.raises(qkit.Error, match=f"^{name} cannot act: .* quantized already"):
            qkit.quantize(small, samples, **{name: value})


@pytest.mark.parametrize(("name", "value"), [("weight_bits", 16), ("clip", "mse")])
def test_options_for_layers_without_data(rng, name, value):
    graph = Graph()
    rows = graph.op("Gather", floats(rng, 50, 16), graph.input("i", ["N"], np.int64))
    with pytest.raises(qkit.Error, match=f"^{name} cannot act: without data"):
        qkit.quantize(graph.model(graph.op("MatMul", rows, floats(rng, 16, 4))), **{name: value})


def test_fewer_bits_for_tables_that_are_not_there(rng, samples):
    with pytest.raises(qkit.Error, match=r"^embedding_bits cannot act: .* no embedding table"):
        qkit.quantize(classifier(rng), samples, embedding_bits=4)


def test_samples_without_statistics(rng, samples):
    for data in None, samples:
        with pytest.raises(qkit.Error, match="samples is for use with Statistics"):
            qkit.quantize(classifier(rng), data, samples=samples)


def test_a_sign_of_zero_without_a_sign(rng, samples):
    with pytest.raises(qkit.Error, match=r"^sign_of_zero cannot act: the model has no Sign"):
        qkit.quantize(classifier(rng), samples, sign_of_zero=1)


def test_threads_beside_an_executor(rng, samples):
    with ThreadPoolExecutor(1) as executor, pytest.raises(qkit.Error, match=r"^threads cannot act"):
        qkit.calibrate(classifier(rng), samples, executor, threads=2)
