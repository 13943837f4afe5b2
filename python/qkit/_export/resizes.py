"""Resampling an axis."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._export.orders import Order
from qkit._export.tensors import Tensors, Value, label, refusal
from qkit._native import GraphNode

_OPSET_OF_ANTIALIAS = 18
_OPSET_OF_SYMMETRY = 19
_IMAGE_RANK = 4
_INTERPOLATIONS = ("linear", "cubic")
# What each filter adds to a fraction: so many half pixels, less so many of its smallest steps.
_BEFORE_ROUNDING_DOWN = {
    "floor": (0, 0),
    "round_prefer_floor": (1, 1),
    "round_prefer_ceil": (1, 0),
    "ceil": (2, 1),
}
# `tf_half_pixel_for_nn` lies half a pixel past `half_pixel`, which another rounding makes up for.
_HALF_A_PIXEL_ON = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}


def resize(tensors: Tensors, node: GraphNode) -> Value:
    """Runtimes interpolate only the last two axes of images, so other tensors are made so."""
    source, axis = tensors.operands(node)[0], node.attributes["axis"]
    order = tensors.value(source).order
    if node.attributes["filter"] not in _INTERPOLATIONS and "scale" not in node.attributes:
        return _gather_nearest(tensors, node)
    if axis not in order[-2:]:
        order = _swapped_last(order, axis)
    floats = tensors.floats(source, order)
    missing = list(range(_IMAGE_RANK - len(order)))
    if missing:
        added = tensors.integers(node, "axes", missing)
        floats = tensors.writer.op("Unsqueeze", [floats, added], f"{label(node)}_image")

    mask = np.array([False] * len(missing) + [each == axis for each in order])
    inputs = [floats, "", *_length(tensors, node, floats, mask)]
    result = tensors.emit(node, "Resize", inputs, **_sampling(tensors, node))
    if missing:
        result = tensors.writer.op("Squeeze", [result, added], f"{label(node)}_squeezed")
    return tensors.store(node, result, order)


def _gather_nearest(tensors: Tensors, node: GraphNode) -> Value:
    """Given sizes, a runtime's Resize rounds their ratio and may miss a pixel. Integers do not."""
    image = tensors.value(tensors.operands(node)[0])
    axis = image.order.index(node.attributes["axis"])

    def op(op_type: str, *operands: str | int) -> str:
        return tensors.formula(node, "pixels", op_type, *operands)

    n = op("Gather", op("Shape", image.name), axis)
    m = tensors.scalar(node, *tensors.sizes(node))
    centered = op("Range", 0, m, 1)

    # Index i lies at (2 * i * n + offset) / (2 * m).
    last = op("Sub", n, 1)
    offset: str | int = op("Sub", n, m)
    match node.attributes.get("coordinates"):
        case "pytorch_half_pixel":
            offset = op("Mul", offset, op("Min", op("Sub", m, 1), 1))
        case "tf_half_pixel_for_nn":
            offset = n
        case "align_corners":
            n, m, offset = last, op("Max", op("Sub", m, 1), 1), 0
        case "asymmetric":
            offset = 0
    halves, less = _BEFORE_ROUNDING_DOWN[node.attributes["filter"]]
    offset = op("Add", offset, op("Sub", op("Mul", m, halves), less))
    places = op("Div", op("Add", op("Mul", centered, op("Mul", n, 2)), offset), op("Mul", m, 2))
    inputs = [tensors.dequantize(image), op("Min", op("Max", places, 0), last)]
    return tensors.store(node, tensors.emit(node, "Gather", inputs, axis=axis), image.order)


def _swapped_last(order: Order, axis: int) -> Order:
    """ONNX Runtime would take a rotation for a change of layout, and undo it."""
    return *(order[-1] if each == axis else each for each in order[:-1]), axis


def _length(tensors: Tensors, node: GraphNode, image: str, mask: NDArray[np.bool_]) -> list[str]:
    """Returns ONNX's scales and sizes for every axis, since ONNX Runtime mishandles `axes`."""
    (source,), given = tensors.operands(node), tensors.sizes(node)
    writer, name = tensors.writer, label(node)
    if (scale := node.attributes.get("scale")) is None:
        length = tensors.vector(node, "size", given)
        choices = [length, writer.op("Shape", [image], f"{name}_shape")]
        return [
            "",
            writer.op("Where", [writer.constant(f"{name}_axis", mask), *choices], f"{name}_sizes"),
        ]
    before = source.shape[node.attributes["axis"]]
    if given and (before is None or given != [math.floor(before * scale)]):
        raise refusal(node, "it has both a scale and a size that need not follow from it")
    return [writer.constant(f"{name}_scales", np.where(mask, scale, 1).astype(np.float32))]


def _sampling(tensors: Tensors, node: GraphNode) -> dict[str, Any]:
    kind, coordinates = node.attributes["filter"], node.attributes.get("coordinates", "half_pixel")
    if coordinates == "tf_half_pixel_for_nn":
        if kind not in _HALF_A_PIXEL_ON:
            raise refusal(node, f"since opset 13, ONNX has no {coordinates} with the mode {kind}")
        kind, coordinates = _HALF_A_PIXEL_ON[kind], "half_pixel"
    if coordinates == "half_pixel_symmetric":
        tensors.writer.require_opset(_OPSET_OF_SYMMETRY)
    if "antialias" in node.attributes:
        tensors.writer.require_opset(_OPSET_OF_ANTIALIAS)
    if kind not in _INTERPOLATIONS:
        return {"coordinate_transformation_mode": coordinates, "nearest_mode": kind}
    return {
        "coordinate_transformation_mode": coordinates,
        "mode": kind,
        "cubic_coeff_a": node.attributes.get("cubic_coefficient"),
        "antialias": 1 if "antialias" in node.attributes else None,
        "exclude_outside": int("exclude_outside" in node.attributes),
    }
