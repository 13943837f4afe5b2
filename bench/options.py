"""Command-line options that suites share, and their types."""

import argparse
import ast
from collections.abc import Sequence
from pathlib import Path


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


def keyword(text: str) -> tuple[str, object]:
    """Reads NAME=VALUE. A value that is no Python literal is a string."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
