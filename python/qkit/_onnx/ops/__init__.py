"""The converters, by family. Importing this package registers them."""

from qkit._onnx.ops import (
    arithmetic,
    binary,
    blocks,
    casts,
    layers,
    microsoft,
    movement,
    pointwise,
    quantized,
    reductions,
    shapes,
    windows,
)

__all__ = [
    "arithmetic",
    "binary",
    "blocks",
    "casts",
    "layers",
    "microsoft",
    "movement",
    "pointwise",
    "quantized",
    "reductions",
    "shapes",
    "windows",
]
