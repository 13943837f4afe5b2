"""Following symbolic dimensions through a graph.

PyTorch exports `y.view(x.size(0), -1)` as Shape, Gather, Unsqueeze, Concat and Reshape, whereas
`qkit.reshape` has a fixed list in which 0 copies a dimension. To get from one to the other, the
importer must know that the first dimension of `y` is that of `x`. So each size that is unknown
until run time is a Symbol, and two dimensions are known to be equal if they share one.
Products are followed too, so that `x.view(n * t, c).view(n, -1)` can tell what -1 stands for.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias


class Symbol:
    """A size that is unknown until run time. It is equal to itself alone."""

    def __repr__(self) -> str:
        return "?"


class Unknown(Symbol):
    """An integer that arithmetic made of symbols. Unlike a size, it may be negative."""


class UnknownFloat(Unknown):
    """Such a number as a float."""


InputAxis: TypeAlias = tuple[int, int]  # The position of an input, and one of its axes.


@dataclass(frozen=True, eq=False, repr=False)
class Namesake(Symbol):
    """The size of an input's named axis, or what several of one name broadcast to.

    It equals any other of its name. Exporters misuse names, so a comparison that says so notes
    its axes in `relied_on`, and only those are checked when the model runs.
    """

    name: str
    axes: frozenset[InputAxis]
    relied_on: set[InputAxis]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Namesake) or self.name != other.name:
            return False
        if self.axes != other.axes:
            self.relied_on.update(self.axes, other.axes)
        return True

    def __hash__(self) -> int:
        return hash(self.name)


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


def factors(extent: Extent) -> list[Extent]:
    """Returns a number and single symbols, whose product is `extent`."""
    coefficient, powers = _factorize(extent)
    return [coefficient, *powers.elements()]


def identity(extent: Extent) -> Hashable:
    """Returns a key that two sizes share only if they are equal, whatever their names."""
    coefficient, powers = _factorize(extent)
    return coefficient, frozenset(
        (symbol.axes if isinstance(symbol, Namesake) else symbol, power)
        for symbol, power in powers.items()
    )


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


def reshape_steps(source: Sequence[Extent], target: Sequence[Extent]) -> list[list[Extent]]:
    """Returns shapes that lead from one to the other, moving one symbol at a time if they can.

    Both are cut into parts of equal products. From the last on, each part of the source is merged
    and moved right, into a slot that is wide enough. From the first on, each is then taken out.
    """
    cuts = [(0, 0)]
    for i, j in itertools.product(range(1, len(source)), range(1, len(target))):
        if i > cuts[-1][0] and j > cuts[-1][1] and product(source[:i]) == product(target[:j]):
            cuts.append((i, j))
    cuts.append((len(source), len(target)))
    slots = [
        [*[1] * (max(end - start, last - first) - 1), product(source[start:end])]
        for (start, first), (end, last) in itertools.pairwise(cuts)
    ]

    def with_slots(head: Sequence[Extent], part: int) -> list[Extent]:
        gap = sum(map(len, slots[:part])) - len(head) if part < len(slots) else 0
        return [*head, *[1] * gap, *itertools.chain(*slots[part:])]

    merging = [with_slots(source[: cuts[part][0]], part) for part in reversed(range(len(slots)))]
    return merging + [with_slots(target[:j], part) for part, (_, j) in enumerate(cuts) if part]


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
        case "batch_norm" | "clip" | "math" | "relu" | "sigmoid" | "sign" | "softmax":
            return first
        case "cast" | "dequantize" | "quantize" | "recast":
            return first
        case "avg_pool" | "conv" | "max_pool":
            return {axis: first[axis] for axis in _kept_by_window(op, operands, attributes)}
        case "matmul":
            return dict(enumerate(operands[0][:-1]))
        case "batch_matmul":
            lhs, rhs = operands
            return _broadcast([(*lhs[:-1], 1), (*rhs[:-2], 1, rhs[-1])])
        case "gather_reduce":
            return dict(enumerate((*operands[1][:-1], operands[0][1])))
        case "sparse_lengths_reduce":
            return {0: operands[2][0]} if attributes["split"] == "offsets" else {}
        case "resize" if len(operands) == 2:
            return first | {attributes["axis"]: operands[1][0]}
        case "resize" if "size" not in attributes and attributes["scale"] % 1 == 0:
            axis = attributes["axis"]
            return first | {axis: product([first[axis], int(attributes["scale"])])}
        case "concat" | "pad" | "reduce" | "resize" | "slice" | "take":
            return {axis: extent for axis, extent in first.items() if axis != attributes["axis"]}
        case "iota":
            return {0: first[attributes["axis"]]}
        case "reshape":
            return {axis: first[axis] for axis, size in enumerate(attributes["shape"]) if size == 0}
        case "transpose":
            return {axis: first[source] for axis, source in enumerate(attributes["permutation"])}
        case "add" | "div" | "integer" | "minimum" | "mul" | "step":
            return _broadcast(operands)
        case _:
            return {}


def _broadcast(shapes: Sequence[Sequence[Extent]]) -> dict[int, Extent]:
    backwards = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    rivals = reversed([_rivals(sizes) for sizes in backwards])
    return {axis: sizes.pop() for axis, sizes in enumerate(rivals) if len(sizes) == 1}


def _rivals(sizes: Sequence[Extent]) -> set[Extent]:
    """Broadcasting does not rely on a name: one of the sizes that have it may be 1."""
    rivals = [size for size in sizes if size != 1]
    named = [size for size in rivals if isinstance(size, Namesake)]
    if len(named) == len(rivals) and len({size.name for size in named}) == 1:
        return {replace(named[0], axes=frozenset().union(*(size.axes for size in named)))}
    return set(rivals)


def _kept_by_window(
    op: str, operands: Sequence[Sequence[Extent]], attributes: Mapping[str, Any]
) -> list[int]:
    """Returns the axes whose size a convolution or a pool does not change."""
    rows, channels = (2, 1) if attributes.get("layout") == "nchw" else (1, 3)
    kept = [0] if op == "conv" else [0, channels]
    kernel = operands[1][rows : rows + 2] if op == "conv" else attributes.get("kernel", ())
    strides, dilations = (attributes.get(name, (1, 1)) for name in ("strides", "dilations"))
    for axis, taps in enumerate(kernel):
        padding = sum(attributes.get("pads", ())[axis::2])
        is_same = "auto_pad" in attributes or taps == padding / dilations[axis] + 1
        if is_same and strides[axis] == 1:
            kept.append(rows + axis)
    return kept
