"""Branches and loops. Short ones that constants and sizes decide are unrolled on import."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from qkit._importing import control, indexing, moves
from qkit._importing.dims import normalize_axis
from qkit._importing.limits import MOST_TURNS
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.ops.sequences import EARLIER, EMPTY, SEQUENCE
from qkit._onnx.registry import Attributes, Subgraph, anything, converter

_POOLS = ("ReduceSum", "ReduceMean", "ReduceMax")
_SCAN_LISTS = [f"scan_{side}_{it}" for side in ("input", "output") for it in ("axes", "directions")]


@converter("If", dict.fromkeys(["then_branch", "else_branch"], anything), several_outputs=True)
def branch(attributes: Attributes, condition: Tensor, *, outputs: int) -> list[Tensor]:
    """Both branches must give the same ranks, unless constants or fixed sizes decide it. See
    [control flow](control-flow.md)."""

    def convert(side: str) -> list[Tensor]:
        results = _counted(attributes[side]([]), outputs)
        if any(x.dtype == SEQUENCE for x in results):
            raise UnsupportedError("a sequence")
        return [x.unscaled() for x in results]

    return control.branch(condition, [partial(convert, f"{it}_branch") for it in ("then", "else")])


@converter("Loop", {"body": anything}, several_outputs=True)
def loop(attributes: Attributes, *operands: Tensor, outputs: int) -> list[Tensor]:
    """A carried tensor must keep its rank. As in ONNX Runtime, the body's condition ends it even
    if the node has none. [The loop of
    `torch.nn.EmbeddingBag`](quantizing.md#models-with-tables) becomes one op."""
    body: Subgraph = attributes["body"]
    count, enters, *carried = [*operands, None][: max(len(operands), 2)]
    if not (first := count or enters):
        raise UnsupportedError("no end")
    if None in carried or outputs < len(carried):
        raise ValueError(f"it cannot carry {len(carried)} tensors to {outputs} outputs")
    build, arguments = first.build, (body, count, enters, [x for x in carried if x], outputs)
    if "Slice" in body.op_types and not body.op_types.isdisjoint(_POOLS) and not build.is_in_body:
        for bags in count.known_dims("counts") if count else []:
            if bags is not None:
                build.batch.check_follows(bags)
        with suppress(UnsupportedError):
            with build.body():  # A trial, whose ops are dropped.
                _keep_loop(*arguments, pools_bags=True)
            return _keep_loop(*arguments, pools_bags=True)
    return _unroll(*arguments) or _keep_loop(*arguments)


def _unroll(
    body: Subgraph, count: Tensor | None, enters: Tensor | None, carried: list[Tensor], outputs: int
) -> list[Tensor] | None:
    [most] = count.scalar("int64").known_dims("counts") if count else [indexing.END]
    if not isinstance(most, int) or any(x.dtype == SEQUENCE for x in carried):
        return None
    build = next(x for x in (count, enters) if x).build
    condition, turns, before = enters, list[list[Tensor]](), build.unrolled_turns
    while (
        len(turns) < most and (goes_on := not condition or control.decide(condition)) is not False
    ):
        # One that may never end is tried only for a few turns.
        if goes_on is None or (most > MOST_TURNS and len(turns) == control.MOST_TRIED_TURNS):
            return None
        if not build.may_unroll(before):
            return None
        found = body([build.constant(len(turns), "int64"), build.constant(True), *carried])
        condition, *rest = _counted(found, 1 + outputs)
        carried, scans = rest[: len(carried)], rest[len(carried) :]
        turns.append(scans)
    return [*carried, *_join(turns, outputs - len(carried), {})] if turns else None


def _keep_loop(
    body: Subgraph,
    count: Tensor | None,
    enters: Tensor | None,
    carried: list[Tensor],
    outputs: int,
    pools_bags: bool = False,
) -> list[Tensor]:
    """The graph's loop carries the turn and the tensors, and appends to sequences and to scans."""
    build = next(x for x in (count, enters) if x).build
    true, zero = build.constant(True), build.constant(0, "int64")
    growing = [place for place, x in enumerate(carried) if x.dtype == SEQUENCE]
    if any(not carried[it].is_constant or carried[it].shape != EMPTY.shape for it in growing):
        raise UnsupportedError("a sequence that is not empty")
    if len(growing) > 1:
        raise UnsupportedError("several sequences")

    def goes_on(condition: Tensor, turn: Tensor) -> Tensor:
        flag = condition.scalar("bool")
        if count is None:
            return flag
        is_early = turn.op("compare", count.scalar("int64"), predicate="lt")
        return is_early if flag.is_constant and flag.array("") else is_early.minimum(flag)

    def take_turn(given: list[Tensor]) -> control.Turn:
        turn = given.pop(0)
        for place in growing:
            given.insert(place, build.constant(EARLIER))
        condition, *found = _counted(body([turn, true, *given]), 1 + outputs)
        kept, scans = found[: len(carried)], found[len(carried) :]
        if any(kept[place].is_constant or kept[place].dtype != SEQUENCE for place in growing):
            raise UnsupportedError("a sequence that does not grow")
        appended = [*map(kept.pop, growing), *(x.unscaled().unsqueeze([0]) for x in scans)]
        following = [turn + 1, *(x.unscaled() for x in kept)]
        return control.Turn(goes_on(condition, following[0]), following, appended)

    initial = [zero, *(x.unscaled() for x in carried if x.dtype != SEQUENCE)]
    _, *results = control.loop(goes_on(enters or true, zero), initial, take_turn, pools_bags)
    for place in growing:
        results.insert(place, results.pop(len(initial) - 1))
    return results


@converter(
    "Scan",
    dict.fromkeys(["body", "num_scan_inputs", *_SCAN_LISTS], anything),
    since=9,
    several_outputs=True,
)
def scan(attributes: Attributes, *operands: Tensor, outputs: int) -> list[Tensor]:
    """From opset 9."""
    if not 0 < (count := attributes["num_scan_inputs"]) <= len(operands):
        raise ValueError(f"it cannot scan {count} of {len(operands)} inputs")
    carried, scanned = list(operands[:-count]), operands[-count:]
    stated, backwards = (_read_list(attributes, name, count) for name in _SCAN_LISTS[:2])
    axes = [normalize_axis(axis, x.ndim) for axis, x in zip(stated, scanned, strict=True)]
    lengths = [x.shape[axis] for axis, x in zip(axes, scanned, strict=True)]
    length = lengths[0]
    if not all(scanned[0].build.graph.require(other, length) for other in lengths):
        raise ValueError(f"it scans inputs of different lengths, {lengths}")
    build, turns, state = scanned[0].build, list[list[Tensor]](), carried
    before, is_short = build.unrolled_turns, isinstance(length, int) and length <= MOST_TURNS
    while is_short and len(turns) != length and build.may_unroll(before):
        parts = [
            indexing.pick(x, axis, -1 - len(turns) if is_backwards else len(turns))
            for x, axis, is_backwards in zip(scanned, axes, backwards, strict=True)
        ]
        found = _counted(attributes["body"]([*state, *parts]), outputs)
        state, scans = found[: len(state)], found[len(state) :]
        turns.append(scans)
    if turns and len(turns) == length:
        return [*state, *_join(turns, outputs - len(state), attributes)]
    ordered = [
        moves.move_axis(_reverse(x, axis) if is_backwards else x, axis, 0)
        for x, axis, is_backwards in zip(scanned, axes, backwards, strict=True)
    ]
    return _keep_scan(attributes, carried, ordered, outputs)


def _keep_scan(
    attributes: Attributes, carried: list[Tensor], scanned: list[Tensor], outputs: int
) -> list[Tensor]:
    """Goes forwards along the first axes."""
    build, body = scanned[0].build, attributes["body"]

    def convert(given: Sequence[Tensor]) -> list[Tensor]:
        turn, condition, *state = given
        return [condition, *body([*state, *(indexing.gather(x, 0, turn) for x in scanned)])]

    length = build.from_sizes(scanned[0].shape[:1])
    results = _keep_loop(Subgraph(convert, body.op_types), length, None, carried, outputs)
    kept, scans = results[: len(carried)], results[len(carried) :]
    axes, backwards = (_read_list(attributes, name, len(scans)) for name in _SCAN_LISTS[2:])
    return kept + [
        moves.move_axis(_reverse(x, 0) if is_backwards else x, 0, normalize_axis(axis, x.ndim))
        for x, axis, is_backwards in zip(scans, axes, backwards, strict=True)
    ]


def _reverse(x: Tensor, axis: int) -> Tensor:
    return indexing.slice_axis(x, axis, -1, -indexing.END, -1)


def _counted(results: list[Tensor], count: int) -> list[Tensor]:
    if len(results) != count:
        raise ValueError(f"its subgraph needs {count} outputs, but has {len(results)}")
    return results


def _read_list(attributes: Attributes, name: str, count: int) -> list[int]:
    if len(values := list(attributes.get(name, [0] * count))) != count:
        raise ValueError(f"{name} needs {count} numbers, but is {values}")
    return values


def _join(turns: Sequence[Sequence[Tensor]], count: int, attributes: Attributes) -> list[Tensor]:
    """Stacks each of the outputs that every turn gives."""
    axes, backwards = (_read_list(attributes, name, count) for name in _SCAN_LISTS[2:])
    return [
        moves.stack(
            [part.unscaled() for part in (parts[::-1] if is_backwards else parts)],
            normalize_axis(axis, parts[0].ndim + 1),
        )
        for parts, axis, is_backwards in zip(zip(*turns, strict=True), axes, backwards, strict=True)
    ]
