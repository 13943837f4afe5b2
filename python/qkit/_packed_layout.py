"""Weights in the layout of `qkit.unpack`, and in the rows that ONNX Runtime's ops take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

GROUP, PANEL = 32, 16


def split_bytes(rows: Array, bits: int) -> Array:
    """Gives each code of the last axis a byte. The first is in the lowest bits."""
    codes = rows[..., np.newaxis] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
    return np.asarray(codes.reshape(*rows.shape[:-1], -1))


def join_nibbles(codes: Array) -> Array:
    even = _padded(codes, codes.shape[0], _whole(codes.shape[1], 2))
    return np.asarray(even[:, ::2] | even[:, 1::2] << 4)


def pack_codes(codes: Array, bits: int) -> Array:
    """Takes uint8 of shape `[channels, inputs]`."""
    channels, inputs = _whole(codes.shape[0], PANEL), _whole(codes.shape[1], GROUP)
    lines = _padded(codes, channels, inputs).reshape(
        channels // PANEL, PANEL, -1, bits, 8 // bits, 4
    )
    quads = lines[..., 0, :] | lines[..., 1, :] << 4 if bits == 4 else lines[..., 0, :]
    return np.asarray(
        quads.transpose(0, 2, 3, 1, 4).reshape(channels // PANEL, -1, bits, 4 * PANEL)
    )


def unpack_codes(packed: Array, channels: int) -> Array:
    """The inverse of `pack_codes`, but that the inputs stay padded."""
    panels, groups, bits, _ = packed.shape
    quads = packed.reshape(panels, groups, bits, PANEL, 4).transpose(0, 3, 1, 2, 4)
    lines = np.stack([quads & 15, quads >> 4], axis=4) if bits == 4 else quads
    return np.asarray(lines.reshape(panels * PANEL, -1)[:channels])


def pack_parameters(values: Array, inputs: int, block: int) -> Array:
    """Takes scales or zero points of shape `[channels, blocks]`."""
    blocks = _whole(_whole(inputs, GROUP), block) // block
    padded = _padded(values, _whole(values.shape[0], PANEL), blocks)
    return np.ascontiguousarray(padded.reshape(-1, PANEL, blocks).transpose(0, 2, 1))


def unpack_parameters(packed: Array, channels: int) -> Array:
    return np.asarray(packed.transpose(0, 2, 1).reshape(-1, packed.shape[1])[:channels])


def _whole(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _padded(matrix: Array, rows: int, columns: int) -> Array:
    return np.pad(matrix, [(0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])])
