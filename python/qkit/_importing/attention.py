"""The parts of scaled dot-product attention, on `[batch, heads, tokens, width]`."""

import numpy as np

from qkit._importing import products
from qkit._importing.dims import Dim
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor, concat


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Takes `[batch, tokens, heads * width]`."""
    if x.ndim != 3:
        raise ValueError(f"it takes a batch of sequences, but got {list(x.shape)}")
    batch, tokens, hidden = x.shape
    if not isinstance(hidden, int):
        raise UnsupportedError("a symbolic width")
    if heads < 1 or hidden % heads:
        raise ValueError(f"cannot split a width of {hidden} into {heads} heads")
    return x.floats().reshape([batch, tokens, heads, hidden // heads]).transpose([0, 2, 1, 3])


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, tokens, width = x.shape
    return x.transpose([0, 2, 1, 3]).reshape([batch, tokens, heads * width])


def after_past(past: Tensor | None, x: Tensor) -> Tensor:
    return x if past is None else concat([past.floats(), x], 2)


def scores(queries: Tensor, keys: Tensor, scale: float | None) -> Tensor:
    """By default, the scale is one over the root of the width."""
    if queries.ndim != 4 or keys.ndim != 4:
        raise ValueError(f"it cannot attend from {list(queries.shape)} to {list(keys.shape)}")
    if not isinstance(width := queries.shape[3], int):
        raise UnsupportedError("a symbolic width")
    dots = products.multiply(queries, products.swapped(_for_each_head(keys, queries)))
    return dots * (max(width, 1) ** -0.5 if scale is None else scale)


def mix(weights: Tensor, values: Tensor) -> Tensor:
    return products.multiply(weights, _for_each_head(values, weights))


def lookahead(scores: Tensor, past: Tensor | Dim) -> Tensor:
    """Returns how far each key lies past each query, where `past` keys precede the first query."""
    build, (*_, queries, keys) = scores.build, scores.shape
    offset = past if isinstance(past, Tensor) else build.from_sizes([past])
    return build.iota(keys) - (build.iota(queries).unsqueeze([1]) + offset)


def are_within(scores: Tensor, lengths: Tensor) -> Tensor:
    """Returns which keys come before each sample's length."""
    ends = lengths.indices().to("int64").reshape([scores.shape[0], 1, 1, 1])
    return scores.build.iota(scores.shape[3]).op("compare", ends, predicate="lt")


def as_bias(is_visible: Tensor, penalty: float = -np.inf) -> Tensor:
    return is_visible.op("select", np.zeros((), np.float32), np.asarray(penalty, np.float32))


def _for_each_head(x: Tensor, like: Tensor) -> Tensor:
    """In grouped attention, neighbouring heads share their keys and values."""
    if x.ndim != 4:
        raise ValueError(f"its keys and values must have rank 4, but got {list(x.shape)}")
    (batch, groups, tokens, width), heads = x.shape, like.shape[1]
    if groups in (1, heads):
        return x
    if not isinstance(groups, int) or not isinstance(heads, int):
        raise UnsupportedError("a symbolic number of heads")
    if groups == 0 or heads % groups:
        raise ValueError(f"{heads} heads cannot share {groups} heads of keys")
    repeated = x.unsqueeze([2]).broadcast([batch, groups, heads // groups, tokens, width])
    return repeated.reshape([batch, heads, tokens, width])
