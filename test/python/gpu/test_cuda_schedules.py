"""No schedule of the tensor cores changes a bit."""

import itertools
import math
import os
from typing import NamedTuple

import numpy as np
import pytest

import qkit
from support import gpus, oracle
from support.checks import assert_same, run
from support.graphs import between, codes, integers, pick, single_op
from support.layer_texts import binary_layer_text, channels_last, layer_text, window_text


class Tile(NamedTuple):
    algorithm: str
    pixels: int
    vectors: int
    task_tiles: int
    task_blocks: int

    def count_rows(self):
        return self.pixels * self.task_tiles + 8 * self.vectors * self.task_blocks


def all_tiles(algorithm, pixels, vectors):
    return [
        Tile(algorithm, *sizes) for sizes in itertools.product(pixels, vectors, *[[1, 2, 4]] * 2)
    ]


WARP_TILES = [
    tile
    for tile in all_tiles("mma", [16, 32, 64], [4, 8])
    if tile.task_tiles * tile.task_blocks <= 8
]
WARPGROUP_TILES = [
    tile
    for tile in all_tiles("wgmma", [64, 128], [4, 8, 16, 24, 32])
    if math.prod(tile[1:3]) <= 2048
    and math.prod(tile[3:]) <= (2 if math.prod(tile[1:3]) > 1024 else 4)
]
TILES = {"mma": WARP_TILES, "wgmma": WARPGROUP_TILES}
PLAIN_WINDOW = {"strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]}
SAME_WINDOW = {**PLAIN_WINDOW, "pads": [1] * 4}

each_levels = pytest.mark.parametrize("levels", ["zero_one", "plus_minus_one"])


def each_of(tiles):
    return pytest.mark.parametrize("tile", tiles, ids=lambda tile: "x".join(map(str, tile)))


def small_tile(rng, algorithm):
    tiles = [tile for tile in TILES[algorithm] if math.prod(tile[3:]) <= 2 and tile.vectors <= 8]
    return pick(rng, *tiles)


@pytest.fixture(params=TILES)
def algorithm(request):
    return request.param


def choose_target(rng, tile):
    """Hopper copies the weights in another way, so `mma` takes turns on both targets."""
    targets = gpus.list_targets()
    if tile.algorithm != "wgmma":
        return pick(rng, *targets)
    return "cuda-sm90" if "cuda-sm90" in targets else pytest.skip("wgmma needs a Hopper GPU")


def schedule(rng, tile, splits=1, ring=None):
    """Without a `ring` of slots and bytes, this picks one that fits."""
    most_bytes = (224 if tile.algorithm == "wgmma" else 96) << 10
    rings = itertools.product([2, 3, 4, 7], [64, 128] + [32] * (tile.algorithm != "wgmma"))
    rings = [each for each in rings if math.prod(each) * tile.count_rows() <= most_bytes]
    slots, stage_bytes = ring or pick(rng, *rings)
    fields = ", ".join(f"{name} = {size}" for name, size in list(tile._asdict().items())[1:])
    return (
        f"qkit.schedule = #qkit.schedule<{tile.algorithm}, {fields}, task_lines = 1, "
        f"splits = {splits}, slots = {slots}, stage_bytes = {stage_bytes}>"
    )


def beyond_one_block(rng, tile):
    """Returns a batch, an image and a count of channels that end within a second block."""
    _, pixels, vectors, tiles, blocks = tile
    return 2, [pixels * tiles // 14 + 1, 7], 8 * vectors * blocks + between(rng, 1, 9)


def random_window(rng):
    sizes = {"strides": (1, 2, 2), "pads": (0, 2, 4), "dilations": (1, 2, 2)}
    return {name: between(rng, *limits) for name, limits in sizes.items()}


@pytest.fixture
def check_mma(rng, load_mlir):
    """Checks one convolution, whose arrays are NCHW and OIHW."""

    def check(
        x, weights, tile, splits=1, group=1, zero_point=None, as_codes=False, ring=None, **window
    ):
        x_codes = codes(0.5, between(rng, 0, 255) if zero_point is None else zero_point)
        w_codes = codes(rng.uniform(0.5, 1, len(weights)), np.zeros(len(weights)), np.int8)
        bias = rng.integers(-5000, 5000, len(weights), np.int32)
        sums = oracle.conv_sums(x, x_codes, weights, w_codes, bias, group=group, **window)
        sums = channels_last(sums)
        y_codes = codes(np.quantile(np.abs(sums), 0.9) / 250, 114) if as_codes else None
        if as_codes:
            expected = oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=-1)
        else:
            expected = sums.astype(np.float32) * (x_codes.scale * w_codes.scale)

        settings = (
            f"{{{window_text(window)}, groups = {group}, {schedule(rng, tile, splits, ring)}}}"
        )
        x, weights = channels_last(x), channels_last(weights)
        text = layer_text("conv", x, x_codes, weights, w_codes, bias, sums.shape, y_codes, settings)
        assert_same(run(load_mlir(text), {"x": x}, choose_target(rng, tile))[0], expected)

    return check


@pytest.fixture
def check_bit_mma(rng, load_mlir):
    """Checks one binary convolution, whose arrays hold booleans."""

    def check(x, weights, levels, tile, **window):
        values = np.where(x, 1, 0 if levels == "zero_one" else -1)
        plain, bias = codes(1, 0, np.int8), np.zeros(len(weights), np.int64)
        sums = oracle.conv_sums(values, plain, np.where(weights, 1, -1), plain, bias, **window)
        expected = channels_last(sums).astype(np.int32)

        settings = f"{window_text(window)}, {schedule(rng, tile._replace(algorithm='bit_mma'))}"
        x = channels_last(x).astype(np.float32)
        text = binary_layer_text(x.shape, channels_last(weights), levels, expected.shape, settings)
        assert_same(run(load_mlir(text), {"x": x}, choose_target(rng, tile))[0], expected)

    return check


def random_operands(rng, x_shape, w_shape):
    return integers(rng, np.uint8, *x_shape), integers(rng, np.int8, *w_shape)


@each_of(WARP_TILES + WARPGROUP_TILES)
def test_every_tile(rng, check_mma, tile):
    batch, image, outputs = beyond_one_block(rng, tile)
    inputs = pick(rng, 32, 48, 24, 28, 23)
    operands = random_operands(rng, [batch, inputs, *image], [outputs, inputs, 3, 3])
    check_mma(*operands, tile, as_codes=pick(rng, False, True), **SAME_WINDOW)


@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize("inputs", [64, 16, 40, 8, 36, 4, 18, 3, 1, 67])
def test_every_width_of_copy(rng, check_mma, algorithm, inputs, group):
    """A pixel's channels decide between copies of 16, 8 and 4 bytes, and single bytes."""
    w_shape = [group * between(rng, 2, 40), inputs, *between(rng, 1, 3, 2)]
    operands = random_operands(rng, [2, group * inputs, 6, 7], w_shape)
    check_mma(*operands, small_tile(rng, algorithm), group=group, **random_window(rng))


@pytest.mark.parametrize("as_codes", [False, True])
@pytest.mark.parametrize("splits", [2, 3, 4, 7])
@pytest.mark.parametrize(("inputs", "group"), [(80, 1), (51, 1), (56, 2)])
def test_splits_of_the_depth(rng, check_mma, algorithm, inputs, group, splits, as_codes):
    w_shape = [group * between(rng, 1, 70), inputs, 3, 3]
    operands = random_operands(rng, [3, group * inputs, 5, 6], w_shape)
    check_mma(*operands, small_tile(rng, algorithm), splits, group, None, as_codes, **SAME_WINDOW)


@pytest.mark.parametrize("outputs", [1, 2, 7, 8, 31, 32, 33])
@pytest.mark.parametrize("pixels", [1, 16, 17])
def test_tails(rng, check_mma, algorithm, pixels, outputs):
    operands = random_operands(rng, [1, 16, 1, pixels], [outputs, 16, 1, 1])
    check_mma(*operands, TILES[algorithm][0], as_codes=pixels == 17, **PLAIN_WINDOW)


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize("zero_point", [0, 114, 255])
def test_extreme_values(rng, check_mma, algorithm, zero_point, splits):
    x, weights = random_operands(rng, [3, 256, 3, 3], [3, 256, 3, 3])
    x[0], x[1], weights[0], weights[1] = 0, 255, -128, 127
    check_mma(x, weights, TILES[algorithm][0], splits, zero_point=zero_point, **SAME_WINDOW)


def test_sums_that_only_just_fit_32_bits(check_mma, algorithm):
    x = np.full((1, 16384, 2, 2), 255, np.uint8)
    weights = np.int8([-128, 127]).repeat(x.size).reshape(2, *x.shape[1:])
    check_mma(x, weights, TILES[algorithm][0], 8, zero_point=0, **PLAIN_WINDOW)  # -2,139,095,040


@pytest.mark.parametrize("ring", [(2, 64), (3, 128), (4, 64), (6, 128), (15, 64)], ids=str)
@pytest.mark.parametrize("inputs", [48, 128, 448])
def test_copies_that_run_ahead_into_later_tasks(rng, check_mma, algorithm, inputs, ring):
    """There are more tasks than the device holds blocks, and fewer or more stages than slots."""
    lines = 20 if gpus.is_emulator(os.environ[gpus.VARIABLE]) else 2000
    operands = random_operands(rng, [2, inputs, lines, 17], [70, inputs, 1, 1])
    check_mma(*operands, TILES[algorithm][0], as_codes=True, ring=ring, **PLAIN_WINDOW)


@pytest.mark.parametrize("case", range(12))
def test_every_window_of_a_tensor_map(rng, check_mma, case):
    """With whole stages in each tap, the copy engine gathers the windows."""
    inputs, ring = pick(rng, (64, (3, 64)), (128, (4, 128)), (192, (5, 64)))
    w_shape = [between(rng, 2, 40), inputs, *between(rng, 1, 3, 2)]
    operands = random_operands(rng, [3, inputs, 7, 9], w_shape)
    check_mma(*operands, small_tile(rng, "wgmma"), 1 + case % 2, ring=ring, **random_window(rng))


def test_weights_beyond_the_second_cache(rng):
    """Over 16 MiB of them, the tasks take one part of the channels after another."""
    x, weights = integers(rng, np.uint8, 70, 2048), integers(rng, np.int8, 2048, 8300)
    model = qkit.load(single_op("MatMulInteger", x, weights))
    expected = (x.astype(float) @ weights).astype(np.int32)
    for target in gpus.list_targets():
        assert_same(run(model, {"x": x}, target)[0], expected)


def random_bits(rng, *shape):
    return rng.random(shape) < 0.5


@each_of(WARP_TILES)
def test_every_binary_tile(rng, check_bit_mma, tile):
    batch, image, outputs = beyond_one_block(rng, tile)
    inputs, levels = pick(rng, 128, 64, 96, 75), pick(rng, "zero_one", "plus_minus_one")
    x, weights = random_bits(rng, batch, inputs, *image), random_bits(rng, outputs, inputs, 3, 3)
    check_bit_mma(x, weights, levels, tile, **SAME_WINDOW)


@each_levels
@pytest.mark.parametrize("inputs", [512, 128, 192, 32, 24, 1, 33, 300])
def test_every_width_of_binary_copy(rng, check_bit_mma, inputs, levels):
    weights = random_bits(rng, between(rng, 1, 40), inputs, *between(rng, 1, 3, 2))
    x = random_bits(rng, 2, inputs, 6, 7)
    check_bit_mma(x, weights, levels, small_tile(rng, "mma"), **random_window(rng))


@each_levels
def test_bits_that_are_all_equal_or_all_different(rng, check_bit_mma, levels):
    bits = random_bits(rng, 4, 250, 3, 3)
    bits[0], bits[1], bits[2] = False, True, ~bits[3]
    check_bit_mma(bits, bits, levels, WARP_TILES[0], **SAME_WINDOW)
