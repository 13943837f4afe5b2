"""Convolutions and matrix products."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._export import blocks, orders
from qkit._export.orders import Order
from qkit._export.quant_params import QuantParams, params_of, unsigned_cover
from qkit._export.tensors import Tensors, Value, label, refusal
from qkit._export.windows import image_order, window
from qkit._native import GraphNode


def conv(tensors: Tensors, node: GraphNode) -> Value:
    image, weights, _, *residuals = tensors.operands(node)
    order = image_order(node)
    kernel = [weights.shape[axis] or 0 for axis in order[2:]]
    attributes = {**window(node, image, kernel), "group": node.attributes.get("groups", 1)}
    if _gives_sums(node):
        return _sums(tensors, node, "ConvInteger", order, order, **attributes)

    inputs = [tensors.floats(image, order), _weights(tensors, node, order)]
    span = _span_of_added_rounding(tensors, node)
    is_fenced = not (span or node.quantization or residuals) and _is_bare_product(tensors, node)
    name = f"{label(node)}_term" if residuals or is_fenced else label(node)
    result = _emit_with_bias(tensors, node, "Conv", inputs, name, **attributes)
    if span:
        result = tensors.dequantize(tensors.quantize(result, order, unsigned_cover(*span)))
    if is_fenced:
        result = tensors.fence(result, label(node))
    for residual in residuals:
        result = tensors.writer.op("Add", [result, tensors.floats(residual, order)], label(node))
    return tensors.store(node, result, order)


def _is_bare_product(tensors: Tensors, layer: GraphNode) -> bool:
    """With no bias to stop it, OpenVINO would move the scale on into the ops that read it."""
    if tensors.symmetric or not _is_int8(tensors, layer) or not tensors.readers(layer):
        return False
    return not _constant_bias(layer, tensors.operands(layer)[2]).any()


def _span_of_added_rounding(tensors: Tensors, node: GraphNode) -> tuple[float, float] | None:
    """ONNX Runtime has an integer Conv only before a rounding. TensorRT needs none."""
    if tensors.symmetric or not _is_int8(tensors, node) or node not in tensors.bound_for_bytes:
        return None
    residuals, total = tensors.operands(node)[3:], params_of(node)
    if total and not residuals:
        return None
    if not total or not (other := params_of(residuals[0])):
        return node.unrounded
    # Beyond this, a term takes the sum out of its own range, whatever the residual is.
    low, high = np.subtract(total.span(node.code_range), other.span(residuals[0].code_range)[::-1])
    seen_low, seen_high = node.unrounded or (low, high)
    return max(low, seen_low), min(high, seen_high)


def matmul(tensors: Tensors, node: GraphNode) -> Value:
    order = orders.plain(len(node.shape))
    if _gives_sums(node):
        return _sums(tensors, node, "MatMulInteger", order, (0, 1))
    source, weights, _ = tensors.operands(node)
    rows = tensors.floats(source, order)
    if blocks.has_blocks(tensors, weights):
        products = blocks.multiply(tensors, node, rows, weights, f"{label(node)}_products")
        result = tensors.writer.op("Add", [products, _bias(tensors, node)], label(node))
    elif len(order) == 2:
        inputs = [rows, _weights(tensors, node, (1, 0))]
        result = _emit_with_bias(tensors, node, "Gemm", inputs, label(node), transB=1)
    else:
        inputs = [rows, _weights(tensors, node, (0, 1))]
        result = _emit_with_bias(tensors, node, "MatMul", inputs, label(node))
    return tensors.store(node, result, order)


def batch_matmul(tensors: Tensors, node: GraphNode) -> Value:
    order = orders.plain(len(node.shape))
    inputs = [tensors.floats(operand, order) for operand in tensors.operands(node)]
    return tensors.store(node, tensors.emit(node, "MatMul", inputs), order)


def _gives_sums(layer: GraphNode) -> bool:
    return layer.dtype == "int32"


def _sums(
    tensors: Tensors,
    layer: GraphNode,
    op_type: str,
    order: Order,
    w_order: Order,
    **attributes: Any,
) -> Value:
    source, weights, bias = tensors.operands(layer)
    if tensors.symmetric or not _is_int8(tensors, layer):
        raise refusal(layer, "its plain int32 sums need 8-bit codes, and the default profile")
    operands = tensors.value(source, order), tensors.value(weights, w_order)
    inputs = [operand.name for operand in operands]
    for operand in operands:
        assert operand.params
        points = np.array(operand.params.zero_points, operand.params.dtype)
        points = np.asarray(points[0]) if (points == points[0]).all() else points
        inputs.append(tensors.writer.constant(f"{operand.name}_zero_point", points))
    if not (biases := _constant_bias(layer, bias)).any():
        return Value(tensors.emit(layer, op_type, inputs, **attributes), order)
    sums = tensors.writer.op(op_type, inputs, f"{label(layer)}_products", layer.node, **attributes)
    biases = biases.astype(np.int32).reshape((-1, 1, 1) if layer.op == "conv" else -1)
    addend = tensors.writer.constant(f"{label(layer)}_bias", biases)
    return Value(tensors.writer.op("Add", [sums, addend], label(layer)), order)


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
    params, values = params_of(weights), weights.values()
    if not tensors.symmetric or params is None or params.bits != 8 or values is None:
        return floats

    centered = params.centered(values)
    if centered.min() < -128 or centered.max() > 127:
        raise refusal(
            layer,
            "its weights are not symmetric, as the tensorrt profile needs; "
            "quantize the float model with qkit",
        )
    # TensorRT takes float weights and their rounding, which gives the same codes back.
    axis = None if params.axis is None else order.index(params.axis)
    params = replace(params, dtype="int8", zero_points=(0,) * len(params.scales), axis=axis)
    return tensors.dequantize(tensors.quantize(floats, order, params))


def _bias(tensors: Tensors, layer: GraphNode, shape: tuple[int, ...] = (-1,)) -> str:
    source, weights, bias, *_ = tensors.operands(layer)
    name = f"{layer.node or layer.op}_bias"
    input_params, weight_params = params_of(source), params_of(weights)
    if input_params is None or weight_params is None:
        return tensors.floats(bias, (0,), name)

    values = _constant_bias(layer, bias).reshape(shape)
    scales = np.float32(input_params.scales[0]) * np.array(weight_params.scales, np.float32)
    axis = None if weight_params.axis is None else 0
    params = QuantParams(bias.dtype, tuple(scales.tolist()), (0,) * len(scales), axis)
    if tensors.symmetric or bias.dtype != "int32":
        return tensors.writer.constant(name, params.dequantize(values))
    return tensors.dequantize(Value(tensors.writer.constant(name, values), (0,), params))


def _constant_bias(layer: GraphNode, bias: GraphNode) -> NDArray[Any]:
    if (values := bias.values()) is None:
        raise refusal(layer, "its integer bias is not a constant")
    return values
