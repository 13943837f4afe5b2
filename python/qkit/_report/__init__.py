"""Where a quantized model loses accuracy.

`records` holds the figures, to which `samples` and `trials` add, and `findings` says what they
mean. `to_text`, `to_json` and `to_html` write them out.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkit import _native
from qkit._arguments import to_flag, to_number, wrong
from qkit._data import Data, FilledBatch, samples_in, watched_batches
from qkit._data_sequences import list_calls
from qkit._model import Model, ModelSource, load
from qkit._native import Error
from qkit._paths import StrPath, to_path, write_files
from qkit._pictures import Pictures
from qkit._progress import Progress
from qkit._report import to_html, to_json, to_text
from qkit._report.records import Measurements, Score, to_deviation, to_layer
from qkit._report.samples import Labels, SampleJudge
from qkit._report.trials import Trials
from qkit._sources import load_with_data

_WRITERS = {".json": to_json.render, ".html": to_html.render}


@dataclass(frozen=True, repr=False)
class Report(Measurements):
    """The result of `compare`. Print it, save it, or read its attributes."""

    def save(self, path: StrPath) -> None:
        """Writes a .json or .html file. If that fails, whatever was at `path` stays as it was."""
        save_report(self, [to_path(path)])

    def __str__(self) -> str:
        return to_text.render(self)

    def __repr__(self) -> str:
        return f"<qkit.Report of {len(self.layers)} layers over {self.samples} samples>"


def compare(
    model: ModelSource,
    quantized: ModelSource,
    data: Data,
    *,
    labels: Any = None,
    metric: Callable[[Model], float] | None = None,
    advice: bool = True,
) -> Report:
    """Runs a float model and its quantized version on `data`, and compares them layer by layer.

    Args:
        data: Anything that `calibrate` takes. Samples that did not calibrate tell the most.
        labels: The class of each sample, as numbers or a .npy or .csv file, or True to take them
            from `(input, label)` pairs. The report then has both models' accuracy.
        metric: A function from a model to its score, which the report gives for both.
        advice: Whether to try remedies for the worst layers. Each is one call of `quantize`.
    """
    if metric is not None and not callable(metric):
        raise wrong("metric", "a function from a qkit.Model to a number", metric)
    tries_advice, quantized = to_flag("advice", advice), load(quantized)
    names = data.paths if isinstance(data, Pictures) else ()
    queue = None if labels is None else Labels(labels)
    if queue is not None and labels is True:
        data = queue.take_from(data, len(quantized._handle.inputs))
    elif queue is not None and _may_shuffle(data):
        raise Error(
            "a loader that shuffles or samples loses the order of the labels; pass labels=True"
        )
    model, data = load_with_data(model, data, like=quantized._handle.inputs)

    reference = model._handle
    comparison = _native.Comparison(reference, quantized._handle)
    judge, trials = SampleJudge(reference.outputs, queue, names), Trials(model, quantized)
    sessions = [
        _native.Session(it._handle, "cpu", 0, shares_pool=True) for it in (model, quantized)
    ]
    with Progress() as progress:
        for batch in watched_batches(data, reference, progress, "comparing"):
            repeats = batch.repeats if isinstance(batch, FilledBatch) else 0
            for call in list_calls(batch, reference, sessions[0]):
                comparison.observe(call)
                expected, actual = (session.run(call) for session in sessions)
                judge.observe(expected, actual, samples_in(call, reference.inputs), repeats)
                trials.offer(call)
        layers = [to_layer(layer) for layer in comparison.layers() if not layer.own.is_empty]
        outputs = {
            port.name: to_deviation(deviation)
            for port, deviation in zip(reference.outputs, comparison.outputs(), strict=True)
            if not deviation.is_empty
        }
        samples = comparison.samples - repeats
        del comparison, sessions  # The trials need the memory.

        scores = judge.list_scores()
        if metric:
            figures = (to_number("the result of metric", metric(it)) for it in (model, quantized))
            scores.append(Score("metric", *figures))
        tried = trials.run(layers, progress) if tries_advice else []
    return Report(samples, outputs, layers, scores, judge.list_worst(), tried)


def _may_shuffle(data: Any) -> bool:
    """A DataLoader of PyTorch's takes its order from the innermost of its samplers."""
    if not hasattr(data, "batch_sampler"):
        return False
    sampler = data.sampler if data.batch_sampler is None else data.batch_sampler
    while hasattr(sampler, "sampler"):
        sampler = sampler.sampler
    in_order = "SequentialSampler", "_InfiniteConstantSampler", "list", "range"
    return type(sampler).__name__ not in in_order


def save_report(report: Report, paths: Iterable[Path]) -> None:
    write_files({path: _WRITERS[report_format(path)](report).encode() for path in paths})


def report_format(path: StrPath) -> str:
    suffix = to_path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise Error(f"cannot save {path}: a report is a .json or a .html file")
    return suffix
