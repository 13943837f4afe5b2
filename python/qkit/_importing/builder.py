"""The native graph builder, in the terms that converters use."""

import dataclasses
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._importing.batches import FreedBatch
from qkit._importing.extents import Extent, Symbol, Unknown, reshape_steps, result_extents
from qkit._importing.operands import (
    FLOAT_TYPES,
    HELD_TYPES,
    INDEX_TYPES,
    NARROW_CODE_TYPES,
    Operand,
    Tensor,
    UnsupportedError,
    as_integers,
    dtype_of,
    is_constant,
    is_symbolic,
    restated,
)
from qkit._native import GraphBuilder, Quantization

_MOVES = {"concat", "pad", "reshape", "slice", "take", "transpose"}


class Builder:
    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph
        # By the id of the array, which is kept so that no other gets that id.
        self._tables: dict[int, tuple[NDArray[Any], Tensor]] = {}
        # A tensor's axis of each symbolic size, by the size's `identity`.
        self.places: dict[Hashable, tuple[Tensor, int]] = {}
        self.batch = FreedBatch()

    def op(
        self,
        name: str,
        *operands: Tensor,
        quantization: Quantization | None = None,
        element: str | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Adds `qkit.<name>`. Its result has that `quantization`, or that plain `element` type."""
        values = [operand.value for operand in operands]
        if name not in ("cast", "iota") and any(value.dtype == "float64" for value in values):
            raise UnsupportedError("float64 data")
        value = self._graph.op(name, values, attributes, quantization or element)
        shapes = [operand.shape for operand in operands]
        shape = result_extents(name, shapes, attributes, value.shape)
        is_known = all(operand.is_constant for operand in operands)
        stated = operands[0].stated_dtype if name in _MOVES else None
        result = Tensor(value, shape, is_known, stated_dtype=stated)
        self.batch.follow(name, operands, attributes, result)
        return result

    def constant(self, array: NDArray[Any], quantization: Quantization | None = None) -> Tensor:
        if array.size == 0:
            raise UnsupportedError("an empty constant")
        value = self._graph.constant(np.require(array, requirements=["C", "A"]), quantization)
        return Tensor(value, array.shape, is_constant=True)

    def floats(self, operand: Operand) -> Tensor:
        """Returns float32. The walk gives a node's results the type that its inputs had."""
        if not is_symbolic(operand) and dtype_of(operand) not in FLOAT_TYPES:
            raise UnsupportedError(f"{dtype_of(operand)} data")
        return restated(self.tensor(operand), "float32")

    def parameters(self, operand: Operand, role: str) -> Tensor:
        """Returns floats that are known when the model is compiled."""
        if not is_constant(operand):
            raise UnsupportedError(f"computed {role}")
        return self.floats(operand)

    def table(self, operand: Operand) -> Tensor:
        """Returns rows to look up. However many nodes read an array, the graph holds it once."""
        if operand.ndim != 2:
            raise UnsupportedError(f"a table of rank {operand.ndim}")
        if isinstance(operand, Tensor) or operand.dtype.name not in ("float16", "float32"):
            return self.floats(operand)
        if id(operand) not in self._tables:
            self._tables[id(operand)] = operand, self.constant(operand)
        return self._tables[id(operand)][1]

    def indices(self, operand: Operand) -> Tensor:
        if dtype_of(operand) not in INDEX_TYPES:
            raise UnsupportedError(f"{dtype_of(operand)} indices")
        if isinstance(operand, Tensor):
            return operand
        values = as_integers(operand, "indices")
        return self.constant(np.array(values, np.int64).reshape(operand.shape))

    def codes(self, operand: Operand, quantization: Quantization) -> Tensor:
        """Gives integers the meaning that the current node assigns to them."""
        if isinstance(operand, Tensor):
            return self.op("recast", self.tensor(operand), quantization=quantization)
        return self.constant(operand, quantization)

    def numbers(self, operand: Operand) -> Tensor:
        """As `tensor`, but codes stand for themselves."""
        dtype = dtype_of(operand)
        if dtype in NARROW_CODE_TYPES:
            return self.codes(operand, Quantization(dtype, [1.0], [0], None))
        return self.tensor(operand)

    def tensor(self, operand: Operand) -> Tensor:
        """Returns any data as it is held, for a use to which the meaning of codes is nothing."""
        dtype = dtype_of(operand)
        if is_symbolic(operand):
            raise UnsupportedError("a symbolic size as data")
        if isinstance(operand, Tensor):
            if operand.value.dtype == "float64":
                raise UnsupportedError("float64 data")
            return operand
        if dtype in NARROW_CODE_TYPES:
            return self.numbers(operand)
        if dtype not in HELD_TYPES:
            raise UnsupportedError(f"{dtype} data")
        with np.errstate(over="ignore"):
            held = operand.astype(HELD_TYPES[dtype], copy=False)
        if dtype == "float64" and not np.array_equal(held, operand, equal_nan=True):
            raise UnsupportedError("float64 data")
        return restated(self.constant(held), dtype)

    def reshape(self, tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
        """Several symbols can be moved or merged, but a product of them cannot be split."""
        if _sizes(tensor, shape).count(-1) > 1:
            return reduce(self._reshape_once, reshape_steps(tensor.shape, shape), tensor)
        return self._reshape_once(tensor, shape)

    def _reshape_once(self, tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
        if tuple(shape) == tensor.shape:
            return tensor
        sizes = _sizes(tensor, shape)
        if sizes.count(-1) > 1:
            raise UnsupportedError("symbolic dimensions that are split or mixed")
        result = self.op("reshape", tensor, shape=sizes)
        extents = [
            wanted if isinstance(found, Symbol) and not isinstance(wanted, Unknown) else found
            for found, wanted in zip(result.shape, shape, strict=True)
        ]
        return dataclasses.replace(result, shape=tuple(extents))


def _sizes(tensor: Tensor, shape: Sequence[Extent]) -> list[int]:
    """In a `qkit.reshape`, a symbol stays on its axis, except for one, which takes what is left."""
    kept = dict(enumerate(tensor.shape))
    return [
        (0 if kept.get(axis) == extent else -1) if isinstance(extent, Symbol) else extent
        for axis, extent in enumerate(shape)
    ]
