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


def resize(tensors: Tensors, node: GraphNode) -> Value:
    """Runtimes interpolate only the last two axes of images, so other tensors are made so."""
    source, axis = tensors.operands(node)[0], node.attributes["axis"]
    order = tensors.value(source).order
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


def _swapped_last(order: Order, axis: int) -> Order:
    """ONNX Runtime would take a rotation for a change of layout, and undo it."""
    return *(order[-1] if each == axis else each for each in order[:-1]), axis


def _length(tensors: Tensors, node: GraphNode, image: str, mask: NDArray[np.bool_]) -> list[str]:
    """Returns ONNX's scales and sizes for every axis, since ONNX Runtime mishandles `axes`."""
    source, *likes = tensors.operands(node)
    writer, name = tensors.writer, label(node)
    size, scale = node.attributes.get("size"), node.attributes.get("scale")
    if scale is None:
        if likes:
            length = writer.op("Shape", [tensors.value(likes[0]).name], f"{name}_size")
        else:
            length = tensors.integers(node, "size", node.attributes["size"])
        choices = [length, writer.op("Shape", [image], f"{name}_shape")]
        return [
            "",
            writer.op("Where", [writer.constant(f"{name}_axis", mask), *choices], f"{name}_sizes"),
        ]
    before = source.shape[node.attributes["axis"]]
    if likes or (size and (before is None or size != math.floor(before * scale))):
        raise refusal(node, "it has both a scale and a size that need not follow from it")
    return [writer.constant(f"{name}_scales", np.where(mask, scale, 1).astype(np.float32))]


def _sampling(tensors: Tensors, node: GraphNode) -> dict[str, Any]:
    kind, coordinates = node.attributes["filter"], node.attributes.get("coordinates", "half_pixel")
    if coordinates == "tf_half_pixel_for_nn":
        raise refusal(node, "ONNX dropped the coordinates tf_half_pixel_for_nn in opset 13")
    if coordinates == "half_pixel_symmetric":
        tensors.writer.require_opset(_OPSET_OF_SYMMETRY)
    if "antialias" in node.attributes:
        tensors.writer.require_opset(_OPSET_OF_ANTIALIAS)
    if kind not in ("linear", "cubic"):
        return {"coordinate_transformation_mode": coordinates, "nearest_mode": kind}
    return {
        "coordinate_transformation_mode": coordinates,
        "mode": kind,
        "cubic_coeff_a": node.attributes.get("cubic_coefficient"),
        "antialias": 1 if "antialias" in node.attributes else None,
        "exclude_outside": int("exclude_outside" in node.attributes),
    }
