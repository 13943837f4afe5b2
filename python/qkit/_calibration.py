"""Gathering statistics from a float model."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import to_thread_count
from qkit._blank_samples import unless_all_blank
from qkit._data import Data, watched_batches
from qkit._distributed import AnyExecutor, calibrate_on_workers
from qkit._model import Model, ModelSource
from qkit._native import Error
from qkit._progress import Progress
from qkit._sources import load_with_data
from qkit._statistics import Statistics


def calibrate(
    model: ModelSource,
    data: Data,
    executor: AnyExecutor | None = None,
    *,
    threads: int | None = None,
) -> Statistics:
    """Runs a float model on `data`, in constant memory, and records the values of each tensor.

    `data` is one of:

    - an array whose first axis counts samples, or a dict of such arrays by input name;
    - a .npy file that holds the former, a .npz file that holds the latter, or a data frame;
    - an iterable of samples or batches, told apart by rank, as arrays or dicts, each perhaps in
      an `(input, target)` pair;
    - a folder with a .npy or .npz file for each sample or batch, or with ONNX's test_data_set_*;
    - a .csv file with a row for each sample, a .wav file, or a folder of those sounds;
    - statistics that hold samples, or their .qstats file;
    - an ONNX Runtime reader, whose `get_next()` returns those and then None;
    - what `qkit.pictures` returns.

    Bags of varying length cannot be split into samples. For a model that takes them, a dict or a
    .npz file is one batch, and each item of an iterable or a reader is one too.

    For a model with state, an item may be a list of feeds: one sequence of calls, from a new
    state. An item that leaves the tied inputs out is a sequence of one call.

    Samples must be scaled as the model expects, so a float input takes floats of any width but
    no integers. If the model's batch size is fixed, a short last batch is filled by repeating
    its samples. Masked values are refused, and so is data that is blank throughout.

    `executor`, from `concurrent.futures` or a Dask client, spreads the work. Without one, it runs
    on `threads`, by default one for each core. Neither changes a byte of the result.
    """
    if executor is not None and threads is not None:
        raise Error("threads cannot act: each of an executor's workers takes one")
    count = to_thread_count(threads)
    model, data = load_with_data(model, data)
    with Progress() as progress:
        batches = unless_all_blank(watched_batches(data, model._handle, progress, "calibrating"))
        if executor is not None:
            return calibrate_on_workers(model, batches, executor)
        return _observe(_native.Calibrator(model._handle, count), batches)


def keep_samples(model: Model, data: Data) -> Statistics:
    """As `calibrate`, but it runs nothing and records no tensor."""
    with Progress() as progress:
        batches = unless_all_blank(watched_batches(data, model._handle, progress, "reading"))
        return _observe(_native.Calibrator.for_samples(model._handle), batches)


def _observe(
    calibrator: _native.Calibrator, batches: Iterable[Sequence[NDArray[Any]]]
) -> Statistics:
    for batch in batches:
        calibrator.observe(batch)
    return Statistics(calibrator.finish())
