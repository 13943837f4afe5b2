"""The description of a model that `qkit inspect` prints."""

from qkit._model import Model
from qkit._native import Step
from qkit._ports import format_shape, format_type
from qkit._terminal import printable, table

_STEP_HEADINGS = ("node", "op", "precision", "result", "multiplies", "constant bytes")
NOT_PACKED = "not binary"  # How the reasons of qkit-pack-binary start.
_WIDENED = "its columns differ"  # And that of qkit-quantize-tables.


def summary(model: Model) -> str:
    handle = model._handle
    ports = [("input", port.name, format_type(port)) for port in handle.inputs]
    ports += [("output", port.name, format_type(port)) for port in handle.outputs]
    steps = [_STEP_HEADINGS, *map(_step_row, handle.steps())]
    sections = [
        table(ports, "<<<"),
        table(steps, "<<<<>>"),
        unpacked(model),
        [totals(model), *qualities(model)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def totals(model: Model) -> str:
    steps = model._handle.steps()
    multiplies = sum(step.multiplies for step in steps)
    constant_bytes = sum(step.constant_bytes for step in steps)
    binary = f"{model.binary_share:.1%} binary, " if model.binary_share else ""
    return (
        f"{len(steps)} steps, {constant_bytes:,} bytes of constants, "
        f"{multiplies:,} multiplies ({binary}{model.int8_share:.1%} in int8)"
    )


def qualities(model: Model) -> list[str]:
    return [printable(f"{name}: {quality}") for name, quality in model.quality.items()]


def unpacked(model: Model) -> list[str]:
    """Says why each layer that looks binary was not packed, and why a table has more bits."""
    steps = model._handle.steps()
    lines = [f"{it.node} is {it.reason}" for it in steps if it.reason.startswith(NOT_PACKED)]
    lines += [
        f"{it.node} is {it.precision}: {it.reason}"
        for it in steps
        if it.reason.startswith(_WIDENED)
    ]
    return [*map(printable, lines)]


def float_layers(model: Model) -> list[str]:
    steps = model._handle.steps()
    return [step.node for step in steps if step.multiplies and step.precision == "float"]


def _step_row(step: Step) -> tuple[str, ...]:
    return (
        step.node,
        step.op,
        step.precision,
        step.dtype + format_shape(step.shape),
        f"{step.multiplies:,}" if step.multiplies else "",
        f"{step.constant_bytes:,}" if step.constant_bytes else "",
    )
