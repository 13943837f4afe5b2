"""Changes the input shape that an ONNX classifier declares.

A node that depends on the old shape, such as a Reshape to a constant batch size, is left as it is.
No model of the suite has one, and each race checks the float logits that would show it.
"""

from collections.abc import Mapping
from pathlib import Path

import onnx

from bench import cache, models


def with_open_extents(model: onnx.ModelProto, any_size: bool) -> onnx.ModelProto:
    """Returns a copy that takes any batch and, with `any_size`, any height and width."""
    return _redeclared(model, {0: "batch", 2: "height", 3: "width"} if any_size else {0: "batch"})


def static_file(path: Path, shape: tuple[int, ...]) -> Path:
    """Returns a copy of a cached file in which every tensor's shape is fixed, as the peers like."""

    def write(draft: Path) -> None:
        model = _redeclared(onnx.load(path), dict(enumerate(shape)))
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), draft)

    return cache.file(f"{path.stem}.{'x'.join(map(str, shape))}.onnx", write)


def _redeclared(original: onnx.ModelProto, extents: Mapping[int, int | str]) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    del model.graph.value_info[:]
    name = models.input_name(model)
    samples = next(value for value in model.graph.input if value.name == name)
    for axis, extent in extents.items():
        _declare(samples, axis, extent)
    _declare(model.graph.output[0], 0, extents[0])
    return model


def _declare(value: onnx.ValueInfoProto, axis: int, extent: int | str) -> None:
    dimension = value.type.tensor_type.shape.dim[axis]
    if isinstance(extent, str):
        dimension.dim_param = extent
    else:
        dimension.dim_value = extent
