"""The commands `qkit-opt`, `qkit-run` and `qkit-compile`, whose code is in the extension."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from qkit import _native
from qkit._cli_data import add_data_option, read_first_feed
from qkit._cli_parser import Parser
from qkit._model import load
from qkit._native import Error
from qkit._terminal import report_errors

_MODELS = ".onnx", ".tflite", ".qkit", ".mlir"


def opt(arguments: Sequence[str] | None = None) -> int:
    return _call(_native.run_opt, "qkit-opt", arguments)


def run(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if any(word.partition("=")[0] == "--data" for word in words):
        return report_errors(partial(_run_on_data, words))
    return _call(lambda words: _native.run_runner(words, _load), "qkit-run", words)


def _run_on_data(words: list[str]) -> int:
    """Hands the tool the first sample as its inputs."""
    parser = Parser(prog="qkit run", add_help=False)
    add_data_option(parser)
    options, rest = parser.parse_known_args(words)
    paths = [word for word in rest if word.lower().endswith(_MODELS) and word[0] != "-"]
    if len(paths) != 1:
        raise Error(f"--data needs one model, whose name ends in {', '.join(_MODELS)}")
    model = load(paths[0])
    feed = read_first_feed(options, model) or {}
    with tempfile.TemporaryDirectory() as folder:
        for number, port in enumerate(model._handle.inputs):
            np.save(path := Path(folder, f"{number}.npy"), feed[port.name].view(port.dtype))
            rest.append(f"--input={path}")
        return _call(
            lambda words: _native.run_runner(words, lambda _: model._handle), "qkit-run", rest
        )


def compile(arguments: Sequence[str] | None = None) -> int:
    return _call(lambda words: _native.run_compiler(words, _load), "qkit-compile", arguments)


def _load(path: bytes) -> _native.Model:
    return load(os.fsdecode(path))._handle


def _call(
    main: Callable[[Sequence[bytes]], int], name: str, arguments: Sequence[str] | None
) -> int:
    command = [name, *(sys.argv[1:] if arguments is None else arguments)]
    # Python's handlers would delay Ctrl-C until the tool returns, and make a closed pipe an error.
    handlers = {
        number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGPIPE)
    }
    try:
        return main([os.fsencode(word) for word in command])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
