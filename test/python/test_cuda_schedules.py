"""No schedule of the tensor cores changes a bit."""

import itertools

import numpy as np
import oracle
import pytest
from checks import assert_same, run
from graphs import between, codes, integers, pick
from layer_texts import binary_layer_text, channels_last, layer_text, window_text

# pixels, vectors, task_tiles, task_blocks
TILES = [
    (pixels, vectors, tiles, blocks)
    for pixels, vectors, tiles, blocks in itertools.product([16, 32, 64], [4, 8], *[[1, 2, 4]] * 2)
    if tiles * blocks <= 8 and pixels * tiles + 8 * vectors * blocks <= 256
]
SMALL_TILES = [tile for tile in TILES if tile[2] * tile[3] <= 2]
PLAIN_WINDOW = {"strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]}
SAME_WINDOW = {**PLAIN_WINDOW, "pads": [1] * 4}

each_tile = pytest.mark.parametrize("tile", TILES, ids=lambda tile: "x".join(map(str, tile)))
each_levels = pytest.mark.parametrize("levels", ["zero_one", "plus_minus_one"])


def schedule(algorithm, tile, splits=1):
    pixels, vectors, tiles, blocks = tile
    return (
        f"qkit.schedule = #qkit.schedule<{algorithm}, pixels = {pixels}, vectors = {vectors}, "
        f"task_lines = 1, task_tiles = {tiles}, task_blocks = {blocks}, splits = {splits}>"
    )


def beyond_one_block(rng, tile):
    """Returns a batch, an image and a count of channels that end within a second block."""
    pixels, vectors, tiles, blocks = tile
    return 2, [pixels * tiles // 14 + 1, 7], 8 * vectors * blocks + between(rng, 1, 9)


def random_window(rng):
    sizes = {"strides": (1, 2, 2), "pads": (0, 2, 4), "dilations": (1, 2, 2)}
    return {name: between(rng, *limits) for name, limits in sizes.items()}


@pytest.fixture
def check_mma(rng, load_mlir):
    """Checks one convolution, whose arrays are NCHW and OIHW."""

    def check(x, weights, tile, splits=1, group=1, zero_point=None, as_codes=False, **window):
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

        settings = f"{{{window_text(window)}, groups = {group}, {schedule('mma', tile, splits)}}}"
        x, weights = channels_last(x), channels_last(weights)
        text = layer_text("conv", x, x_codes, weights, w_codes, bias, sums.shape, y_codes, settings)
        assert_same(run(load_mlir(text), {"x": x}, "cuda")[0], expected)

    return check


@pytest.fixture
def check_bit_mma(load_mlir):
    """Checks one binary convolution, whose arrays hold booleans."""

    def check(x, weights, levels, tile, **window):
        values = np.where(x, 1, 0 if levels == "zero_one" else -1)
        plain, bias = codes(1, 0, np.int8), np.zeros(len(weights), np.int64)
        sums = oracle.conv_sums(values, plain, np.where(weights, 1, -1), plain, bias, **window)
        expected = channels_last(sums).astype(np.int32)

        settings = f"{window_text(window)}, {schedule('bit_mma', tile)}"
        x = channels_last(x).astype(np.float32)
        text = binary_layer_text(x.shape, channels_last(weights), levels, expected.shape, settings)
        assert_same(run(load_mlir(text), {"x": x}, "cuda")[0], expected)

    return check


def random_operands(rng, x_shape, w_shape):
    return integers(rng, np.uint8, *x_shape), integers(rng, np.int8, *w_shape)


@each_tile
def test_every_tile(rng, check_mma, tile):
    batch, image, outputs = beyond_one_block(rng, tile)
    inputs = pick(rng, 32, 48, 24, 28, 23)
    operands = random_operands(rng, [batch, inputs, *image], [outputs, inputs, 3, 3])
    check_mma(*operands, tile, as_codes=pick(rng, False, True), **SAME_WINDOW)


@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize("inputs", [64, 16, 40, 8, 36, 4, 18, 3, 1, 67])
def test_every_width_of_copy(rng, check_mma, inputs, group):
    """A pixel's channels decide between copies of 16, 8 and 4 bytes, and single bytes."""
    w_shape = [group * between(rng, 2, 40), inputs, *between(rng, 1, 3, 2)]
    operands = random_operands(rng, [2, group * inputs, 6, 7], w_shape)
    check_mma(*operands, pick(rng, *SMALL_TILES), group=group, **random_window(rng))


@pytest.mark.parametrize("as_codes", [False, True])
@pytest.mark.parametrize("splits", [2, 3, 4, 7])
@pytest.mark.parametrize(("inputs", "group"), [(80, 1), (51, 1), (56, 2)])
def test_splits_of_the_depth(rng, check_mma, inputs, group, splits, as_codes):
    w_shape = [group * between(rng, 1, 70), inputs, 3, 3]
    operands = random_operands(rng, [3, group * inputs, 5, 6], w_shape)
    check_mma(*operands, pick(rng, *SMALL_TILES), splits, group, None, as_codes, **SAME_WINDOW)


@pytest.mark.parametrize("outputs", [1, 2, 7, 8, 31, 32, 33])
@pytest.mark.parametrize("pixels", [1, 16, 17])
def test_tails(rng, check_mma, pixels, outputs):
    operands = random_operands(rng, [1, 16, 1, pixels], [outputs, 16, 1, 1])
    check_mma(*operands, TILES[0], as_codes=pixels == 17, **PLAIN_WINDOW)


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize("zero_point", [0, 114, 255])
def test_extreme_values(rng, check_mma, zero_point, splits):
    x, weights = random_operands(rng, [3, 256, 3, 3], [3, 256, 3, 3])
    x[0], x[1], weights[0], weights[1] = 0, 255, -128, 127
    check_mma(x, weights, TILES[0], splits, zero_point=zero_point, **SAME_WINDOW)


def test_sums_that_only_just_fit_32_bits(check_mma):
    x = np.full((1, 16384, 2, 2), 255, np.uint8)
    weights = np.int8([-128, 127]).repeat(x.size).reshape(2, *x.shape[1:])
    check_mma(x, weights, TILES[0], 8, zero_point=0, **PLAIN_WINDOW)  # -2,139,095,040


def random_bits(rng, *shape):
    return rng.random(shape) < 0.5


@each_tile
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
    check_bit_mma(x, weights, levels, pick(rng, *SMALL_TILES), **random_window(rng))


@each_levels
def test_bits_that_are_all_equal_or_all_different(rng, check_bit_mma, levels):
    bits = random_bits(rng, 4, 250, 3, 3)
    bits[0], bits[1], bits[2] = False, True, ~bits[3]
    check_bit_mma(bits, bits, levels, TILES[0], **SAME_WINDOW)
