"""Packed weights, as ONNX Runtime's MatMulNBits and GatherBlockQuantized."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qkit._export import orders
from qkit._export.tensors import Tensors, Value, label, refusal
from qkit._export.writer import MICROSOFT
from qkit._native import GraphNode
from qkit._packed_layout import GROUP, Array, join_nibbles, unpack_codes, unpack_parameters

_IN_FLOAT, _IN_INT8 = 1, 4  # Accuracy levels.
_LARGEST_BLOCK = 256  # That ONNX Runtime takes.


def has_blocks(tensors: Tensors, weights: GraphNode) -> bool:
    """Whether a matmul with these weights is to be a MatMulNBits."""
    return (
        weights.op == "unpack"
        and len(weights.operands) > 1
        and weights.attributes.get("block", GROUP) <= _LARGEST_BLOCK
        and not tensors.symmetric
    )


def multiply(tensors: Tensors, node: GraphNode, rows: str, weights: GraphNode, name: str) -> str:
    """`weights` is a `qkit.unpack`, or a `qkit.block_matmul` itself."""
    operands = tensors.operands(weights)[1 if weights is node else 0 :]
    codes, scales, zeros = _read(weights, operands)
    if weights.quantization:
        scales = scales * np.array(weights.quantization.scales, np.float32)[:, np.newaxis]
    inputs, channels = weights.attributes["shape"]
    bits, block = operands[0].shape[2], weights.attributes.get("block", GROUP)
    blocks = -(-inputs // block)
    codes = np.pad(codes[:, :inputs], [(0, 0), (0, blocks * block - inputs)])
    arrays = [_to_bytes(codes, bits).reshape(channels, blocks, -1), scales[:, :blocks]]
    if zeros is not None:
        points = zeros[:, :blocks]
        arrays.append(_to_bytes(points, bits) if points.dtype == np.uint8 else points)
    is_rounded = weights is node or weights.quantization
    return tensors.writer.op(
        f"{MICROSOFT}.MatMulNBits",
        [rows, *_constants(tensors, node, arrays)],
        name,
        node.node,
        K=inputs,
        N=channels,
        accuracy_level=_IN_INT8 if is_rounded else _IN_FLOAT,
        bits=bits,
        block_size=block,
    )


def round_rows(tensors: Tensors, node: GraphNode) -> Value:
    """The floats stand for their codes, since MatMulNBits rounds for itself."""
    if tensors.symmetric or any(it.op != "block_matmul" for it in tensors.readers(node)):
        raise refusal(node, "its rounded rows have no ONNX form in this profile")
    order = orders.plain(len(node.shape))
    return Value(tensors.floats(tensors.operands(node)[0], order), order)


def block_matmul(tensors: Tensors, node: GraphNode) -> Value:
    source, order = tensors.operands(node)[0], orders.plain(len(node.shape))
    if source.op != "round_rows":
        raise refusal(node, "its input is not rounded by the model")
    shape = tensors.integers(node, "shape", [*[0] * (len(order) - 1), node.attributes["shape"][0]])
    rows = tensors.formula(node, "rows", "Reshape", tensors.value(source).name, shape)
    return Value(multiply(tensors, node, rows, node, label(node)), order)


def unpack_columns(tensors: Tensors, node: GraphNode) -> Value:
    indices, *operands = tensors.operands(node)
    positions, order = (
        tensors.floats(indices, orders.plain(len(indices.shape))),
        orders.plain(len(node.shape)),
    )
    codes, scales, zeros = _read(node, operands)
    inputs, bits = node.attributes["shape"][0], operands[0].shape[2] or 0
    block = node.attributes.get("block", GROUP)
    blocks = -(-inputs // block)
    if bits == 4 and inputs % 2 == 0 and zeros is None and not tensors.symmetric:
        arrays = [join_nibbles(codes[:, :inputs]), scales[:, :blocks]]
        table, factors = _constants(tensors, node, arrays)
        op_type = f"{MICROSOFT}.GatherBlockQuantized"
        result = tensors.emit(node, op_type, [table, positions, factors], bits=4, block_size=block)
        return Value(result, order)

    points = np.full(scales.shape, 2 ** (bits - 1), np.uint8) if zeros is None else zeros
    rows, factors, offsets = (
        tensors.writer.cast(tensors.formula(node, "rows", "Gather", it, positions), "float32", it)
        for it in _constants(tensors, node, [codes[:, :inputs], scales, points])
    )
    owners = tensors.integers(node, "blocks", [it // block for it in range(inputs)])
    factors, offsets = (
        tensors.writer.op("Gather", [it, owners], f"{it}_spread", axis=-1)
        for it in (factors, offsets)
    )
    steps = tensors.formula(node, "steps", "Sub", rows, offsets)
    return Value(tensors.emit(node, "Mul", [steps, factors]), order)


def _read(node: GraphNode, operands: Sequence[GraphNode]) -> tuple[Array, Array, Array | None]:
    """Returns unsigned codes, scales and any zero points, with a row for each channel."""
    arrays = [values for it in operands if (values := it.values()) is not None]
    if len(arrays) < len(operands):
        raise refusal(node, "its packed weights are not constants")
    channels, offset = node.attributes["shape"][1], 128 if arrays[0].shape[2] == 8 else 0
    codes = unpack_codes(arrays[0], channels) ^ np.uint8(offset)
    scales, *zeros = [unpack_parameters(it, channels).astype(np.float32) for it in arrays[1:]] or [
        np.ones((channels, codes.shape[1] // GROUP), np.float32)
    ]
    if not zeros:
        return codes, scales, None
    points = zeros[0] + offset
    fits = np.isin(points, range(2 ** arrays[0].shape[2])).all()
    return codes, scales, points.astype(np.uint8) if fits else points


def _to_bytes(codes: Array, bits: Any) -> Array:
    return join_nibbles(codes) if bits == 4 else codes


def _constants(tensors: Tensors, node: GraphNode, arrays: Sequence[Array]) -> list[str]:
    return [
        tensors.writer.constant(f"{label(node)}_{role}", np.ascontiguousarray(array))
        for role, array in zip(("codes", "scales", "zero_points"), arrays, strict=False)
    ]
