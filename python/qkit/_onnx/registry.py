"""The converters, and what each accepts.

A converter takes the node's attributes and then its operands, and returns its first
output. The attributes include the defaults of the model's opset, and an input that is left out
is None:

    @converter("Softmax", {"axis": anything}, since=13)
    def softmax(attributes: Attributes, x: Tensor) -> Tensor: ...

It raises UnsupportedError for what ONNX allows and qkit cannot do, and ValueError for what ONNX
forbids. The importer adds the node's name to either. Its docstring states its limits to users, in
docs/onnx-ops.md. With `several_outputs`, it takes their number as `outputs`, and returns a list.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray
from onnx.defs import OpSchema

from qkit._importing.tensor import Tensor

Attributes: TypeAlias = Mapping[str, Any]
Condition: TypeAlias = Callable[[Any], bool]
Result: TypeAlias = Tensor | NDArray[Any] | list[Tensor]
_Function = TypeVar("_Function", bound=Callable[..., Result])


@dataclass(frozen=True)
class Converter:
    convert: Callable[..., Result]
    accepts: Mapping[str, Condition]  # Any other attribute or value is refused.
    since: int  # The first opset with this meaning.
    spare_outputs: bool  # Whether a node may name further outputs, so long as nothing uses them.
    schema: OpSchema | None  # Of an op outside the default domain, which onnx does not know.
    several_outputs: bool


_converters: defaultdict[str, list[Converter]] = defaultdict(list)


def converter(
    op_type: str,
    accepts: Mapping[str, Condition] | None = None,
    *,
    since: int = 1,
    spare_outputs: bool = False,
    schema: OpSchema | None = None,
    several_outputs: bool = False,
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        entry = Converter(function, accepts or {}, since, spare_outputs, schema, several_outputs)
        _converters[op_type].append(entry)
        return function

    return register


def find_converter(op_type: str, opset: int) -> Converter | None:
    candidates = [entry for entry in _converters.get(op_type, ()) if entry.since <= opset]
    return max(candidates, key=lambda entry: entry.since, default=None)


def all_converters() -> dict[str, list[Converter]]:
    """Returns those of each op, the oldest meaning first."""
    return {
        op_type: sorted(entries, key=lambda entry: entry.since)
        for op_type, entries in sorted(_converters.items())
    }


def anything(value: object) -> bool:
    return True


def one_of(*values: object) -> Condition:
    return lambda value: value in values


def of_length(*lengths: int) -> Condition:
    return lambda value: len(value) in lengths
