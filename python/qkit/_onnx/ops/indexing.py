"""Ops that read or write elements at indices."""

from collections.abc import Sequence

from qkit._importing import casts, indexing
from qkit._importing.dims import Dim, normalize_axis, product
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, common_type
from qkit._onnx.registry import Attributes, anything, converter, one_of


@converter("Gather", {"axis": anything})
def gather(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    """Computed indices into the rows of floats [look up a table](python.md#models-with-tables)."""
    return indexing.gather(x, normalize_axis(attributes["axis"], x.ndim), indices)


@converter("GatherElements", {"axis": anything})
def gather_elements(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    axis = normalize_axis(attributes["axis"], x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError(f"its indices must have rank {x.ndim}, but have rank {indices.ndim}")
    for other, size in enumerate(indices.shape):
        if other != axis and not x.build.graph.require(size, x.shape[other], at_most=True):
            raise ValueError(f"indices of shape {list(indices.shape)} exceed {list(x.shape)}")
        x = x if other == axis else indexing.slice_axis(x, other, 0, size)
    return x.op("gather", indices.indices(), axis=axis)


@converter("GatherND", {"batch_dims": lambda count: count >= 0})
def gather_nd(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    first = attributes.get("batch_dims", 0)
    end = first + _depth(x, indices, first)
    batch, row = product(x.shape[:first]), x.shape[end:]
    x.check_unbatched(first)
    rows = x.reshape([batch, product(x.shape[first:end]), product(row)])
    numbers = _row_numbers(indices, x.shape[first:end])
    numbers = numbers.reshape([batch, product(indices.shape[first:-1]), 1])
    return rows.op("gather", numbers, axis=1).reshape([*indices.shape[:-1], *row])


@converter("ScatterND", {"reduction": one_of("none", "add", "mul", "min", "max")})
def scatter_nd(attributes: Attributes, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Of two updates to one place, the later wins. No reduction of uint64."""
    end, reduction = _depth(x, indices, 0), attributes.get("reduction", "none")
    dtype, count, width = common_type(x, updates), product(indices.shape[:-1]), x.shape[end:]
    if dtype == "uint64" and reduction != "none":
        raise UnsupportedError("uint64 data")
    old, new = (it.unscaled() if reduction == "none" else casts.numbers(it) for it in (x, updates))
    x.check_unbatched(0)
    rows = old.reshape([product(x.shape[:end]), product(width)]).op(
        "scatter",
        _row_numbers(indices, x.shape[:end]).reshape([count]),
        new.reshape([count, product(width)]),
        reduction=reduction,
    )
    y = rows.reshape(x.shape)
    return y if reduction == "none" else casts.result(y, dtype)


def _depth(x: Tensor, indices: Tensor, batch_dims: int) -> int:
    """Returns how many axes of `x` an index names."""
    if indices.ndim > batch_dims and not isinstance(indices.shape[-1], int):
        raise UnsupportedError("indices of a symbolic length")
    for depth in range(1, x.ndim - batch_dims + 1):
        if indices.shape[batch_dims:][-1:] == (depth,):
            return depth
    raise ValueError(f"indices of shape {list(indices.shape)} do not suit {list(x.shape)}")


def _row_numbers(indices: Tensor, sizes: Sequence[Dim]) -> Tensor:
    """Returns the row-major position of each index into a tensor of those sizes."""
    indices, last = indices.indices(), indices.ndim - 1
    if len(sizes) == 1:
        return indices
    numbers = None
    for axis, size in enumerate(sizes):
        # Reading an iota wraps a negative index, and catches one that is out of range.
        part = indexing.slice_axis(indices, last, axis, axis + 1)
        wrapped = indexing.gather(indices.build.iota(size), 0, part)
        stride = indices.build.from_sizes([size])
        numbers = wrapped if numbers is None else numbers * stride + wrapped
    assert numbers is not None, "an index names some axis"
    return numbers
