"""The two models' outputs, sample by sample: the worst samples, and the task's accuracy."""

import heapq
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit._arguments import to_array, wrong
from qkit._array_files import SUFFIXES, load_arrays
from qkit._csv_files import LABEL_NAMES, read_labels
from qkit._data_files import unwrapped
from qkit._data_items import iterate
from qkit._native import Error, Port
from qkit._paths import to_path
from qkit._ports import format_names, format_shape
from qkit._report.records import Sample, Score

_WORST_SAMPLES = 5
Outputs = Sequence[NDArray[Any]]


def measure_sqnr(pairs: Iterable[tuple[Outputs, Outputs]]) -> float:
    """Returns that of the worst output, over pairs of the float model's and the other's.

    Shapes may differ, as where a detector finds other boxes. Such a pair does not count, and an
    output that has only those gets -inf.
    """
    sums: Any = 0
    with np.errstate(all="ignore"):
        for expected, actual in pairs:
            sums += np.array([*map(_sum_squares, expected, actual)], float).reshape(-1, 3)
        ratios = [
            signal / noise if noise else math.inf if count else 0.0 for signal, noise, count in sums
        ]
        return float(10 * np.log10(np.nan_to_num(ratios, posinf=math.inf).min(initial=math.inf)))


def _sum_squares(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[float, float, int]:
    """Returns those of the signal and of the noise, and how many pairs they are of."""
    if expected.shape != actual.shape:
        return 0, 0, 0
    is_finite = np.isfinite(expected)
    wanted, got = (array[is_finite].astype(np.float64) for array in (expected, actual))
    return np.square(wanted).sum(), np.square(wanted - got).sum(), 1


class Labels:
    """A queue of the right class of each sample, or of each of its tokens."""

    def __init__(self, given: Any) -> None:
        self._rows: deque[NDArray[Any]] = deque()
        if given is not True:
            self._add(_read_labels(given))

    def take_from(self, data: Any, inputs: int) -> Any:
        """Returns the same data. Reading it queues the labels, which follow so many inputs."""
        if isinstance(data, str | os.PathLike):
            self._add(_read_labels(data))
        elif isinstance(data, Mapping):
            self._add(_find_labels(data))
        elif isinstance(data, tuple) and len(data) == 2 and not isinstance(data[1], tuple):
            self._add(data[1])
        else:
            return self._watch(iterate(data), inputs)
        return data

    def _watch(self, items: Iterator[Any], inputs: int) -> Iterator[Any]:
        for item in items:
            if isinstance(item, tuple | list) and len(item) > 1:
                is_packed = isinstance(item[0], Mapping | tuple | list) or len(item) <= inputs
                labels = item[1 if is_packed else inputs]
            else:
                labels = _find_labels(item)
            self._add(np.atleast_1d(to_array("labels", labels)))
            yield item

    def _add(self, given: Any) -> None:
        labels = to_array("labels", given)
        if not labels.ndim or labels.dtype.kind not in "biuf" or (labels % 1 != 0).any():
            raise wrong("labels", "the number of each sample's class", given)
        self._rows.extend(labels.astype(np.int64))

    def pop(self) -> NDArray[Any] | None:
        return self._rows.popleft() if self._rows else None

    def __len__(self) -> int:
        return len(self._rows)


def _read_labels(given: Any) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    if (path := to_path(given)).is_dir():
        raise Error(f"{path} is a folder; give the labels as a .npy, .npz or .csv file")
    if path.suffix.lower() not in SUFFIXES:
        return read_labels(path)
    arrays = unwrapped(load_arrays(path))
    return _find_labels(arrays, str(path)) if isinstance(arrays, Mapping) else arrays


def _find_labels(item: object, source: str = "the data") -> Any:
    if not isinstance(item, Mapping):
        raise Error("to give labels, the data must be (input, label) pairs, or have a key 'labels'")
    for key in LABEL_NAMES:
        if key in item:
            return item[key]
    raise Error(
        f"{source} has no labels: its keys are {format_names(item)}, and none is one of "
        f"{format_names(LABEL_NAMES)}"
    )


class SampleJudge:
    """`outputs` are the models' ports, and `names` those of the samples, if they have any."""

    def __init__(
        self, outputs: Sequence[Port], labels: Labels | None, names: Sequence[object]
    ) -> None:
        self._first = outputs[0].name if outputs else ""
        self._labels, self._names = labels, names
        self._count = self._unlabelled = self._judged = 0
        self._right = np.zeros(2, np.int64)
        self._worst: list[Sample] = []

    def observe(self, expected: Outputs, actual: Outputs, samples: int, repeats: int) -> None:
        """An output whose first axis does not count the samples belongs to each of them."""
        for row in range(samples - repeats):
            wanted, got = (
                [it[row] if it.shape[:1] == (samples,) else it for it in outputs]
                for outputs in (expected, actual)
            )
            classes = (
                [] if self._labels is None else self._judge(self._labels.pop(), wanted[0], got[0])
            )
            name = str(self._names[self._count]) if self._count < len(self._names) else ""
            sample = Sample(self._count, name, measure_sqnr([(wanted, got)]), *classes)
            self._worst = heapq.nsmallest(
                _WORST_SAMPLES, [*self._worst, sample], lambda it: it.sqnr
            )
            self._count += 1

    def _judge(self, label: NDArray[Any] | None, *outputs: NDArray[Any]) -> list[int]:
        """The class is the largest of the last axis. A negative label counts for nothing."""
        if label is None:
            self._unlabelled += 1
            return []
        scores = outputs[0]
        if scores.dtype.kind == "f":
            scores, *_ = outputs = tuple(it.squeeze() if label.size == 1 else it for it in outputs)
            if not scores.ndim or scores.size != label.size * scores.shape[-1]:
                raise Error(
                    f"labels need a score for each class along the last axis of {self._first!r}, "
                    f"but for a label of shape {format_shape(label.shape)} it has "
                    f"{format_shape(scores.shape)}; pass a metric instead"
                )
            if label.max() >= scores.shape[-1]:
                raise Error(
                    f"sample {self._count} has the label {label.max()}, but the classes of "
                    f"{self._first!r} run from 0 to {scores.shape[-1] - 1}"
                )
            outputs = tuple(it.argmax(-1) for it in outputs)
        elif scores.size != label.size:
            raise Error(
                f"{self._first!r} picks {scores.size} classes for a sample, not {label.size}"
            )
        counts = label.ravel() >= 0
        self._judged += counts.sum()
        self._right += [((it.ravel() == label.ravel()) & counts).sum() for it in outputs]
        return [int(it.item()) for it in (label, *outputs)] if label.size == 1 else []

    def list_worst(self) -> list[Sample]:
        return [it for it in self._worst if it.sqnr < math.inf]

    def list_scores(self) -> list[Score]:
        if self._labels is None:
            return []
        if len(self._labels) or self._unlabelled:
            given = self._count - self._unlabelled + len(self._labels)
            raise Error(f"there are {given} labels for {self._count} samples")
        if not self._judged:
            raise Error("all labels are negative, so none counts")
        original, quantized = map(float, self._right / self._judged)
        return [Score("accuracy", original, quantized)]
