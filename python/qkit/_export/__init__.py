"""The ONNX exporter.

Each op becomes its float form, between a DequantizeLinear of each operand that is codes and a
QuantizeLinear of its result. `ops` walks the model, and finds each form in the module of its kind.
`tensors` adds the roundings and tracks layouts, `quant_params` has their arithmetic, and
`writer` assembles the file.
"""

from pathlib import Path

from qkit import _native
from qkit._export.ops import convert_model
from qkit._paths import write_files


def export_model(model: _native.Model, path: Path, profile: str) -> None:
    write_files({path: convert_model(model, symmetric=profile == "tensorrt").SerializeToString()})
