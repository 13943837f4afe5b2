"""Files and folders as data. Their names say what they hold."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qkit import _csv_files
from qkit._array_files import SUFFIXES, load_arrays, open_arrays
from qkit._lazy_imports import IMPORTING
from qkit._native import Error, Port
from qkit._paths import reading
from qkit._ports import format_names, is_ragged, to_feed, untied
from qkit._sound_files import SoundReader
from qkit._statistics import SUFFIX as STATISTICS
from qkit._statistics import Statistics

_UNNAMED = "arr_0"  # What numpy.savez calls an array that it is given without a name.
_TEST_SETS, _FIRST_TENSOR = "test_data_set_*", "input_0.pb"


class FileItems:
    """The items of some files. `current` is the file of the one that was read last."""

    def __init__(self, paths: list[Path], read: Callable[[Path], Iterable[object]]) -> None:
        self._paths, self._read = paths, read
        self.current: Path | None = None

    def __iter__(self) -> Iterator[object]:
        for path in self._paths:
            self.current = None  # An error in reading names the file by itself.
            items = self._read(path)
            self.current = path
            yield from items


def find_files(folder: Path) -> list[Path]:
    """Returns its arrays, or else its sounds, or else its sets of ONNX's tensors, in order."""
    with reading(folder):
        visible = _in_order(path for path in folder.iterdir() if not path.name.startswith("."))
    for suffixes in SUFFIXES, (".wav",):
        if found := [path for path in visible if path.suffix.lower() in suffixes]:
            return found
    return [
        it for it in (folder, *_in_order(folder.glob(_TEST_SETS))) if (it / _FIRST_TENSOR).exists()
    ]


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """2 comes before 10, as it does among the labels."""
    return sorted(paths, key=lambda it: (re.sub(r"\d+", lambda m: m[0].zfill(20), it.name), it))


def open_path(path: Path, all_inputs: Sequence[Port]) -> object:
    """Returns arrays, a dict of them, or an iterable of items."""
    inputs, suffix = untied(all_inputs), path.suffix.lower()
    read = load_arrays if is_ragged(inputs) else open_arrays
    if path.is_dir():
        paths = find_files(path)
    elif suffix in SUFFIXES:
        return unwrapped(read(path))
    elif suffix == ".csv":
        rows = _csv_files.read_samples(path, inputs)
        # For a model with state, the rows are the calls of one sequence.
        return rows if len(inputs) == len(all_inputs) else [list(rows)]
    elif suffix == STATISTICS:
        return list_samples(Statistics.load(path), all_inputs)
    elif suffix == ".wav":
        paths = [path]
    else:
        raise Error(f"cannot read {path}: a data file must be a .npy, .npz, .csv, .wav or .qstats")

    if not paths:
        raise Error(
            f"{path} has no .npy, .npz or .wav files, and no {_TEST_SETS}; for pictures, use "
            "qkit.pictures"
        )
    if paths[0].is_dir():
        return FileItems(paths, partial(_read_test_set, all_inputs))
    if paths[0].suffix.lower() == ".wav":
        frames = SoundReader(inputs).read_frames
        return FileItems(
            paths, frames if len(inputs) == len(all_inputs) else lambda it: [frames(it)]
        )
    named = {file.stem: file for file in paths if file.suffix.lower() == ".npy"}
    # Names that are numbers more likely count the files than name the inputs.
    if all(port.name in named and not port.name.isdigit() for port in inputs):
        return {port.name: read(named[port.name]) for port in inputs}
    return FileItems(paths, lambda it: [unwrapped(load_arrays(it))])


def list_samples(statistics: Statistics, inputs: Sequence[Port]) -> list[dict[str, Any]]:
    """Returns the inputs that they have kept. Of a sequence, that is the first call."""
    calls = statistics._handle.kept()
    if not calls:
        raise Error("the statistics hold no inputs: save them with samples=True, or --samples")
    for call in calls:
        if [array.dtype.name for array in call[: len(inputs)]] != [it.dtype for it in inputs]:
            raise Error("the statistics hold the inputs of another model")
    return [to_feed(call, inputs) for call in calls]


def unwrapped(arrays: Any) -> Any:
    return arrays[_UNNAMED] if isinstance(arrays, dict) and [*arrays] == [_UNNAMED] else arrays


def _read_test_set(inputs: Sequence[Port], folder: Path) -> list[object]:
    """The tensors go by their names if those are the inputs', and else by their numbers."""
    with IMPORTING:
        import onnx

    names: list[str] = []
    arrays: list[object] = []
    while (path := folder / f"input_{len(arrays)}.pb").exists():
        with reading(path):
            tensor = onnx.load_tensor(path)
            if onnx.external_data_helper.uses_external_data(tensor):
                raise ValueError("its data is in another file")
            arrays.append(onnx.numpy_helper.to_array(tensor))
        names.append(tensor.name)
    wanted = [port.name for port in inputs]
    if not set(wanted) <= set(names) and len(arrays) != len(wanted):
        raise Error(
            f"{folder} has {len(arrays)} inputs, but the model's are {format_names(wanted)}"
        )
    return [dict(zip(names if set(wanted) <= set(names) else wanted, arrays, strict=True))]
