"""Advice, which is tried before it is given: each piece is one more call of `quantize`.

Half of the samples calibrate those calls, and the other half judges them.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from qkit import _native
from qkit._blank_samples import is_blank
from qkit._calibration import calibrate
from qkit._data_arrays import Arrays
from qkit._model import Model
from qkit._native import Error, Step
from qkit._ports import to_feed
from qkit._progress import Progress
from qkit._quantizer import quantize
from qkit._report import findings
from qkit._report.records import Advice, Layer
from qkit._report.samples import measure_sqnr

RECALIBRATE = "quantizing again, with default options and on samples like these"

_MOST_CALLS, _MOST_BYTES = 32, 64 << 20
_PROMOTED = "promoted", "8 bits would"  # How the quantizer's reasons for that start.
_TABLE_BITS = {"int2": 2, "int4": 4, "int8": 8}
Options = dict[str, Any]


class Trials:
    """Keeps the first few calls that it is shown, other than blank ones such as silence."""

    def __init__(self, original: Model, quantized: Model) -> None:
        self._original, self._quantized = original, quantized
        self._calls: list[Arrays] = []
        self._bytes = 0

    def offer(self, call: Arrays) -> None:
        size = self._bytes + sum(array.nbytes for array in call)
        has_room = len(self._calls) < 2 or (len(self._calls) < _MOST_CALLS and size < _MOST_BYTES)
        if has_room and not is_blank(call):
            self._bytes = size
            self._calls.append([array.copy() for array in call])

    def run(self, layers: Sequence[Layer], progress: Progress) -> list[Advice]:
        """The gain of the defaults is over the given model, and the others' are over that."""
        changes = {}
        for change in _propose(layers):
            changes[", ".join(f"{name}={value!r}" for name, value in change.items())] = change
        if not changes or not self._calls:
            return []
        feeds = [to_feed(call, self._original._handle.inputs) for call in self._calls[::2]]
        held_out = self._calls[1::2] or self._calls
        expected = _run(self._original, held_out)
        options = _infer_options(self._quantized._handle.steps())

        def measure(model: Model) -> float:
            return measure_sqnr(zip(expected, _run(model, held_out), strict=True))

        def attempt(change: Options) -> Model | None:
            """A model may refuse a change, as one that was quantized already does."""
            excluded = [*options["exclude"], *([change["exclude"]] if "exclude" in change else [])]
            changed: Options = options | change | {"exclude": excluded}
            try:
                return quantize(self._original, statistics, **changed)
            except Error:
                return None

        progress.show("trying advice", 0, len(changes) + 1)
        statistics = calibrate(self._original, feeds)
        if (plain := attempt({})) is None:
            return []
        base = measure(plain)
        advice = [Advice(RECALIBRATE, _subtract(base, measure(self._quantized)), plain.int8_share)]
        if not options["promote"]:
            changes["promote=True"] = {"promote": True}
        for done, (text, change) in enumerate(changes.items(), 1):
            progress.show("trying advice", done, len(changes) + 1)
            if model := attempt(change):
                advice.append(Advice(text, _subtract(measure(model), base), model.int8_share))
        return sorted(advice, key=lambda it: -it.gain)


def _run(model: Model, calls: Sequence[Arrays]) -> list[list[Any]]:
    session = _native.Session(model._handle, "cpu", 0, shares_pool=True)
    return [session.run(call) for call in calls]


def _subtract(sqnr: float, other: float) -> float:
    return 0 if sqnr == other and math.isinf(sqnr) else sqnr - other


def _infer_options(steps: Sequence[Step]) -> Options:
    """Returns those that would give a model like this one. It does not record its own."""
    layers = [step for step in steps if step.multiplies and not findings.is_lookup(step.op)]
    counts = Counter(step.precision for step in layers)
    is_wide = not counts["int8"] and any(it.startswith("int16") for it in counts)
    options: Options = {
        "activation_bits": 16 if is_wide else 8,
        "weight_bits": 4 if counts["int8/int4"] else 16 if is_wide and counts["int16"] else 8,
        "exclude": [
            it.node
            for it in layers
            if it.precision == "float" and it.node and not it.reason.startswith(_PROMOTED)
        ],
        "promote": any(step.reason.startswith(_PROMOTED) for step in steps),
    }
    if bits := [_TABLE_BITS.get(it.precision, 8) for it in steps if findings.is_lookup(it.op)]:
        options["embedding_bits"] = min(bits)
    return options


def _propose(layers: Sequence[Layer]) -> Iterator[Options]:
    """Yields remedies for the worst layers, and for the first that loses a channel."""
    found = [*findings.worst_layers(layers), *findings.lost_channels(layers)[:1]]
    for layer in (layers[finding.position] for finding in found):
        if layer.precision == "binary":
            continue
        if findings.clips_heavily(layer):
            yield {"clip": "minmax"}
        if layer.precision != "float" and layer.ops != "input":
            yield {"exclude": layer.name}
        if findings.is_lookup(layer.ops):
            if layer.precision in ("int2", "int4"):
                yield {"embedding_bits": 2 * _TABLE_BITS[layer.precision]}
        elif layer.precision == "int8/int4":
            yield {"weight_bits": 8}
        elif layer.precision == "int16/int8":
            yield {"activation_bits": 16, "weight_bits": 16}
        elif not layer.precision.startswith("int16"):
            yield {"activation_bits": 16}
