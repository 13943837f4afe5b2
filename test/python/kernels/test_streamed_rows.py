"""Kernels that are joined by rings of rows give the bytes that they would apart."""

import numpy as np
import pytest

from support import hosts
from support.graphs import between, pick
from support.network_texts import Network, pair_safe_weights, schedule
from support.plans import assert_like_interpreter, plan

# An image of this many bytes stays in the second cache of no target here.
LARGE = 2**20


def large_image(rng, pixel_bytes, least_height=45):
    """Returns an odd height, and a width, of an image that is just large enough to stream."""
    height = least_height + 2 * between(rng, 0, 12)
    return height, LARGE // (height * pixel_bytes) + between(rng, 1, 4)


@pytest.fixture
def check(rng, write_mlir, monkeypatch):
    """`streamed` names the anchors of the kernels that must write rings."""
    if hosts.CPU == "amx":  # Its cache is larger, and its matrix registers take whole images.
        monkeypatch.setenv(hosts.VARIABLE, "avx512-vnni")

    def check(network, result, streamed, target="cpu", batch=1, chunk=None):
        path = write_mlir(network.text(result, chunk=chunk))
        writers = [kernel for kernel in plan(path, target) if kernel.space == "ring"]
        assert [kernel.ops[0] for kernel in writers] == streamed
        assert_like_interpreter(path, network.feeds(batch), target, threads=(1, 3))

    return check


@pytest.mark.parametrize("target", ["cpu", "generic", "avx512-vnni"])
def test_expansion_depthwise_and_projection_with_a_residual(rng, check, target):
    """The residual is dead afterwards, but other tasks still expand its rows."""
    network, channels = Network(rng), pick(rng, 37, 48)
    x = network.quantize(network.input(*large_image(rng, channels), 3, dtype=np.float32))
    y = network.relu(network.depthwise(network.relu(network.conv(x, channels))))
    y = network.transpose(network.conv(y, 3, residual=x), 0, 3, 1, 2)
    check(network, y, ["conv", "conv"], target)


@pytest.mark.parametrize(
    "window",
    [
        {"strides": (2, 2)},
        {"strides": (2, 2), "pads": (0, 0, 1, 1)},
        {"kernel": (5, 5), "strides": (2, 3)},
        {"kernel": (3, 2), "pads": (2, 0, 0, 3), "strides": (1, 3)},
        {"dilations": (2, 1), "pads": (1, 1, 2, 0), "strides": (1, 4)},
        # Some rows are under no window, and some windows are over no row.
        {"kernel": (2, 2), "strides": (3, 3), "pads": (0, 0, 0, 0)},
        {"kernel": (1, 2), "strides": (1, 4), "pads": (9, 1, 8, 1)},
    ],
    ids=str,
)
def test_windows(rng, check, window):
    network, channels = Network(rng), pick(rng, 19, 32)
    x = network.input(*large_image(rng, channels), 2, dtype=pick(rng, np.uint8, np.int8))
    check(network, network.depthwise(network.conv(x, channels), **window), ["conv"])


@pytest.mark.parametrize("chunk", [1, 2])
def test_a_ring_starts_afresh_for_each_sample(rng, check, chunk):
    network = Network(rng)
    x = network.conv(network.input(*large_image(rng, 16), 1), 16)
    check(network, network.depthwise(x, strides=(1, 4)), ["conv"], batch=3, chunk=chunk)


@pytest.mark.parametrize("algorithm", ["pairs", "short_sums", "widened", "long_sums"])
def test_tasks_of_a_forced_schedule_are_cut_to_the_rows(rng, check, algorithm):
    network = Network(rng)
    how = {"schedule": schedule(algorithm, 3, 1, 5, 2, 1), "weights": pair_safe_weights}
    x = network.conv(network.input(*large_image(rng, 20), 2), 20, **how)
    check(network, network.conv(x, 10, (3, 1), (2, 5), groups=2, **how), ["conv"])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("pool", ["max_pool", "avg_pool"])
def test_convolution_and_pool(rng, check, pool, dtype):
    network = Network(rng)
    image = large_image(rng, 21 * np.dtype(dtype).itemsize)
    x = network.conv(network.input(*image, 1, dtype=dtype), 21, (3, 1))
    pads = pick(rng, (1, 1, 1, 1), (0, 0, 1, 1))
    check(network, network.pool(pool, x, (3, 3), (2, 2), pads), ["conv"])


def test_floats_and_the_longest_chain(rng, check):
    network = Network(rng)
    x = network.conv(network.input(*large_image(rng, 4 * 9), 2, dtype=np.float32), 9)
    x = network.pool("max_pool", network.relu(network.depthwise(x)), (3, 1), pads=(1, 0, 1, 0))
    y = network.depthwise(network.depthwise(x, (5, 1)), (3, 1))
    check(network, y, ["conv", "conv", "max_pool"], batch=2)


@pytest.mark.parametrize("rounds", [False, True])
def test_a_picture_goes_into_its_first_layer(rng, check, rounds):
    network = Network(rng)
    x = network.input(3, *large_image(rng, 3 if rounds else 12, 75), dtype=np.float32)
    x = network.transpose(network.quantize(x) if rounds else x, 0, 2, 3, 1)
    check(network, network.conv(x, 5, (7, 3), (2, 9)), ["transpose"])


def test_a_chain_ends_in_a_concat_with_a_halo(rng, check):
    network = Network(rng)
    x = network.input(*large_image(rng, 24), 1)
    left = network.pool("max_pool", network.conv(x, 24), (2, 8), (2, 8))
    right = network.conv(x, 3, (2, 8), (2, 8), (0, 0, 0, 0), like=left)
    check(network, network.depthwise(network.concat(left, right)), ["conv"])
