"""Evaluating the arithmetic on sizes around a Loop.

It may only add, subtract and multiply, so each result is a polynomial in the symbolic dimensions.
Those get huge unrelated values, at which two different polynomials do not agree.
"""

import math
import operator
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from onnx import TensorProto

from qkit._importing.dims import Dim
from qkit._native import Size
from qkit._onnx.bags.patterns import INTEGERS, all_but_first, unflattened
from qkit._onnx.terms import LONGEST_CHAIN, MismatchError, Term, expect

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
# The exporter counts in floats if the indices are int32.
_EXACT_UP_TO: dict[int, int] = {
    TensorProto.INT64: 2**63 - 1,
    TensorProto.INT32: 2**31 - 1,
    TensorProto.FLOAT: 2**24,
}
_STAND_IN_BITS = 128
_MOST_STEPS = 200


def is_range(term: Term) -> bool:
    return term.without_casts(*INTEGERS).op_type == "Range"


def source_of(term: Term) -> Term:
    """Returns the tensor that a list was flattened or cast from."""
    for _ in range(LONGEST_CHAIN):
        source = unflattened(term.without_casts(*INTEGERS))
        if source == term:
            return term
        term = source
    raise MismatchError


def measured(terms: Iterable[Term]) -> Iterator[Term]:
    """Yields the tensors whose shapes `Sizes` needs in order to evaluate the terms."""
    pending = [(term, False) for term in terms]
    for _ in range(_MOST_STEPS):
        if not pending:
            return
        term, is_measured = pending.pop()
        if is_measured:
            term = source_of(term)
        if term.is_constant:
            continue
        if is_measured and term.op_type not in ("Concat", "Slice", "Range"):
            yield term
            continue
        operands = [term.scope.term(name) for name in term.node.inputs if name]
        # A list is continued by its first operand alone: the others are sizes.
        has_list = term.op_type in ("Shape", "Size") or (is_measured and not is_range(term))
        pending += [(operand, has_list and not index) for index, operand in enumerate(operands)]
    raise MismatchError


class Sizes:
    def __init__(self, shapes: Mapping[Term, Sequence[Dim]]) -> None:
        self._shapes = shapes
        self._generator = random.Random(0)
        self._stand_ins: list[tuple[Size, int]] = []

    def of_extent(self, extent: Dim) -> int:
        if isinstance(extent, int):
            return extent
        for size, stand_in in self._stand_ins:
            if isinstance(difference := size - extent, int):  # `==` would rely on names.
                return stand_in - difference
        stand_in = self._generator.getrandbits(_STAND_IN_BITS) | 1 << _STAND_IN_BITS
        self._stand_ins.append((extent, stand_in))
        return stand_in

    def value(self, term: Term) -> int:
        values = self._values(term)
        expect(len(values) == 1)
        return values[0]

    def length(self, term: Term) -> int:
        shape = self._shape(term)
        expect(len(shape) == 1)
        return shape[0]

    def range(self, term: Term) -> tuple[int, int]:
        """Returns the length and the step of a Range from 0 that its step divides."""
        start, stop, step = map(self.value, term.without_casts(*INTEGERS).operands("Range", 3))
        expect(start == 0 and stop >= 0 and step > 0 and stop % step == 0)
        return stop // step, step

    def _shape(self, term: Term) -> list[int]:
        term = term.without_casts(*INTEGERS)
        if (source := unflattened(term)) != term:
            return [math.prod(self._shape(source))]
        if term in self._shapes:
            return [self.of_extent(extent) for extent in self._shapes[term]]
        match term.op_type:
            case "Range":
                return [self.range(term)[0]]
            case "Slice":
                return [max(self.length(all_but_first(term)) - 1, 0)]
            case "Concat":
                head, tail = term.operands("Concat", 2, axis=0)
                return [self.length(head) + len(self._values(tail))]
            case _:
                return list(term.array().shape)

    def _values(self, term: Term) -> list[int]:
        if term.is_constant:
            array = term.array()
            expect(array.ndim <= 1 and array.dtype.kind in "if" and np.isfinite(array).all())
            expect((array == np.round(array)).all())
            return [int(value) for value in array.ravel()]
        match op_type := term.op_type:
            case "Add" | "Sub" | "Mul":
                return [_ARITHMETIC[op_type](*map(self.value, term.operands(op_type, 2)))]
            case "Shape":
                shape = self._shape(*term.operands("Shape", 1, "start", "end"))
                bounds = [term.attributes.get(name) for name in ("start", "end")]
                expect(all(isinstance(bound, int | None) for bound in bounds))
                return shape[slice(*bounds)]
            case "Size":
                return [math.prod(self._shape(*term.operands("Size", 1)))]
            case "ReduceProd":
                return [math.prod(self._values(*term.operands("ReduceProd", 1, "keepdims")))]
            case "Gather":
                source, index = term.operands("Gather", 2, axis=0)
                values, position = self._values(source), self.value(index)
                expect(-len(values) <= position < len(values))
                return [values[position]]
            case "Reshape" | "Squeeze" | "Unsqueeze":
                expect(term.node.inputs)
                return [self.value(term.scope.term(term.node.inputs[0]))]
            case "Cast":
                limit = _EXACT_UP_TO[term.choice("to", list(_EXACT_UP_TO))]
                value = self.value(*term.operands("Cast", 1, "to", "saturate", "round_mode"))
                expect(abs(value) <= limit or value.bit_length() >= _STAND_IN_BITS)
                return [value]
            case _:
                raise MismatchError
