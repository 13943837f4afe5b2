"""Whether an exported model holds at other sizes than its example's.

Python code such as `len(x)` or `if x.shape[0] > 4` freezes a size, of which the exporter is silent.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch

from qkit._model import Model
from qkit._report.samples import measure_sqnr
from qkit._session import Session
from qkit.torch._batches import Batch, to_tensors
from qkit.torch._outputs import FlatModule

# The name of each free axis of each input.
FreeAxes: TypeAlias = dict[str, dict[int, str]]

_LEAST_SQNR = 40
_MOST_ELEMENTS = 1 << 22


def resize(batch: Batch, free: FreeAxes, name: str, size: int) -> Batch:
    """Gives the axes of that name the size, by cutting or repeating."""
    resized = dict(batch)
    for key in batch:
        for axis in (axis for axis, own in free[key].items() if own == name):
            resized[key] = resized[key].take(np.arange(size), axis, mode="wrap")
    return resized


def find_fault(
    module: FlatModule, model: Model, example: Batch, free: FreeAxes, bounds: Mapping[str, Any]
) -> tuple[str, int] | None:
    """Returns the name of an axis, and a size at which the model is wrong.

    `bounds` has the ranges that the exporter assumed. A size at which either side fails is no
    fault: a run then says so.
    """
    session = Session(model)
    inputs = [port.name for port in session.get_inputs()]
    for name, size in _list_probes(example, free, bounds):
        probe = resize(example, free, name, size)
        try:
            with torch.no_grad():
                expected = [it.numpy() for it in module(*to_tensors(probe).values())]
            actual = session.run(None, {key: probe[key] for key in inputs})
        except Exception:  # The module's own code may raise anything.
            continue
        pairs = list(zip(expected, actual, strict=True))
        floats = [([wanted], [got]) for wanted, got in pairs if wanted.dtype.kind == "f"]
        if any(wanted.squeeze().shape != got.squeeze().shape for wanted, got in pairs) or any(
            measure_sqnr([pair]) < _LEAST_SQNR for pair in floats
        ):
            return name, size
    return None


def _list_probes(
    example: Batch, free: FreeAxes, bounds: Mapping[str, Any]
) -> Iterator[tuple[str, int]]:
    sizes = {name: example[key].shape[axis] for key in example for axis, name in free[key].items()}
    elements = sum(array.size for array in example.values())
    for name, given in sizes.items():
        probes = {1, 3} if name == "batch" else {given + 3}
        if name in bounds:
            # PyTorch's infinity is a float, or larger than any size.
            lower, upper = (
                int(min(float(it), 2**40)) for it in (bounds[name].lower, bounds[name].upper)
            )
            beyond = [lower - 1] * (lower > 2) + [upper + 1]
            probes |= {size for size in beyond if size * elements <= given * _MOST_ELEMENTS}
        yield from ((name, size) for size in sorted(probes))
