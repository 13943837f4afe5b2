"""Resize, and Upsample before it."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from qkit._importing import indexing
from qkit._importing.dims import Dim, normalize_axes
from qkit._importing.refusals import UnsupportedError
from qkit._importing.resizing import Target, resize
from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, anything, converter, one_of

_OLD_MODES = {"mode": one_of("nearest", "linear", "bilinear")}
_CROP = "tf_crop_and_resize"
_ATTRIBUTES = {
    "antialias": one_of(0, 1),
    "axes": anything,
    "coordinate_transformation_mode": one_of(
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
        *("align_corners", "asymmetric", _CROP),
    ),
    "cubic_coeff_a": math.isfinite,
    "exclude_outside": one_of(0, 1),
    "extrapolation_value": anything,
    "keep_aspect_ratio_policy": one_of("stretch", "not_larger", "not_smaller"),
    "mode": one_of("nearest", "linear", "cubic"),
    "nearest_mode": one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
}


@converter("Upsample", _OLD_MODES | {"scales": anything})
@converter("Resize", _OLD_MODES)
def upsample(attributes: Attributes, x: Tensor, scales: Tensor | None = None) -> Tensor:
    """Constant scales."""
    listed = scales or x.build.constant(attributes["scales"], "float32")
    targets = _by_scales(listed, range(x.ndim))
    result = _data(x)
    # Before opset 11, the nearest index is rounded down only where an axis grows.
    for rounding, shrinks in [("ceil", True), ("floor", False)]:
        chosen = {axis: it for axis, it in targets.items() if ((it.scale or 1) < 1) == shrinks}
        kind = rounding if attributes["mode"] == "nearest" else "linear"
        result = resize(result, chosen, filter=kind, coordinates="asymmetric")
    return result


@converter("Resize", _ATTRIBUTES, since=11)
def resize_by_inputs(
    attributes: Attributes,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    """From opset 11, also sizes that are not computed. With `align_corners`, a scale must give a
    whole size. `tf_crop_and_resize` is linear, on fixed sizes."""
    axes = normalize_axes(attributes.get("axes", list(range(x.ndim))), x.ndim)
    scales, sizes = (None if it is None or 0 in it.shape else it for it in (scales, sizes))
    if scales is not None and sizes is None:
        targets = _by_scales(scales, axes)
    elif sizes is not None and scales is None:
        targets = _by_sizes(attributes, x.shape, sizes.dims("sizes"), axes)
    else:
        raise ValueError("it needs either scales or sizes")

    coordinates, mode = attributes["coordinate_transformation_mode"], attributes["mode"]
    if coordinates in ("align_corners", _CROP):
        # ONNX goes by the unrounded size there, and its runtimes by the rounded one.
        targets = {axis: _whole(it, x.shape[axis], coordinates) for axis, it in targets.items()}
    if coordinates == _CROP:
        return _crop_and_resize(attributes, x.floats(), roi, targets)
    sampling: dict[str, Any] = {"filter": attributes["nearest_mode"]}
    if mode != "nearest":
        sampling = {name: bool(attributes.get(name)) for name in ("antialias", "exclude_outside")}
        sampling |= {"filter": mode, "cubic_coefficient": attributes["cubic_coeff_a"]}
    return resize(_data(x), targets, coordinates=coordinates, **sampling)


def _data(x: Tensor) -> Tensor:
    return x if x.dtype in ("int8", "uint8") else x.floats()


def _by_scales(scales: Tensor, axes: Sequence[int]) -> dict[int, Target]:
    values = scales.array("scales").astype(float).ravel().tolist()
    if len(values) != len(axes) or not all(0 < value < math.inf for value in values):
        raise ValueError(f"it needs {len(axes)} positive scales, but has {values}")
    return {axis: Target(scale=value) for axis, value in zip(axes, values, strict=True)}


def _by_sizes(
    attributes: Attributes, shape: Sequence[Dim], sizes: list[Dim], axes: list[int]
) -> dict[int, Target]:
    if len(sizes) != len(axes) or any(isinstance(size, int) and size < 1 for size in sizes):
        raise ValueError(f"it needs {len(axes)} positive sizes, but has {sizes}")
    policy = attributes.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return {axis: Target(size) for axis, size in zip(axes, sizes, strict=True)}
    lengths = [_fixed(shape[axis], policy) for axis in axes]
    if 0 in lengths:
        raise ValueError(f"it cannot resize {list(shape)}")
    ratios = list(map(Fraction, (_fixed(size, policy) for size in sizes), lengths))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    # Where the scale gives a whole size, that size says it exactly.
    return {
        axis: Target(int(2 * scale * length + 1) // 2, float(scale) if scale * length % 1 else None)
        for axis, length in zip(axes, lengths, strict=True)
    }


def _fixed(size: Dim, feature: str) -> int:
    if not isinstance(size, int):
        raise UnsupportedError(f"{feature} and a symbolic size")
    return size


def _whole(target: Target, length: Dim, coordinates: str) -> Target:
    if target.scale is None or (target.scale % 1 == 0 and coordinates != _CROP):
        return target
    size = float(np.float32(target.scale) * np.float32(_fixed(length, coordinates)))
    if size % 1:
        raise UnsupportedError(f"{coordinates} and a scale that gives no whole size")
    return Target(int(size))


def _crop_and_resize(
    attributes: Attributes, x: Tensor, roi: Tensor | None, targets: dict[int, Target]
) -> Tensor:
    if attributes["mode"] != "linear" or attributes.get("antialias"):
        raise UnsupportedError(f"{_CROP} and a filter other than the plain linear one")
    if roi is None or roi.shape != (2 * len(targets),):
        raise ValueError(f"its roi must have a start and an end for each of {len(targets)} axes")
    bounds = roi.array("roi").astype(np.float32).reshape(2, -1)
    if not np.isfinite(bounds).all():
        raise ValueError(f"its roi must be finite, but is {bounds.ravel().tolist()}")

    is_inside = x.build.constant(True)
    for (axis, target), (low, high) in zip(targets.items(), bounds.T.tolist(), strict=True):
        if (low, high, target.size) == (0, 1, x.shape[axis]):
            continue
        last, size = _fixed(x.shape[axis], _CROP) - 1, _fixed(target.size or 0, _CROP)
        start, end, steps = x.like(low), x.like(high), x.build.iota(size).to("float32")
        if size == 1:
            places = steps + (start + end) * last / 2
        else:
            places = start * last + steps * (end - start) * last / (size - 1)
        inside, column = places.clip(0, last), [size, *[1] * (x.ndim - 1 - axis)]
        is_inside = is_inside.minimum(inside.op("compare", places, predicate="eq").reshape(column))
        sides = inside.math("floor"), -(-inside).math("floor")
        lower, upper = (indexing.gather(x, axis, side.to("int64")) for side in sides)
        share = (inside - sides[0]).reshape(column)
        x = lower * (1 - share) + upper * share
    return is_inside.op("select", x, x.like(attributes["extrapolation_value"]))
