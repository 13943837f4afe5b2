"""The formulas of fused rows and of their bags, in NumPy, and random inputs for them."""

import numpy as np

from support.oracle import fma

f16, f32 = np.float16, np.float32
BITS = [8, 4, 2]


def pack(floats, bits):
    x = floats.astype(f32)
    least, most = x.min(1, keepdims=True), x.max(1, keepdims=True)
    levels = f32(2**bits - 1)
    if bits == 8:
        scale, bias = (most - least) / levels, least
        q = np.rint((x - least) * (levels / (most - least + f32(1e-8))))
    else:
        bias = least.astype(f16)
        scale = ((most - bias.astype(f32)) / levels).astype(f16)
        scale[scale == 0] = 1
        q = np.rint((x - bias.astype(f32)) * (f32(1) / scale.astype(f32))).clip(0, levels)
    each_bit = np.unpackbits(q.astype(np.uint8)[..., None], -1, bits, "little")
    codes = np.packbits(each_bit.reshape(len(x), -1), -1, "little")
    return np.hstack([codes, scale.view(np.uint8), bias.view(np.uint8)])


def fields(packed, bits, width):
    """Returns the codes, the scales and the biases of fused rows."""
    header = np.dtype(f32 if bits == 8 else f16)
    scale, bias = np.hsplit(packed[:, -2 * header.itemsize :].copy().view(header).astype(f32), 2)
    each_bit = np.unpackbits(packed, -1, width * bits, "little").reshape(-1, width, bits)
    return f32(each_bit @ 2 ** np.arange(bits)), scale, bias


def unpack(packed, bits, width):
    return fma(*fields(packed, bits, width))


def reduce(table, indices, lengths, weights=None, mode="sum"):
    """Takes only the bytes and the format of `table`."""
    width = table.shape[1]
    if table.bits > 8:
        x = table.packed.view(f"float{table.bits}")
    else:
        q, scale, bias = fields(table.packed, table.bits, width)
    terms = zip(indices, np.ones(len(indices), f32) if weights is None else weights, strict=True)
    sums = np.zeros((len(lengths), width), f32)
    for total, length in zip(sums, lengths, strict=True):
        for _ in range(length):
            row, w = next(terms)
            if table.bits > 8:
                total[:] = fma(w, x[row], total)
            else:
                total[:] = fma(w * scale[row], q[row], total + w * bias[row])
        if mode == "mean" and length:
            total *= f32(1) / f32(length)
    return sums


def random_rows(rng, rows, width, dtype=f32):
    """Rows of unlike sizes and centres. The first is constant."""
    spreads = 10 ** rng.uniform(-3, 2, (rows, 1))
    spreads[0] = 0
    centres = rng.standard_normal((rows, 1)) * 10 ** rng.uniform(-2, 2, (rows, 1))
    return (rng.standard_normal((rows, width)) * spreads + centres).astype(dtype)


def random_bags(rng, rows, bags=12, longest=9, dtype=np.int64):
    """Returns indices, lengths and weights."""
    lengths = rng.integers(0, longest, bags, dtype, endpoint=True)
    indices = rng.integers(0, rows, lengths.sum(), dtype)
    return indices, lengths, rng.standard_normal(len(indices), f32)


def boundaries(lengths):
    return np.cumsum([0, *lengths], dtype=lengths.dtype)


def glove(data_folder):
    with np.load(data_folder / "recsys" / "glove_6B_50d_5k.npz") as arrays:
        return arrays["vectors"]
