"""Each clipping method, against NumPy on the values themselves."""

import numpy as np
import pytest

import qkit
from qkit.numerics import clip_range

METHODS = [
    "minmax",
    "average",
    "stddev",
    "gauss",
    "laplace",
    "percentile",
    "entropy",
    "mse",
    "auto",
]
SHAPE = (16, 25_000)
BIN_WIDTH = 2**-7  # The most that a bin of the histogram spans, relative to its values.

DISTRIBUTIONS = {
    "normal": lambda rng: rng.normal(0.5, 2, SHAPE),
    "laplace": lambda rng: rng.laplace(-1, 3, SHAPE),
    "rectified": lambda rng: np.maximum(rng.laplace(0, 1, SHAPE), 0),
    "skewed": lambda rng: rng.lognormal(0, 0.6, SHAPE) - 1,
    "heavy tails": lambda rng: rng.standard_t(4, SHAPE),
}

both_kinds = pytest.mark.parametrize("symmetric", [False, True])


@pytest.fixture(params=DISTRIBUTIONS)
def values(request, rng):
    """Float32 values, in float64 so that the oracles round no further."""
    return DISTRIBUTIONS[request.param](rng).astype(np.float32).astype(np.float64)


def widen(low, high, symmetric):
    limit = max(abs(low), abs(high))
    return (-limit, limit) if symmetric else (min(low, 0), max(high, 0))


@both_kinds
def test_minmax(values, symmetric):
    expected = widen(values.min(), values.max(), symmetric)
    assert clip_range(values, "minmax", symmetric=symmetric) == expected


@both_kinds
def test_average(values, symmetric):
    expected = widen(values.min(axis=1).mean(), values.max(axis=1).mean(), symmetric)
    assert clip_range(values, "average", symmetric=symmetric) == pytest.approx(expected)


@both_kinds
def test_stddev(values, symmetric):
    ends = values.mean() + np.array([-3, 3]) * values.std(ddof=1)
    expected = widen(*np.clip(ends, values.min(), values.max()), symmetric)
    assert clip_range(values, "stddev", symmetric=symmetric) == pytest.approx(expected)


@both_kinds
@pytest.mark.parametrize(
    ("method", "bits", "whole", "half"),
    [
        ("gauss", 2, 1.71, 2.15),
        ("gauss", 8, 3.92, 4.2),
        ("laplace", 4, 5.03, 6.2),
        ("laplace", 8, 9.89, 11.16),
    ],
)
def test_aciq(values, symmetric, method, bits, whole, half):
    mean = values.mean()
    spread = values.std(ddof=1) if method == "gauss" else abs(values - mean).mean()
    average_minimum = values.min(axis=1).mean()
    if symmetric:
        low, high = 0, abs(mean) + whole * spread
    elif values.min() >= 0:
        low = max(average_minimum, mean - half * spread)
        high = low + half * spread
    else:
        low = max(average_minimum, mean - whole * spread)
        high = low + 2 * whole * spread
    expected = widen(low, high, symmetric)
    chosen = clip_range(values, method, bits, symmetric=symmetric)
    assert chosen == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", ["gauss", "laplace", "entropy"])
def test_methods_that_clip_nothing_at_16_bits(values, method):
    assert clip_range(values, method, 16) == clip_range(values, "minmax")


def test_percentile(values):
    # Of 400,000 values, 4 are left out.
    ordered, limit = np.sort(values, axis=None), np.sort(abs(values), axis=None)[-5]
    assert clip_range(values, "percentile") == pytest.approx(
        (ordered[2], ordered[-3]), rel=BIN_WIDTH
    )
    assert clip_range(values, "percentile", symmetric=True) == pytest.approx(
        (-limit, limit), rel=BIN_WIDTH
    )


def divergence(counts, size, levels):
    """Returns what is lost by keeping `size` bins: TensorRT's measure, but `q` lacks the tail."""
    kept = counts[:size]
    level = np.arange(size) * levels // size
    shares = np.bincount(level, kept) / np.maximum(np.bincount(level, kept > 0), 1)
    p, q = kept.copy(), np.where(kept > 0, shares[level], 0)
    p[-1] += counts[size:].sum()
    p, q = p[p > 0] / p.sum(), q[p > 0] / p.sum()
    return np.sum(p * np.log(p / q)) if q.all() else np.inf


@both_kinds
def test_entropy(values, symmetric):
    # Raw counts are noisy within each bin of qkit's histogram, where it takes them to be even. So
    # the oracle sees each value moved to 16 even places in its bin.
    top_bits = abs(values).astype(np.float32).view(np.uint32) & 0xFFFF0000
    evened = (top_bits[..., None] | np.arange(0x800, 0x10000, 0x1000, np.uint32)).view(np.float32)
    largest = abs(values).max()
    counts = np.histogram(np.minimum(evened, largest), 2048, (0, largest))[0] / 16
    counts[0] = counts[1]
    levels = 16 if values.min() >= 0 and not symmetric else 8
    best = min(range(128, 2049), key=lambda size: divergence(counts, size, levels))

    limit = largest * best / 2048
    low, high = widen(values.min(), values.max(), symmetric)
    expected = max(low, -limit), min(high, limit)
    chosen = clip_range(values, "entropy", 4, symmetric=symmetric)
    assert chosen == pytest.approx(expected, rel=0.02)


def test_entropy_ignores_a_spike_at_zero(rng):
    positive = abs(rng.normal(size=(1, 100_000)))
    sparse = np.pad(positive, [(0, 0), (0, 900_000)])
    assert clip_range(sparse, "entropy") == clip_range(positive, "entropy")
    assert clip_range(sparse, "entropy")[1] > 3


def test_entropy_keeps_values_that_are_far_from_zero(rng):
    values = rng.uniform(90, 100, SHAPE)
    assert clip_range(values, "entropy")[1] > 99


def squared_error(values, low, high, bits, symmetric):
    steps = 2**bits - 1 - symmetric
    step = (high - low) / steps
    lowest = np.rint(low / step)
    return np.mean((np.clip(np.rint(values / step), lowest, lowest + steps) * step - values) ** 2)


@both_kinds
@pytest.mark.parametrize("bits", [4, 8])
def test_mse_is_as_good_as_a_search_on_the_values(values, symmetric, bits):
    values = values[:2]
    low, high = widen(values.min(), values.max(), symmetric)
    shares = np.geomspace(1, 0.05, 20)
    candidates = {
        (low * (high_share if symmetric else low_share), high * high_share)
        for low_share in shares
        for high_share in shares
    }
    least = min(squared_error(values, *ends, bits, symmetric) for ends in candidates)
    chosen = clip_range(values, "mse", bits, symmetric=symmetric)
    assert squared_error(values, *chosen, bits, symmetric) < 1.03 * least


def test_mse_clips_outliers_on_both_sides(rng):
    values = rng.normal(size=SHAPE)
    values[0, :2] = -100, 100
    low, high = clip_range(values, "mse", 4)
    assert -4 < low < -2 and 2 < high < 4


@pytest.mark.parametrize("method", ["percentile", "entropy", "mse"])
def test_a_saturated_activation_keeps_its_limit(rng, method):
    assert clip_range(np.clip(rng.normal(1, 3, SHAPE), 0, 6), method) == (0, 6)


def test_mse_keeps_the_exact_steps_of_pixels(rng):
    assert clip_range(rng.integers(0, 256, SHAPE) / 255, "mse") == (0, 1)


def test_auto(values):
    widened = np.clip(1.4 * np.array(clip_range(values, "mse")), values.min(), values.max())
    assert clip_range(values, "auto") == pytest.approx(widened)
    assert clip_range(values, "auto", 16) == (2 * values.min(), 2 * values.max())


@pytest.mark.parametrize("method", METHODS)
def test_the_order_of_the_samples_does_not_matter(rng, method):
    values = rng.laplace(size=SHAPE)
    assert clip_range(rng.permutation(values), method) == clip_range(values, method)


@both_kinds
@pytest.mark.parametrize("method", METHODS)
def test_a_range_is_finite_holds_zero_and_is_not_empty(method, symmetric):
    largest = np.finfo(np.float32).max
    nearly_all_zeros = np.pad([[1.0]], [(0, 0), (0, 500_000)])
    extremes = [[[-largest, largest]], [[0, largest]], [[-1e-45, 1e-45]], [[1e-45]]]
    for values in [5, [[-5, -5]], [-1, 1], nearly_all_zeros, *extremes]:
        for bits in (2, 8, 16):
            low, high = clip_range(values, method, bits, symmetric=symmetric)
            assert -largest <= low <= 0 <= high <= largest and low < high
    assert clip_range([0.0, -0.0], method, symmetric=symmetric) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], "kl"), f"one of {', '.join(METHODS)}, but is 'kl'"),
        (([1], None), "must be the name of a clipping method"),
        (([1], "mse", 1), "bits must be from 2 to 16, but is 1"),
        (([1], "mse", 17), "bits must be from 2 to 16, but is 17"),
        (([], "mse"), "has no values"),
        (([1, np.nan], "mse"), "NaN or infinity"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(qkit.Error, match=message):
        clip_range(*arguments)


def test_auto_leaves_room_beyond_few_values(rng):
    """It then loses less of new values than the observed range does."""

    def error(low, high, values):
        step = (high - low) / 255
        return np.mean((np.round(values.clip(low, high) / step) * step - values) ** 2)

    seen, unseen = rng.laplace(size=(40, 8)), rng.laplace(size=100_000)
    assert error(*clip_range(seen, "auto"), unseen) < error(seen.min(), seen.max(), unseen) / 2
    limited = seen.clip(-2, 2)
    assert clip_range(limited, "auto") == (-2, 2)
