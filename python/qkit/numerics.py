"""Quantization parameters, statistics and clipping ranges, for plain arrays.

Parameters follow Distiller's convention, of which ONNX's is the inverse:

    code = clamp(round(scale * value - zero_point))        value = (code + zero_point) / scale

Arguments are converted to float32. Those that give one result for each element broadcast against
each other, and scalars in give scalars out. For example, for each output channel of a layer:

    scale, zero_point = symmetric_params(max_abs(weights, per_dim=0))
"""

from qkit._numerics import (
    asymmetric_params,
    average_max_abs,
    average_min_max,
    clip_range,
    dequantize,
    max_abs,
    mean_stddev,
    min_max,
    quantize,
    stddev_max_abs,
    stddev_min_max,
    symmetric_params,
    to_onnx,
)

__all__ = [
    "asymmetric_params",
    "average_max_abs",
    "average_min_max",
    "clip_range",
    "dequantize",
    "max_abs",
    "mean_stddev",
    "min_max",
    "quantize",
    "stddev_max_abs",
    "stddev_min_max",
    "symmetric_params",
    "to_onnx",
]
