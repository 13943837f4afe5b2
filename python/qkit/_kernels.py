"""Models of an op or a few, compiled once and kept, for functions that work on plain arrays."""

import atexit
import os
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TypeAlias

from qkit import _native
from qkit._arguments import to_target, to_thread_count

_Build: TypeAlias = Callable[..., _native.Value | list[_native.Value]]

_MOST_KERNELS = 128


def kernel(
    build: _Build, target: str, threads: int | None, *signature: Hashable
) -> _native.Session:
    """Returns a session whose outputs are `build(graph, *signature)`.

    `build` runs once for each signature, so it is the place for checks that a short call could not
    afford. If it leaves the first axes of its inputs symbolic, one program serves all their sizes.
    """
    try:
        return _compile(build, target, threads, *signature)
    except TypeError:
        # An argument that has no hash is a wrong one. The checks will name it.
        return _compile.__wrapped__(build, target, threads, *signature)


# Typed, or else True and 1.0 would pass for a thread count once 1 had been used.
@lru_cache(_MOST_KERNELS, typed=True)
def _compile(
    build: _Build, target: str, threads: int | None, *signature: Hashable
) -> _native.Session:
    target, count = to_target(target), to_thread_count(threads)
    graph = _native.GraphBuilder()
    results = build(graph, *signature)
    for position, result in enumerate(results if isinstance(results, list) else [results]):
        graph.output(f"result{position}", result, [""] * len(result.shape))
    return _native.Session(graph.finish(), target, count, shares_pool=True)


# Python may never free a module's globals, and nanobind would then report the sessions as leaks.
atexit.register(_compile.cache_clear)
# A child has none of its parent's workers.
os.register_at_fork(after_in_child=_compile.cache_clear)
