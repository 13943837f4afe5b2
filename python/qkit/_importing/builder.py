"""The native graph builder, in the terms that converters use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.extents import Extent, Symbol, result_extents
from qkit._importing.operands import (
    CODE_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    dtype_of,
    is_constant,
)
from qkit._native import GraphBuilder, Quantization


class Builder:
    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph

    def op(
        self,
        name: str,
        *operands: Tensor,
        quantization: Quantization | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Adds `qkit.<name>`. `quantization` is that of its result."""
        values = [operand.value for operand in operands]
        value = self._graph.op(name, values, attributes, quantization)
        shapes = [operand.shape for operand in operands]
        shape = result_extents(name, shapes, attributes, value.shape)
        return Tensor(value, shape, all(operand.is_constant for operand in operands))

    def constant(self, array: NDArray[Any], quantization: Quantization | None = None) -> Tensor:
        value = self._graph.constant(np.require(array, requirements=["C", "A"]), quantization)
        return Tensor(value, array.shape, is_constant=True)

    def floats(self, operand: Operand) -> Tensor:
        if dtype_of(operand) != "float32":
            raise UnsupportedError(f"{dtype_of(operand)} data")
        return operand if isinstance(operand, Tensor) else self.constant(operand)

    def parameters(self, operand: Operand, role: str) -> Tensor:
        """Returns floats that are known when the model is compiled."""
        if not is_constant(operand):
            raise UnsupportedError(f"computed {role}")
        return self.floats(operand)

    def codes(self, operand: Operand, quantization: Quantization) -> Tensor:
        """Gives integers the meaning that the current node assigns to them."""
        if isinstance(operand, Tensor):
            return self.op("recast", operand, quantization=quantization)
        return self.constant(operand, quantization)

    def numbers(self, operand: Operand) -> Tensor:
        """Returns floats as they are, and integers as codes that stand for themselves."""
        dtype = dtype_of(operand)
        if dtype in CODE_TYPES:
            return self.codes(operand, Quantization(dtype, [1.0], [0], None))
        return self.floats(operand)

    def tensor(self, operand: Operand) -> Tensor:
        """Returns any data, for a use to which the meaning of codes does not matter."""
        return operand if isinstance(operand, Tensor) else self.numbers(operand)

    def reshape(self, tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
        """A symbol must stay on its axis, except for one, which takes what is left."""
        if tuple(shape) == tensor.shape:
            return tensor
        kept = dict(enumerate(tensor.shape))
        sizes = [
            (0 if kept.get(axis) is extent else -1) if isinstance(extent, Symbol) else extent
            for axis, extent in enumerate(shape)
        ]
        if sizes.count(-1) > 1:
            raise UnsupportedError("more than one symbolic dimension that moves or changes")
        return self.op("reshape", tensor, shape=sizes)
