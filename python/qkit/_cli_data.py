"""The DATA argument of the `qkit` command, and its flags for pictures."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from numpy.typing import NDArray

from qkit._data import Data, watched_batches
from qkit._data_files import find_files
from qkit._model import Model
from qkit._native import Error
from qkit._paths import to_path
from qkit._pictures import Channels, Interpolation, Layout, Pictures, PixelType, pictures
from qkit._ports import to_feed
from qkit._progress import Progress


def _numbers(kind: Callable[[str], float]) -> Callable[[str], object]:
    def numbers(text: str) -> object:  # argparse puts this name in its message.
        values = tuple(map(kind, text.split(",")))
        return values[0] if len(values) == 1 else values

    return numbers


_SIDES = {"type": _numbers(int), "metavar": "N|H,W"}
_PER_CHANNEL = {"type": _numbers(float), "metavar": "X|X,X,X"}
_PICTURE_FLAGS: dict[str, dict[str, Any]] = {
    "size": {**_SIDES, "help": "resize; one number keeps the square in the centre"},
    "crop": {**_SIDES, "help": "then keep this much of the centre"},
    "divisor": {**_PER_CHANNEL, "help": "often 255; 1 for raw pixels"},
    "offset": {**_PER_CHANNEL, "help": "default: 0"},
    "mean": {**_PER_CHANNEL, "help": "default: 0"},
    "deviation": {**_PER_CHANNEL, "help": "default: 1"},
    "channels": {"choices": get_args(Channels), "help": "default: rgb"},
    "layout": {"choices": get_args(Layout), "help": "default: nchw"},
    "recursive": {"action": "store_true", "help": "search subfolders too"},
    "letterbox": {
        "type": int,
        "metavar": "PIXEL",
        "help": "fit within the size, and pad with this",
    },
    "interpolation": {"choices": get_args(Interpolation), "help": "default: bicubic"},
    "dtype": {"choices": get_args(PixelType), "help": "uint8 for bytes that are not scaled"},
}


_DATA_HELP = (
    "samples: a .npy, .npz, .csv, .wav or .qstats file, or a folder of arrays, sounds, pictures or "
    "ONNX's test_data_set_*"
)


def add_data_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    data = parser.add_argument("data", metavar="DATA", help=_DATA_HELP)
    data.required = required  # With nargs="?", argparse would refuse DATA after a flag.
    _add_picture_flags(parser)


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DATA", help=f"take the first of these {_DATA_HELP}")
    _add_picture_flags(parser)


def _add_picture_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures", "A pixel, from 0 to 255, becomes (pixel / divisor + offset - mean) / deviation."
    )
    for name, settings in _PICTURE_FLAGS.items():
        group.add_argument(f"--{name}", default=argparse.SUPPRESS, **settings)


def open_data(options: argparse.Namespace, name: str | None = None) -> Data:
    path = to_path(name or options.data)
    keywords = _picture_keywords(options)
    if path.is_dir() or not (path.suffix or path.exists()):
        return pictures(path, **keywords) if keywords or not find_files(path) else path
    if keywords:
        raise Error(f"--{next(iter(keywords))} is for a folder of pictures, which {path} is not")
    return path


def open_optional_data(options: argparse.Namespace) -> Data | None:
    if options.data is not None:
        return open_data(options)
    if keywords := _picture_keywords(options):
        raise Error(f"--{next(iter(keywords))} is for a folder of pictures, but there is no DATA")
    return None


def read_first_feed(options: argparse.Namespace, model: Model) -> dict[str, NDArray[Any]] | None:
    """Returns the first call's inputs of `--data`, if there is that option."""
    if (data := open_optional_data(options)) is None:
        return None
    for batch in watched_batches(data, model._handle, Progress(), "reading"):
        return to_feed(batch, model._handle.inputs)
    raise Error("the data has no samples")


def data_files(data: Data | None) -> list[Path]:
    """Takes what `open_optional_data` returns."""
    if isinstance(data, Path):
        return find_files(data) if data.is_dir() else [data]
    return list(data.paths) if isinstance(data, Pictures) else []


def _picture_keywords(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in _PICTURE_FLAGS}
