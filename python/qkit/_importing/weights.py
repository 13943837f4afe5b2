"""Constants that a layer may reorder before they enter the graph."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qkit._importing.builder import Builder
from qkit._importing.operands import Tensor, dtype_of
from qkit._native import Quantization


class Meaning(NamedTuple):
    scales: list[float]
    zero_points: list[int]
    axis: int | None  # None if there is one scale.


@dataclass(frozen=True)
class Weights:
    values: NDArray[Any]
    meaning: Meaning | None  # Of codes.

    def transpose(self, *permutation: int) -> "Weights":
        meaning = self.meaning
        if meaning and meaning.axis is not None:
            meaning = meaning._replace(axis=permutation.index(meaning.axis))
        return Weights(self.values.transpose(permutation), meaning)

    def parameters(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the scale and the zero point of each element."""
        scales, zero_points, axis = self.meaning or Meaning([1], [0], None)
        if axis is not None and len(scales) != self.values.shape[axis]:
            raise ValueError(f"it has {len(scales)} scales for {self.values.shape[axis]} channels")
        shape = [-1 if each == axis else 1 for each in range(self.values.ndim)]
        return (
            np.broadcast_to(np.array(scales, np.float32).reshape(shape), self.values.shape),
            np.broadcast_to(np.array(zero_points).reshape(shape), self.values.shape),
        )

    def tensor(self, build: Builder) -> Tensor:
        if self.meaning is None:
            return build.floats(self.values)
        return build.constant(self.values, Quantization(dtype_of(self.values), *self.meaning))


def round_constant(values: NDArray[Any], dtype: str, meaning: Meaning) -> NDArray[Any]:
    """Computes what `qkit.quantize` would, so that a layer can still reorder the codes."""
    scales, zero_points = Weights(values, meaning).parameters()
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.rint(values / scales).astype(np.float64))
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(steps + zero_points, limits.min, limits.max), dtype)
