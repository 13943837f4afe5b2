"""A decoded .tflite file. Nothing here refers back to its bytes, so nothing can fail late."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from qkit._importing.weights import Meaning

# By the names of the schema's accessors, such as "StrideH". The case of an enum is its name.
Options: TypeAlias = Mapping[str, Any]

CODE_TYPES = ("int8", "uint8", "int16")


@dataclass(frozen=True, eq=False)
class Slot:
    """A tensor as the file declares it."""

    name: str  # Unique in the graph.
    dtype: str  # NumPy's name for it, if it has one.
    shape: list[int | None]  # None where symbolic.
    values: NDArray[Any] | None  # Those of a dense constant of a type that qkit reads.
    meaning: Meaning | None  # Of codes.
    is_sparse: bool


@dataclass(frozen=True)
class Node:
    op_type: str
    inputs: list[Slot | None]  # None is an optional input that is left out.
    outputs: list[Slot]
    options: Options

    @property
    def name(self) -> str:
        """The format gives an operator no name of its own."""
        return self.outputs[0].name

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op_type})"


@dataclass(frozen=True)
class Graph:
    inputs: list[Slot]
    outputs: list[Slot]
    nodes: list[Node]  # Those that the outputs depend on, in the order of execution.
