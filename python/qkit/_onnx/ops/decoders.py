"""The fused ops that ONNX Runtime's model builder writes for language models."""

from typing import Any

from onnx import TensorProto
from onnx.defs import OpSchema

from qkit._importing import attention, indexing
from qkit._importing.dims import Dim
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.ops import normalizations, rotary
from qkit._onnx.registry import (
    Attributes,
    anything,
    custom_converter,
    microsoft_converter,
    one_of,
)

_FLAG = (0, one_of(0, 1))
_HEADS = (OpSchema.AttrType.INT, lambda count: count > 0)


@custom_converter(
    "SimplifiedLayerNormalization",
    "x gains",
    axis=(-1, anything),
    epsilon=(1e-5, anything),
    stash_type=(TensorProto.FLOAT, one_of(TensorProto.FLOAT)),
)
def simplified_layer_normalization(attributes: Attributes, x: Tensor, gains: Tensor) -> Tensor:
    """ONNX Runtime's name for RMSNormalization."""
    return normalizations.rms_normalization(attributes, x, gains)


@microsoft_converter(
    "SkipSimplifiedLayerNormalization", "x skip gains bias?", True, epsilon=(1e-12, anything)
)
def skip_simplified_layer_normalization(
    attributes: Attributes,
    x: Tensor,
    skip: Tensor,
    gains: Tensor,
    bias: Tensor | None = None,
    *,
    outputs: int,
) -> list[Tensor]:
    total = (x.floats() if bias is None else x.floats() + bias.floats()) + skip.floats()
    normalized, gain = normalizations.by_mean_square(total, [total.ndim - 1], attributes["epsilon"])
    return [normalized * gains.floats(), gain.like(0).broadcast(gain.shape), gain, total]


@microsoft_converter(
    "RotaryEmbedding",
    "x positions cosines sines",
    interleaved=_FLAG,
    is_packed_batching=(0, one_of(0)),
    num_heads=(0, anything),
    rotary_embedding_dim=(0, anything),
    scale=(1.0, one_of(1.0)),
)
def rotary_embedding(
    attributes: Attributes, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor
) -> Tensor:
    if x.ndim not in (3, 4) or cosines.ndim != 2:
        raise ValueError(f"caches of rank {cosines.ndim} do not suit an input of rank {x.ndim}")
    if positions.ndim < 2:  # That of the first token.
        first = positions.indices().to("int64").reshape([1, 1])
        positions = first + x.build.iota(x.shape[-2])
    heads = attributes["num_heads"] or x.shape[-1] // (2 * cosines.shape[1])
    return rotary.rotary_embedding({**attributes, "num_heads": heads}, x, cosines, sines, positions)


@microsoft_converter(
    "GroupQueryAttention",
    "query key? value? past_key? past_value? ends total cosines? sines? positions? bias? sinks?",
    True,
    do_rotary=_FLAG,
    kv_num_heads=_HEADS,
    local_window_size=(-1, lambda size: size == -1 or size > 0),
    num_heads=_HEADS,
    qk_output=(0, one_of(0)),
    rotary_interleaved=_FLAG,
    scale=(0.0, anything),
    smooth_softmax=(-1, one_of(-1, 0)),
    softcap=(0.0, anything),
)
def group_query_attention(attributes: Attributes, *operands: Tensor, outputs: int) -> list[Tensor]:
    """No head sinks. The past holds just the earlier tokens, as many for each sample: a run fails
    if `seqlens_k` says otherwise."""
    given: list[Any] = [*operands, *[None] * (12 - len(operands))]
    *parts, past_keys, past_values, ends, total, cosines, sines, positions, bias, sinks = given
    if sinks:
        raise UnsupportedError("head sinks")
    if (past_keys is None) != (past_values is None) or (past_keys and past_keys.ndim != 4):
        raise ValueError("it needs both past keys and values, of rank 4, or neither")
    queries, keys, values = _split(attributes, *parts)
    past, tokens = past_keys.shape[2] if past_keys else 0, queries.shape[2]
    (length,) = total.reshape([1]).known_dims("total length")
    if length is not None and not total.build.graph.require(length, past + tokens):
        raise UnsupportedError("a past that shares its buffer with the present")
    first = _count_past(ends, past, tokens)

    if attributes["do_rotary"]:
        if cosines is None or sines is None or cosines.ndim != 2:
            raise ValueError("do_rotary needs matrices of cosines and sines")
        places = positions or first.reshape([1, 1]) + first.build.iota(tokens)
        turn = {
            "interleaved": attributes["rotary_interleaved"],
            "rotary_embedding_dim": 2 * cosines.shape[1],
        }
        queries, keys = (
            rotary.rotary_embedding(turn, x, cosines, sines, places) for x in (queries, keys)
        )
    keys, values = attention.after_past(past_keys, keys), attention.after_past(past_values, values)

    scores = attention.scores(queries, keys, attributes["scale"] or None)
    if (cap := attributes["softcap"]) > 0:
        scores = (scores / cap).math("tanh") * cap
    if bias:
        scores += bias.floats()
    ahead = attention.lookahead(scores, first)
    is_visible = ahead.op("compare", 0, predicate="le")
    if (window := attributes["local_window_size"]) > 0:
        is_visible = is_visible.integer("min", ahead.op("compare", -window, predicate="gt"))
    weights = (scores + attention.as_bias(is_visible)).op("softmax", axis=3)
    return [attention.merge_heads(attention.mix(weights, values)), keys, values]


def _split(
    attributes: Attributes, query: Tensor, key: Tensor | None, value: Tensor | None
) -> list[Tensor]:
    """Without keys and values, the queries have those after them."""
    counts = [attributes["num_heads"], *[attributes["kv_num_heads"]] * 2]
    if key and value:
        parts = [query, key, value]
    elif key or value or query.ndim != 3:
        raise ValueError("it needs both keys and values, or a batch of sequences with all three")
    else:
        width = query.shape[2] // sum(counts)
        parts = indexing.split(query, 2, [count * width for count in counts])
    return [*map(attention.split_heads, parts, counts)]


def _count_past(ends: Tensor, past: Dim, tokens: Dim) -> Tensor:
    """Returns `past`, by way of a gather that fails if a sample has another number of tokens.

    ONNX Runtime would write that sample's keys elsewhere. Only a first call may have padding.
    """
    count, last = (ends.build.from_sizes([it]) for it in (past, past + tokens - 1))
    excess = abs(ends.indices().to("int64").reshape([-1]) - last) * count.minimum(1)
    return count.op("gather", excess.op("reduce", axis=0, combiner="max"), axis=0)
