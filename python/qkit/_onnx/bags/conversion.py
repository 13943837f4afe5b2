"""Turning the bags of a Loop into a reduce."""

from collections.abc import Mapping

from qkit._importing.dims import may_be_equal, product
from qkit._importing.tensor import Tensor
from qkit._onnx.bags.patterns import INTEGERS, Bags, unflattened
from qkit._onnx.bags.sizes import Sizes, is_range, measured, source_of
from qkit._onnx.terms import Term, expect


def inputs(bags: Bags) -> list[str]:
    """Returns the tensors that `convert` needs."""
    return [term.name for term in _sources(bags)]


def convert(bags: Bags, operands: Mapping[str, Tensor]) -> Tensor:
    table = operands[bags.table.name].table
    indices = operands[source_of(bags.indices).name].indices()
    weights = None
    shapes = {term: operands[term.name].shape for term in _sources(bags)}
    if bags.weights is not None:
        weights = operands[unflattened(bags.weights).name].floats()
        if may_be_equal(weights.shape, indices.shape):
            shapes[unflattened(bags.weights)] = indices.shape  # The reduce checks that they are.
    sizes = Sizes(shapes)
    _check_claims(bags, sizes, table)

    offsets, total = _offsets(bags)
    if _are_rows(offsets, total, indices, sizes):
        if indices.ndim == 1:
            indices = indices.reshape([*indices.shape, 1])
        if weights is not None and not may_be_equal(weights.shape, indices.shape):
            weights = weights.reshape(indices.shape)
        given = [indices] if weights is None else [indices, weights]
        result = table.op(
            "gather_reduce", *given, element="float32", pooling=bags.pooling, wraps=True
        )
    else:
        expect(not is_range(offsets))
        segments = operands[offsets.name].indices()
        result = table.op(
            "sparse_lengths_reduce",
            _flat(indices),
            segments,
            *([] if weights is None else [_flat(weights)]),
            element="float32",
            split="boundaries" if total is None else "offsets",
            pooling=bags.pooling,
            wraps=True,
        )
    return result.restated(table.dtype)


def _sources(bags: Bags) -> list[Term]:
    offsets, total = _offsets(bags)
    claims = bags.claims
    sizes = [*claims.bags, *claims.last_bag, *claims.indices, *([total] if total else [])]
    terms = [bags.table, source_of(bags.indices)]
    if bags.weights is not None:
        terms.append(unflattened(bags.weights))
    (sizes if is_range(offsets) else terms).append(offsets)
    terms += measured(sizes)
    expect(all(term.name and term.scope.outer is None for term in terms))
    return list(dict.fromkeys(terms))


def _offsets(bags: Bags) -> tuple[Term, Term | None]:
    """Returns the offsets and the end that is appended to them, or else the boundaries."""
    if bags.boundaries.op_type != "Concat":
        return bags.boundaries.without_casts(*INTEGERS), None
    offsets, total = bags.boundaries.operands("Concat", 2, axis=0)
    return offsets.without_casts(*INTEGERS), total


def _check_claims(bags: Bags, sizes: Sizes, table: Tensor) -> None:
    claims = bags.claims
    offsets, total = _offsets(bags)
    index_count = sizes.length(bags.indices)
    bag_count = sizes.length(offsets) - (total is None)
    expect(bag_count > 0)
    expect(total is None or sizes.value(total) == index_count)
    expect(all(sizes.value(term) == bag_count for term in claims.bags))
    expect(all(sizes.value(term) == bag_count - 1 for term in claims.last_bag))
    expect(all(sizes.value(term) == index_count for term in claims.indices))
    expect(claims.ones in (None, index_count) and claims.width in (None, table.shape[1]))
    if bags.weights is not None:
        expect(bags.pooling == "sum")
        sizes.length(bags.weights)  # It must be a list.


def _are_rows(offsets: Term, total: Term | None, indices: Tensor, sizes: Sizes) -> bool:
    """Returns whether each bag is one row of the indices."""
    if indices.ndim not in (1, 2):
        return False
    rows, length = map(sizes.of_extent, (*indices.shape, 1)[:2])
    if is_range(offsets):
        return total is not None and sizes.range(offsets) == (rows, length)
    if not offsets.is_constant:
        return False
    starts = offsets.array().ravel().tolist()
    is_one_each = len(starts) == rows + (total is None)
    return is_one_each and all(start == row * length for row, start in enumerate(starts))


def _flat(tensor: Tensor) -> Tensor:
    return tensor.reshape([product(tensor.shape)])
