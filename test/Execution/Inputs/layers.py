"""Prints a model of layers with random weights, each with one forced schedule.

No extent is a multiple of a vector, a tile or a task, so every loop has a tail.
"""

import argparse

import numpy as np

# pixels, vectors, task_lines, task_tiles, task_blocks
SCHEDULES = [(1, 1, 1, 1, 1), (3, 3, 2, 2, 2), (8, 2, 100, 100, 100)]
CHANNELS = 19

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("algorithm")
parser.add_argument("--floats", action="store_true")
options = parser.parse_args()
random = np.random.default_rng(0)


def tensor(shape: str, codes: str) -> str:
    return f"tensor<{shape}x{'f32' if options.floats else codes}>"


def constant(shape: str, storage: str) -> str:
    sizes = [int(size) for size in shape.split("x")]
    # Any two of these are pair-safe. Sevenths make the order of a float sum matter.
    values = random.integers(-64, 65, sizes)
    values = values / 7 if options.floats else values
    return f"qkit.constant dense<{values.tolist()}> : {tensor(shape, storage)}"


# Each is an op, its attributes and the shape of its weights.
if options.algorithm.endswith("depthwise"):
    inputs = CHANNELS
    padded = f"groups = {CHANNELS}, pads = array<i64: 1, 1, 1, 1>,"
    layers = [("conv", padded, f"{CHANNELS}x3x3x1")]
else:
    inputs = 3
    padded = "pads = array<i64: 1, 1, 1, 1>,"
    layers = [("conv", padded, f"{CHANNELS}x3x3x3"), ("matmul", "", f"3x{CHANNELS}")]

image = tensor(f"?x5x7x{inputs}", "!quant.uniform<u8:f32, 0.5:77>")
body, results = [], {}
for op, attributes, shape in layers:
    weights = tensor(shape, "!quant.uniform<i8:f32, 0.25>")
    for pixels, vectors, lines, tiles, blocks in SCHEDULES:
        i = len(results)
        # Floats show every bit of a sum, where codes would round most away.
        results[f"%y{i}"] = result = f"tensor<?x5x7x{CHANNELS}xf32>"
        body += [
            f"%w{i} = {constant(shape, 'i8')} as {weights}",
            f"%b{i} = {constant(str(CHANNELS), 'i32')}",
            f"%y{i} = qkit.{op} %x, %w{i}, %b{i} {{{attributes} qkit.schedule =",
            f"  #qkit.schedule<{options.algorithm}, pixels = {pixels}, vectors = {vectors},",
            f"    task_lines = {lines}, task_tiles = {tiles}, task_blocks = {blocks}>}}",
            f"  : ({image}, {weights}, {tensor(str(CHANNELS), 'i32')}) -> {result}",
        ]

types = ", ".join(results.values())
print(f"func.func @model(%x: {image}) -> ({types}) {{", *body, sep="\n  ")
print(f"  return {', '.join(results)} : {types}\n}}")
