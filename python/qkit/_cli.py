"""The `qkit` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import qkit
from qkit import _tables, _tools
from qkit._cli_data import add_data_arguments, data_files, open_data, open_optional_data
from qkit._constants import parse_constants
from qkit._input_shapes import parse_shapes
from qkit._lazy_imports import IMPORTING
from qkit._model import PROFILES, to_export_path, to_model_path
from qkit._paths import check_output_paths, to_path, write_files
from qkit._ports import format_names
from qkit._quantizer import ACTIVATION_BITS, CLIPS, SCALES, SIGNS, WEIGHT_BITS
from qkit._report import report_format, save_report
from qkit._state import parse_ties
from qkit._summary import float_layers, qualities, summary, totals, unpacked
from qkit._terminal import printable

_TOOLS = {"opt": _tools.opt, "run": _tools.run, "compile": _tools.compile}
_MODEL_HELP = "a .onnx, .tflite, .qkit or .mlir file"
_EMBEDDING_BITS = {**{str(bits): bits for bits in _tables.ROW_BITS}, "float": None}
_SEARCH_HELP = "at 4 or 2 bits, look for the range of each row that has the least error"
_KILLED_BY = 128  # A shell's status for a command that a signal ended, less the signal's number.


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in _TOOLS:
        return _TOOLS[arguments[0]](arguments[1:])

    try:
        options = _parser().parse_args(arguments)
        _print(options.command(options))
    except qkit.Error as error:
        return _fail(str(error))
    except MemoryError as error:
        return _fail(f"not enough memory: {error}".removesuffix(": "))
    except BrokenPipeError:
        return _KILLED_BY + signal.SIGPIPE
    except KeyboardInterrupt:
        return _KILLED_BY + signal.SIGINT
    return 0


def _fail(message: str) -> int:
    if sys.stderr:  # `print` would take None for the standard output.
        print("qkit: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return 1


def _check_outputs(outputs: list[Path], models: list[str], data: Sequence[Path] = ()) -> None:
    inputs = [*map(to_path, models)]
    # Only a file that exists can be an input, and finding external data takes a parse.
    if any(map(os.path.exists, outputs)):
        for path in [path for path in inputs if path.suffix.lower() == ".onnx"]:
            with IMPORTING:
                from qkit._onnx import data_files_of

            inputs += data_files_of(path)
    check_output_paths(outputs, [*inputs, *data])


def _load(options: argparse.Namespace) -> qkit.Model:
    return qkit.load(
        options.model,
        shapes=parse_shapes(options.shape),
        state=parse_ties(options.state),
        constants=parse_constants(options.constant),
        signature=options.signature,
    )


def _inspect(options: argparse.Namespace) -> str:
    if to_path(options.model).suffix.lower() == _tables.SUFFIX:
        for flag in ("mlir", "shape", "state", "constant", "signature"):
            if getattr(options, flag):
                raise qkit.Error(f"--{flag} is for a model, but {options.model} is a table")
        return f"a table of {_tables.describe(qkit.Table.load(options.model))}"
    model = _load(options)
    return str(model).rstrip() if options.mlir else summary(model)


def _import(options: argparse.Namespace) -> str:
    path = to_path(options.output)
    if path.suffix.lower() not in (".mlir", ".qkit"):
        raise qkit.Error(f"cannot write {path}: it must be a .mlir or a .qkit file")
    _check_outputs([path], [options.model])
    model = _load(options)
    if path.suffix.lower() == ".mlir":
        write_files({path: str(model).encode()})
    else:
        model.save(path)
    return f"wrote {printable(options.output)}"


def _calibrate(options: argparse.Namespace) -> str:
    data = open_data(options)
    _check_outputs([to_path(options.output)], [options.model], data_files(data))
    statistics = qkit.calibrate(_load(options), data, threads=options.threads)
    statistics.save(options.output, samples=options.samples)
    return f"wrote {printable(options.output)}: {statistics.samples} samples"


def _quantize(options: argparse.Namespace) -> str:
    data = open_optional_data(options)
    _check_outputs([to_model_path(options.output)], [options.model], data_files(data))
    model = qkit.quantize(
        _load(options),
        data,
        activation_bits=options.activation_bits,
        activation_scales=options.activation_scales,
        weight_bits=options.weight_bits,
        embedding_bits=_EMBEDDING_BITS[options.embedding_bits],
        embedding_search=options.embedding_search,
        sign_of_zero=options.sign_of_zero,
        per_channel=not options.per_tensor,
        power_of_two=options.power_of_two,
        clip=options.clip,
        equalize=not options.no_equalize,
        promote=not options.no_promote,
        bias_correction=not options.no_bias_correction,
        error_feedback=not options.no_error_feedback,
        include=options.include,
        exclude=options.exclude,
        min_sqnr=options.min_sqnr,
        threads=options.threads,
    )
    model.save(options.output)
    lines = [f"wrote {options.output}: {totals(model)}"]
    if options.data is None and (left := float_layers(model)):
        lines.append(f"without DATA, these layers stay in float: {format_names(left)}")
    return "\n".join([*map(printable, lines), *qualities(model), *unpacked(model)])


def _compare(options: argparse.Namespace) -> str:
    outputs, data = [*map(to_path, options.output)], open_data(options)
    for path in outputs:
        report_format(path)
    _check_outputs(outputs, [options.model, options.quantized], data_files(data))
    report = qkit.compare(_load(options), options.quantized, data)
    save_report(report, outputs)
    return str(report)


def _export(options: argparse.Namespace) -> str:
    _check_outputs([to_export_path(options.output)], [options.model])
    _load(options).export_onnx(options.output, profile=options.profile)
    return f"wrote {printable(options.output)}"


def _table(options: argparse.Namespace) -> str:
    output = to_path(options.output)
    _tables.convert(to_path(options.input), output, options.bits, options.search)
    table = qkit.Table.load(output, verify=False)
    return f"wrote {printable(options.output)}: {_tables.describe(table)}"


def _check(options: argparse.Namespace) -> str:
    with IMPORTING:
        from qkit._check import check

    # Programs that are compiled afresh are the ones to prove.
    os.environ["QKIT_CACHE_DIR"] = ""
    report, is_well = check(options.target)
    if not is_well:
        _print(report)
        raise qkit.Error("a target is at fault; please paste the report above into a bug")
    return report


def _print(text: str) -> None:
    if sys.stdout is None:
        return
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
    def __init__(self, **settings: Any) -> None:
        # A flag that is added later could make an abbreviation ambiguous.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        """Reports a mistake on the command line like any other."""
        raise qkit.Error(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="qkit", description="Quantizes, compiles and runs neural networks.")
    parser.add_argument("--version", action="version", version=f"qkit {qkit.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    inspect = commands.add_parser("inspect", help="list a model's inputs, outputs and steps")
    _add_model(inspect, f"{_MODEL_HELP}, or a .qtable")
    inspect.add_argument("--mlir", action="store_true", help="print the model's IR instead")
    inspect.set_defaults(command=_inspect)

    _add_import(commands.add_parser("import", help="write a model as MLIR, or as a .qkit file"))
    _add_calibrate(commands.add_parser("calibrate", help="write a model's statistics on some data"))
    _add_quantize(commands.add_parser("quantize", help="turn a float model into an integer one"))
    _add_compare(commands.add_parser("compare", help="show where a quantized model loses accuracy"))
    _add_export(commands.add_parser("export", help="write a model as ONNX, for other runtimes"))
    _add_table(commands.add_parser("table", help="quantize an embedding table of any size"))

    check = commands.add_parser(
        "check", help="prove that this machine's targets give the same bits"
    )
    description = "try only this one, which must be there; may be repeated"
    check.add_argument("--target", metavar="NAME", action="append", default=[], help=description)
    check.set_defaults(command=_check)

    # Listed for --help alone: the tools parse their own arguments.
    commands.add_parser("opt", help="run passes on MLIR, as qkit-opt")
    commands.add_parser("run", help="run, check or time a model, as qkit-run")
    commands.add_parser("compile", help="compile ahead of time, as qkit-compile")
    return parser


def _add_model(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=description)
    parser.add_argument(
        "--shape",
        metavar="INPUT=SIZES",
        action="append",
        default=[],
        help="replace the shape of an input of MODEL, as in x=N,3,224,224; may be repeated",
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
    parser.set_defaults(command=_import)
    _add_model(parser, _MODEL_HELP)
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="a .mlir or .qkit file"
    )


def _add_calibrate(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_calibrate)
    _add_model(parser, _MODEL_HELP)
    add_data_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.qstats", required=True, help="the file to write")
    add("--samples", action="store_true", help="also store some of the inputs, as qkit-opt needs")
    add("--threads", metavar="N", type=int, help="default: one for each core")


def _add_quantize(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_quantize)
    parser.description = "Without DATA, packs binary layers and tables, and leaves the rest alone."
    _add_model(parser, _MODEL_HELP)
    add_data_arguments(parser, required=False)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.qkit", required=True, help="the file to write")
    add("--activation-bits", type=int, choices=ACTIVATION_BITS, default=8, help="default: 8")
    add("--activation-scales", choices=SCALES, help="dynamic gives each token its own scale")
    add("--weight-bits", type=int, choices=WEIGHT_BITS, default=8, help="default: 8")
    add("--embedding-bits", choices=_EMBEDDING_BITS, default="8", help="of tables; default: 8")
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
    parser.set_defaults(command=_compare)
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


def _add_export(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_export)
    _add_model(parser, _MODEL_HELP)
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.onnx", required=True, help="the file to write")
    add("--profile", choices=PROFILES, default="default", help="tensorrt: only symmetric int8")


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=_table)
    add = parser.add_argument
    add("input", metavar="IN.npy", help="a [rows, width] array of floats")
    add("-o", "--output", metavar="OUT.qtable", required=True, help="the file to write")
    add("--bits", type=int, choices=_tables.ROW_BITS, default=8, help="default: 8")
    add("--search", action="store_true", help=_SEARCH_HELP)
