"""A small BERT with random weights, and sentences for it."""

import numpy as np

from support.graphs import Graph, floats

WORDS, HEADS, WIDTH = 50, 2, 64


def encoder(rng, head="states", layers=2):
    """The `head` gives all "states", a layer on the "first", or the "mean" of the real ones."""
    graph = Graph()
    op = graph.op
    ids, mask = (graph.input(name, ["B", "S"], np.int64) for name in ("ids", "mask"))
    flags = op("Cast", mask, to=1)
    penalties = op("Mul", op("Sub", np.float32(1), flags), np.finfo(np.float32).min)
    penalties = op("Unsqueeze", penalties, [1, 2])

    def dense(x, inputs=WIDTH, outputs=WIDTH):
        weights = floats(rng, inputs, outputs) / np.float32(inputs**0.5)
        return op("Add", op("MatMul", x, weights), floats(rng, outputs) / 4)

    def normalize(x):
        # As in trained models, a few channels are far larger than the rest.
        gains = np.float32(np.where(np.arange(WIDTH) % 29 == 7, 6, 0.5))
        return op("LayerNormalization", x, gains, floats(rng, WIDTH) / 4)

    def project(x, order):
        return op("Transpose", op("Reshape", dense(x), [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    x = normalize(op("Gather", floats(rng, WORDS, WIDTH), ids))
    for _ in range(layers):
        scores = op("MatMul", project(x, [0, 2, 1, 3]), project(x, [0, 2, 3, 1]))
        shares = op("Softmax", op("Add", op("Div", scores, np.float32(8)), penalties), axis=-1)
        mixed = op("Transpose", op("MatMul", shares, project(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = normalize(op("Add", dense(op("Reshape", mixed, [0, 0, WIDTH])), x))
        h = dense(x, outputs=2 * WIDTH)
        gate = op("Add", op("Erf", op("Div", h, np.float32(2**0.5))), np.float32(1))
        h = op("Mul", op("Mul", h, gate), np.float32(0.5))
        x = normalize(op("Add", dense(h, inputs=2 * WIDTH), x))

    if head == "first":
        x = dense(op("Gather", x, np.int64(0), axis=1))
    elif head == "mean":
        weights = op("Unsqueeze", flags, [2])
        sums = (op("ReduceSum", it, [1], keepdims=0) for it in (op("Mul", x, weights), weights))
        x = op("Div", *sums)
    return graph.model(x)


def sentences(rng, lengths, padded=None):
    """The padding has any words."""
    padded = padded or max(lengths)
    mask = np.arange(padded) < np.array(lengths)[:, None]
    return {"ids": rng.integers(WORDS, size=mask.shape), "mask": mask.astype(np.int64)}
