"""The arguments of the `qkit` command."""

import argparse
from typing import Any, NoReturn

import qkit
from qkit import _tables
from qkit._cli_data import add_data_arguments, add_data_option
from qkit._model import PROFILES
from qkit._quantizer import ACTIVATION_BITS, CLIPS, SCALES, SIGNS, WEIGHT_BITS

EMBEDDING_BITS = {**{str(bits): bits for bits in _tables.ROW_BITS}, "float": None}
_MODEL_HELP = "a .onnx, .tflite, .qkit or .mlir file"
_SEARCH_HELP = "at 4 or 2 bits, look for the range of each row that has the least error"


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A flag that is added later could make an abbreviation ambiguous.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        """Reports a mistake on the command line like any other."""
        raise qkit.Error(f"{message} (see `{self.prog} --help`)")


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="qkit", description="Quantizes, compiles and runs neural networks.")
    parser.add_argument("--version", action="version", version=f"qkit {qkit.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", dest="command", required=True)

    inspect = commands.add_parser("inspect", help="list a model's inputs, outputs and steps")
    _add_model(inspect, f"{_MODEL_HELP}, or a .qtable")
    inspect.add_argument("--mlir", action="store_true", help="print the model's IR instead")

    _add_import(commands.add_parser("import", help="write a model as MLIR, or as a .qkit file"))
    _add_calibrate(commands.add_parser("calibrate", help="write a model's statistics on some data"))
    _add_quantize(commands.add_parser("quantize", help="turn a float model into an integer one"))
    _add_compare(commands.add_parser("compare", help="show where a quantized model loses accuracy"))
    _add_bench(commands.add_parser("bench", help="time models beside ONNX Runtime"))
    _add_export(commands.add_parser("export", help="write a model as ONNX, for other runtimes"))
    _add_table(commands.add_parser("table", help="quantize an embedding table of any size"))

    check = commands.add_parser(
        "check", help="prove that this machine's targets give the same bits"
    )
    description = "try only this one, which must be there; may be repeated"
    check.add_argument("--target", metavar="NAME", action="append", default=[], help=description)

    # Listed for --help alone: the tools parse their own arguments.
    commands.add_parser("opt", help="run passes on MLIR, as qkit-opt")
    commands.add_parser("run", help="run, check or time a model, as qkit-run")
    commands.add_parser("compile", help="compile ahead of time, as qkit-compile")
    return parser


def _add_model(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=description)
    parser.add_argument(
        "--shape",
        metavar="[INPUT=]SIZES",
        action="append",
        default=[],
        help="replace an input's shape, as in x=N,3,224,224 or 1x3x224x224; may be repeated",
    )
    parser.add_argument(
        "--state",
        metavar="INPUT=OUTPUT",
        action="append",
        default=[],
        help="tie an input to the output that feeds it in the next call; may be repeated",
    )
    parser.add_argument(
        "--constant",
        metavar="INPUT=VALUES",
        action="append",
        default=[],
        help="give an input of an ONNX model a value, as in rate=16000; may be repeated",
    )
    parser.add_argument("--signature", metavar="NAME", help="pick one of a TFLite model's")


def _add_import(parser: argparse.ArgumentParser) -> None:
    _add_model(parser, _MODEL_HELP)
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="a .mlir or .qkit file"
    )


def _add_calibrate(parser: argparse.ArgumentParser) -> None:
    _add_model(parser, _MODEL_HELP)
    add_data_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.qstats", required=True, help="the file to write")
    add("--samples", action="store_true", help="also store some of the inputs, as qkit-opt needs")
    add("--threads", metavar="N", type=int, help="default: one for each core")


def _add_quantize(parser: argparse.ArgumentParser) -> None:
    parser.description = "Without DATA, packs binary layers and tables, and leaves the rest alone."
    _add_model(parser, _MODEL_HELP)
    add_data_arguments(parser, required=False)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.qkit", required=True, help="the file to write")
    add("--samples", metavar="DATA", help="some inputs, if DATA is statistics that hold none")
    add("--activation-bits", type=int, choices=ACTIVATION_BITS, default=8, help="default: 8")
    add("--activation-scales", choices=SCALES, help="dynamic gives each token its own scale")
    add("--weight-bits", type=int, choices=WEIGHT_BITS, default=8, help="default: 8")
    add("--embedding-bits", choices=EMBEDDING_BITS, default="8", help="of tables; default: 8")
    add("--embedding-search", action="store_true", help=_SEARCH_HELP)
    add("--sign-of-zero", type=int, choices=SIGNS, help="let a Sign give this for 0, to be packed")
    add("--per-tensor", action="store_true", help="give a layer's weights one scale in all")
    add("--power-of-two", action="store_true", help="use only scales that are powers of two")
    add("--clip", choices=CLIPS, default="auto", help="how to choose ranges; default: auto")
    add("--no-equalize", action="store_true", help="do not level the ranges of channels")
    add("--no-promote", action="store_true", help="keep even what 8 bits would ruin in int8")
    add("--no-bias-correction", action="store_true", help="do not cancel each layer's mean error")
    add("--no-error-feedback", action="store_true", help="round each weight to the nearest code")
    for flag, verb in [("--include", "quantize only"), ("--exclude", "keep in float")]:
        description = f"{verb} a node, tensor, op type or glob; may be repeated"
        add(flag, metavar="PATTERN", action="append", default=[], help=description)
    add("--min-sqnr", metavar="DB", type=float, help="promote layers until every output has this")
    add("--threads", metavar="N", type=int, help="default: one for each core")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    _add_model(parser, f"the float model: {_MODEL_HELP}")
    parser.add_argument("quantized", metavar="QUANTIZED", help="its quantized version")
    add_data_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        action="append",
        default=[],
        help="also write the report to a .json or .html file; may be repeated",
    )
    add = parser.add_argument
    add("--labels", metavar="FILE", help="a .npy or .csv file with the class of each sample")
    add("--metric", metavar="FILE.py:NAME", help="a function of yours, from a model to its score")
    add("--no-advice", action="store_true", help="do not quantize again to try remedies")


def _add_bench(parser: argparse.ArgumentParser) -> None:
    _add_model(parser, _MODEL_HELP)
    add = parser.add_argument
    add("others", metavar="QUANTIZED", nargs="*", help="more models with the same inputs")
    add("--threads", metavar="N", type=int, default=1, help="default: 1")
    add_data_option(parser)


def _add_export(parser: argparse.ArgumentParser) -> None:
    _add_model(parser, _MODEL_HELP)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.onnx", required=True, help="the file to write")
    add("--profile", choices=PROFILES, default="default", help="tensorrt: only symmetric int8")


def _add_table(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="IN.npy", help="a [rows, width] array of floats")
    add("-o", "--output", metavar="OUT.qtable", required=True, help="the file to write")
    add("--bits", type=int, choices=_tables.ROW_BITS, default=8, help="default: 8")
    add("--search", action="store_true", help=_SEARCH_HELP)
