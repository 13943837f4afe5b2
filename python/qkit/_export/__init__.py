"""The ONNX exporter.

Each op becomes its float form, between a DequantizeLinear of each operand that is codes and a
QuantizeLinear of its result. `ops`, `layers` and `windows` hold those forms. `tensors` adds the
roundings and tracks layouts, `codes` has their arithmetic, and `writer` assembles the file.
"""

import secrets
from pathlib import Path

from qkit import _native
from qkit._export.ops import convert_model
from qkit._native import Error


def export_model(model: _native.Model, path: Path, profile: str) -> None:
    """Replaces the file in one step, so that a failure leaves the old one."""
    data = convert_model(model, symmetric=profile == "tensorrt").SerializeToString()
    temporary = path.parent / f".qkit-{secrets.token_hex(8)}"
    try:
        file = temporary.open("xb")
        try:
            with file:
                file.write(data)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as cause:
        raise Error(f"cannot write {path}: {cause.strerror}") from cause
