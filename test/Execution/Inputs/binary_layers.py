"""Prints a model of binary layers with random weights, and with forced schedules if asked.

No extent is a multiple of a vector, a tile or a task, so every loop has a tail.
"""

import argparse
import math
from dataclasses import dataclass

import numpy as np

# pixels, vectors, task_lines, task_tiles, task_blocks
SCHEDULES = [(1, 1, 1, 1, 1), (3, 2, 2, 2, 2), (4, 1, 100, 100, 100)]
SIGNS, ONES = "plus_minus_one", "zero_one"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("channels", type=int)
parser.add_argument("algorithm", nargs="?")
options = parser.parse_args()
random = np.random.default_rng(0)
body: list[str] = []
layer_count = 0


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int | str, ...]
    element: str

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, (*self.shape, self.element)))}>"


def emit(
    op: str, operands: list[Value], attributes: str, shape: tuple[int | str, ...], element: str
) -> Value:
    result = Value(f"%{len(body)}", shape, element)
    names, types = ", ".join(v.name for v in operands), ", ".join(v.type for v in operands)
    body.append(f"{result.name} = qkit.{op} {names} {{{attributes}}} : ({types}) -> {result.type}")
    return result


def constant(values: np.ndarray, element: str) -> Value:
    result = Value(f"%{len(body)}", values.shape, element)
    literal = str(values.tolist()).lower()
    body.append(f"{result.name} = qkit.constant dense<{literal}> : {result.type}")
    return result


def pack(x: Value) -> Value:
    thresholds = random.integers(-3, 4, x.shape[-1])
    thresholds = thresholds / 8 if x.element == "f32" else thresholds
    return emit("pack_bits", [x, constant(thresholds, x.element)], "", x.shape, "i1")


def layer(
    bits: Value,
    levels: str,
    shape: tuple[int, ...],
    element: str,
    kernel: tuple[int, ...] = (),
    **window: tuple[int, ...],
) -> Value:
    """A convolution if it has a kernel, or else a matmul. `shape` leaves out the batch."""
    global layer_count
    attributes = [f"levels = #qkit.levels<{levels}>"]
    attributes += [f"{key} = array<i64: {str(sizes)[1:-1]}>" for key, sizes in window.items()]
    if options.algorithm:
        pixels, vectors, lines, tiles, blocks = SCHEDULES[layer_count % len(SCHEDULES)]
        attributes.append(
            f"qkit.schedule = #qkit.schedule<{options.algorithm}, pixels = {pixels}, vectors ="
            f" {vectors}, task_lines = {lines}, task_tiles = {tiles}, task_blocks = {blocks}>"
        )
    layer_count += 1
    weights = constant(random.random((shape[-1], *kernel, bits.shape[-1])) < 0.5, "i1")
    op = "binary_conv" if kernel else "binary_matmul"
    return emit(op, [bits, weights], ", ".join(attributes), ("?", *shape), element)


def flatten(bits: Value) -> Value:
    shape = ("?", math.prod(map(int, bits.shape[1:])))
    return emit("reshape", [bits], "shape = array<i64: 0, -1>", shape, "i1")


hidden = options.channels + 32
x = Value("%x", ("?", 5, 7, options.channels), "f32")
bits = pack(x)
same = (1, 1, 1, 1)
uneven = {"pads": (2, 0, 1, 3), "strides": (2, 3), "dilations": (1, 2)}
flowing = pack(layer(bits, SIGNS, (5, 7, hidden), "i32", (3, 3), pads=same))
whole = pack(layer(flowing, SIGNS, (3, 3, 32), "i32", (3, 2), **uneven))
results = [
    flowing,
    layer(flatten(whole), ONES, (5,), "i32"),
    layer(bits, ONES, (3, 3, 37), "f32", (3, 2), **uneven),
    layer(flowing, SIGNS, (5, 7, 37), "f32"),
    # Some windows lie wholly in the padding.
    layer(bits, SIGNS, (7, 9, 3), "i32", (1, 1), pads=same),
]

types = ", ".join(value.type for value in results)
print(f"func.func @model(%x: {x.type}) -> ({types}) {{", *body, sep="\n  ")
print(f"  return {', '.join(value.name for value in results)} : {types}\n}}")
