"""Writing arithmetic on computed tensors as formulas."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, Tensor


@dataclass(frozen=True)
class Numbers:
    """A tensor of float32, int32 or int64, whose operators add ops to the graph."""

    build: Builder
    tensor: Tensor

    @property
    def dtype(self) -> str:
        return self.tensor.value.dtype

    @property
    def are_floats(self) -> bool:
        return self.dtype == "float32"

    def op(self, name: str, *others: "Term", **attributes: Any) -> "Numbers":
        operands = [self.like(other).tensor for other in others]
        return Numbers(self.build, self.build.op(name, self.tensor, *operands, **attributes))

    def like(self, term: "Term") -> "Numbers":
        """Gives a Python number the type of these."""
        if isinstance(term, Numbers):
            return term
        with np.errstate(over="ignore"):
            return Numbers(self.build, self.build.constant(np.array(term, self.dtype)))

    def to(self, dtype: str) -> "Numbers":
        return self if dtype == self.dtype else self.op("cast", element=dtype)

    def __add__(self, other: "Term") -> "Numbers":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Term") -> "Numbers":
        return self + -other if self.are_floats else self.integer("sub", other)

    def __rsub__(self, other: float) -> "Numbers":
        return -self + other if self.are_floats else self.like(other) - self

    def __mul__(self, other: "Term") -> "Numbers":
        return self if other == 1 else self._arithmetic("mul", other)

    def __truediv__(self, other: "Term") -> "Numbers":
        """Integers round towards zero."""
        return self._arithmetic("div", other)

    def __rtruediv__(self, other: float) -> "Numbers":
        return self.like(other) / self

    def __neg__(self) -> "Numbers":
        return self * -1

    def __abs__(self) -> "Numbers":
        return self.math("abs") if self.are_floats else self.maximum(-self)

    def math(self, function: str) -> "Numbers":
        return self.op("math", function=function)

    def integer(self, operation: str, other: "Term") -> "Numbers":
        return self.op("integer", other, kind=operation)

    def clip(self, low: float = -np.inf, high: float = np.inf) -> "Numbers":
        return self.op("clip", min=float(low), max=float(high))

    def minimum(self, other: "Term") -> "Numbers":
        return self.op("minimum", other) if self.are_floats else self.integer("min", other)

    def maximum(self, other: "Term") -> "Numbers":
        return -(-self).minimum(-other) if self.are_floats else self.integer("max", other)

    def if_above(
        self, threshold: "Term", above: "Term", below: "Term", inclusive: bool = False
    ) -> "Numbers":
        """Of floats. NaN gives `below`."""
        return self.op("step", threshold, above, below, inclusive=inclusive)

    def if_zero(self, zero: "Term", otherwise: "Term") -> "Numbers":
        return self.like(0).if_above(abs(self), zero, otherwise, inclusive=True)

    def reduce(self, combiner: str, axes: list[int]) -> "Numbers":
        """The axes stay, with size 1."""
        result = self
        for axis in sorted(axes, reverse=True):
            if self.tensor.shape[axis] != 1:
                result = result.op("reduce", axis=axis, combiner=combiner)
        return result

    def _arithmetic(self, name: str, other: "Term") -> "Numbers":
        return self.op(name, other) if self.are_floats else self.integer(name, other)


Term: TypeAlias = Numbers | float


def floats(build: Builder, x: Operand) -> Numbers:
    return Numbers(build, build.floats(x))
