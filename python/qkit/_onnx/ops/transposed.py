"""ConvTranspose. It remembers its ordinary convolution, so that a batch norm can fold into that."""

from dataclasses import dataclass

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.extents import Extent
from qkit._importing.idioms import as_images
from qkit._importing.operands import Operand, Tensor, UnsupportedError
from qkit._importing.subpixels import Axis, Subpixels
from qkit._importing.weights import Weights
from qkit._onnx.registry import Attributes, converter, of_length
from qkit._onnx.windows import CONV_ATTRIBUTES, as_two_dimensional

_LARGEST_STEP = 2**16


@dataclass(frozen=True, kw_only=True)
class Interleaved(Tensor):
    plan: Subpixels
    sums: Tensor
    image: tuple[Extent, ...]


@converter(
    "ConvTranspose",
    CONV_ATTRIBUTES | {"output_padding": of_length(1, 2), "output_shape": of_length(1, 2)},
)
def conv_transpose(
    build: Builder, attributes: Attributes, x: Operand, w: Operand, b: Operand | None = None
) -> Operand:
    """1-D or 2-D, with constant weights and biases. `output_shape` needs a fixed input size."""
    images, weights = build.floats(x), Weights.of(w, "weights")
    if w.ndim != x.ndim:
        raise ValueError(f"its weights must have rank {x.ndim}, but have shape {list(w.shape)}")
    if x.ndim == 3:
        images, weights = build.one_row(images), _one_row(weights)
    plan = _plan(as_two_dimensional(attributes, x.ndim), as_images(images).shape, weights)

    outputs = plan.groups * weights.values.shape[1]
    biases = np.zeros(outputs, np.float32) if b is None else Weights.of(b, "biases").floats()
    if biases.shape != (outputs,):
        raise ValueError(f"it needs {outputs} biases, but has {list(biases.shape)}")
    rearranged = plan.weights(weights)
    filters = rearranged.tensor(build)
    if rearranged.meaning:
        filters = build.op("dequantize", filters)
    bias = build.floats(plan.by_channel(biases))
    sums = build.op("conv", images, filters, bias, layout="nchw", **plan.geometry)
    y = interleave(build, plan, sums, images.shape[2:])
    return build.signal(y) if x.ndim == 3 else y


def interleave(
    build: Builder, plan: Subpixels, sums: Tensor, image: tuple[Extent, ...]
) -> Interleaved:
    y = plan.interleave(build, build.op("transpose", sums, permutation=[0, 2, 3, 1]), image)
    y = build.op("transpose", y, permutation=[0, 3, 1, 2])
    return Interleaved(y.value, y.shape, y.is_constant, plan=plan, sums=sums, image=image)


def _one_row(weights: Weights) -> Weights:
    meaning = weights.meaning
    if meaning and meaning.axis == 2:
        meaning = meaning._replace(axis=3)
    return Weights(weights.values[:, :, np.newaxis], meaning)


def _plan(attributes: Attributes, shape: tuple[Extent, ...], weights: Weights) -> Subpixels:
    channels, _, *kernel = weights.values.shape
    groups = attributes["group"]
    if attributes.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weights' {kernel}")
    if weights.values.size == 0 or groups < 1 or channels % groups:
        raise ValueError(
            f"weights of shape {list(weights.values.shape)} cannot have {groups} groups"
        )
    if attributes["auto_pad"] != "NOTSET" and any(attributes.get("pads", [])):
        raise ValueError(f"auto_pad = {attributes['auto_pad']} excludes pads")
    rows, columns = (_axis(attributes, index, kernel[index], shape[2 + index]) for index in (0, 1))
    return Subpixels(rows, columns, groups)


def _axis(attributes: Attributes, index: int, taps: int, size: Extent) -> Axis:
    stride, dilation = (attributes.get(name, [1, 1])[index] for name in ("strides", "dilations"))
    added = attributes.get("output_padding", [0, 0])[index]
    before, after = attributes.get("pads", [0] * 4)[index::2]
    if not (0 < stride <= _LARGEST_STEP and 0 < dilation <= _LARGEST_STEP):
        raise ValueError(f"it cannot have a stride of {stride} and a dilation of {dilation}")
    if min(added, before, after) < 0:
        raise ValueError("its pads and output_padding cannot be negative")

    surplus = (taps - 1) * dilation + 1 + added - stride  # Over `size * stride`.
    if "output_shape" in attributes:
        if not isinstance(size, int):
            raise UnsupportedError("output_shape and a symbolic size")
        before, after = _halves(
            attributes, size * stride + surplus - attributes["output_shape"][index]
        )
    elif attributes["auto_pad"].startswith("SAME"):
        if surplus < 0:
            # ONNX then adds outputs, and ONNX Runtime does not.
            raise UnsupportedError("auto_pad and a kernel that is smaller than the stride")
        before, after = _halves(attributes, surplus)

    axis = Axis(taps, stride, dilation, (before, after - added))
    if isinstance(size, int) and size * stride + axis.surplus < 1:
        raise ValueError("its pads leave no output")
    return axis


def _halves(attributes: Attributes, total: int) -> tuple[int, int]:
    if total < 0:  # As with output_padding.
        return 0, total
    before = total // 2 if attributes["auto_pad"] == "SAME_UPPER" else total - total // 2
    return before, total - before
