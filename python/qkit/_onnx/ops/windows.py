"""Convolution and pooling."""

from typing import Any

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.idioms import as_images
from qkit._importing.operands import Operand, Tensor, UnsupportedError
from qkit._onnx.registry import Attributes, anything, converter, of_length, one_of

_WINDOW = {
    "auto_pad": one_of("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    "kernel_shape": of_length(1, 2),
    "pads": of_length(2, 4),
    "strides": of_length(1, 2),
}
_POOL = _WINDOW | {"ceil_mode": one_of(0, 1), "dilations": one_of([1], [1, 1])}
CONV_ATTRIBUTES = _WINDOW | {"dilations": of_length(1, 2), "group": anything}


@converter("Conv", CONV_ATTRIBUTES)
def conv(
    build: Builder, attributes: Attributes, x: Operand, w: Operand, b: Operand | None = None
) -> Operand:
    """1-D or 2-D, with constant weights and biases."""
    images, weights = build.floats(x), build.parameters(w, "weights")
    if x.ndim == 3:
        if w.ndim != 3:
            raise ValueError(f"its weights must have rank 3, but have shape {list(w.shape)}")
        images, weights = build.one_row(images), build.one_row(weights)
    geometry = conv_geometry(as_two_dimensional(attributes, x.ndim), images, weights)
    if b is None:
        b = np.zeros(output_channels(weights, axis=0), np.float32)
    result = build.op("conv", images, weights, build.parameters(b, "biases"), **geometry)
    return build.signal(result) if x.ndim == 3 else result


# The storage order is that of the indices, an output that is refused if it is used.
@converter("MaxPool", _POOL | {"storage_order": anything}, spare_outputs=True)
def max_pool(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """1-D or 2-D. No dilation, no indices, and not `ceil_mode` with `auto_pad`."""
    geometry = _pool_geometry(as_two_dimensional(attributes, x.ndim))
    return _pool(build, "max_pool", build.tensor(x), **geometry)


@converter("AveragePool", _POOL | {"count_include_pad": one_of(0, 1)})
def average_pool(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """1-D or 2-D. No dilation, and not `ceil_mode` with `auto_pad`."""
    geometry = _pool_geometry(as_two_dimensional(attributes, x.ndim))
    count_pads = bool(attributes["count_include_pad"])
    return _pool(build, "avg_pool", build.floats(x), count_pads=count_pads, **geometry)


@converter("GlobalMaxPool")
def global_max_pool(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """1-D or 2-D."""
    return _pool(build, "max_pool", build.floats(x), layout="nchw")


@converter("GlobalAveragePool")
def global_average_pool(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """1-D or 2-D."""
    return _pool(build, "avg_pool", build.floats(x), layout="nchw")


def as_two_dimensional(attributes: Attributes, rank: int) -> Attributes:
    """Returns the attributes of a 1-D window, on an input of rank 3, for images of one row."""
    result = dict(attributes)
    for name in ("kernel_shape", "strides", "dilations", "pads"):
        if (values := attributes.get(name)) is None:
            continue
        if len(values) != (rank - 2) * (2 if name == "pads" else 1):
            raise ValueError(f"{name} = {values} does not suit an input of rank {rank}")
        if rank == 3:
            result[name] = [0, values[0], 0, values[1]] if name == "pads" else [1, *values]
    return result


def conv_geometry(attributes: Attributes, images: Tensor, weights: Tensor) -> dict[str, Any]:
    """Returns the attributes of `qkit.conv`."""
    if weights.ndim != as_images(images).ndim:
        raise ValueError(f"its weights must have rank 4, but have shape {list(weights.shape)}")
    kernel = list(weights.shape[2:])
    if attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weights' {kernel}")
    dilations = attributes.get("dilations", [1, 1])
    return _window_geometry(attributes) | {"dilations": dilations, "groups": attributes["group"]}


def output_channels(weights: Tensor, axis: int) -> int:
    channels = weights.shape[axis]
    assert isinstance(channels, int), "weights are constant, so their shape is static"
    return channels


def _pool(build: Builder, op: str, x: Tensor, **attributes: Any) -> Tensor:
    if x.ndim == 3:
        return build.signal(build.op(op, build.one_row(x), **attributes))
    return build.op(op, as_images(x), **attributes)


def _pool_geometry(attributes: Attributes) -> dict[str, Any]:
    ceil_mode = bool(attributes.get("ceil_mode"))
    if ceil_mode and attributes["auto_pad"] != "NOTSET":
        # ONNX's text and its runtimes disagree on the size of the result.
        raise UnsupportedError("both ceil_mode and auto_pad")
    kernel = attributes["kernel_shape"]
    return _window_geometry(attributes) | {"kernel": kernel, "ceil_mode": ceil_mode}


def _window_geometry(attributes: Attributes) -> dict[str, Any]:
    geometry = {"layout": "nchw", "strides": attributes.get("strides", [1, 1])}
    auto_pad, pads = attributes["auto_pad"], attributes.get("pads", [0, 0, 0, 0])
    if auto_pad == "NOTSET":
        geometry["pads"] = pads
    elif any(pads):
        raise ValueError(f"auto_pad = {auto_pad} excludes pads, but they are {pads}")
    elif auto_pad != "VALID":
        geometry["auto_pad"] = auto_pad.lower()
    return geometry
