"""Sums and means: of the rows that a Gather looked up, or over images."""

from qkit._importing import idioms, lookups
from qkit._importing.builder import Builder
from qkit._importing.operands import Operand, UnsupportedError, as_integers
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ATTRIBUTES = {"axes": anything, "keepdims": one_of(0, 1), "noop_with_empty_axes": anything}


@converter("ReduceSum", _ATTRIBUTES)
def reduce_sum(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    reduced = _axes(attributes, axes)
    if not lookups.can_pool(x, reduced):
        raise UnsupportedError("anything but a table's rows, along one axis of their indices")
    return lookups.pool(build, x, reduced[0], "sum", attributes["keepdims"])


@converter("ReduceMean", _ATTRIBUTES)
def reduce_mean(
    build: Builder, attributes: Attributes, x: Operand, axes: Operand | None = None
) -> Operand:
    reduced = _axes(attributes, axes)
    if lookups.can_pool(x, reduced):
        return lookups.pool(build, x, reduced[0], "mean", attributes["keepdims"])
    return idioms.mean(build, x, reduced, attributes["keepdims"])


def _axes(attributes: Attributes, axes: Operand | None) -> list[int]:
    return list(attributes.get("axes", [])) if axes is None else as_integers(axes, "axes")
