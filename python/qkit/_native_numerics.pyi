"""Types of the submodule `_native.numerics`, which `qkit.numerics` wraps.

Arrays are C-contiguous, and those of one call have one shape.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_Integers: TypeAlias = NDArray[np.int64]

def symmetric_params(
    saturation: _Floats, bits: int, full_range: bool, /
) -> tuple[_Floats, _Floats]: ...
def asymmetric_params(
    minimum: _Floats, maximum: _Floats, bits: int, signed: bool, integral_zero_point: bool, /
) -> tuple[_Floats, _Floats]: ...
def to_onnx(scale: _Floats, zero_point: _Floats, /) -> tuple[_Floats, _Integers]: ...
def quantize(
    values: _Floats,
    scale: _Floats,
    zero_point: _Floats,
    bits: int,
    signed: bool,
    restricted: bool,
    /,
) -> _Integers: ...
def dequantize(codes: _Floats, scale: _Floats, zero_point: _Floats, /) -> _Floats: ...
def min_max(values: _Floats, last_kept_axis: int | None) -> tuple[_Floats, _Floats]: ...
def max_abs(minimum: _Floats, maximum: _Floats, /) -> _Floats: ...
def average_min_max(values: _Floats, last_kept_axis: int | None) -> tuple[float, float]: ...
def mean_stddev(values: _Floats, /) -> tuple[float, float]: ...
def stddev_min_max(values: _Floats, deviations: float, /) -> tuple[float, float]: ...
def clip_range(
    values: _Floats, method: str, bits: int, symmetric: bool, /
) -> tuple[float, float]: ...
