"""Following symbolic dimensions through a graph.

PyTorch exports `y.view(x.size(0), -1)` as Shape, Gather, Unsqueeze, Concat and Reshape, whereas
`qkit.reshape` has a fixed list in which 0 copies a dimension. To get from one to the other, the
importer must know that the first dimension of `y` is that of `x`. So each size that is unknown
until run time is a Symbol, and two dimensions are known to be equal if they share one.
Products are followed too, so that `x.view(n * t, c).view(n, -1)` can tell what -1 stands for.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeAlias


class Symbol:
    """A size that is unknown until run time. It is equal to itself alone."""

    def __repr__(self) -> str:
        return "?"


class Unknown(Symbol):
    """An integer that arithmetic made of symbols. Unlike a size, it may be negative."""


class UnknownFloat(Unknown):
    """Such a number as a float."""


@dataclass(frozen=True, repr=False)
class _Product(Symbol):
    coefficient: int
    powers: frozenset[tuple[Symbol, int]]


Extent: TypeAlias = int | Symbol


def product(extents: Sequence[Extent]) -> Extent:
    terms = [_factorize(extent) for extent in extents]
    coefficient = math.prod(coefficient for coefficient, _ in terms)
    return _multiply_out(coefficient, sum((powers for _, powers in terms), Counter()))


def quotient(dividend: Extent, divisor: Extent) -> Extent | None:
    """Returns None unless the division is sure to be exact."""
    (a, a_powers), (b, b_powers) = _factorize(dividend), _factorize(divisor)
    if b == 0 or a % b or not b_powers <= a_powers:
        return None
    return _multiply_out(a // b, a_powers - b_powers)


def _factorize(extent: Extent) -> tuple[int, Counter[Symbol]]:
    if isinstance(extent, _Product):
        return extent.coefficient, Counter(dict(extent.powers))
    return (1, Counter([extent])) if isinstance(extent, Symbol) else (extent, Counter())


def _multiply_out(coefficient: int, powers: Counter[Symbol]) -> Extent:
    if coefficient == 0 or not powers:
        return coefficient
    if coefficient == powers.total() == 1:
        return next(iter(powers))
    if coefficient < 0 or any(isinstance(symbol, Unknown) for symbol in powers):
        return Unknown()
    return _Product(coefficient, frozenset(powers.items()))


def covers(shape: Sequence[Extent], other: Sequence[Extent]) -> bool:
    """Tells whether broadcasting against `other` is sure to leave `shape` as it is."""
    pairs = zip(reversed(shape), reversed(other), strict=False)
    return len(other) <= len(shape) and all(theirs in (1, ours) for ours, theirs in pairs)


def result_extents(
    op: str,
    operands: Sequence[Sequence[Extent]],
    attributes: Mapping[str, Any],
    shape: Sequence[int | None],
) -> tuple[Extent, ...]:
    """Fills the symbolic dimensions of the `shape` that the dialect inferred for an op."""
    inherited = _inherited(op, operands, attributes)
    return tuple(size or inherited.get(axis) or Symbol() for axis, size in enumerate(shape))


def _inherited(
    op: str, operands: Sequence[Sequence[Extent]], attributes: Mapping[str, Any]
) -> dict[int, Extent]:
    """Returns, by axis, the result's dimensions that are sure to equal one of an operand."""
    first = dict(enumerate(operands[0]))
    match op:
        case "batch_norm" | "clip" | "relu" | "sigmoid" | "sign" | "softmax":
            return first
        case "dequantize" | "quantize" | "recast":
            return first
        case "avg_pool" | "conv" | "max_pool":
            return {0: first[0]}
        case "matmul":
            return dict(enumerate(operands[0][:-1]))
        case "gather_reduce":
            return dict(enumerate(operands[1][:-1]))
        case "sparse_lengths_reduce":
            return {0: operands[2][0]} if attributes["split"] == "offsets" else {}
        case "concat":
            return {axis: extent for axis, extent in first.items() if axis != attributes["axis"]}
        case "reshape":
            return {axis: first[axis] for axis, size in enumerate(attributes["shape"]) if size == 0}
        case "transpose":
            return {axis: first[source] for axis, source in enumerate(attributes["permutation"])}
        case "add" | "minimum" | "mul" | "step":
            backwards = zip_longest(*map(reversed, operands), fillvalue=1)
            rivals = reversed([set(pair) - {1} for pair in backwards])
            return {axis: sizes.pop() for axis, sizes in enumerate(rivals) if len(sizes) == 1}
        case _:
            return {}
