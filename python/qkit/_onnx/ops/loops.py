"""The Loop that `torch.nn.EmbeddingBag` exports.

Its body is read as nested tuples, `(op, *operands, *attributes)`, and must be just what one of
PyTorch's two exporters writes. In those templates, `$name` is a tensor from outside the body.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from qkit._importing.indexing import END, slice_axis
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.nodes import captured_names, read_nodes
from qkit._onnx.reading import read_text
from qkit._onnx.registry import Attributes, anything, converter, one_of
from qkit._onnx.schemas import read_value
from qkit._onnx.tensors import read_tensor

_Terms: TypeAlias = tuple[Any, ...]
_REFUSAL = "a body other than that of torch.nn.EmbeddingBag, in mode sum or mean, no padding_idx"
_SEQUENCE = "object"  # The type of a sequence, which is held as its tensors joined.
_DEFAULTS = {"allowzero": 0, "axis": 0, "keepdims": 1, "noop_with_empty_axes": 0, "saturate": 1}


@converter("SequenceEmpty", {"dtype": one_of(onnx.TensorProto.FLOAT)})
def sequence_empty(attributes: Attributes) -> NDArray[Any]:
    """Only for a Loop."""
    return np.empty(0, _SEQUENCE)


@converter("ConcatFromSequence", {"axis": one_of(0), "new_axis": one_of(0)})
def concat_from_sequence(attributes: Attributes, sequence: Tensor) -> Tensor:
    """Only the results of a Loop."""
    if sequence.dtype != _SEQUENCE or sequence.ndim != 2:
        raise UnsupportedError("an input other than the results of a Loop")
    return sequence.restated("float32")


@converter("Loop", {"body": anything}, several_outputs=True)
def loop(attributes: Attributes, *operands: Tensor, outputs: int) -> list[Tensor]:
    """Only [that of `torch.nn.EmbeddingBag`](python.md#models-with-tables)."""
    body, folder = attributes["body"]
    names = captured_names(body)
    _expect(0 < len(names) <= len(operands) - 2 and None not in operands[1:])
    (count, enters, *carried), captured = operands[: -len(names)], operands[-len(names) :]
    roles = ["results" if x.dtype == _SEQUENCE else "counter" for x in carried]
    scope: dict[str, Any] = dict(zip(names, captured, strict=True))
    inputs = [read_text(info.name) for info in body.input]
    _expect(len(inputs) == len(roles) + 2 and outputs == max(len(roles), 1))
    scope |= zip(inputs, ["i", "true", *roles], strict=True)
    results = _read(body, folder, scope, enters)
    if not carried:
        _expect(count is not None and _same(1, enters))
        return [_torchscript_bags(results, count)]
    _expect(count is None and sorted(roles) == ["counter", "results"])
    _expect(_same(0, carried[roles.index("counter")]) and carried[roles.index("results")].ndim == 1)
    found = _dynamo_bags(results, roles)
    # A loop that is not entered leaves no tensors, which cannot be joined.
    turns = enters.op("select", found["$count"], found["$count"].like(0))
    return [turns if role == "counter" else found["$bags"] for role in roles]


def _torchscript_bags(results: _Terms, count: Tensor) -> Tensor:
    start, end = (("Unsqueeze", ("Gather", name, "i"), 0) for name in ("$starts", "$ends"))
    rows = ("Gather", "$table", ("Slice", "$indices", start, end, 0))
    weighted = ("Mul", rows, ("Unsqueeze", ("Slice", "$weights", start, end, 0), 1))
    forms = [("ReduceSum", rows), ("ReduceSum", weighted), ("ReduceMean", rows)]
    conditions = ["true", 1, ("Cast", 1, "to=9")]
    found = _match(
        results, *((it, (*form, 0, "keepdims=0")) for form in forms for it in conditions)
    )
    starts, ends, table = found["$starts"], found["$ends"], found["$table"].table
    _expect(starts.ndim == 1 and _same(slice_axis(starts, 0, 1, END), ends))
    _expect(count.dims("counts") == list(ends.shape))
    weights = [found["$weights"].floats()] if "$weights" in found else []
    lists = found["$indices"].indices(), starts.indices(), *weights
    return _reduce(table, *lists, is_mean=results[1][0] == "ReduceMean").restated(table.dtype)


def _dynamo_bags(results: _Terms, roles: list[str]) -> dict[str, Tensor]:
    at, following = ("Reshape", "counter", -1), ("Add", "counter", 1)
    start = ("Slice", "$starts", at, ("Add", at, 1))
    end = ("Slice", "$starts", ("Add", at, 1), ("Add", at, 2))
    bag = ("Slice", "$rows", start, end)
    sums, left = ("ReduceSum", bag, 0), ("Sub", "$total", start)
    # The last bag divides its sum by the number of indices that are left.
    last = ("If", ("Greater", left, 0), sums, ("Div", sums, ("Cast", left, "to=1")))
    means = ("If", ("Equal", "counter", "$last"), ("ReduceMean", bag, 0), last)

    def template(pooled: _Terms) -> _Terms:
        appended = ("SequenceInsert", "results", ("If", ("Equal", start, end), pooled, "$zeros"))
        passed_on = (appended if role == "results" else following for role in roles)
        return (("Less", following, "$count"), *passed_on)

    found = _match(results, template(sums), template(means))
    rows, starts, zeros = found["$rows"].floats(), found["$starts"].indices(), found["$zeros"]
    _expect(rows.ndim == 2 and zeros.shape == (1, rows.shape[1]) and starts.ndim == 1)
    _expect(not zeros.array("results for an empty bag").any())
    bags = starts.shape[0] - 1
    sizes = {"$count": bags, "$last": bags - 1, "$total": rows.shape[0]}
    _expect(all(found[name].dims("counts") == [sizes[name]] for name in sizes.keys() & found))
    pooled = _reduce(rows, rows.build.iota(rows.shape[0]), starts, is_mean="$last" in found)
    return found | {"$bags": pooled.restated(_SEQUENCE)}


def _reduce(table: Tensor, *lists: Tensor, is_mean: bool) -> Tensor:
    options: dict[str, Any] = {"pooling": "mean" if is_mean else "sum", "split": "boundaries"}
    return table.op("sparse_lengths_reduce", *lists, element="float32", wraps=True, **options)


def _read(
    graph: onnx.GraphProto, folder: Path | None, outer: Mapping[str, Any], x: Tensor
) -> _Terms:
    """Returns the outputs. What is the same in each turn is a tensor of the graph of `x`."""
    scope = {**outer, **{it.name: x.like(read_tensor(it, folder)) for it in graph.initializer}}
    for node in read_nodes(graph):
        _expect(len(node.outputs) == 1 and scope.keys() >= {*node.inputs})
        terms, options = [scope[name] for name in node.inputs], {}
        for proto in sorted(node.attributes, key=lambda it: read_text(it.name)):
            value = read_value(proto, folder)
            if proto.type == proto.GRAPH:
                terms += _read(proto.g, folder, scope, x)
            elif proto.name == "axes" and isinstance(value, list):
                terms += value
            elif not np.array_equal(value, _DEFAULTS.get(proto.name, [])):
                options[proto.name] = value
        match (node.op_type, *terms), options:
            case ("Identity", term), _:
                pass
            case ("CastLike", term, _), _ if any(_same(it, term) for it in range(3)):
                pass
            case ("Constant",), {"value": value} | {"value_int": value} | {"value_ints": value}:
                term = x.build.constant(value)
            case ("Sub", Tensor() as a, Tensor() as b), _:
                term = a.indices() - b.indices()
            case ("Shape", Tensor() as a), {"start": 0, "end": 1}:
                term = x.build.from_sizes(a.shape[:1])
            case _:
                term = (node.op_type, *terms, *(f"{name}={it}" for name, it in options.items()))
        scope[node.outputs[0]] = term
    return tuple(scope.get(read_text(info.name)) for info in graph.output)


def _match(results: _Terms, *templates: _Terms) -> dict[str, Tensor]:
    """Returns the tensors in the first template that fits."""

    def fits(wanted: Any, term: Any) -> bool:
        if isinstance(wanted, tuple):
            is_alike = isinstance(term, tuple) and len(term) == len(wanted)
            return is_alike and all(map(fits, wanted, term))
        if isinstance(wanted, str) and wanted.startswith("$") and isinstance(term, Tensor):
            return found.setdefault(wanted, term) is term
        return _same(wanted, term)

    for template in templates:
        found: dict[str, Tensor] = {}
        if fits(template, results):
            return found
    raise UnsupportedError(_REFUSAL)


def _same(wanted: Tensor | int | str, term: Any) -> bool:
    if not isinstance(term, Tensor) or isinstance(wanted, str):
        return bool(wanted == term)
    if isinstance(wanted, int):
        return term.is_constant and term.shape in ((), (1,)) and term.array("") == wanted
    if wanted.is_constant and term.is_constant:
        return np.array_equal(wanted.array(""), term.array(""))
    return wanted.value.is_equivalent(term.value)


def _expect(condition: object) -> None:
    if not condition:
        raise UnsupportedError(_REFUSAL)
