"""Command-line options that suites share, and their types."""

import argparse
import ast
import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qkit
from bench.data import CALIBRATION_DRAWS

# The keywords that leave qkit.quantize only plain rounding, which takes a few seconds.
PLAIN: dict[str, Any] = {
    "clip": "minmax",
    "equalize": False,
    "promote": False,
    "bias_correction": False,
    "error_feedback": False,
}


def add_race_options(
    parser: argparse.ArgumentParser, rounds: int, threads: Sequence[int] = (1, 2)
) -> None:
    parser.add_argument(
        "--threads",
        nargs="+",
        type=positive_integer,
        default=threads,
        help=f"default: {' '.join(map(str, threads))}",
    )
    parser.add_argument(
        "--rounds",
        type=positive_integer,
        default=rounds,
        help=f"bursts per contender (default: {rounds})",
    )
    add_target_option(parser)


def add_accuracy_options(parser: argparse.ArgumentParser, samples: int) -> None:
    parser.add_argument(
        "--samples",
        type=positive_integer,
        default=samples,
        help=f"samples to evaluate (default: {samples})",
    )
    parser.add_argument(
        "--draws",
        type=int,
        choices=range(1, CALIBRATION_DRAWS + 1),
        default=CALIBRATION_DRAWS,
        help="how many of the calibration draws to use (default: all)",
    )
    parser.add_argument(
        "--option",
        type=_quantize_keyword,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a keyword for qkit.quantize, such as per_channel=False; may be repeated",
    )


def add_quick_options(parser: argparse.ArgumentParser, means: str) -> None:
    parser.add_argument("--quick", action="store_true", help=f"race int8 alone, {means}")
    parser.add_argument(
        "--only-prepare",
        action="store_true",
        help="fill the cache of files and stop; several such runs may share the machine",
    )


def add_shapes_option(parser: argparse.ArgumentParser, shapes: Sequence[tuple[int, int]]) -> None:
    parser.add_argument(
        "--shapes",
        nargs="+",
        type=_shape,
        default=shapes,
        metavar="BATCHxLENGTH",
        help=f"default: {' '.join(f'{batch}x{length}' for batch, length in shapes)}",
    )


def add_target_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default="cpu", help="qkit's target (default: cpu)")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def new_file(text: str) -> Path:
    """Refuses a path that cannot be written now, and not after minutes of measuring."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"expected a file in an existing folder, got {text!r}")
    return path


def _shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected a shape such as 8x64, got {text!r}")
    return int(match[1]), int(match[2])


def _quantize_keyword(text: str) -> tuple[str, object]:
    name, value = _keyword(text)
    parameters = inspect.signature(qkit.quantize).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    if name not in known:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(known)}, got {name!r}")
    return name, value


def _keyword(text: str) -> tuple[str, object]:
    """Reads NAME=VALUE. A value that is no Python literal is a string."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
