"""Writes a model that packs, unpacks and pools tables of one width, and inputs for it.

The bags are of uneven length, some empty and some longer than the reach of a prefetch, and they
are enough for several tasks.
"""

import sys
from pathlib import Path

import numpy as np

ROWS = 700
BAGS = 300
LONGEST_BAG = 70
LISTS = "tensor<?xi32>, tensor<?xi32>"

# An op without its result, and the type of that result.
Step = tuple[str, str]


def pooling_steps(table: str, table_type: str, attributes: list[str], width: int) -> list[Step]:
    """A weighted sum and a mean."""
    reduce = f"qkit.sparse_lengths_reduce {table}, %indices, %lengths"
    weighted = ", ".join(attributes)
    mean = ", ".join([*attributes, "pooling = #qkit.pooling<mean>"])
    sums = f"tensor<?x{width}xf32>"
    return [
        (f"{reduce}, %weights {{{weighted}}} : ({table_type}, {LISTS}, tensor<?xf32>)", sums),
        (f"{reduce} {{{mean}}} : ({table_type}, {LISTS})", sums),
    ]


def model(width: int) -> str:
    floats, halves = (f"tensor<{ROWS}x{width}x{element}>" for element in ("f32", "f16"))
    steps = pooling_steps("%floats", floats, [], width)
    steps += pooling_steps("%halves", halves, [], width)
    for bits in (8, 4, 2):
        row_bytes = -(-width * bits // 8) + (8 if bits == 8 else 4)
        fused, fused_type = f"%{len(steps)}", f"tensor<{ROWS}x{row_bytes}xui8>"
        attributes = [f"bits = {bits}", f"width = {width}"]
        unpack = f"qkit.rowwise_dequantize {fused} {{{', '.join(attributes)}}} : ({fused_type})"
        steps += [
            (f"qkit.rowwise_quantize %floats {{bits = {bits}}} : ({floats})", fused_type),
            (f"qkit.rowwise_quantize %halves {{bits = {bits}}} : ({halves})", fused_type),
            (unpack, floats),
            (unpack, halves),
            *pooling_steps(fused, fused_type, attributes, width),
        ]

    types = ", ".join(type_ for _, type_ in steps)
    return "\n".join(
        [
            f"func.func @model(%floats: {floats}, %halves: {halves},",
            "    %indices: tensor<?xi32>, %lengths: tensor<?xi32>, %weights: tensor<?xf32>)",
            f"    -> ({types}) {{",
            *(f"  %{index} = {op} -> {type_}" for index, (op, type_) in enumerate(steps)),
            f"  return {', '.join(f'%{index}' for index in range(len(steps)))} : {types}",
            "}",
        ]
    )


def write_inputs(width: int) -> None:
    random = np.random.default_rng(width)
    floats = random.standard_normal((ROWS, width), np.float32)
    lengths = random.integers(-9, LONGEST_BAG, BAGS, np.int32).clip(min=0)
    np.save("floats", floats)
    np.save("halves", floats.astype(np.float16))
    np.save("indices", random.integers(0, ROWS, lengths.sum(), np.int32))
    np.save("lengths", lengths)
    np.save("weights", random.standard_normal(lengths.sum(), np.float32))


if __name__ == "__main__":
    Path("model.mlir").write_text(model(int(sys.argv[1])))
    write_inputs(int(sys.argv[1]))
