"""Conversions between element types."""

from qkit._importing import choices, conversions, symbolic
from qkit._importing.builder import Builder
from qkit._importing.operands import SYMBOLIC_FLOAT, Operand, Tensor, dtype_of, is_symbolic
from qkit._onnx.reading import type_name
from qkit._onnx.registry import Attributes, anything, converter, one_of

_MODES = {"saturate": one_of(0, 1), "round_mode": anything}  # The latter is for float8e8m0.
_FOLDED_TYPES = ("float32", "float64", "int8", "uint8", "int32", "int64")


@converter("Cast", {"to": anything, **_MODES}, broadcasts=True)
def cast(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """Not strings, complex numbers or float8e8m0. A computed float64 converts only to other floats,
    and no integers of 32 or 64 bits convert to it."""
    return _cast(build, attributes, x, type_name(attributes["to"]))


@converter("CastLike", _MODES)
def cast_like(build: Builder, attributes: Attributes, x: Operand, like: Operand) -> Operand:
    """As Cast."""
    target = "float32" if dtype_of(like) == SYMBOLIC_FLOAT else dtype_of(like)
    return _cast(build, attributes, x, target)


def _cast(build: Builder, attributes: Attributes, x: Operand, target: str) -> Operand:
    if dtype_of(x) == target:
        return x
    if not isinstance(x, Tensor) and is_symbolic(x):
        return symbolic.cast(x, target)
    is_defined = dtype_of(x) == "bool" or target.startswith("float")  # For every value.
    if isinstance(x, Tensor) and is_defined and target in _FOLDED_TYPES:
        folded = choices.fold(build, lambda array: array.astype(target), x)
        if folded is not None:
            return folded
    return conversions.convert(build, x, target, bool(attributes.get("saturate", True)))
