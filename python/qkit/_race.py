"""`qkit bench`: models beside ONNX Runtime, taking turns on the same inputs."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._check import describe_cpu
from qkit._input_shapes import Shapes, check_names
from qkit._model import Model
from qkit._native import Error
from qkit._ports import format_shape, format_type, stated_dtype
from qkit._report.formatting import counted, decibels
from qkit._report.samples import Outputs, measure_sqnr
from qkit._session import Session
from qkit._terminal import printable, table

_ROUNDS, _BURST_SECONDS = 15, 0.02
_HEADINGS = "model", "runtime", "ms", "times as long", "dB from the first"
Feed = Mapping[str, NDArray[Any]]


def make_feed(model: Model, shapes: Shapes) -> Feed:
    """Returns random floats, and ones for indices and masks. A free batch is 1."""
    check_names(shapes, [port.name for port in model._handle.inputs])
    random, feed = np.random.default_rng(0), {}
    for port in model._handle.inputs:
        sizes = [it if isinstance(it, int) else None for it in shapes.get(port.name, port.shape)]
        if None in sizes[1:]:
            raise Error(
                f"input {port.name!r} is {format_type(port)}, so it needs --shape or --data"
            )
        shape, dtype = [size or 1 for size in sizes], stated_dtype(port)
        values = random.standard_normal(shape) if "float" in dtype.name else np.ones(shape)
        feed[port.name] = np.asarray(values).astype(dtype)
    return feed


def race(models: Sequence[tuple[Path, Model]], feed: Feed, threads: int) -> str:
    """ONNX Runtime takes an ONNX file as it is, and qkit's export of any other."""
    try:
        import onnxruntime
    except ModuleNotFoundError as cause:
        raise Error("this needs ONNX Runtime: pip install onnxruntime") from cause
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3

    runs: list[tuple[str, str, Callable[[], Any]]] = []
    notes = []
    for path, model in models:
        own = Session(model, threads=threads)
        runs.append((path.name, f"qkit, {own.target}", partial(own.run, None, feed)))
        try:
            with tempfile.TemporaryDirectory() as folder:
                is_onnx = path.suffix.lower() == ".onnx"
                if not is_onnx:
                    model.export_onnx(Path(folder, "model.onnx"))
                source = path if is_onnx else Path(folder, "model.onnx")
                peer = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
                peer.run(None, feed)
        except Exception as cause:  # Each of its errors has a type of its own.
            notes.append(printable(f"ONNX Runtime cannot run {path.name}: {cause}"))
            continue
        title = "ONNX Runtime" if is_onnx else "ONNX Runtime, qkit's export"
        runs.append((path.name, title, partial(peer.run, None, feed)))

    outputs = [run() for *_, run in runs]
    seconds = _time([run for *_, run in runs])
    rows = [
        (
            *(name, runtime, f"{taken * 1e3:,.3f}", f"{taken / min(seconds):.2f}"),
            _compare(outputs[0], own),
        )
        for (name, runtime, _), taken, own in zip(runs, seconds, outputs, strict=True)
    ]
    shapes = ", ".join(f"{name} {format_shape(array.shape)}" for name, array in feed.items())
    setup = (
        f"{describe_cpu()}, {counted(threads, 'thread')}, ONNX Runtime {onnxruntime.__version__}"
    )
    return "\n".join(
        [printable(f"{setup}; {shapes}"), "", *table([_HEADINGS, *rows], "<<>>>"), *notes]
    )


def _compare(first: Outputs, other: Outputs) -> str:
    if [*map(np.shape, first)] != [*map(np.shape, other)]:
        return "other shapes"
    return decibels(measure_sqnr([(first, other)]))


def _time(runs: Sequence[Callable[[], object]]) -> list[float]:
    """Returns the median over bursts. A pause lets the last runtime's threads stop spinning."""
    bursts: list[list[float]] = [[] for _ in runs]
    for _ in range(_ROUNDS):
        for run, own in zip(runs, bursts, strict=True):
            time.sleep(2 * _BURST_SECONDS)
            run()
            start, count = time.perf_counter(), 0
            while (taken := time.perf_counter() - start) < _BURST_SECONDS:
                run()
                count += 1
            own.append(taken / count)
    return [*map(statistics.median, bursts)]
