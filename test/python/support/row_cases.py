"""Normalizations and attention, whose kernels share a launch."""

import numpy as np

from support.graphs import codes
from support.op_cases import BATCH

PROBABILITIES = codes(1 / 255)


def reduce(cases, x, combiner):
    shape = *x.shape[:-1], 1
    return cases.op("reduce", x, shape=shape, axis=len(x.shape), combiner=combiner)


def normalize(cases, x, gains):
    centered = cases.op("add", x, cases.op("mul", reduce(cases, x, "mean"), cases.scalar(-1)))
    variance = reduce(cases, cases.op("mul", centered, centered), "mean")
    return cases.op("mul", cases.op("div", centered, cases.math("sqrt", variance)), gains)


def product(cases, a, b, codes=None):
    return cases.op("batch_matmul", a, b, shape=(*a.shape[:-1], b.shape[-1]), codes=codes)


def attend(cases, tokens, width, dtype=np.uint8, heads=2):
    """Returns the scores and the result, with the transposes and the mask of an exported model."""
    queries, keys, values = (cases.random(dtype, tokens, heads, width)[0] for _ in range(3))
    values = cases.transpose(values, 0, 2, 1, 3)
    queries, keys = cases.transpose(queries, 0, 2, 1, 3), cases.transpose(keys, 0, 2, 3, 1)
    scores = cases.op("mul", product(cases, queries, keys), cases.scalar(0.02 / width**0.5))
    mask = cases.rng.choice(np.float32([0, 0, -80, -1e30]), (BATCH, 1, 1, tokens))
    shares = cases.softmax(cases.add(scores, cases.given(mask)))
    if values.codes:
        shares = cases.unary("quantize", shares, codes=PROBABILITIES)
    mixed = product(cases, shares, values, values.codes)
    return scores, cases.transpose(mixed, 0, 2, 1, 3)
