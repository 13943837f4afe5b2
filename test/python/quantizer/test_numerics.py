"""Parameters and statistics. The tables hold the figures that Distiller's own tests assert."""

import numpy as np
import pytest

import qkit
from qkit import numerics
from support.checks import assert_same

SQUARE = np.float32(
    [
        [-93, 33, -77, -42, -89, -55],
        [79, -19, -94, 69, -46, -88],
        [19, -43, -38, 30, -56, 87],
        [27, -86, 81, -60, -19, 59],
        [58, -47, -26, 12, -74, 83],
        [-83, -28, 69, 63, -95, -87],
    ]
)
FILTERS = SQUARE.reshape(2, 2, 3, 3)


def assert_floats(actual, expected):
    """Checks for the same float32 values, and for a Python float in place of a scalar."""
    if np.ndim(expected):
        assert_same(actual, np.float32(expected))
    else:
        assert type(actual) is float
        assert actual == float(np.float32(expected))


def assert_pair(actual, first, second):
    for result, expected in zip(actual, (first, second), strict=True):
        assert_floats(result, expected)


@pytest.mark.parametrize(
    ("saturation", "scale", "zero_point"),
    [
        (4.0, 31.75, 0),
        (4, 31.75, 0),
        (0.0, 1, 0),
        ([4.0, 10.0], [31.75, 12.7], [0, 0]),
        ([4, 10], [31.75, 12.7], [0, 0]),
        ([4.0, 0.0], [31.75, 1], [0, 0]),
    ],
)
def test_symmetric_params(saturation, scale, zero_point):
    assert_pair(numerics.symmetric_params(saturation), scale, zero_point)


def test_symmetric_params_over_the_full_range():
    assert_pair(numerics.symmetric_params(4.0, full_range=True), 31.875, 0)


@pytest.mark.parametrize("saturation", [-5.0, [-5.0, 10.0]])
def test_a_negative_saturation_is_refused(saturation):
    with pytest.raises(qkit.Error, match="not negative, but is -5"):
        numerics.symmetric_params(saturation)


@pytest.mark.parametrize(
    ("minimum", "maximum", "scale", "zero_point"),
    [
        (5.0, 10.0, 25.5, 0),
        (-10.0, -5.0, 25.5, -255),
        (0.0, 0.0, 1, 0),
        (-10.0, [-2.0, 5.0], [25.5, 17], [-255, -170]),
        (0.0, [0.0, 5.0], [1, 51], [0, 0]),
        (-10.0, [-2, 5], [25.5, 17], [-255, -170]),
        ([-2.0, 5.0], 10.0, [21.25, 25.5], [-42, 0]),
        ([0.0, -5.0], 0.0, [1, 51], [0, -255]),
        ([-2, 5], 10.0, [21.25, 25.5], [-42, 0]),
        (
            [-2.0, 5.0, -10.0, 0.0],
            [10.0, 10.0, -5.0, 0.0],
            [21.25, 25.5, 25.5, 1],
            [-42, 0, -255, 0],
        ),
    ],
)
def test_asymmetric_params(minimum, maximum, scale, zero_point):
    assert_pair(numerics.asymmetric_params(minimum, maximum), scale, zero_point)


@pytest.mark.parametrize("number", [float, int])
@pytest.mark.parametrize(
    ("integral", "signed", "zero_point"),
    [(True, False, -42), (True, True, 86), (False, False, -42.5), (False, True, 85.5)],
)
def test_kinds_of_zero_point(number, integral, signed, zero_point):
    params = numerics.asymmetric_params(
        number(-2), number(10), signed=signed, integral_zero_point=integral
    )
    assert_pair(params, 21.25, zero_point)


@pytest.mark.parametrize(
    ("minimum", "maximum"),
    [(5.0, 4.0), (5.0, [5.0, 3.0]), ([5.0, 3.0], 4.0), ([5.0, 3.0], [4.0, 7.0])],
)
def test_a_minimum_above_the_maximum_is_refused(minimum, maximum):
    with pytest.raises(qkit.Error, match=r"minimum 5 is above the maximum (3|4)"):
        numerics.asymmetric_params(minimum, maximum)


def test_other_widths():
    assert_pair(numerics.symmetric_params(2, bits=4), 3.5, 0)
    assert_pair(numerics.asymmetric_params(-1, 4, bits=16, signed=True), 13107, 19661)


@pytest.mark.parametrize(("zero_point", "expected"), [(-42, 42), (86, -86)])
def test_to_onnx(zero_point, expected):
    converted = numerics.to_onnx(21.25, zero_point)
    assert converted == (0.0470588244497776, expected)
    assert type(converted[1]) is int


@pytest.mark.parametrize(
    ("options", "lowest", "highest"),
    [
        ({}, 0, 255),
        ({"signed": True}, -128, 127),
        ({"signed": True, "restricted": True}, -127, 127),
        ({"bits": 32}, 0, 2**32 - 1),
    ],
)
def test_codes_saturate(options, lowest, highest):
    codes = numerics.quantize([-np.inf, -1e20, np.nan, 1e20, np.inf], 2, -3, **options)
    assert_same(codes, np.int64([lowest, lowest, 3, highest, highest]))


def test_a_tie_rounds_to_even_after_the_offset():
    assert_same(numerics.quantize([0.25, 0.75, 1.25], 2, -1), np.int64([2, 2, 4]))


def test_a_round_trip_per_channel_is_within_half_a_step():
    minimum, maximum = numerics.min_max(SQUARE, per_dim=0)
    scale, zero_point = numerics.asymmetric_params(minimum[:, None], maximum[:, None])
    codes = numerics.quantize(SQUARE, scale, zero_point)
    assert (codes.min(axis=1).tolist(), codes.max(axis=1).tolist()) == ([0] * 6, [255] * 6)
    assert np.all(abs(numerics.dequantize(codes, scale, zero_point) - SQUARE) <= 0.5 / scale)


@pytest.mark.parametrize(
    ("values", "per_dim", "minimum", "maximum"),
    [
        (FILTERS, None, -95, 87),
        (FILTERS, 0, [-94, -95], [87, 83]),
        (FILTERS, 1, [[-94, -88], [-86, -95]], [[79, 87], [81, 83]]),
        (SQUARE, 0, [-93, -94, -56, -86, -74, -95], [33, 79, 87, 81, 83, 69]),
        (SQUARE.T, 0, [-93, -86, -94, -60, -95, -88], [79, 33, 81, 69, -19, 87]),
    ],
)
def test_min_max(values, per_dim, minimum, maximum):
    assert_pair(numerics.min_max(values, per_dim), minimum, maximum)


@pytest.mark.parametrize(
    ("values", "per_dim", "expected"),
    [(FILTERS, None, 95), (FILTERS, 0, [94, 95]), (SQUARE, 0, [93, 94, 87, 86, 83, 95])],
)
def test_max_abs(values, per_dim, expected):
    assert_floats(numerics.max_abs(values, per_dim), expected)


@pytest.mark.parametrize(
    ("values", "across_dim", "minimum", "maximum", "magnitude"),
    [(SQUARE, None, -95, 87, 95), (SQUARE, 0, -83, 72, 83), (FILTERS, 0, -94.5, 85, 94.5)],
)
def test_averages(values, across_dim, minimum, maximum, magnitude):
    assert_pair(numerics.average_min_max(values, across_dim), minimum, maximum)
    assert_floats(numerics.average_max_abs(values, across_dim), magnitude)


@pytest.mark.parametrize("axis", [2, 6, -1])
@pytest.mark.parametrize(
    "statistic",
    [numerics.min_max, numerics.max_abs, numerics.average_min_max, numerics.average_max_abs],
)
def test_an_axis_out_of_range_is_refused(statistic, axis):
    with pytest.raises(qkit.Error, match=rf"shape \[6, 6\] has no axis {axis}"):
        statistic(SQUARE, axis)


def test_the_deviation_is_that_of_a_sample():
    assert_pair(numerics.mean_stddev(SQUARE), -16, 62.87447738647461)
    assert_pair(numerics.mean_stddev(3), 3, 0)


@pytest.mark.parametrize(
    ("deviations", "minimum", "maximum"), [(1, -78.87447738647461, 46.87447738647461), (2, -95, 87)]
)
def test_deviations_about_the_mean(deviations, minimum, maximum):
    values = SQUARE.ravel()
    assert_pair(numerics.stddev_min_max(values, deviations), minimum, maximum)
    assert_floats(numerics.stddev_max_abs(values, deviations), -minimum)


@pytest.mark.parametrize("deviations", [0, -1])
def test_the_number_of_deviations_must_be_positive(deviations):
    with pytest.raises(qkit.Error, match="deviations must be positive"):
        numerics.stddev_min_max(SQUARE, deviations)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (1000, 1e-3), (0, 1e37), (-1e-40, 1e-41)])
def test_moments_lose_nothing_to_the_histogram_or_the_order(rng, mean, deviation):
    values = rng.normal(mean, deviation, 100_000).astype(np.float32)
    moments = numerics.mean_stddev(values)
    assert_pair(moments, values.mean(dtype=np.float64), values.std(dtype=np.float64, ddof=1))
    assert numerics.mean_stddev(rng.permutation(values)) == moments


def test_one_bin_counts_many_millions_of_values():
    value = np.nextafter(np.float32(2), np.float32(0))  # Its low bits are all ones.
    assert_pair(numerics.mean_stddev(np.full(2**24 + 1, value)), value, 0)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (numerics.symmetric_params, (np.nan,), "must be finite"),
        (numerics.symmetric_params, (1e-44,), "has no scale in float32"),
        (numerics.symmetric_params, (1, 1), "bits must be from 2 to 32, but is 1"),
        (numerics.symmetric_params, (1, 8.0), "bits must be"),
        (numerics.symmetric_params, (1, 2**70), "bits must be"),
        (numerics.asymmetric_params, (0, 1, 33), "bits must be from 1 to 32, but is 33"),
        (numerics.asymmetric_params, (0, 1e300), r"must be finite, but is \[0, inf\]"),
        (numerics.asymmetric_params, (-3e38, 3e38), "has no scale in float32"),
        (numerics.asymmetric_params, ([0, 0], [1, 1, 1]), r"\[2\] and \[3\] do not broadcast"),
        (numerics.to_onnx, (21.25, -42.5), "an integer .*but got -42.5"),
        (numerics.quantize, (1, 0, 0), "scale must be positive"),
        (numerics.dequantize, (1, 1, np.inf), "zero point must be finite"),
        (numerics.min_max, ([],), "has no values"),
        (numerics.min_max, ([1, np.nan],), "NaN or infinity"),
        (numerics.min_max, ([[1], [1, 2]],), "cannot be read as an array"),
        (numerics.min_max, ("weights",), "must be real numbers"),
        (numerics.mean_stddev, ([1, np.inf],), "NaN or infinity"),
        (numerics.stddev_min_max, (SQUARE, [1, 2]), "deviations must be a finite number"),
    ],
)
def test_mistakes(function, arguments, message):
    with pytest.raises(qkit.Error, match=message):
        function(*arguments)


def test_unsigned_codes_cannot_be_restricted():
    with pytest.raises(qkit.Error, match="only signed codes"):
        numerics.quantize(1, 1, 0, restricted=True)
