"""RotaryEmbedding: turning pairs of features by the angles of their token's position."""

from qkit._importing.indexing import END, slice_axis
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, concat
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ATTRIBUTES = {"interleaved": one_of(0, 1), "num_heads": anything, "rotary_embedding_dim": anything}


@converter("RotaryEmbedding", _ATTRIBUTES)
def rotary_embedding(
    attributes: Attributes,
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    positions: Tensor | None = None,
) -> Tensor:
    """Heads of a fixed size."""
    if x.ndim not in (3, 4) or {cosines.ndim, sines.ndim} != {3 if positions is None else 2}:
        raise ValueError(f"caches of rank {cosines.ndim} do not suit an input of rank {x.ndim}")
    if not isinstance(features := x.shape[-1], int):
        raise UnsupportedError("heads of a symbolic size")
    count = attributes.get("num_heads", 0) if x.ndim == 3 else 1
    size = features // count if count > 0 else 0
    width = attributes.get("rotary_embedding_dim") or size
    if size * count != features or not 0 < width <= size or width % 2:
        raise ValueError(f"it cannot turn {width} features of {count} heads in {list(x.shape)}")
    heads = x.reshape([*x.shape[:2], count, size] if x.ndim == 3 else x.shape)

    def by_token(cache: Tensor) -> Tensor:
        if positions is not None:  # Not a table, which quantizing might round.
            indices = positions.indices().unsqueeze([-1])
            cache = cache.unsqueeze([0]).op("gather", indices, axis=1)
        return cache.unsqueeze([2 if x.ndim == 3 else 1])

    cos, sin = (by_token(cache).floats() for cache in (cosines, sines))
    half, is_interleaved = width // 2, attributes.get("interleaved")
    spans = [(0, width, 2), (1, width, 2)] if is_interleaved else [(0, half), (half, width)]
    a, b = (slice_axis(heads, 3, *span).floats() for span in spans)
    parts = [(a * cos - b * sin), (a * sin + b * cos)]
    if is_interleaved:
        pairs = concat([*(it.unsqueeze([4]) for it in parts)], 4)
        parts = [pairs.reshape([*pairs.shape[:3], width])]
    if width < size:
        parts.append(slice_axis(heads, 3, width, END).floats())
    return concat([*parts], 3).reshape(x.shape)
