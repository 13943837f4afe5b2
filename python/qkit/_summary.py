"""The description of a model that `qkit inspect` prints."""

from qkit._model import Model
from qkit._native import Step
from qkit._ports import format_shape, format_type
from qkit._terminal import table

_STEP_HEADINGS = ("node", "op", "precision", "result", "multiplies", "constant bytes")


def summary(model: Model) -> str:
    handle = model._handle
    ports = [("input", port.name, format_type(port)) for port in handle.inputs]
    ports += [("output", port.name, format_type(port)) for port in handle.outputs]
    steps = [_STEP_HEADINGS, *map(_step_row, handle.steps())]
    return "\n".join([*table(ports, "<<<"), "", *table(steps, "<<<<>>"), "", totals(model)])


def totals(model: Model) -> str:
    steps = model._handle.steps()
    multiplies = sum(step.multiplies for step in steps)
    constant_bytes = sum(step.constant_bytes for step in steps)
    return (
        f"{len(steps)} steps, {constant_bytes:,} bytes of constants, "
        f"{multiplies:,} multiplies ({model.int8_share:.1%} in int8)"
    )


def _step_row(step: Step) -> tuple[str, ...]:
    return (
        step.node,
        step.op,
        step.precision,
        step.dtype + format_shape(step.shape),
        f"{step.multiplies:,}" if step.multiplies else "",
        f"{step.constant_bytes:,}" if step.constant_bytes else "",
    )
