"""A decoded .tflite file. Nothing here refers back to its bytes, so nothing can fail late."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

# By the names of the schema's accessors, such as "StrideH". The case of an enum is its name.
Options: TypeAlias = Mapping[str, Any]

CODE_TYPES = ("int8", "uint8", "int16")


class QuantParams(NamedTuple):
    scales: list[float]
    zero_points: list[int]
    axis: int | None  # None if there is one scale.


@dataclass(frozen=True, eq=False)
class TensorDecl:
    """A tensor as the file declares it."""

    name: str  # Unique in the graph.
    dtype: str  # NumPy's name for it, if it has one.
    shape: list[int | None]  # None where symbolic.
    values: NDArray[Any] | None  # Those of a dense constant of a type that qkit reads.
    params: QuantParams | None  # Of codes.
    is_sparse: bool


@dataclass(frozen=True)
class Node:
    op_type: str
    inputs: list[TensorDecl | None]  # None is an optional input that is left out.
    outputs: list[TensorDecl]
    options: Options

    @property
    def name(self) -> str:
        """The format gives an operator no name of its own."""
        return self.outputs[0].name

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"


@dataclass(frozen=True)
class Graph:
    inputs: list[TensorDecl]
    outputs: list[TensorDecl]
    nodes: list[Node]  # Those that the outputs depend on, in the order of execution.
