"""The converters, by family. Importing this package registers them."""

from qkit._onnx.ops import layers, movement, pointwise, quantized, reductions, shapes, windows

__all__ = ["layers", "movement", "pointwise", "quantized", "reductions", "shapes", "windows"]
