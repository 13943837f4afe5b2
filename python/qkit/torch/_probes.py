"""Whether an exported model holds at other sizes than its example's.

Python code such as `len(x)` or `if x.shape[0] > 4` freezes a size, of which the exporter is silent.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qkit._model import Model
from qkit._report.samples import measure_sqnr
from qkit._session import Session
from qkit.torch._assumptions import FreeAxes, Probe
from qkit.torch._batches import Batch, to_tensors
from qkit.torch._outputs import FlatModule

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
    module: FlatModule, model: Model, example: Batch, free: FreeAxes, doubts: Iterable[Probe]
) -> Probe | None:
    """Returns a size at which the model is wrong, among `doubts` and a few usual ones.

    A size at which either side fails is no fault: a run then says so.
    """
    session = Session(model)
    inputs = [port.name for port in session.get_inputs()]
    for name, size in _list_probes(example, free, doubts):
        probe = resize(example, free, name, size)
        try:
            with torch.no_grad():
                expected = [it.numpy() for it in module(*to_tensors(probe).values())]
            actual = session.run(None, {key: probe[key] for key in inputs})
        except Exception:  # The module's own code may raise anything.
            continue
        if any(map(_differs, expected, actual)):
            return name, size
    return None


def _differs(expected: NDArray[Any], actual: NDArray[Any]) -> bool:
    expected, actual = np.atleast_1d(expected.squeeze(), actual.squeeze())
    if expected.shape != actual.shape:
        return True
    if expected.dtype.kind == "f":
        return measure_sqnr([([expected], [actual])]) < _LEAST_SQNR
    # A few indices may differ, where their scores tie.
    return bool(2 * np.count_nonzero(expected != actual) > expected.size)


def _list_probes(example: Batch, free: FreeAxes, doubts: Iterable[Probe]) -> list[Probe]:
    sizes = {name: example[key].shape[axis] for key in example for axis, name in free[key].items()}
    elements = sum(array.size for array in example.values())
    # The exporter assumes that no size is 1, and does not record that.
    probes = {(name, 1) for name in sizes}
    probes |= {(name, 3 if name == "batch" else given + 3) for name, given in sizes.items()}
    probes |= {
        (name, size) for name, size in doubts if 0 < size * elements <= sizes[name] * _MOST_ELEMENTS
    }
    return sorted(probes)
