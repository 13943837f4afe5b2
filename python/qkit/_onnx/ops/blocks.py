"""ONNX Runtime's ops on weights that have a scale for each block."""

import numpy as np
from onnx.defs import OpSchema

from qkit._importing import products
from qkit._importing.blocks import BlockMatrix, is_block
from qkit._importing.dims import normalize_axis
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, anything, microsoft_converter, one_of
from qkit._packed_layout import Array, split_bytes

_BITS = (4, one_of(2, 4, 8))
_COUNT = (OpSchema.AttrType.INT, lambda count: count > 0)
SMALL_INTEGER_BITS = {f"{sign}int{bits}": bits for sign in ("", "u") for bits in (2, 4, 8)}
_IN_INT8 = 4  # An accuracy level.


@microsoft_converter(
    "MatMulNBits",
    "x codes scales zero_points? groups? bias?",
    K=_COUNT,
    N=_COUNT,
    accuracy_level=(0, anything),
    bits=_BITS,
    block_size=(OpSchema.AttrType.INT, is_block),
    weight_prepacked=(0, one_of(0)),
)
def matmul_n_bits(
    attributes: Attributes,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """No `g_idx`. At accuracy level 4, up to 4 bits in whole blocks of 32 to 256 are multiplied in
    integers. All others are multiplied in float32."""
    if groups:
        raise UnsupportedError("g_idx")
    inputs, channels, bits, block = (attributes[it] for it in ("K", "N", "bits", "block_size"))
    blocks = -(-inputs // block)
    if zeros and zeros.dtype != "uint8":
        points = _rows(zeros, channels, blocks, "zero points")
    else:
        points = _packed_zeros(zeros, channels, blocks, bits)
    matrix = BlockMatrix(
        _codes(codes, channels, blocks * block, bits, "weights")[:, :inputs],
        _rows(scales, channels, blocks, "scales"),
        points,
        bits,
        block,
    )
    if attributes["accuracy_level"] == _IN_INT8 and matrix.takes_codes and x.ndim:
        y = matrix.multiply_rounded(x.floats())
    else:
        y = products.multiply(x.floats(), matrix.weights(x.build))
    return y if bias is None else y + bias.floats()


@microsoft_converter(
    "GatherBlockQuantized",
    "codes indices scales zero_points?",
    bits=_BITS,
    block_size=(128, is_block),
    gather_axis=(0, anything),
    quantize_axis=(1, anything),
)
def gather_block_quantized(
    attributes: Attributes,
    codes: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
) -> Tensor:
    """Rows of a constant matrix, whose blocks lie along them."""
    axes = [normalize_axis(attributes[it], codes.ndim) for it in ("gather_axis", "quantize_axis")]
    if codes.ndim != 2 or axes != [0, 1]:
        raise UnsupportedError("other than the rows of a matrix")
    bits, block = attributes["bits"], attributes["block_size"]
    if codes.dtype == "uint8":
        table, factors = split_bytes(codes.array("codes"), bits), scales.array("scales")
        points = _packed_zeros(zeros, len(table), factors.shape[-1], bits)
        matrix = BlockMatrix(table, factors, points, bits, block)
    else:
        matrix = read_blocks(codes, scales, zeros, block, axis=1)
    return matrix.rows(indices).restated(scales.dtype)


def read_blocks(
    codes: Tensor, scales: Tensor, zeros: Tensor | None, block: int, axis: int
) -> BlockMatrix:
    """Takes a matrix of one of ONNX's integer types of up to 8 bits, with blocks along `axis`."""
    if (bits := SMALL_INTEGER_BITS.get(codes.dtype)) is None:
        raise UnsupportedError(f"{codes.dtype} codes")
    offset = 0 if codes.dtype.startswith("u") else 2 ** (bits - 1)
    factors = scales.array("scales")
    points = zeros.array("zero points").astype(np.int16) if zeros else np.zeros(factors.shape)
    arrays = [
        (codes.array("codes").astype(np.int16) + offset).astype(np.uint8),
        factors,
        points + offset,
    ]
    table, factors, points = (it if axis == 1 else it.T for it in arrays)
    return BlockMatrix(table, factors, points, bits, block)


def _rows(x: Tensor, rows: int, columns: int, role: str) -> Array:
    if (values := x.array(role)).size != rows * columns:
        raise ValueError(
            f"its {role} must have {rows} x {columns} elements, but are {list(x.shape)}"
        )
    return values.reshape(rows, columns)


def _codes(x: Tensor, rows: int, count: int, bits: int, role: str) -> Array:
    if x.dtype != "uint8":
        raise ValueError(f"its {role} must be uint8, but are {x.dtype}")
    return split_bytes(_rows(x, rows, -(-count * bits // 8), role), bits)[:, :count]


def _packed_zeros(zeros: Tensor | None, rows: int, blocks: int, bits: int) -> Array:
    if zeros is None:
        return np.full((rows, blocks), 2 ** (bits - 1), np.uint8)
    return _codes(zeros, rows, blocks, bits, "zero points")
