"""Calibration and quantization."""

from collections.abc import Iterable

from qkit import _native
from qkit._data import Data, batches
from qkit._model import Model, ModelSource, load
from qkit._native import Error
from qkit._session import ALL_CORES
from qkit._statistics import Statistics


def calibrate(model: ModelSource, data: Data) -> Statistics:
    """Runs a float model on `data`, in constant memory, and records the range of each tensor.

    `data` is one of:

    - an array whose first axis counts samples, or a dict of such arrays by input name;
    - a .npy file that holds the former, or a .npz file that holds the latter;
    - an iterable of samples or batches, told apart by rank, as arrays or dicts;
    - an ONNX Runtime reader, whose `get_next()` returns those and then None.

    Samples must be scaled as the model expects, so a float input takes floats of any width but
    no integers. If the model's batch size is fixed, a short last batch is filled by repeating
    its samples.
    """
    handle = load(model)._handle
    calibrator = _native.Calibrator(handle, ALL_CORES)
    for batch in batches(data, handle.inputs):
        calibrator.observe(batch)
    return Statistics(calibrator.finish())


def quantize(
    model: ModelSource,
    data: Data | Statistics,
    *,
    per_channel: bool = True,
    exclude: str | Iterable[str] = (),
) -> Model:
    """Returns an int8 version of a float model, with the same inputs and outputs.

    `data` is anything that `calibrate` takes or returns. With `per_channel`, each output channel
    has its own weight scale. `exclude` keeps steps in float: it takes node names, tensor names,
    op types and globs, and a pattern that matches nothing is an error.
    """
    patterns = _patterns(exclude)
    model = load(model)
    statistics = data if isinstance(data, Statistics) else calibrate(model, data)
    return Model(_native.quantize(model._handle, statistics._handle, bool(per_channel), patterns))


def _patterns(exclude: str | Iterable[str]) -> list[str]:
    is_many = isinstance(exclude, Iterable) and not isinstance(exclude, str)
    patterns = []
    for pattern in exclude if is_many else [exclude]:
        if not isinstance(pattern, str):
            raise Error(f"exclude takes strings, but got {pattern!r}")
        patterns.append(pattern)
    return patterns
