"""Noticing that a chain of moves only picks indices along one axis.

A channel shuffle is exported as a reshape, a transpose and a reshape, which would tie the graph to
NCHW. So each move is built as it is, and also followed on a trail from each tensor of the chain.
Where a trail shows that all but one axis are as they were, one `qkit.take` replaces the chain.

A trail lists, from the slowest to the fastest, the runs that count through the elements. Shuffling
`[N, 6, H]` by two groups:

    the source, and its reshape to [N, 2, 3, H]     N    C[0 1 2 3 4 5]    H
    cut to suit that shape                          N    C[0 3]  C[0 1 2]  H
    transposed                                      N    C[0 1 2]  C[0 3]  H
    joined, by adding each offset to each           N    C[0 3 1 4 2 5]    H
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, quotient
from qkit._importing.operands import Operand, Tensor, dtype_of, restated

_LONGEST_AXIS = 2**16  # To list the indices of.
_MOST_TRAILS = 8


class _Run(NamedTuple):
    axis: int  # Of the source.
    extent: Extent
    offsets: NDArray[Any] | None  # None for all of an axis that is symbolic or too long.


_Groups: TypeAlias = list[list[_Run]]  # For each axis of a tensor.


@dataclass(frozen=True)
class _Trail:
    source: Tensor
    runs: list[_Run]
    picked: list[_Run]  # Those of which one index is left.


@dataclass(frozen=True, kw_only=True)
class _Moved(Tensor):
    trails: list[_Trail]  # The oldest source comes first.


def reshaped(build: Builder, x: Operand, result: Operand) -> Operand:
    """Returns `result`, which is a reshape of `x`, or a shorter way to it. Likewise the others."""
    return _follow(build, x, result, lambda trail: trail)


def transposed(build: Builder, x: Operand, result: Operand, permutation: list[int]) -> Operand:
    def move(trail: _Trail) -> _Trail | None:
        if (groups := _cut(trail.runs, x.shape)) is None:
            return None
        return replace(trail, runs=[run for axis in permutation for run in groups[axis]])

    return _follow(build, x, result, move)


def taken(build: Builder, x: Tensor, result: Tensor, axis: int, indices: Sequence[int]) -> Operand:
    def move(trail: _Trail) -> _Trail | None:
        groups = _cut(trail.runs, x.shape)
        if groups is None or len(groups[axis]) != 1 or (run := groups[axis][0]).offsets is None:
            return None
        chosen = _listed(run.axis, run.offsets[np.asarray(indices)])
        groups[axis], picked = ([], [chosen]) if len(indices) == 1 else ([chosen], [])
        runs = [run for group in groups for run in group]
        return _Trail(trail.source, runs, trail.picked + picked)

    return _follow(build, x, result, move)


def converted(x: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies what treats each element alike, such as the roundings between quantized moves."""
    result = convert(x)
    if not isinstance(x, _Moved):
        return result
    return _with_trails(result, [replace(it, source=convert(it.source)) for it in x.trails])


def _follow(
    build: Builder, x: Operand, result: Operand, move: Callable[[_Trail], _Trail | None]
) -> Operand:
    if not isinstance(x, Tensor) or not isinstance(result, Tensor) or result is x:
        return result
    earlier = x.trails[-_MOST_TRAILS:] if isinstance(x, _Moved) else []
    trails = [trail for trail in map(move, [*earlier, _start(x)]) if trail]
    for trail in trails:
        if trail.source is not x and (shorter := _as_one_take(build, trail, result.shape)):
            return _with_trails(restated(shorter, dtype_of(result)), trails)
    return _with_trails(result, trails)


def _with_trails(x: Tensor, trails: list[_Trail]) -> Tensor:
    if type(x) is not Tensor:  # It remembers something else.
        return x
    return _Moved(x.value, x.shape, x.is_constant, stated_dtype=x.stated_dtype, trails=trails)


def _start(x: Tensor) -> _Trail:
    runs = [
        _Run(
            axis, size, np.arange(size) if isinstance(size, int) and size <= _LONGEST_AXIS else None
        )
        for axis, size in enumerate(x.shape)
        if size != 1
    ]
    return _Trail(x, runs, [])


def _as_one_take(build: Builder, trail: _Trail, shape: Sequence[Extent]) -> Tensor | None:
    source, runs = trail.source, _joined(trail.runs)
    axes = [run.axis for run in runs]
    if axes != sorted(set(axes)) or [run.extent for run in runs] != [n for n in shape if n != 1]:
        return None
    changed = [
        (run.axis, run.offsets.tolist())
        for run in _joined(sorted(runs + trail.picked, key=lambda run: run.axis))
        if run.offsets is not None
        and (run.extent != source.shape[run.axis] or (np.diff(run.offsets) != 1).any())
    ]
    if len(changed) != 1:
        return None
    [(axis, indices)] = changed
    if indices == list(range(indices[0], indices[-1] + 1)):
        result = build.op("slice", source, axis=axis, start=indices[0], end=indices[-1] + 1)
    else:
        result = build.op("take", source, axis=axis, indices=indices)
    return build.reshape(result, shape)


def _listed(axis: int, offsets: NDArray[Any]) -> _Run:
    return _Run(axis, offsets.size, offsets.ravel())


def _joined(runs: list[_Run]) -> list[_Run]:
    """Makes one of neighbouring runs along the same axis."""
    result: list[_Run] = []
    for run in runs:
        outer = result[-1].offsets if result and result[-1].axis == run.axis else None
        if outer is None or run.offsets is None:
            result.append(run)
        else:
            result[-1] = _listed(run.axis, np.add.outer(outer, run.offsets))
    return result


def _cut(runs: list[_Run], shape: Sequence[Extent]) -> _Groups | None:
    """Shares the runs out among the axes of `shape`, if their edges allow it."""
    pending = _joined(runs)[::-1]
    groups: _Groups = [[] for _ in shape]
    for group, missing in zip(groups, shape, strict=True):
        while missing != 1:
            if not pending:
                return None
            run = pending.pop()
            if (rest := quotient(missing, run.extent)) is not None:
                group.append(run)
                missing = rest
                continue
            if run.offsets is None or not isinstance(missing, int) or run.offsets.size % missing:
                return None
            grid = run.offsets.reshape(missing, -1)
            outer, inner = grid[:, 0], grid[0] - grid[0, 0]
            if (np.add.outer(outer, inner) != grid).any():
                return None
            group.append(_listed(run.axis, outer))
            pending.append(_listed(run.axis, inner))
            break
    return None if pending else groups
