"""The functions of `qkit.numerics`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qkit._arguments import as_integer, to_array, to_flag, to_number, to_text, wrong
from qkit._float_mode import default_float_mode
from qkit._native import Error
from qkit._native import numerics as _native

_Floats: TypeAlias = float | NDArray[np.float32]
_Integers: TypeAlias = int | NDArray[np.int64]


def symmetric_params(
    saturation: ArrayLike, bits: int = 8, *, full_range: bool = False
) -> tuple[_Floats, _Floats]:
    """Returns the scale and the zero point that map `saturation` to the largest signed code.

    With `full_range` it maps to half a code more, so that the lowest code is used too.
    """
    scale, zero_point = _native.symmetric_params(
        _floats(saturation), _integer("bits", bits), to_flag("full_range", full_range)
    )
    return _result(scale), _result(zero_point)


def asymmetric_params(
    minimum: ArrayLike,
    maximum: ArrayLike,
    bits: int = 8,
    *,
    signed: bool = False,
    integral_zero_point: bool = True,
) -> tuple[_Floats, _Floats]:
    """Returns the scale and the zero point that map a range, widened to hold 0, to all codes."""
    minimum, maximum = _broadcast(minimum, maximum)
    scale, zero_point = _native.asymmetric_params(
        minimum,
        maximum,
        _integer("bits", bits),
        to_flag("signed", signed),
        to_flag("integral_zero_point", integral_zero_point),
    )
    return _result(scale), _result(zero_point)


def to_onnx(scale: ArrayLike, zero_point: ArrayLike) -> tuple[_Floats, _Integers]:
    """Returns the same parameters as ONNX and qkit's models state them."""
    scale, zero_point = _native.to_onnx(*_broadcast(scale, zero_point))
    return _result(scale), _result(zero_point)


def quantize(
    values: ArrayLike,
    scale: ArrayLike,
    zero_point: ArrayLike,
    bits: int = 8,
    *,
    signed: bool = False,
    restricted: bool = False,
) -> _Integers:
    """Returns the nearest codes, with ties to even. `restricted` drops the lowest signed code."""
    values, scale, zero_point = _broadcast(values, scale, zero_point)
    codes: _Integers = _result(
        _native.quantize(
            values,
            scale,
            zero_point,
            _integer("bits", bits),
            to_flag("signed", signed),
            to_flag("restricted", restricted),
        )
    )
    return codes


def dequantize(codes: ArrayLike, scale: ArrayLike, zero_point: ArrayLike) -> _Floats:
    """Returns the values that the codes stand for."""
    values: _Floats = _result(_native.dequantize(*_broadcast(codes, scale, zero_point)))
    return values


def min_max(values: ArrayLike, per_dim: int | None = None) -> tuple[_Floats, _Floats]:
    """Returns the least and the largest value.

    Axes 0 to `per_dim` are all kept and the later ones reduced, so 0 means "per channel".
    """
    minimum, maximum = _native.min_max(_floats(values), _axis("per_dim", per_dim))
    return _result(minimum), _result(maximum)


def max_abs(values: ArrayLike, per_dim: int | None = None) -> _Floats:
    """Returns the larger magnitude of what `min_max` returns."""
    magnitude: _Floats = _magnitude(*min_max(values, per_dim))
    return magnitude


def average_min_max(values: ArrayLike, across_dim: int | None = None) -> tuple[float, float]:
    """Returns the mean of the minima and that of the maxima of `min_max(values, across_dim)`."""
    return _native.average_min_max(_floats(values), _axis("across_dim", across_dim))


def average_max_abs(values: ArrayLike, across_dim: int | None = None) -> float:
    """Returns the larger magnitude of what `average_min_max` returns."""
    return float(_magnitude(*average_min_max(values, across_dim)))


def mean_stddev(values: ArrayLike) -> tuple[float, float]:
    """Returns the mean and the sample standard deviation, which is 0 for a single value."""
    return _native.mean_stddev(_floats(values))


def stddev_min_max(values: ArrayLike, deviations: float = 1) -> tuple[float, float]:
    """Returns the part of the values' range that is within `deviations` of their mean."""
    return _native.stddev_min_max(_floats(values), to_number("deviations", deviations))


def stddev_max_abs(values: ArrayLike, deviations: float = 1) -> float:
    """Returns the larger magnitude of what `stddev_min_max` returns."""
    return float(_magnitude(*stddev_min_max(values, deviations)))


def clip_range(
    values: ArrayLike, method: str, bits: int = 8, *, symmetric: bool = False
) -> tuple[float, float]:
    """Returns the range that `method` chooses for values whose first axis counts samples.

    The methods are those of `qkit.quantize(clip=...)`. The range always holds 0.
    """
    if not isinstance(method, str):
        raise wrong("method", "the name of a clipping method", method)
    return _native.clip_range(
        _floats(values),
        to_text("method", method),
        _integer("bits", bits),
        to_flag("symmetric", symmetric),
    )


def _floats(values: ArrayLike) -> NDArray[np.float32]:
    array = to_array("the values", values)
    if array.dtype.kind not in "fiu":
        raise Error(f"the values must be real numbers, but are of type {array.dtype.name}")
    with default_float_mode():  # Infinities are refused where they do harm.
        return np.require(array, np.float32, ["C", "ALIGNED"])


def _broadcast(*operands: ArrayLike) -> list[NDArray[np.float32]]:
    arrays = [_floats(operand) for operand in operands]
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = " and ".join(str(list(array.shape)) for array in arrays)
        raise Error(f"arrays of shapes {shapes} do not broadcast") from None
    return [_floats(np.broadcast_to(array, shape)) for array in arrays]


def _integer(name: str, value: object) -> int:
    integer = as_integer(value)
    if integer is None or integer.bit_length() > 31:
        raise wrong(name, "a small integer", value)
    return integer


def _axis(name: str, value: object) -> int | None:
    return None if value is None else _integer(name, value)


def _result(array: NDArray[Any]) -> Any:
    return array if array.ndim else array.item()


def _magnitude(minimum: _Floats, maximum: _Floats) -> Any:
    return _result(_native.max_abs(_floats(minimum), _floats(maximum)))
