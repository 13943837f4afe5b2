"""The `qkit` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import qkit
from qkit import _tools
from qkit._summary import summary, totals
from qkit._terminal import printable

_TOOLS = {"opt": _tools.opt, "run": _tools.run}
_MODEL_HELP = "a .onnx, .qkit or .mlir file"
_KILLED_BY = 128  # A shell's status for a command that a signal ended, less the signal's number.


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in _TOOLS:
        return _TOOLS[arguments[0]](arguments[1:])

    try:
        options = _parser().parse_args(arguments)
        _print(options.command(options))
    except qkit.Error as error:
        message = "\n".join(map(printable, str(error).split("\n")))
        print(f"qkit: error: {message}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt:
        return _KILLED_BY + signal.SIGINT
    return 0


def _inspect(options: argparse.Namespace) -> str:
    model = qkit.load(options.model)
    return str(model).rstrip() if options.mlir else summary(model)


def _quantize(options: argparse.Namespace) -> str:
    model = qkit.quantize(
        options.model, options.data, per_channel=not options.per_tensor, exclude=options.exclude
    )
    model.save(options.output)
    return f"wrote {printable(options.output)}: {totals(model)}"


def _print(text: str) -> None:
    encoding = sys.stdout.encoding
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as cause:
        # Python flushes again as it exits, and would report the same failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(cause, BrokenPipeError):
            raise
        raise qkit.Error(f"cannot write the output: {cause.strerror}") from cause


class _Parser(argparse.ArgumentParser):
    """Reports a mistake on the command line like any other."""

    def error(self, message: str) -> NoReturn:
        raise qkit.Error(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="qkit", description="Quantizes, compiles and runs neural networks.")
    parser.add_argument("--version", action="version", version=f"qkit {qkit.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    inspect = commands.add_parser("inspect", help="list a model's inputs, outputs and steps")
    inspect.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    inspect.add_argument("--mlir", action="store_true", help="print the model's IR instead")
    inspect.set_defaults(command=_inspect)

    quantize = commands.add_parser("quantize", help="turn a float model into an int8 one")
    quantize.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    quantize.add_argument(
        "data", metavar="DATA", help="samples: a .npy file, or a .npz file keyed by input name"
    )
    quantize.add_argument(
        "-o", "--output", metavar="OUT.qkit", required=True, help="the file to write"
    )
    quantize.add_argument(
        "--exclude",
        metavar="PATTERN",
        action="append",
        default=[],
        help="keep in float a node, tensor, op type or glob; may be repeated",
    )
    quantize.add_argument(
        "--per-tensor", action="store_true", help="give a layer's weights one scale in all"
    )
    quantize.set_defaults(command=_quantize)

    # Listed for --help alone: the tools parse their own arguments.
    commands.add_parser("opt", help="run passes on MLIR, as qkit-opt")
    commands.add_parser("run", help="run, check or time a model, as qkit-run")
    return parser
