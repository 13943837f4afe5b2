"""What the integers of an exported tensor mean."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._native import GraphNode


@dataclass(frozen=True)
class Codes:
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

    def unsigned(self) -> "Codes":
        """Returns a type with the very same values, which is not int8."""
        if self.dtype != "int8":
            return self
        return replace(self, dtype="uint8", zero_points=tuple(z + 128 for z in self.zero_points))

    def steps(self, values: NDArray[Any]) -> NDArray[np.int64]:
        return np.asarray(values - self._spread(self.zero_points, values.ndim), np.int64)

    def dequantize(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(self.steps(values) * self._spread(self.scales, values.ndim), np.float32)

    def _spread(self, parameters: tuple[float, ...], rank: int) -> NDArray[Any]:
        return np.reshape(parameters, [-1 if axis == self.axis else 1 for axis in range(rank)])


def codes_of(node: GraphNode) -> Codes | None:
    if (meaning := node.quantization) is None:
        return None
    return Codes(node.dtype, tuple(meaning.scales), tuple(meaning.zero_points), meaning.axis)


def symmetric_cover(low: float, high: float) -> Codes:
    """Returns the finest int8 type with zero point 0 that reaches both values."""
    return Codes("int8", (float(np.float32(max(low / -128, high / 127))),), (0,))


def addend_cover(total: tuple[float, float], other: tuple[float, float]) -> Codes:
    """Returns a uint8 type for one term of a sum, from the spans of the sum and the other term.

    The difference of the spans clips nothing that the sum would not. Where both lie around 0, it
    is twice as wide as real terms, and its coarse steps cost more than an estimate's clipping.
    """
    if _is_centred(total) and _is_centred(other):
        low = -_reach(-total[0], -other[0], other[1])
        high = _reach(total[1], other[1], -other[0])
    else:
        low, high = total[0] - other[1], total[1] - other[0]
    scale = float(np.float32((high - low) / 254))  # A step is spare, to put 0 on a code.
    return Codes("uint8", (scale,), (int(np.ceil(-low / scale)),))


def _is_centred(span: tuple[float, float]) -> bool:
    return 0 < span[1] <= -2 * span[0] <= 4 * span[1]


def _reach(total: float, along: float, against: float) -> float:
    """Estimates how far a term goes one way: enough to cancel the other, or to be independent."""
    return max(against, math.sqrt(max(total**2 - along**2, total**2 / 2)))
