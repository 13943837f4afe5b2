"""Calling a function in another process, whose memory and time are capped."""

import faulthandler
import multiprocessing
import resource
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

MOST_BYTES = 2 << 30


def _prepare():
    # Unlike the address space, this leaves out libraries and what is only reserved.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)


def _call_timed(seconds, function, *arguments):
    # This counts the time of the processor, so a busy machine fails nothing.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    return function(*arguments)


class CappedWorker:
    """One process serves all calls, until one of them ends it."""

    def __init__(self, seconds=20):
        self._seconds = seconds

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self._pool.shutdown()

    def call(self, function, *arguments):
        """Raises what the function does, or `BrokenProcessPool` for a crash or a hang."""
        try:
            return self._pool.submit(_call_timed, self._seconds, function, *arguments).result()
        except BrokenProcessPool:
            self._start()
            raise

    def _start(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
