"""Einsum, as matrix products of one pair of operands after another."""

import re
from typing import NamedTuple

from qkit._importing import products
from qkit._importing.dims import Dim, product
from qkit._importing.tensor import Tensor, common_type
from qkit._onnx.registry import Attributes, anything, converter

_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_ELLIPSIS = "76543210"  # The labels of the axes that it stands for end with 0.


class _Factor(NamedTuple):
    tensor: Tensor
    labels: str

    def sizes(self, labels: str) -> list[Dim]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, *groups: str) -> Tensor:
        """Returns a tensor with one axis for each group of labels."""
        moved = self.tensor.transpose([self.labels.index(it) for it in "".join(groups)])
        return moved.reshape([product(self.sizes(group)) for group in groups])


@converter("Einsum", {"equation": anything})
def einsum(attributes: Attributes, *operands: Tensor) -> Tensor:
    """Only floats. The operands are multiplied from left to right."""
    common_type(*operands)
    inputs, output = _parse(attributes["equation"], [x.ndim for x in operands])
    y, *rest = (_diagonal(x.floats(), it) for x, it in zip(operands, inputs, strict=True))
    for position, factor in enumerate(rest, 2):
        y = _contract(y, factor, needed=output + "".join(inputs[position:]))
    summed = "".join(label for label in y.labels if label not in output)
    sums = y.arranged(*output, summed).reduce("sum", [len(output)])
    return sums.reshape(y.sizes(output))


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Returns a label for each axis of each input, and of the output."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    inputs = [
        term.replace("...", _ELLIPSIS[len(_ELLIPSIS) + len(term) - 3 - rank :])
        for term, rank in zip(terms, ranks, strict=False)
    ]
    labels = "".join(inputs)
    batch = "".join(label for label in _ELLIPSIS if label in labels)
    once = "".join(sorted(it for it in labels if it.isalpha() and labels.count(it) == 1))
    result = output.replace("...", batch) if arrow else batch + once
    is_valid = all(_SUBSCRIPTS.fullmatch(it) for it in (*terms, output)) and len(terms) == len(
        ranks
    )
    if not is_valid or list(map(len, inputs)) != ranks or len({*result} & {*labels}) < len(result):
        raise ValueError(f"the equation {equation!r} does not suit inputs of ranks {ranks}")
    return inputs, result


def _diagonal(x: Tensor, labels: str) -> _Factor:
    """Leaves one axis of each label."""
    for axis in reversed(range(len(labels))):
        if (first := labels.index(labels[axis])) < axis:
            along = [size if each == first else 1 for each, size in enumerate(x.shape)]
            x = x.op("gather", x.build.iota(x.shape[first]).reshape(along), axis=axis)
            x = x.reshape(x.shape[:axis] + x.shape[axis + 1 :])
            labels = labels[:axis] + labels[axis + 1 :]
    return _Factor(x, labels)


def _contract(a: _Factor, b: _Factor, needed: str) -> _Factor:
    batch = "".join(it for it in a.labels if it in b.labels and it in needed)
    depth = "".join(it for it in a.labels if it in b.labels and it not in needed)
    rows = "".join(it for it in a.labels if it not in b.labels)
    columns = "".join(it for it in b.labels if it not in a.labels)
    left, right = a.arranged(*batch, rows, depth), b.arranged(*batch, depth, columns)
    y = products.multiply(left, right)
    shape = [*y.shape[:-2], *a.sizes(rows), *b.sizes(columns)]
    return _Factor(y.reshape(shape), batch + rows + columns)
