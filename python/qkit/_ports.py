"""The inputs and outputs of a model, as users see them."""

from collections.abc import Iterable
from dataclasses import dataclass

from qkit._arguments import shown
from qkit._native import Port


@dataclass(frozen=True)
class TensorInfo:
    """An input or output, in the terms of ONNX Runtime's NodeArg."""

    name: str
    shape: list[int | str | None]  # A symbolic dimension is its name, or None if it has none.
    type: str  # Such as "tensor(float)" or "tensor(uint8)".


def tensor_info(port: Port) -> TensorInfo:
    element = "float" if port.dtype == "float32" else port.dtype
    return TensorInfo(port.name, _named_shape(port), f"tensor({element})")


def format_shape(shape: Iterable[int | str | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def format_type(port: Port) -> str:
    return port.dtype + format_shape(_named_shape(port))


def format_names(names: Iterable[object]) -> str:
    return ", ".join(map(shown, names)) or "none"


def _named_shape(port: Port) -> list[int | str | None]:
    return [size or name or None for size, name in zip(port.shape, port.dim_names, strict=True)]
