"""What PyTorch's two exporters write for an EmbeddingBag."""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

from qkit._onnx.terms import MismatchError, Term, expect

INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_TO_THE_END = [np.iinfo(np.int64).max]


@dataclass
class Claims:
    """The sizes that a Loop uses, by what they must equal if it is an EmbeddingBag."""

    bags: list[Term] = field(default_factory=list)
    last_bag: list[Term] = field(default_factory=list)  # Its position.
    indices: list[Term] = field(default_factory=list)  # Their number.
    ones: int | None = None  # The length of constant weights that are all 1.
    width: int | None = None  # Of an empty bag's zeros.


@dataclass(frozen=True)
class Bags:
    table: Term
    indices: Term
    weights: Term | None
    boundaries: Term  # Bag i is from boundaries[i] up to boundaries[i + 1].
    pooling: str
    claims: Claims


def match(result: Term) -> Bags:
    return _match_torchscript(result) if result.op_type == "Loop" else _match_dynamo(result)


def all_but_first(term: Term) -> Term:
    """Returns the x of `x[1:]`."""
    whole, start, end, axes, steps = term.operands("Slice", 5)
    expect(start.holds([1]) and end.holds(_TO_THE_END) and axes.holds([0]) and steps.holds([1]))
    return whole


def unflattened(term: Term) -> Term:
    """Returns the x of `x.reshape(-1)`, or else the term."""
    if term.op_type != "Reshape":
        return term
    source, shape = term.operands("Reshape", 2, "allowzero")
    return source if shape.holds([-1]) else term


def _match_torchscript(loop: Term) -> Bags:
    # for i in range(bags):
    #     part = slice(boundaries[i], boundaries[1:][i])
    #     yield reduce(table[indices[part]] * weights[part, None], axis=0)
    count, condition = loop.operands("Loop", 2, "body")
    expect(len(loop.node.outputs) == 1)
    body = loop.subgraph("body", inputs=2)
    counter, inherited = body.inputs
    goes_on, pooled = body.outputs(2)
    expect(_is_true(condition) and (goes_on == inherited or _is_true(goes_on)))

    pooling = "mean" if pooled.op_type == "ReduceMean" else "sum"
    rows = _reduced(pooled, pooling, keepdims=0)
    column = None
    if rows.op_type == "Mul":
        rows, column = rows.operands("Mul", 2)
    table, picked = rows.operands("Gather", 2, axis=0)
    indices, start, end = _sliced(picked)
    weights = None
    if column is not None:
        weights, *bounds = _sliced(column.along("Unsqueeze", 1))
        expect(bounds == [start, end])

    boundaries, start_position = start.along("Unsqueeze", 0).operands("Gather", 2, axis=0)
    ends, end_position = end.along("Unsqueeze", 0).operands("Gather", 2, axis=0)
    expect(start_position == end_position == counter)
    if boundaries.is_constant and ends.is_constant:
        expect(boundaries.array().ndim == 1 and ends.holds(boundaries.array()[1:].tolist()))
    else:
        expect(all_but_first(ends) == boundaries)
    return Bags(table, indices, weights, boundaries, pooling, Claims(bags=[count]))


def _match_dynamo(joined: Term) -> Bags:
    # rows = float32(table[indices] * weights[:, None])
    # while i < bags:
    #     start, end = boundaries[i : i + 1], boundaries[i + 1 : i + 2]
    #     results.append(zeros if start == end else reduce(rows[start:end], axis=0))
    #     i += 1
    # concatenate(results)
    [loop] = joined.operands("ConcatFromSequence", 1, axis=0, new_axis=0)
    claims = Claims()
    counter, appended = _match_while(loop, claims)

    is_empty, zeros, pooled = appended.branches()
    start, end = is_empty.operands("Equal", 2)
    boundaries = _element(start, counter, ahead=0)
    expect(_element(end, counter, ahead=1) == boundaries)
    expect(zeros.array().ndim == 2 and len(zeros.array()) == 1 and not zeros.array().any())
    claims.width = zeros.array().shape[1]

    if pooled.op_type == "If":
        pooling, part = "mean", _match_mean(pooled, counter, start, claims)
    else:
        pooling, part = "sum", _reduced(pooled, "sum", keepdims=1)
    rows, *bounds = _sliced(part)
    expect(bounds == [start, end])

    rows, weights = rows.without_casts(TensorProto.FLOAT), None
    if rows.op_type == "Mul":
        rows, column = rows.operands("Mul", 2)
        weights = _match_weights(column, claims)
    table, indices = rows.operands("Gather", 2, axis=0)
    return Bags(table, indices, weights, boundaries, pooling, claims)


def _match_while(loop: Term, claims: Claims) -> tuple[Term, Term]:
    """Returns the counter, and what each turn appends to the sequence."""
    limit, enters, *carried = loop.operands("Loop", 4, "body")
    expect(len(loop.node.outputs) == 2 and not limit.name)
    # The order of the two carried values changes from one export to the next.
    order = slice(None, None, -1 if carried[0].op_type == "SequenceEmpty" else 1)
    first, sequence = carried[order]
    expect(first.holds(0) and loop.node.outputs[order][1] == loop.name)
    sequence.operands("SequenceEmpty", 0, dtype=TensorProto.FLOAT)
    body = loop.subgraph("body", inputs=4)
    counter, results = body.inputs[2:][order]
    goes_on, *passed_on = body.outputs(3)
    following, extended = passed_on[order]
    tested, count = goes_on.operands("Less", 2)
    expect(tested == following and _distance(following, counter) == 1)
    claims.bags.append(count)
    # With fixed sizes the first test is folded. There is a bag then, as no size is fixed at 0.
    if not _is_true(enters):
        zero, count = enters.operands("Less", 2)
        expect(zero.holds(0))
        claims.bags.append(count)
    earlier, appended = extended.operands("SequenceInsert", 2)
    expect(earlier == results)
    return counter, appended


def _match_mean(pooled: Term, counter: Term, start: Term, claims: Claims) -> Term:
    """Returns the bag's rows. The last bag divides its sum by the number of indices left."""
    is_last, last, other = pooled.branches()
    position, last_position = is_last.operands("Equal", 2)
    expect(position == counter)
    claims.last_bag.append(last_position)

    has_rows, quotient, sums = last.branches()
    length, zero = has_rows.operands("Greater", 2)
    total, taken = length.operands("Sub", 2)
    dividend, divisor = quotient.operands("Div", 2)
    expect(_small_integer(zero) == 0 and taken == start and dividend == sums)
    expect(divisor.without_casts(TensorProto.FLOAT) == length)
    claims.indices.append(total)

    rows = _reduced(other, "mean", keepdims=1)
    expect(_reduced(sums, "sum", keepdims=1) == rows)
    return rows


def _match_weights(column: Term, claims: Claims) -> Term | None:
    """Bags without weights get ones."""
    if column.is_constant:
        ones = column.array()
        expect(ones.shape[1:] == (1,) and (ones == 1).all())
        claims.ones = len(ones)
        return None
    weights = column.along("Unsqueeze", 1)
    filled = weights.without_casts(TensorProto.FLOAT, TensorProto.FLOAT16)
    if filled.op_type != "Expand":
        return weights
    one, count = filled.operands("Expand", 2)
    expect(one.holds(1) or one.holds([1]))
    claims.indices.append(count)
    return None


def _reduced(term: Term, pooling: str, keepdims: int) -> Term:
    term.choice("keepdims", [keepdims], default=1)
    return term.along(f"Reduce{pooling.title()}", 0, "keepdims", "noop_with_empty_axes")


def _sliced(term: Term) -> list[Term]:
    """Returns the data, start and end of a Slice along the first axis."""
    if len(term.node.inputs) == 3:
        return term.operands("Slice", 3)
    *operands, axes = term.operands("Slice", 4)
    expect(axes.holds([0]))
    return operands


def _element(term: Term, counter: Term, ahead: int) -> Term:
    """Returns the x of `x[counter + ahead : counter + ahead + 1]`."""
    source, start, end = _sliced(term)
    expect(_distance(start, counter) == ahead and _distance(end, counter) == ahead + 1)
    return source


def _distance(term: Term, counter: Term) -> int:
    distance = 0
    if term.op_type == "Add":
        term, addend = term.operands("Add", 2)
        distance = _small_integer(addend)
    expect(unflattened(term) == counter)
    return distance


def _small_integer(term: Term) -> int:
    """Returns 0, 1 or 2, which a cast to any type of number keeps."""
    if term.op_type == "CastLike":
        term, _ = term.operands("CastLike", 2, "saturate", "round_mode")
    for value in range(3):
        if term.holds(value) or term.holds([value]):
            return value
    raise MismatchError


def _is_true(term: Term) -> bool:
    return term.without_casts(TensorProto.BOOL).holds(True)
