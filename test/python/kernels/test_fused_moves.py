"""Concats that are written in place, and transposes of pictures that also round."""

import numpy as np
import pytest

from support.graphs import between, pick
from support.network_texts import Network, pair_safe_weights, schedule
from support.plans import assert_like_interpreter, plan

each_dtype = pytest.mark.parametrize("dtype", [np.uint8, np.float32])


@pytest.fixture
def check(rng, write_mlir):
    """Returns the kernels."""

    def check(network, *results, targets=("cpu", "generic", "cuda")):
        path = write_mlir(network.text(*results, chunk=2))
        assert_like_interpreter(path, network.feeds(3), *targets, threads=[between(rng, 1, 3)])
        return plan(path, targets[0])

    return check


def parts(kernels):
    return sorted(kernel.channels for kernel in kernels if kernel.channels)


@each_dtype
@pytest.mark.parametrize("pads", [(0, 0, 0, 0), (2, 0, 1, 3)])
def test_each_kind_of_kernel_writes_its_own_channels(rng, check, dtype, pads):
    """The later parts are written first, so that a store past a part's end would show."""
    network = Network(rng)
    x = network.input(5, 7, 11, dtype=dtype)
    turned = network.transpose(
        network.conv(network.transpose(x, 0, 2, 1, 3), 3, like=x), 0, 2, 1, 3
    )
    operands = [
        turned,
        network.conv(x, 19, (3, 3), like=x),
        network.depthwise(x, like=x),
        network.pool("max_pool", x, (3, 3), pads=[1] * 4),
        network.pool("avg_pool", x, (3, 3), pads=[1] * 4),
        network.add(x, x),
        network.matmul(x, 1, like=x),
    ]
    kernels = check(network, network.conv(network.concat(*operands[::-1]), 5, (3, 3), pads=pads))
    assert parts(kernels) == [[first, 67] for first in (0, 1, 12, 23, 34, 45, 64)]
    assert all(
        kernel.halo == (list(pads) if any(pads) else []) for kernel in kernels if kernel.channels
    )


@pytest.mark.parametrize(
    ("algorithm", "target"),
    [("winograd2", "cpu"), ("winograd4", "cpu"), ("short_sums", "cpu"), ("tiles", "amx")],
)
def test_algorithms_with_tiles_of_their_own(rng, check, algorithm, target):
    network = Network(rng)
    x, how = network.input(7, 9, 6), {"schedule": schedule(algorithm), "weights": pair_safe_weights}
    last, first = (network.conv(x, count, (3, 3), like=x, **how) for count in (5, 35))
    y = network.depthwise(network.concat(first, last))
    assert parts(check(network, y, targets=[target])) == [[0, 40], [35, 40]]


@each_dtype
def test_operands_that_must_be_copied(rng, check, dtype):
    """These are an input, a result, one that is given twice, and one with another reader."""
    network = Network(rng)
    x = network.input(4, 5, 3, dtype=dtype)
    result, twice, shared, free = (network.conv(x, count, like=x) for count in (2, 5, 9, 17))
    joined = network.concat(x, twice, free, result, shared, twice)
    kernels = check(network, network.depthwise(joined), result, network.depthwise(shared))
    assert parts(kernels) == [[8, 41]]


def test_a_concat_in_a_concat(rng, check):
    network = Network(rng)
    x = network.input(4, 5, 3)
    a, b, c = (network.conv(x, count, like=x) for count in (7, 9, 3))
    kernels = check(network, network.depthwise(network.concat(c, network.concat(a, b))))
    assert parts(kernels) == [[0, 16], [0, 19], [7, 16]]


@pytest.mark.parametrize("follower", ["relu", "quantize", "add"])
def test_a_pointwise_op_after_a_concat(rng, check, follower):
    network = Network(rng)
    x = network.input(4, 5, 3, dtype=np.float32)
    joined = network.concat(network.conv(x, 7), network.conv(x, 10))
    operands = [joined, network.conv(x, 17)] if follower == "add" else [joined]
    kernels = check(network, network.depthwise(getattr(network, follower)(*operands)))
    assert parts(kernels) == [[0, 17], [7, 17]]


def test_a_part_does_not_take_the_place_of_its_residual(rng, check):
    network = Network(rng)
    x = network.input(4, 5, 3)
    first = network.conv(x, 9, residual=network.conv(x, 9), like=x)
    kernels = check(network, network.depthwise(network.concat(first, network.conv(x, 2, like=x))))
    assert parts(kernels) == [[0, 11], [9, 11]]


def test_a_concat_of_rows_or_into_a_result_is_copied(rng, check):
    network = Network(rng)
    x = network.input(4, 5, 3)
    a, b, c, d = (network.conv(x, 7, like=x) for _ in range(4))
    assert not parts(
        check(network, network.depthwise(network.concat(a, b, axis=1)), network.concat(c, d))
    )


@pytest.mark.parametrize(("count", "concats"), [(256, 1), (257, 3)])
def test_a_concat_of_very_many_operands_is_split(rng, check, count, concats):
    network = Network(rng)
    inputs = [network.input(2, 1, channels) for channels in (1, 2, 3)]
    inputs = network.inputs = [x._replace(codes=inputs[0].codes) for x in inputs]
    y = network.concat(*(pick(rng, *inputs) for _ in range(count)))
    kernels = check(network, y, targets=["cpu", "cuda"])
    assert [kernel.ops for kernel in kernels] == [["concat"]] * concats


@pytest.mark.parametrize("planes", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_picture_is_rounded_as_it_is_transposed(rng, check, planes, dtype):
    network, results = Network(rng), []
    for width in between(rng, 1, 7), pick(rng, 16, 32), between(rng, 33, 70):
        x = network.quantize(network.input(planes, 3, width, dtype=np.float32), dtype)
        results.append(network.transpose(x, 0, 2, 3, 1))
    results[-1] = network.conv(results[-1], 4, (3, 3))
    kernels = check(network, *results)
    fused = [
        kernel.ops[:2] == ["transpose", "quantize"]
        for kernel in kernels
        if "transpose" in kernel.ops
    ]
    assert fused == [planes <= 4] * 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_pictures_that_are_only_transposed(rng, check, dtype):
    network = Network(rng)
    pictures = [
        network.input(planes, 2, between(rng, 1, 70), dtype=dtype) for planes in (1, 2, 3, 4)
    ]
    results = [network.transpose(x, 0, 2, 3, 1) for x in pictures]
    check(network, *results, targets=["cpu", "generic", "avx512-vnni", "cuda"])


def test_codes_with_another_reader_stay_before_the_transpose(rng, check):
    network = Network(rng)
    x = network.quantize(network.input(3, 4, 21, dtype=np.float32))
    kernels = check(network, x, network.transpose(x, 0, 2, 3, 1))
    assert [kernel.ops for kernel in kernels] == [["quantize"], ["transpose"]]
