"""Models, and loading them from any source."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from qkit import _native
from qkit._arguments import to_choice
from qkit._constants import Constants, to_constants
from qkit._float_mode import default_float_mode
from qkit._input_shapes import Shapes, to_shapes
from qkit._lazy_imports import IMPORTING
from qkit._native import Error
from qkit._paths import StrPath, to_path
from qkit._ports import format_type
from qkit._quality import Quality, to_quality
from qkit._state import Ties, to_ties, with_cache_tied, with_ties

if TYPE_CHECKING:
    import onnx
    from torch.export import ExportedProgram
    from torch.nn import Module

    from qkit._onnx.defaults import Defaults

ModelSource: TypeAlias = "Model | StrPath | bytes | onnx.ModelProto | ExportedProgram | Module"
_MAGIC = b"QKITMODL"
PROFILES = ("default", "tensorrt")


class Model:
    """An immutable model, made by `load` or `quantize`. `str(model)` is its MLIR."""

    def __init__(self, handle: _native.Model, _defaults: "Defaults | None" = None) -> None:
        if not isinstance(handle, _native.Model):
            raise Error("a Model is made by qkit.load or qkit.quantize")
        self._handle = handle
        self._defaults = _defaults

    @property
    def int8_share(self) -> float:
        """The share of the multiplies that are done in int8, from 0 to 1. Those of 4-bit
        weights are among them."""
        return self._share("int8", "int8/int4")

    @property
    def binary_share(self) -> float:
        """The share of the multiplies that are done on packed bits, from 0 to 1."""
        return self._share("binary")

    @property
    def quality(self) -> dict[str, Quality]:
        """What `quantize` measured of each output. It is empty unless that had data."""
        outputs = self._handle.outputs
        return {port.name: to_quality(port.quality) for port in outputs if port.quality}

    @property
    def state(self) -> dict[str, str]:
        """The output that feeds each tied input."""
        inputs, outputs = self._handle.inputs, self._handle.outputs
        return {it.name: outputs[it.fed_by].name for it in inputs if it.fed_by is not None}

    def with_positions(self) -> "Model":
        """Returns this model with one more input, which picks the tokens to give results for.

        `positions` is int64 of shape `[1, P]` or `[batch, P]`, and -1 is the last token. Each
        output of shape `[batch, tokens, channels]` then has just those `P`, with the same bytes.
        A language model's last layers are computed for no others.
        """
        return Model(_native.select_positions(self._handle))

    def save(self, path: StrPath) -> None:
        """Writes a .qkit file. If that fails, whatever was at `path` stays as it was."""
        self._handle.save(os.fsencode(to_model_path(path)))

    @default_float_mode()
    def export_onnx(self, path: StrPath, *, profile: str = "default") -> None:
        """Writes an ONNX file in QDQ form. If that fails, whatever was at `path` stays as it was.

        The "default" profile keeps the model's scales, for ONNX Runtime and OpenVINO. "tensorrt"
        makes every rounding symmetric int8, which costs up to a bit of each activation.
        """
        path, profile = to_export_path(path), to_choice("profile", profile, PROFILES)
        with IMPORTING:
            from qkit._export import export_model

        export_model(self._handle, path, profile)

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        return _from_bytes, (self._handle.to_bytes(),)

    def __str__(self) -> str:
        return self._handle.text()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name!r}: {format_type(port)}" for port in ports)
            for ports in (self._handle.inputs, self._handle.outputs)
        )
        binary = f"{share:.0%} binary, " if (share := self.binary_share) else ""
        return f"<qkit.Model ({inputs}) -> ({outputs}), {binary}{self.int8_share:.0%} int8>"

    def _share(self, *precisions: str) -> float:
        steps = self._handle.steps()
        total = sum(step.multiplies for step in steps)
        chosen = sum(
            # The second of attention's two products has weights of 15 bits.
            step.multiplies / (2 if step.op == "attention" else 1)
            for step in steps
            if step.precision in precisions
        )
        return chosen / total if total else 0.0


def to_model_path(path: StrPath) -> Path:
    path = to_path(path)
    if path.suffix.lower() in (".onnx", ".tflite", ".mlir"):
        raise Error(f"cannot save {path}: the format is .qkit, not {path.suffix}")
    return path


def to_export_path(path: StrPath) -> Path:
    path = to_path(path)
    if path.suffix.lower() in (".qkit", ".tflite", ".mlir"):
        raise Error(f"cannot export to {path}: the format is .onnx, not {path.suffix}")
    return path


def _from_bytes(data: bytes) -> Model:
    return Model(_native.Model.from_bytes(data))


@default_float_mode()
def load(
    source: ModelSource,
    *,
    shapes: Shapes | None = None,
    state: Ties | None = None,
    constants: Constants | None = None,
    signature: str | None = None,
) -> Model:
    """Reads a .onnx, .tflite, .qkit or .mlir file, the bytes of an ONNX or .qkit file, an
    `onnx.ModelProto`, or what `torch.export.export` returns. A Model passes.

    Args:
        shapes: Replaces those that an ONNX or TFLite model states for its inputs, as in
            `{"x": ["N", 3, 224, 224]}`. A name or None is a symbolic size.
        state: Ties inputs to the outputs that feed them in the next call, as in
            `{"state": "next_state"}`. A * matches the same text on both sides.
        constants: Gives inputs of an ONNX model a value for good, as in `{"rate": 16000}`.
        signature: Picks one of a TFLite model's, which then names the inputs and outputs.
    """
    shapes = {} if shapes is None else to_shapes(shapes)
    ties = {} if state is None else to_ties(state)
    constants = {} if constants is None else to_constants(constants)
    model = _read(source, shapes, constants, signature)
    return Model(with_ties(model._handle, ties), model._defaults) if ties else model


def _read(source: ModelSource, shapes: Shapes, constants: Constants, signature: object) -> Model:
    if isinstance(source, str | os.PathLike):
        source = to_path(source)
    suffix = source.suffix.lower() if isinstance(source, Path) else ".onnx"
    if isinstance(source, bytes) and source.startswith(_MAGIC):
        source = _from_bytes(source)
    is_imported = suffix in (".onnx", ".tflite") and not isinstance(source, Model)
    if shapes and not is_imported:
        raise Error("shapes can be given only to an ONNX or TFLite model, as it is imported")
    if constants and not (is_imported and suffix == ".onnx"):
        raise Error("constants can be given only to an ONNX model, as it is imported")
    if signature is not None and suffix != ".tflite":
        raise Error("only a TFLite model has a signature to pick")
    if isinstance(source, Model):
        return source
    if isinstance(source, Path) and not is_imported:
        return Model(_native.Model.load(os.fsencode(source)))
    if isinstance(source, Path) and suffix == ".tflite":
        with IMPORTING:
            from qkit import _tflite

        return Model(_tflite.import_model(source, shapes, signature))
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.nn.Module):
        raise Error(
            "a torch.nn.Module needs data to be exported on: pass both to qkit.quantize, or load "
            "what torch.export.export returns"
        )
    if torch and isinstance(source, torch.export.ExportedProgram):
        with IMPORTING:
            from qkit.torch._importing import import_program

        return import_program(source, shapes, constants)
    # Importing onnx is slow, and running a saved model does not need it.
    with IMPORTING:
        from qkit._onnx import import_model

    handle, defaults = import_model(source, shapes, constants)
    return Model(with_cache_tied(handle), defaults)
