"""Convolutions and matrix products."""

from dataclasses import replace
from typing import Any

import numpy as np

from qkit._export import orders
from qkit._export.codes import Codes, addend_cover, codes_of
from qkit._export.orders import Order
from qkit._export.tensors import Tensors, Value, label, refusal, too_wide
from qkit._export.windows import image_order, window
from qkit._native import GraphNode


def conv(tensors: Tensors, node: GraphNode) -> Value:
    image, weights, _, *residuals = tensors.operands(node)
    order = image_order(node)
    kernel = [weights.shape[axis] or 0 for axis in order[2:]]
    attributes = {**window(node, image, kernel), "group": node.attributes.get("groups", 1)}
    inputs = [tensors.floats(image, order), _weights(tensors, node, order)]
    if not residuals:
        result = _emit_with_bias(tensors, node, "Conv", inputs, label(node), **attributes)
        return tensors.store(node, result, order)

    (residual,) = residuals
    term = _emit_with_bias(tensors, node, "Conv", inputs, f"{label(node)}_term", **attributes)
    total, other = codes_of(node), codes_of(residual)
    # ONNX Runtime has an integer Conv only before a rounding. TensorRT's fuses with the Add.
    if total and other and total.bits == 8 and _is_int8(tensors, node) and not tensors.symmetric:
        codes = addend_cover(total.span(node.code_range), other.span(residual.code_range))
        term = tensors.dequantize(tensors.quantize(term, order, codes))
    result = tensors.writer.op("Add", [term, tensors.floats(residual, order)], label(node))
    return tensors.store(node, result, order)


def matmul(tensors: Tensors, node: GraphNode) -> Value:
    order = orders.plain(len(node.shape))
    rows = tensors.floats(tensors.operands(node)[0], order)
    if len(order) == 2:
        inputs = [rows, _weights(tensors, node, (1, 0))]
        result = _emit_with_bias(tensors, node, "Gemm", inputs, label(node), transB=1)
    else:
        inputs = [rows, _weights(tensors, node, (0, 1))]
        result = _emit_with_bias(tensors, node, "MatMul", inputs, label(node))
    return tensors.store(node, result, order)


def _emit_with_bias(
    tensors: Tensors,
    layer: GraphNode,
    op_type: str,
    inputs: list[str],
    tensor: str,
    **attributes: Any,
) -> str:
    write = tensors.writer.op
    # ONNX Runtime rounds a layer's own float bias to int32, even if it does not fit.
    if op_type != "MatMul" and tensors.operands(layer)[2].dtype != "int64":
        return write(op_type, [*inputs, _bias(tensors, layer)], tensor, layer.node, **attributes)
    products = write(op_type, inputs, f"{tensor}_products", layer.node, **attributes)
    shape = (-1, 1, 1) if op_type == "Conv" else (-1,)
    return write("Add", [products, _bias(tensors, layer, shape)], tensor)


def _is_int8(tensors: Tensors, layer: GraphNode) -> bool:
    return all(operand.dtype in ("int8", "uint8") for operand in tensors.operands(layer)[:2])


def _weights(tensors: Tensors, layer: GraphNode, order: Order) -> str:
    weights = tensors.operands(layer)[1]
    floats = tensors.floats(weights, order, f"{layer.node or layer.op}_weights")
    codes, values = codes_of(weights), weights.values()
    if not tensors.symmetric or codes is None or values is None:
        return floats

    if codes.bits != 8:
        raise too_wide(layer, codes)
    steps = codes.steps(values)
    if steps.min() < -128 or steps.max() > 127:
        raise refusal(
            layer,
            "its weights are not symmetric, as the tensorrt profile needs; "
            "quantize the float model with qkit",
        )
    # TensorRT takes float weights and their rounding, which gives the same codes back.
    axis = None if codes.axis is None else order.index(codes.axis)
    codes = replace(codes, dtype="int8", zero_points=(0,) * len(codes.scales), axis=axis)
    return tensors.dequantize(tensors.quantize(floats, order, codes))


def _bias(tensors: Tensors, layer: GraphNode, shape: tuple[int, ...] = (-1,)) -> str:
    source, weights, bias, *_ = tensors.operands(layer)
    name = f"{layer.node or layer.op}_bias"
    input_codes, weight_codes, values = codes_of(source), codes_of(weights), bias.values()
    if input_codes is None or weight_codes is None:
        return tensors.floats(bias, (0,), name)
    if values is None:
        raise refusal(layer, "its integer bias is not a constant")

    values = values.reshape(shape)
    scales = np.float32(input_codes.scales[0]) * np.array(weight_codes.scales, np.float32)
    axis = None if weight_codes.axis is None else 0
    codes = Codes(bias.dtype, tuple(scales.tolist()), (0,) * len(scales), axis)
    if tensors.symmetric or bias.dtype != "int32":
        return tensors.writer.constant(name, codes.dequantize(values))
    return tensors.dequantize(Value(tensors.writer.constant(name, values), (0,), codes))
