"""The scales and zero points that a node gives to its integer operands."""

from typing import NamedTuple

from qkit._importing.dims import Dim, normalize_axis
from qkit._importing.dtypes import CODE_TYPES, FLOAT_TYPES
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._native import Quantization


class QuantParams(NamedTuple):
    scale: Tensor
    zero_point: Tensor | None = None

    def zeros(self, dtype: str) -> Tensor:
        """Checks the type of a zero point that is given, or else returns 0."""
        if self.zero_point is None:
            return self.scale.build.constant(0, dtype)
        if (given := self.zero_point.dtype) != dtype:
            raise ValueError(f"a zero point must be {dtype} like its codes, not {given}")
        return self.zero_point

    def quantization(self, dtype: str, axis: int | None = None, rank: int = 0) -> Quantization:
        """Without an `axis`, there must be one scale."""
        if dtype not in CODE_TYPES:
            raise UnsupportedError(f"{dtype} codes")
        if self.scale.dtype not in FLOAT_TYPES:
            raise UnsupportedError(f"{self.scale.dtype} scales")
        scales = self.scale.array("scales").ravel().tolist()
        zero_points = self.zeros(dtype).array("zero points").ravel().tolist()
        scales *= len(zero_points) if len(scales) == 1 else 1
        zero_points *= len(scales) if len(zero_points) == 1 else 1
        if not 0 < len(scales) == len(zero_points):
            raise ValueError(f"it has {len(scales)} scales and {len(zero_points)} zero points")
        if len(scales) == 1:
            return Quantization(dtype, scales, zero_points, None)
        if axis is None:
            raise UnsupportedError("a scale for each channel of a computed tensor")
        return Quantization(dtype, scales, zero_points, normalize_axis(axis, rank))

    def codes(self, x: Tensor, axis: int | None = None) -> Tensor:
        """Only a constant may have a scale for each index of `axis`."""
        return x.codes(self.quantization(x.dtype, axis if x.is_constant else None, x.ndim))

    def weights(self, w: Tensor, axis: int) -> Tensor:
        if not w.is_constant:
            raise w.unknown("weights")
        return self.codes(w, axis)

    def dequantize(self, x: Tensor) -> Tensor:
        return self.codes(x).op("dequantize")

    def quantize(self, x: Tensor, dtype: str) -> Tensor:
        return x.floats().op("quantize", quantization=self.quantization(dtype))


def as_biases(b: Tensor, count: Dim) -> Tensor:
    """They are in units of the products. One may stand for all."""
    if b.dtype != "int32":
        raise ValueError(f"its biases must be int32, but are {b.dtype}")
    return b.build.constant(b.broadcast([count]).array("biases"))
