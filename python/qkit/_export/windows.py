"""Pools, and the windows that they share with convolutions."""

from collections.abc import Sequence
from typing import Any

from qkit._export import orders
from qkit._export.orders import Order
from qkit._export.tensors import Tensors, Value, label
from qkit._native import GraphNode

_OPSET_OF_TRIMMED_CEIL = 22  # Before it, ceil_mode counts a window that starts past the image.


def image_order(node: GraphNode) -> Order:
    return orders.channels_first(node.attributes.get("layout", "nhwc"))


def window(node: GraphNode, image: GraphNode, kernel: Sequence[int]) -> dict[str, Any]:
    """Returns the attributes of ONNX. Runtimes differ on auto_pad, so it is resolved if it can."""
    strides = node.attributes.get("strides", [1, 1])
    dilations = node.attributes.get("dilations", [1, 1])
    attributes = {"kernel_shape": kernel, "strides": strides}
    if dilations != [1, 1]:
        attributes["dilations"] = dilations
    if not (auto_pad := node.attributes.get("auto_pad")):
        return {**attributes, "pads": node.attributes.get("pads", [0] * 4)}

    totals = []
    for size, taps, stride, gap in zip(
        _sizes(node, image), kernel, strides, dilations, strict=True
    ):
        if size is None and stride > 1:
            return {**attributes, "auto_pad": auto_pad.upper()}
        totals.append(max(0, (taps - 1) * gap - ((size or 1) - 1) % stride))
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return {**attributes, "pads": less + more if auto_pad == "same_upper" else more + less}


def pool(tensors: Tensors, node: GraphNode) -> Value:
    (image,) = tensors.operands(node)
    order = image_order(node)
    op_type = "MaxPool" if node.op == "max_pool" else "AveragePool"
    if kernel := node.attributes.get("kernel"):
        attributes = window(node, image, kernel)
        if node.attributes.get("count_pads") and any(attributes.get("pads", [1])):
            attributes["count_include_pad"] = 1
        if node.attributes.get("ceil_mode"):
            _add_ceil_mode(tensors, node, image, attributes)
    else:
        op_type, attributes = f"Global{op_type}", {}
    floats = tensors.floats(image, order)
    if {"ceil_mode", "count_include_pad"} <= attributes.keys():
        result = _average_with_overhang(tensors, node, floats, attributes)
    else:
        result = tensors.emit(node, op_type, [floats], **attributes)
    if node.op == "max_pool":
        return tensors.quantize(result, order, tensors.exported_params(node))
    return tensors.store(node, result, order)


def _average_with_overhang(
    tensors: Tensors, node: GraphNode, image: str, attributes: dict[str, Any]
) -> str:
    """Told to count the padding, runtimes also count what overhangs it. So this takes the mean of
    the pixels alone, times their share of the taps that count."""

    def op(op_type: str, *operands: str | int) -> str:
        return tensors.formula(node, "share", op_type, *operands)

    attributes = {**attributes, "count_include_pad": None}
    means = tensors.writer.op(
        "AveragePool", [image], f"{label(node)}_means", node.node, **attributes
    )
    shares = []
    for axis in range(2):
        before, after = attributes["pads"][axis::2]
        size, count = (op("Gather", op("Shape", each), 2 + axis) for each in (image, means))
        starts = op("Sub", op("Mul", op("Range", 0, count, 1), attributes["strides"][axis]), before)
        ends = op("Add", starts, attributes["kernel_shape"][axis])
        pixels = op("Sub", op("Min", ends, size), op("Max", starts, 0))
        taps = op("Sub", op("Min", ends, op("Add", size, after)), starts)
        shares.append(op("Div", *(tensors.writer.cast(it, "float32", it) for it in (pixels, taps))))
    rows = op("Unsqueeze", shares[0], tensors.integers(node, "axes", [1]))
    return tensors.writer.op("Mul", [means, op("Mul", rows, shares[1])], label(node))


def _add_ceil_mode(
    tensors: Tensors, node: GraphNode, image: GraphNode, attributes: dict[str, Any]
) -> None:
    floors, ceilings = [], []
    for axis, size in enumerate(_sizes(node, image)):
        if size is not None:
            room = size + sum(attributes["pads"][axis::2]) - attributes["kernel_shape"][axis]
            floors.append(room // attributes["strides"][axis] + 1)
            ceilings.append(-(-room // attributes["strides"][axis]) + 1)
    if floors != _sizes(node, node):
        attributes["ceil_mode"] = 1
        if ceilings != _sizes(node, node):
            tensors.writer.require_opset(_OPSET_OF_TRIMMED_CEIL)


def _sizes(node: GraphNode, image: GraphNode) -> list[int | None]:
    return [image.shape[axis] for axis in image_order(node)[2:]]
