"""The scales and zero points that a node gives to its integer operands."""

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.operands import (
    CODE_TYPES,
    FLOAT_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    is_constant,
    normalize_axis,
)
from qkit._importing.weights import Meaning, Weights
from qkit._native import Quantization


def as_codes(
    build: Builder, x: Operand, scale: Operand, zero_point: Operand | None, axis: int
) -> Tensor:
    """Gives integers their meaning. Only a constant may have a scale for each index of `axis`."""
    dtype = dtype_of(x)
    if isinstance(x, Tensor):
        return build.codes(x, per_tensor(dtype, scale, zero_point))
    return Weights(x, meaning_of(dtype, scale, zero_point, axis, x.ndim)).tensor(build)


def meaning_of(
    dtype: str, scale: Operand, zero_point: Operand | None, axis: int, rank: int
) -> Meaning:
    scales, zero_points = parameters(dtype, scale, zero_point)
    return Meaning(scales, zero_points, None if len(scales) == 1 else normalize_axis(axis, rank))


def per_tensor(dtype: str, scale: Operand, zero_point: Operand | None) -> Quantization:
    scales, zero_points = parameters(dtype, scale, zero_point)
    if len(scales) != 1:
        raise UnsupportedError("a scale for each channel of a computed tensor")
    return Quantization(dtype, scales, zero_points, None)


def parameters(
    dtype: str, scale: Operand, zero_point: Operand | None
) -> tuple[list[float], list[int]]:
    """Returns as many scales as zero points."""
    if dtype not in CODE_TYPES:
        raise UnsupportedError(f"{dtype} codes")
    if dtype_of(scale) not in FLOAT_TYPES:
        raise UnsupportedError(f"{dtype_of(scale)} scales")

    zero_point = zero_point_of(dtype, zero_point)
    scales = as_array(scale, "scales").ravel().tolist()
    zero_points = as_array(zero_point, "zero points").ravel().tolist()
    if len(scales) == 1:
        scales *= len(zero_points)
    if len(zero_points) == 1:
        zero_points *= len(scales)
    if not 0 < len(scales) == len(zero_points):
        raise ValueError(f"it has {len(scales)} scales and {len(zero_points)} zero points")
    return scales, zero_points


def zero_point_of(dtype: str, zero_point: Operand | None) -> Operand:
    """Checks the type of one that is given, or else returns 0."""
    if zero_point is None:
        return np.zeros((), dtype)
    if dtype_of(zero_point) != dtype:
        raise ValueError(f"a zero point must be {dtype} like its codes, not {dtype_of(zero_point)}")
    return zero_point


def as_weights(
    build: Builder, w: Operand, scale: Operand, zero_point: Operand | None, axis: int
) -> Tensor:
    if not is_constant(w):
        raise UnsupportedError("computed weights")
    return as_codes(build, w, scale, zero_point, axis)


def as_activations(
    build: Builder, x: Operand, scale: Operand, zero_point: Operand | None
) -> Tensor:
    return build.codes(x, per_tensor(dtype_of(x), scale, zero_point))


def as_biases(build: Builder, b: Operand | None, count: int) -> Tensor:
    """They are in units of the products."""
    if b is None:
        b = np.zeros(count, np.int32)
    if dtype_of(b) != "int32":
        raise ValueError(f"its biases must be int32, but are {dtype_of(b)}")
    return build.constant(as_array(b, "biases"))
