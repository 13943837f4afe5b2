"""The commands `qkit-opt`, `qkit-run` and `qkit-compile`, whose code is in the extension."""

import os
import signal
import sys
from collections.abc import Callable, Sequence

from qkit import _native
from qkit._model import load


def opt(arguments: Sequence[str] | None = None) -> int:
    return _call(_native.run_opt, "qkit-opt", arguments)


def run(arguments: Sequence[str] | None = None) -> int:
    return _call(lambda words: _native.run_runner(words, _load), "qkit-run", arguments)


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
