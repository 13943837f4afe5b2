"""Ops that read or write elements at indices."""

from qkit._importing import casts, indexing, ranking, scattering
from qkit._importing.dims import normalize_axes, normalize_axis, product
from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, anything, converter, one_of

_REDUCTION = {"reduction": one_of("none", "add", "mul", "min", "max", "mean")}


@converter("Gather", {"axis": anything})
def gather(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    """Computed indices into rows of floats [look up a table](quantizing.md#models-with-tables)."""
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
    return scattering.gather_nd(x, indices, attributes.get("batch_dims", 0))


@converter("ScatterND", _REDUCTION)
def scatter_nd(attributes: Attributes, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Of two updates to one place, the later wins. No mean of integers, and no reduction of
    uint64."""
    return scattering.scatter_nd(x, indices, updates, attributes.get("reduction", "none"))


@converter("Scatter", {"axis": anything})
@converter("ScatterElements", _REDUCTION | {"axis": anything})
def scatter_elements(attributes: Attributes, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """As ScatterND."""
    axis, require = normalize_axis(attributes["axis"], x.ndim), x.build.graph.require
    fits = x.ndim == indices.ndim == updates.ndim and all(
        require(size, given) and (other == axis or require(size, x.shape[other], at_most=True))
        for other, (size, given) in enumerate(zip(indices.shape, updates.shape, strict=True))
    )
    if not fits:
        shapes = f"{list(indices.shape)} and updates of shape {list(updates.shape)}"
        raise ValueError(f"indices of shape {shapes} do not suit {list(x.shape)}")
    reduction = attributes.get("reduction", "none")
    return scattering.scatter_elements(x, axis, indices, updates, reduction)


@converter("TensorScatter", {"axis": anything, "mode": one_of("linear", "circular")})
def tensor_scatter(
    attributes: Attributes, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    axis = normalize_axis(attributes["axis"], cache.ndim)
    if axis == 0 or update.ndim != cache.ndim:
        raise ValueError(f"it cannot put {list(update.shape)} into {list(cache.shape)} at {axis}")
    places = indexing.positions(update, axis)
    if starts is not None:
        places = places + starts.indices().to("int64").unsqueeze(range(1, update.ndim))
    if attributes["mode"] == "circular":
        places = places.integer("mod", cache.build.from_sizes([cache.shape[axis]]))
    return scatter_elements({"axis": axis}, cache, places.broadcast(update.shape), update)


@converter("OneHot", {"axis": anything})
def one_hot(attributes: Attributes, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    """No computed depth."""
    if values.shape != (2,) or product(depth.shape) != 1:
        raise ValueError(f"it needs one depth and two values, but has {list(values.shape)}")
    [size] = casts.convert(depth, "int64").dims("depths")
    classes = casts.convert(indices, "int64")
    is_negative = classes.op("compare", 0, predicate="lt")
    classes = is_negative.op("select", classes + indices.build.from_sizes([size]), classes)
    off, on = (indexing.pick(values, 0, index) for index in (0, 1))
    axis = normalize_axis(attributes["axis"], indices.ndim + 1)
    return indexing.one_hot(classes.reshape(indices.shape), size, axis, on, off)


@converter("ReverseSequence", {"batch_axis": one_of(0, 1), "time_axis": one_of(0, 1)})
def reverse_sequence(attributes: Attributes, x: Tensor, lengths: Tensor) -> Tensor:
    batch, time = normalize_axes([attributes["batch_axis"], attributes["time_axis"]], x.ndim)
    return indexing.reverse_sequences(x, lengths, batch, time)


@converter("TopK", {"axis": anything, "k": anything}, several_outputs=True)
def top_k_by_attribute(attributes: Attributes, x: Tensor, *, outputs: int) -> list[Tensor]:
    return ranking.top_k(x, normalize_axis(attributes["axis"], x.ndim), attributes["k"])


@converter(
    "TopK", dict.fromkeys(("axis", "largest", "sorted"), anything), since=10, several_outputs=True
)
def top_k(attributes: Attributes, x: Tensor, k: Tensor, *, outputs: int) -> list[Tensor]:
    """Always sorted: of equals the earlier comes first, and NaN before all."""
    if len(counts := k.dims("counts")) != 1:
        raise ValueError(f"it needs one count, but got {counts}")
    axis = normalize_axis(attributes["axis"], x.ndim)
    return ranking.top_k(x, axis, counts[0], is_least=not attributes.get("largest", 1))
