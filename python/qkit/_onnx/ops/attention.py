"""ONNX's Attention, as products around a softmax."""

from functools import reduce

import numpy as np

from qkit._importing import attention
from qkit._importing.dims import Dim, at_least_zero
from qkit._importing.tensor import Tensor, concat
from qkit._onnx.registry import Attributes, anything, converter, one_of

_SWAP = [0, 2, 1, 3]
_ATTRIBUTES = {
    **dict.fromkeys(("kv_num_heads", "q_num_heads", "scale", "softcap"), anything),
    **dict.fromkeys(("left_window_size", "right_window_size"), lambda size: size >= -1),
    "is_causal": one_of(0, 1),
    "qk_matmul_output_mode": one_of(0, 1, 2, 3),
    "softmax_precision": anything,
}


@converter("Attention", _ATTRIBUTES, several_outputs=True, since=23)
def attend(
    attributes: Attributes,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    past_keys: Tensor | None = None,
    past_values: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    outputs: int,
) -> list[Tensor]:
    """The softmax is in float32. A mask of a symbolic length must cover all keys."""
    if (past_keys is None) != (past_values is None) or (past_keys and lengths):
        raise ValueError("it needs both past keys and values, or neither; and no lengths with them")
    has_merged_heads = queries.ndim == 3
    if has_merged_heads:
        heads, groups = (attributes.get(name, 0) for name in ("q_num_heads", "kv_num_heads"))
        queries = attention.split_heads(queries, heads)
        keys, values = (attention.split_heads(x, groups) for x in (keys, values))
    keys = attention.after_past(past_keys, keys.floats())
    values = attention.after_past(past_values, values.floats())

    raw = attention.scores(queries.floats(), keys, attributes.get("scale"))
    cap = attributes["softcap"]
    capped = (raw / cap).math("tanh") * cap if cap > 0 else raw
    past: Tensor | Dim = past_keys.shape[2] if past_keys else 0
    biases = [] if mask is None else [_from_mask(mask, raw.shape[3])]
    if lengths:
        biases.append(attention.as_bias(attention.are_within(raw, lengths)))
        past = lengths.reshape([raw.shape[0], 1, 1, 1]) - raw.build.from_sizes([raw.shape[2]])
    behind = attributes.get("left_window_size", -1)
    may_hide_all = bool(biases) or behind >= 0
    biases += _windows(attributes, raw, past)

    bias = reduce(Tensor.__add__, biases) if biases else None
    weighed = biased = capped if bias is None else capped + bias
    is_blind = None
    if bias and may_hide_all:
        # A query that sees no key gives zeros. Its row takes no bias, so that no NaN arises.
        is_blind = bias.reduce("max", [bias.ndim - 1]).op("compare", -np.inf, predicate="eq")
        weighed = capped + _cleared(bias, is_blind)
    weights = weighed.op("softmax", axis=3)
    y = attention.mix(weights, values)
    if is_blind:
        # With the tokens first, this lies outside what becomes `qkit.attention`.
        rows = is_blind.unsqueeze(range(4 - is_blind.ndim)).transpose(_SWAP)
        y = _cleared(y.transpose(_SWAP), rows).transpose(_SWAP)
    stages = [raw, capped, biased, _cleared(weights, is_blind)]
    y = attention.merge_heads(y) if has_merged_heads else y
    return [y, keys, values, stages[attributes["qk_matmul_output_mode"]]]


def _from_mask(mask: Tensor, keys: Dim) -> Tensor:
    """A mask that is too short hides the keys past its end."""
    if mask.ndim == 0:
        raise ValueError("its mask must have an axis for the keys")
    bias = attention.as_bias(mask) if mask.dtype == "bool" else mask.floats()
    *outer, length = bias.shape
    if not isinstance(length, int) or length == keys:
        return bias
    rest = bias.like(-np.inf).broadcast([*outer, at_least_zero(keys - length)])
    return concat([bias, rest], len(outer))


def _windows(attributes: Attributes, scores: Tensor, past: Tensor | Dim) -> list[Tensor]:
    ahead = 0 if attributes["is_causal"] else attributes.get("right_window_size", -1)
    behind = attributes.get("left_window_size", -1)
    return [
        attention.as_bias(attention.lookahead(scores, past).op("compare", limit, predicate=order))
        for size, limit, order in [(ahead, ahead, "le"), (behind, -behind, "ge")]
        if size >= 0
    ]


def _cleared(x: Tensor, where: Tensor | None) -> Tensor:
    return x if where is None else where.op("select", np.zeros((), np.float32), x)
