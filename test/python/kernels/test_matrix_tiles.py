"""Strips that cross lines, 16-bit inputs, and every order of tasks in matrix registers."""

import numpy as np
import pytest

import qkit
from support.graphs import between, pick, random_convolution
from support.network_texts import Network, schedule
from support.plans import assert_like_interpreter, plan

WORDS = np.int16


def tiles(rng, vectors=None):
    extents = {name: pick(rng, 1, 2, 3, 100) for name in ("tiles", "blocks")}
    return schedule("tiles", pick(rng, 5, 16, 16), vectors or between(rng, 1, 4), **extents)


@pytest.fixture
def check(rng, write_mlir):
    def check(network, *results, chunk=None, batches=(1, 3)):
        path = write_mlir(network.text(*results, chunk=chunk))
        assert "tiles" in {kernel.algorithm for kernel in plan(path, "amx")}
        for batch in batches:
            assert_like_interpreter(path, network.feeds(batch), "amx", threads=[1, 3])

    return check


@pytest.mark.parametrize("chunk", [1, 2])
@pytest.mark.parametrize(
    ("kernel", "strides"), [((1, 1), (1, 1)), ((3, 3), (1, 1)), ((3, 3), (2, 2)), ((1, 3), (1, 2))]
)
def test_strips_across_lines(rng, check, kernel, strides, chunk):
    """The first result has a halo and the second none. The third's input has one it ignores."""
    network = Network(rng)
    x = network.conv(network.input(7, 6, 9), 20, kernel, strides, schedule=tiles(rng))
    y = network.conv(x, 20, (3, 3), schedule=tiles(rng), residual=x)
    check(network, y, network.conv(x, 70, schedule=tiles(rng), as_floats=True), chunk=chunk)


@pytest.mark.parametrize("shape", [(), (7, 5, 1), (1, 5, 20), (7, 1, 20), (7, 5, 20)])
def test_an_operand_of_the_epilogue(rng, check, shape):
    """A position may stand for a coordinate only if no operand is broadcast along a span."""
    network = Network(rng)
    y = network.conv(network.input(7, 5, 8), 20, schedule=tiles(rng), as_floats=True)
    other = network.input(*(shape or (1, 1, 20)), dtype=np.float32)
    check(network, network.add(y, other), chunk=2)


@pytest.mark.parametrize("depth", [3, 24, 64, 65, 144, 192, 200])
def test_depths_that_fill_no_register(rng, check, depth):
    network = Network(rng)
    x = network.input(21, depth)
    check(network, network.matmul(x, 70, schedule=tiles(rng), as_floats=True))


@pytest.mark.parametrize("vectors", [1, 2, 3, 4])
def test_tasks_that_share_weights(rng, check, vectors):
    network = Network(rng)
    forced = schedule("tiles", 16, vectors, tiles=1, blocks=2)
    check(network, network.matmul(network.input(70, 500), 300, schedule=forced), batches=[1])


@pytest.mark.parametrize("case", range(4))
def test_words_in_convolutions(rng, check, case):
    network = Network(rng)
    (_, inputs, *image), (outputs, _, *kernel), window = random_convolution(rng)
    x, groups = network.input(*image, inputs, dtype=WORDS), window.pop("group")
    how = {"groups": groups, "schedule": tiles(rng), "as_floats": True}
    check(network, network.conv(x, outputs, kernel, **window, **how))


@pytest.mark.parametrize("depth", [100, 3000], ids=["32 bits", "64 bits"])
def test_words_in_matmuls(rng, check, depth):
    """No schedule is forced, so the cost model must want tiles for words."""
    network = Network(rng)
    check(network, network.matmul(network.input(19, depth, dtype=WORDS), 70, as_floats=True))


def test_too_many_words(rng, write_mlir):
    network = Network(rng)
    y = network.matmul(network.input(2, 65794, dtype=WORDS), 1, schedule=schedule("tiles"))
    with pytest.raises(qkit.Error, match="needs at most 65793 products of words"):
        plan(write_mlir(network.text(y)), "amx")
