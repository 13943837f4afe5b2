"""Measures of how far logits, shaped [samples, classes], lie from the float model's."""

import math

import numpy as np

from bench.data import Floats, Labels

FLOAT_TOLERANCE = 1e-4


def sqnr(expected: Floats, actual: Floats) -> float:
    """Returns the signal to quantization noise ratio in dB, pooled over the samples."""
    signal = expected.astype(np.float64)
    noise_power = np.square(signal - actual).sum()
    if noise_power == 0:
        return math.inf
    return float(10 * np.log10(np.square(signal).sum() / noise_power))


def top1_accuracy(labels: Labels, logits: Floats) -> float:
    return float(np.mean(labels == logits.argmax(axis=1)))


def top1_agreement(expected: Floats, actual: Floats) -> float:
    return top1_accuracy(expected.argmax(axis=1), actual)


def share_of_float_tolerance(expected: Floats, actual: Floats) -> float:
    """Returns the worst sample's largest difference over FLOAT_TOLERANCE * max(1, its range)."""
    tolerances = FLOAT_TOLERANCE * np.maximum(1, np.ptp(expected, axis=1))
    return float(np.max(np.abs(expected - actual).max(axis=1) / tolerances))
