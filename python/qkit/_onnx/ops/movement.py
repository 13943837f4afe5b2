"""Ops that rearrange, pick, repeat or add elements, in ways that do not depend on data."""

from qkit._importing import finding, indexing, moves, padding
from qkit._importing.dims import Dim, normalize_axes, normalize_axis, product
from qkit._importing.dtypes import INDEX_TYPES
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, common_type, concat
from qkit._native import Size
from qkit._onnx.registry import Attributes, anything, converter, one_of

_BORDERS = {"mode": one_of("constant", "edge", "reflect", "wrap")}
_BLOCKS = {"blocksize": anything, "mode": one_of("DCR", "CRD")}


@converter("Reshape", {"allowzero": one_of(0, 1)})
def reshape(attributes: Attributes, x: Tensor, shape: Tensor) -> Tensor:
    """One size may be computed, if none is -1."""
    requested = shape.known_dims("sizes")
    sizes = [-1 if size is None else size for size in requested]
    if None in requested and (sizes.count(-1) > 1 or shape.shape != (len(sizes),)):
        raise shape.unknown("sizes")
    copies = [
        axis for axis, size in enumerate(sizes) if size == 0 == attributes.get("allowzero", 0)
    ]
    is_too_low = any(isinstance(size, int) and size < -1 for size in sizes)
    if is_too_low or sizes.count(-1) > 1 or max(copies, default=-1) >= x.ndim:
        raise ValueError(f"cannot reshape {list(x.shape)} to {sizes}")
    for axis in copies:
        sizes[axis] = x.shape[axis]
    return moves.reshape(x, sizes)


@converter("Flatten", {"axis": anything})
def flatten(attributes: Attributes, x: Tensor) -> Tensor:
    axis = attributes["axis"]
    split = axis if axis == x.ndim else normalize_axis(axis, x.ndim)
    return moves.reshape(x, [product(x.shape[:split]), product(x.shape[split:]) if split else -1])


@converter("Squeeze", {"axes": anything})
def squeeze(attributes: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return moves.squeeze(x, read_axes(attributes, axes))


@converter("Unsqueeze", {"axes": anything})
def unsqueeze(attributes: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return x.unsqueeze(read_axes(attributes, axes))


@converter("Transpose", {"perm": anything})
def transpose(attributes: Attributes, x: Tensor) -> Tensor:
    reverse = list(range(x.ndim))[::-1]
    return x.transpose(normalize_axes(attributes.get("perm", reverse), x.ndim))


@converter("Concat", {"axis": anything})
def concatenate(attributes: Attributes, *parts: Tensor) -> Tensor:
    if {part.dtype for part in parts} == {*INDEX_TYPES}:  # PyTorch appends a size to int32 so.
        parts = tuple(part if part.is_computed else part.to("int32") for part in parts)
    common_type(*parts)
    # Exporters may give an empty part any shape.
    filled = [part for part in parts if 0 not in part.shape] or list(parts)
    axis = normalize_axis(attributes["axis"], filled[0].ndim)
    # That copies a constant, which a node may list many times.
    unscaled = {key: part.unscaled() for key, part in {id(it): it for it in filled}.items()}
    return concat([unscaled[id(part)] for part in filled], axis)


@converter("Slice", {"starts": anything, "ends": anything, "axes": anything})
def slice_by_attributes(attributes: Attributes, x: Tensor) -> Tensor:
    lists = {name: x.build.constant(values, "int64") for name, values in attributes.items()}
    return slice_by_inputs({}, x, **lists)


@converter("Slice", since=10)
def slice_by_inputs(
    attributes: Attributes,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    """In a constant, a symbolic end must not exceed the axis."""
    if x.build.pools_bags and starts.is_computed:
        has_several = any(isinstance(size, int) and size != 1 for size in starts.shape)
        if has_several or (steps is not None and steps.integers("steps") != [1]):
            raise starts.unknown("starts")
        axis = normalize_axes(read_axes({}, axes) or [0], x.ndim)[0]
        return indexing.slice_between(x, axis, starts, ends)
    is_computed = x.build.reads_sizes and (starts.is_computed or ends.is_computed)
    firsts, lasts = (
        it.known_dims(role) if is_computed else it.dims(role)
        for it, role in ((starts, "starts"), (ends, "ends"))
    )
    along = normalize_axes(read_axes({}, axes) or list(range(len(firsts))), x.ndim)
    strides = [1] * len(firsts) if steps is None else steps.integers("steps")
    if not len(firsts) == len(lasts) == len(along) == len(strides):
        raise ValueError("its starts, ends, axes and steps differ in length")
    for at, (axis, start, end, step) in enumerate(zip(along, firsts, lasts, strides, strict=True)):
        if start is None or end is None:
            first, last = (indexing.pick(it.reshape([len(along)]), 0, at) for it in (starts, ends))
            x = finding.slice_axis(x, axis, first, last, step)
        else:
            x = indexing.slice_axis(x, axis, start, end, step)
    return x


@converter("Split", dict.fromkeys(("axis", "num_outputs", "split"), anything), several_outputs=True)
def split(attributes: Attributes, x: Tensor, *sizes: Tensor, outputs: int) -> list[Tensor]:
    axis = normalize_axis(attributes["axis"], x.ndim)
    size = x.shape[axis]
    lengths = sizes[0].dims("sizes") if any(sizes) else attributes.get("split")
    if lengths is None and "num_outputs" in attributes:
        longest = (size + outputs - 1) // outputs
        lengths = [longest] * (outputs - 1) + [size - longest * (outputs - 1)]
    elif lengths is None:
        lengths = [size // outputs] * outputs
    if attributes.get("num_outputs", outputs) != outputs or len(lengths) != outputs:
        raise ValueError(f"it has {outputs} outputs, but asks for another number")
    return indexing.split(x, axis, lengths)


@converter("Expand")
def expand(attributes: Attributes, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast(shape.dims("sizes"))


@converter("Tile")
def tile(attributes: Attributes, x: Tensor, repeats: Tensor) -> Tensor:
    return moves.tile(x, repeats.dims("repeats"))


@converter("Pad", _BORDERS | {"pads": anything, "value": anything})
def pad_by_attributes(attributes: Attributes, x: Tensor) -> Tensor:
    pads, value = (
        x.build.constant(attributes["pads"], "int64"),
        x.floats().like(attributes["value"]),
    )
    return pad_by_inputs(attributes, x.floats(), pads, value)


@converter("Pad", _BORDERS, since=11)
def pad_by_inputs(
    attributes: Attributes,
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    """Computed sizes must not be negative. Zeros before a Conv or an AveragePool become its
    own padding."""
    if value is None or value.shape == (0,):
        value = x.build.constant(0, x.dtype)
    common_type(x, value)
    if any(size != 1 for size in value.shape):
        raise ValueError(f"it must have one value, but has {list(value.shape)}")
    along = range(x.ndim) if axes is None else normalize_axes(axes.integers("axes"), x.ndim)
    sizes = pads.dims("pads")
    if len(sizes) != 2 * len(along):
        raise ValueError(f"it needs two pads for each of {len(along)} axes, but has {sizes}")
    listed = dict(zip(along, zip(sizes, sizes[len(along) :], strict=False), strict=True))
    ends = [listed.get(axis, (0, 0)) for axis in range(x.ndim)]
    if attributes["mode"] == "constant":
        return padding.pad_with(x, ends, value)
    return padding.pad(x, ends, attributes["mode"])


@converter("DepthToSpace", _BLOCKS)
def depth_to_space(attributes: Attributes, x: Tensor) -> Tensor:
    """A fixed number of channels."""
    size = _block_size(attributes, x)
    n, c, h, w = x.shape
    c = _divided(c, size * size, "channels")
    if attributes.get("mode") == "CRD":
        block, order = [c, size, size], [0, 1, 4, 2, 5, 3]
    else:
        block, order = [size, size, c], [0, 1, 3, 2, 4, 5]
    return _regroup(x, [n, h, w, *block], order, [n, h * size, w * size, c])


@converter("SpaceToDepth", _BLOCKS)
def space_to_depth(attributes: Attributes, x: Tensor) -> Tensor:
    """A fixed number of channels."""
    size = _block_size(attributes, x)
    n, c, rows, columns = x.shape
    h, w = _divided(rows, size, "rows"), _divided(columns, size, "columns")
    order = [0, 1, 3, 5, 2, 4] if attributes.get("mode") == "CRD" else [0, 1, 3, 2, 4, 5]
    return _regroup(x, [n, h, size, w, size, c], order, [n, h, w, c * size * size])


def read_axes(attributes: Attributes, axes: Tensor | None) -> list[int]:
    """The axes were an attribute before opset 13, and are an input since."""
    return list(attributes.get("axes", [])) if axes is None else axes.integers("axes")


def _regroup(x: Tensor, blocks: list[Dim], order: list[int], result: list[Dim]) -> Tensor:
    """Works with the channels last, as the layers around it will."""
    y = x.transpose([0, 2, 3, 1]).reshape(blocks)
    return y.transpose(order).reshape(result).transpose([0, 3, 1, 2])


def _block_size(attributes: Attributes, x: Tensor) -> int:
    size: int = attributes["blocksize"]
    if x.ndim != 4:
        raise ValueError(f"its input must have rank 4, but has shape {list(x.shape)}")
    if not 0 < size < 2**31:
        raise ValueError(f"blocksize cannot be {size}")
    if isinstance(x.shape[1], Size):
        raise UnsupportedError("a symbolic number of channels")
    return size


def _divided(size: Dim, divisor: int, role: str) -> Dim:
    if isinstance(size, int) and size % divisor:
        raise ValueError(f"its {size} {role} are no multiple of {divisor}")
    return size // divisor
