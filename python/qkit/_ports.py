"""The inputs and outputs of a model, as users see them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from qkit._arguments import shown
from qkit._native import Port

_ONNX_NAMES = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}


@dataclass(frozen=True)
class TensorInfo:
    """An input or output, in the terms of ONNX Runtime's NodeArg."""

    name: str
    shape: list[int | str | None]  # A symbolic dimension is its name, or None if it has none.
    type: str  # Such as "tensor(float)" or "tensor(uint8)".


def tensor_info(port: Port) -> TensorInfo:
    element = _ONNX_NAMES.get(port.stated_dtype, port.stated_dtype.replace("_", ""))
    return TensorInfo(port.name, _named_shape(port), f"tensor({element})")


def stated_dtype(port: Port) -> np.dtype[Any]:
    """Returns the type of the arrays that users see. Native code takes views of `port.dtype`."""
    return np.dtype(getattr(ml_dtypes, port.stated_dtype, port.stated_dtype))


def to_feed(arrays: Iterable[NDArray[Any]], inputs: Sequence[Port]) -> dict[str, NDArray[Any]]:
    """Names the arrays that native code takes. Those of a sequence's later calls are left out."""
    return {it.name: x.view(stated_dtype(it)) for it, x in zip(inputs, arrays, strict=False)}


def to_dtype(port: TensorInfo) -> np.dtype[Any]:
    element = port.type.removeprefix("tensor(").removesuffix(")")
    names = {it.replace("_", ""): it for it in dir(ml_dtypes)} | {
        b: a for a, b in _ONNX_NAMES.items()
    }
    name = names.get(element, element)
    return np.dtype(getattr(ml_dtypes, name, name))


def is_ragged(inputs: Sequence[Port]) -> bool:
    return any(port.is_ragged for port in inputs)


def untied(inputs: Sequence[Port]) -> list[Port]:
    return [port for port in inputs if port.fed_by is None]


def has_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    """None in `wanted` stands for any size."""
    return len(shape) == len(wanted) and all(
        expected in (None, size) for size, expected in zip(shape, wanted, strict=True)
    )


def format_shape(shape: Iterable[int | str | None]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def format_type(port: Port) -> str:
    return port.stated_dtype + format_shape(_named_shape(port))


def format_names(names: Iterable[object]) -> str:
    return ", ".join(map(shown, names)) or "none"


def _named_shape(port: Port) -> list[int | str | None]:
    return [size or name or None for size, name in zip(port.shape, port.dim_names, strict=True)]
