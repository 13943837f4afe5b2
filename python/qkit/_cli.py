"""The `qkit` command."""

import argparse
import os
import runpy
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qkit
from qkit import _tables, _tools
from qkit._arguments import to_thread_count, wrong
from qkit._cli_data import data_files, open_data, open_optional_data, read_first_feed
from qkit._cli_parser import EMBEDDING_BITS, make_parser
from qkit._constants import parse_constants
from qkit._input_shapes import parse_shapes
from qkit._lazy_imports import IMPORTING
from qkit._model import to_export_path, to_model_path
from qkit._paths import check_output_paths, to_path, write_files
from qkit._ports import format_names
from qkit._report import report_format, save_report
from qkit._state import parse_ties
from qkit._summary import float_layers, qualities, summary, totals, unpacked
from qkit._terminal import printable, report_errors

_TOOLS = {"opt": _tools.opt, "run": _tools.run, "compile": _tools.compile}
_IMPORTED = ".onnx", ".tflite"


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in _TOOLS:
        return _TOOLS[arguments[0]](arguments[1:])

    def run() -> int:
        options = make_parser().parse_args(arguments)
        _print(_COMMANDS[options.command](options))
        return 0

    return report_errors(run)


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
        shapes=parse_shapes(options.shape, partial(_list_inputs, options)),
        state=parse_ties(options.state),
        constants=parse_constants(options.constant),
        signature=options.signature,
    )


def _list_inputs(options: argparse.Namespace) -> list[str]:
    """An ONNX model may not import until it has its shapes."""
    if (path := to_path(options.model)).suffix.lower() != ".onnx":
        return [it.name for it in qkit.load(path, signature=options.signature)._handle.inputs]
    with IMPORTING:
        from qkit._onnx import describe

    return [
        port.name
        for port in describe(path)[0]
        if port.name not in parse_constants(options.constant)
    ]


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
    if options.samples is None:
        data, samples = open_optional_data(options), None
    else:
        data, samples = options.data and to_path(options.data), open_data(options, options.samples)
    sources = [*data_files(data), *data_files(samples)]
    _check_outputs([to_model_path(options.output)], [options.model], sources)
    model = qkit.quantize(
        _load(options),
        data,
        samples=samples,
        activation_bits=options.activation_bits,
        activation_scales=options.activation_scales,
        weight_bits=options.weight_bits,
        embedding_bits=EMBEDDING_BITS[options.embedding_bits],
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
    report = qkit.compare(
        _load(options),
        options.quantized,
        data,
        labels=options.labels,
        metric=options.metric and _find_metric(options.metric),
        advice=not options.no_advice,
    )
    save_report(report, outputs)
    return str(report)


def _find_metric(text: str) -> Any:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not Path(file).is_file():
        raise wrong("--metric", "a Python file and its function, as in score.py:accuracy", text)
    if name not in (names := runpy.run_path(file)):
        raise qkit.Error(f"{file} has no function {name!r}")
    return names[name]


def _bench(options: argparse.Namespace) -> str:
    with IMPORTING:
        from qkit._race import make_feed, race

    threads = to_thread_count(options.threads)
    first = _load(options) if to_path(options.model).suffix.lower() in _IMPORTED else None
    first = first or qkit.load(options.model)
    shapes = parse_shapes(options.shape, partial(_list_inputs, options))
    feed = read_first_feed(options, first) or make_feed(first, shapes)
    others = [(to_path(path), qkit.load(path)) for path in options.others]
    return race([(to_path(options.model), first), *others], feed, threads)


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


_COMMANDS = {
    "inspect": _inspect,
    "import": _import,
    "calibrate": _calibrate,
    "quantize": _quantize,
    "compare": _compare,
    "bench": _bench,
    "export": _export,
    "table": _table,
    "check": _check,
}
