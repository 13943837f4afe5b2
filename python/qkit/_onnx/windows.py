"""The attributes that convolutions and pools share."""

from collections.abc import Sequence
from typing import Any

from qkit._importing import padding
from qkit._importing.dims import Dim
from qkit._onnx.registry import Attributes, anything, of_length, one_of

AUTO_PAD = one_of("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
CONV_ATTRIBUTES = {
    **dict.fromkeys(("dilations", "kernel_shape", "strides"), of_length(1, 2)),
    **{"auto_pad": AUTO_PAD, "group": anything, "pads": of_length(2, 4)},
}
# What the one row of a 1-D window has.
_ROW = {"dilations": 1, "kernel_shape": 1, "output_padding": 0, "output_shape": 1, "strides": 1}


def explicit_pads(
    attributes: Attributes, shape: Sequence[Dim], kernel: Sequence[Dim]
) -> list[tuple[int, int]]:
    """Returns those of every axis, with `auto_pad` worked out."""
    count = len(shape) - 2
    steps = [attributes.get(name, [1] * count) for name in ("strides", "dilations")]
    pads, auto_pad = attributes.get("pads", [0] * 2 * count), attributes["auto_pad"]
    sizes = [[size for size in kernel if isinstance(size, int)], *steps]
    if count < 1 or len(pads) != 2 * count or any(len(listed) != count for listed in sizes):
        raise ValueError(f"its window does not suit an input of rank {len(shape)}")
    if min(map(min, sizes)) < 1 or min(pads) < 0 or (auto_pad != "NOTSET" and any(pads)):
        raise ValueError(f"it cannot have a kernel, strides and dilations {sizes} and pads {pads}")
    if not auto_pad.startswith("SAME"):
        return [(0, 0), (0, 0), *zip(pads[:count], pads[count:], strict=True)]
    result = [(0, 0), (0, 0)]
    for size, taps, stride, dilation in zip(shape[2:], *sizes, strict=True):
        before, after = padding.same_pads(size, (taps - 1) * dilation + 1, stride)
        result.append((before, after) if auto_pad == "SAME_UPPER" else (after, before))
    return result


def as_two_dimensional(attributes: Attributes, rank: int) -> Attributes:
    """Returns the attributes of a 1-D window, on an input of rank 3, for images of one row."""
    result = dict(attributes)
    for name in (*_ROW, "pads"):
        if (values := attributes.get(name)) is None:
            continue
        if len(values) != (rank - 2) * (2 if name == "pads" else 1):
            raise ValueError(f"{name} = {values} does not suit an input of rank {rank}")
        if rank == 3:
            result[name] = [0, values[0], 0, values[1]] if name == "pads" else [_ROW[name], *values]
    return result


def window_geometry(attributes: Attributes) -> dict[str, Any]:
    geometry = {"layout": "nchw", "strides": attributes.get("strides", [1, 1])}
    auto_pad, pads = attributes["auto_pad"], attributes.get("pads", [0, 0, 0, 0])
    if auto_pad == "NOTSET":
        geometry["pads"] = pads
    elif any(pads):
        raise ValueError(f"auto_pad = {auto_pad} excludes pads, but they are {pads}")
    elif auto_pad != "VALID":
        geometry["auto_pad"] = auto_pad.lower()
    return geometry
