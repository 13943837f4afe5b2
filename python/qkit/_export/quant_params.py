"""The scales and zero points of exported tensors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._native import GraphNode


@dataclass(frozen=True)
class QuantParams:
    """A quantized type of ONNX, which has no narrower range than that of its integer."""

    dtype: str
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @property
    def bits(self) -> int:
        return np.iinfo(self.dtype).bits

    def span(self, limits: tuple[int, int] | None = None) -> tuple[float, float]:
        """Returns the values of two codes of a per-tensor type: by default, the extremes."""
        least, most = limits or (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        (scale,), (zero_point,) = self.scales, self.zero_points
        return (least - zero_point) * scale, (most - zero_point) * scale

    def unsigned(self) -> "QuantParams":
        """Returns a type with the very same values, which is not int8."""
        if self.dtype != "int8":
            return self
        return replace(self, dtype="uint8", zero_points=tuple(z + 128 for z in self.zero_points))

    def centered(self, values: NDArray[Any]) -> NDArray[np.int64]:
        return np.asarray(values - self._spread(self.zero_points, values.ndim), np.int64)

    def dequantize(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(
            self.centered(values) * self._spread(self.scales, values.ndim), np.float32
        )

    def _spread(self, parameters: tuple[float, ...], rank: int) -> NDArray[Any]:
        return np.reshape(parameters, [-1 if axis == self.axis else 1 for axis in range(rank)])


def params_of(node: GraphNode) -> QuantParams | None:
    if (stated := node.quantization) is None:
        return None
    return QuantParams(node.dtype, tuple(stated.scales), tuple(stated.zero_points), stated.axis)


def symmetric_cover(low: float, high: float) -> QuantParams:
    """Returns the finest int8 type with zero point 0 that reaches both values."""
    return QuantParams("int8", (float(np.float32(max(low / -128, high / 127))),), (0,))


def unsigned_cover(low: float, high: float) -> QuantParams:
    """Returns a uint8 type that reaches both values, and 0."""
    low, high = min(low, 0), max(high, 0)
    # One code is spare, so that another can fall on 0.
    scale = float(max(np.float32((high - low) / 254), np.finfo(np.float32).smallest_normal))
    return QuantParams("uint8", (scale,), (int(np.ceil(-low / scale)),))
