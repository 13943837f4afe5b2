"""Single int8 layers under a given schedule, and their times on the GPU."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qkit
from bench.gpu.events import least_seconds

CODES = "!quant.uniform<u8:f32, 0.0625>"


class Schedule(NamedTuple):
    """The fields of `#qkit.schedule`."""

    algorithm: str
    pixels: int
    vectors: int
    task_tiles: int
    task_blocks: int
    splits: int
    slots: int
    stage_bytes: int

    def attribute(self) -> str:
        fields = [f"{name} = {value}" for name, value in list(self._asdict().items())[1:]]
        return f"#qkit.schedule<{self.algorithm}, task_lines = 1, {', '.join(fields)}>"

    def __str__(self) -> str:
        return "{} {}x{} {}x{} /{} {}x{}".format(*self)


@dataclass(frozen=True)
class Layer:
    """A square convolution that keeps the size of its input, but for the stride."""

    batch: int
    side: int
    inputs: int
    outputs: int
    size: int = 1
    stride: int = 1
    has_residual: bool = False

    def __str__(self) -> str:
        window = f"{self.size}x{self.size}/{self.stride}"
        image = f"{self.batch}x{self.side}x{self.side}"
        return f"{image} {self.inputs}>{self.outputs} {window}{' +' * self.has_residual}"

    @property
    def shapes(self) -> tuple[list[int], list[int]]:
        """Those of the input and the result."""
        side = self.side // self.stride
        return [self.batch, self.side, self.side, self.inputs], [
            self.batch,
            side,
            side,
            self.outputs,
        ]

    @property
    def pixels(self) -> int:
        return self.batch * (self.side // self.stride) ** 2

    @property
    def depth(self) -> int:
        return self.size**2 * self.inputs

    @property
    def multiplies(self) -> int:
        return self.pixels * self.outputs * self.depth

    @property
    def least_bytes(self) -> int:
        read = self.pixels * self.inputs * min(self.stride, self.size) ** 2
        return read + self.outputs * (self.depth + self.pixels * (1 + self.has_residual))


def candidates(layer: Layer) -> Iterator[Schedule]:
    """Yields the schedules that are worth a trial."""
    is_small = layer.pixels * layer.outputs < 1 << 21
    if is_small:
        warps = [(16, 4, 2, 1), (16, 4, 2, 2)]
        groups = [(64, 4, 1, 1), (64, 8, 1, 1), (64, 8, 2, 1)]
        rings = [(3, 64), (4, 128), (9, 64), (8, 128), (16, 128)]
    else:
        warps = []
        groups = [(64, 8, 1, 1), (64, 16, 1, 1), (128, 8, 1, 1), (64, 8, 2, 1), (64, 16, 2, 2)]
        groups += [(128, 8, 2, 1), (64, 24, 2, 1), (64, 32, 2, 1), (128, 16, 1, 1), (64, 16, 4, 1)]
        groups += [(64, 16, 2, 1), (128, 16, 2, 1)]
        rings = [(4, 64), (3, 128), (4, 128), (6, 128)] if layer.inputs > 64 else [(3, 64), (5, 64)]
    tiles = [("mma", *tile) for tile in warps] + [("wgmma", *tile) for tile in groups]
    for tile, splits, ring in itertools.product(tiles, [1, 4] if is_small else [1], rings):
        schedule = Schedule(*tile, splits, *ring)
        channels = 8 * schedule.vectors * schedule.task_blocks
        ring_bytes = ring[0] * ring[1] * (schedule.pixels * schedule.task_tiles + channels)
        stages = -(-layer.depth // (splits * schedule.stage_bytes))
        if (
            channels <= max(layer.outputs, 32)
            and ring_bytes <= (224 if schedule.algorithm == "wgmma" else 96) << 10
            and (schedule.vectors != 24 or layer.outputs % channels == 0)
            and (not is_small or schedule.stage_bytes == min(max(layer.inputs, 64), 128))
            and (splits == 1 or layer.depth >= 1024)
            and (not is_small or schedule.slots <= max(4, 2 * stages))
        ):
            yield schedule


@cache
def _weights(layer: Layer) -> str:
    codes = np.random.default_rng(0).normal(0, 30, layer.outputs * layer.depth).clip(-127, 127)
    return codes.astype(np.int8).tobytes().hex()


def model_text(layer: Layer, schedule: Schedule | None, copies: int) -> str:
    """The copies differ in their biases, and run one after another."""

    def tensor(shape: list[int], element: str) -> str:
        return f"tensor<{'x'.join(map(str, shape))}x{element}>"

    x, y = (tensor(shape, CODES) for shape in layer.shapes)
    filters = [layer.outputs, layer.size, layer.size, layer.inputs]
    w, b = tensor(filters, "!quant.uniform<i8:f32, 0.00048828125>"), tensor([layer.outputs], "i32")
    settings = f"strides = array<i64: {layer.stride}, {layer.stride}>, "
    settings += f"pads = array<i64: {', '.join([str(layer.size // 2)] * 4)}>"
    if schedule:
        settings += f", qkit.schedule = {schedule.attribute()}"
    residual, its_type = (", %r", f", {y}") if layer.has_residual else ("", "")
    lines = [f'%w = qkit.constant dense<"0x{_weights(layer)}"> : {tensor(filters, "i8")} as {w}']
    for i in range(copies):
        lines.append(f"%b{i} = qkit.constant dense<{i}> : {b}")
        types = f"({x}, {w}, {b}{its_type}) -> {y}"
        lines.append(f"%y{i} = qkit.conv %x, %w, %b{i}{residual} {{{settings}}} : {types}")
    results = ", ".join([y] * copies)
    lines.append(f"return {', '.join(f'%y{i}' for i in range(copies))} : {results}")
    body = "\n".join(lines)
    return f"func.func @layer(%x: {x}, %r: {y}) -> ({results}) {{\n{body}\n}}"


class Stopwatch:
    """Times one layer. Several processes may compile at once, and time under their `lock`."""

    def __init__(self, layer: Layer, lock: AbstractContextManager[Any]) -> None:
        self.layer, self.lock = layer, lock
        # A short kernel must be timed in a row of its kind, as it runs in a network.
        self.copies = 1 if layer.multiplies > 1 << 31 else 8
        codes = np.random.default_rng(0).normal(0, 50, 1 << 20).clip(0, 255).astype(np.uint8)
        arrays = [qkit.DeviceArray(np.resize(codes, shape)) for shape in layer.shapes]
        self.feed = dict(zip(["input0", "input1"], arrays, strict=True))
        once, twice = (self._time_model(None, count * self.copies) for count in (1, 2))
        # That of the launch, and of the copy of the input into its halo.
        self.overhead = 2 * once - twice
        self.default_seconds = (twice - once) / self.copies

    def time(self, schedule: Schedule) -> float:
        return (self._time_model(schedule, self.copies) - self.overhead) / self.copies

    def _time_model(self, schedule: Schedule | None, copies: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "layer.mlir")
            path.write_text(model_text(self.layer, schedule, copies))
            session = qkit.Session(path, "cuda-sm90")
        names = [port.name for port in session.get_outputs()]
        outputs = dict(zip(names, session.run_on_device(None, self.feed), strict=True))
        with self.lock:
            return least_seconds(lambda: session.run_on_device(None, self.feed, outputs=outputs))
