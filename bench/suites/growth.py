"""How time and memory grow with the job, and whether a process that lives long stays flat.

Each measurement has a new process, one thread and no disk cache. Time is the processor's. Memory
is what the job adds to the resident set at its peak, as Linux reports it.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

import qkit
from bench import cache, memory, report
from bench.data import Floats

# Makes what a job of some size needs, and returns the job.
Setup: TypeAlias = Callable[[int], Callable[[], object]]

CHANNELS = 16
SAMPLE_SHAPE = (CHANNELS, 16, 16)
ROW_WIDTH = 64
FACTOR = 10


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", default="", metavar="WORD", help="only the rows with this word")


def run(options: argparse.Namespace) -> None:
    report.print_setup("onnx")
    cache.turn_off_compile_cache()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    rows = []
    for name, (setup, count) in REPEATED.items():
        if options.only in name:
            readings = memory.in_new_process(_watch_memory, setup, count)
            rows.append([f"{count:,} {name}", *(f"{size:.1f}" for size in readings)])
    report.print_table(["Resident MB", "After a tenth", "After half", "At the end"], rows)

    rows = []
    for name, (setup, size) in SCALED.items():
        if options.only in name:
            small, large = (
                memory.in_new_process(_measure, setup, n) for n in (size, size * FACTOR)
            )
            rows.append(
                [
                    name.format(f"{size:,} to {size * FACTOR:,}"),
                    f"{small.seconds:.3f} to {large.seconds:.3f}",
                    f"{large.seconds / small.seconds:.1f}x",
                    f"{small.megabytes:.0f} to {large.megabytes:.0f}",
                ]
            )
    report.print_table(["Job", "Seconds", "Ratio", "Added MB"], rows)


def _watch_memory(setup: Setup, count: int) -> list[float]:
    job, readings = setup(1), []
    for done in range(1, count + 1):
        job()
        if done in (count // 10, count // 2, count):
            readings.append(memory.resident_megabytes())
    return readings


def _measure(setup: Setup, size: int) -> Cost:
    setup(4)()  # The first use of anything pays for imports and for LLVM's start.
    job = setup(size)
    memory.reset_peak()
    before, start = memory.resident_megabytes(), time.process_time()
    job()
    return Cost(time.process_time() - start, max(memory.peak_megabytes() - before, 0))


def _floats(*shape: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _network(layers: int) -> onnx.ModelProto:
    """Returns residual blocks of two convolutions, whose values neither fade nor explode."""
    nodes, weights, x = [], [], "x"
    for block in range(0, layers, 2):
        inner, branch, total = (f"{name}{block}" for name in ("inner", "branch", "sum"))
        for layer, source, result in [(block, x, inner), (block + 1, f"{inner}_relu", branch)]:
            values = _floats(CHANNELS, CHANNELS, 3, 3, seed=layer) / 48
            weights.append(numpy_helper.from_array(values, f"weights{layer}"))
            nodes.append(
                helper.make_node("Conv", [source, f"weights{layer}"], [result], pads=[1] * 4)
            )
        nodes.insert(-1, helper.make_node("Relu", [inner], [f"{inner}_relu"]))
        nodes.append(helper.make_node("Add", [x, branch], [total]))
        x = total
    return _model(nodes, weights, ["N", *SAMPLE_SHAPE])


def _token_network(width: int) -> onnx.ModelProto:
    """Returns four layers that each mix the channels of a token, for any number of tokens."""
    nodes, weights, x = [], [], "x"
    for layer in range(4):
        values = _floats(width, width, seed=layer) / np.float32(width**0.5)
        weights.append(numpy_helper.from_array(values, f"weights{layer}"))
        nodes.append(helper.make_node("MatMul", [x, f"weights{layer}"], [f"mixed{layer}"]))
        x = f"tokens{layer}"
        nodes.append(helper.make_node("Tanh", [f"mixed{layer}"], [x]))
    return _model(nodes, weights, ["N", "T", width])


def _model(
    nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], shape: list[int | str]
) -> onnx.ModelProto:
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name in ("x", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "growth", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def _samples(count: int) -> Floats:
    return _floats(count, *SAMPLE_SHAPE)


def _quantized(layers: int) -> qkit.Model:
    return qkit.quantize(
        _network(layers), _samples(2), promote=False, error_feedback=False, bias_correction=False
    )


def _load(layers: int) -> Callable[[], object]:
    return partial(qkit.load, _network(layers))


def _calibrate(layers: int, samples: int) -> Callable[[], object]:
    return partial(qkit.calibrate, qkit.load(_network(layers)), _samples(samples))


def _quantize(layers: int, samples: int) -> Callable[[], object]:
    # Only the deeper network would need promotion, which would make it another job.
    return partial(qkit.quantize, qkit.load(_network(layers)), _samples(samples), promote=False)


def _compare(layers: int, samples: int) -> Callable[[], object]:
    return partial(
        qkit.compare,
        qkit.load(_network(layers)),
        _quantized(layers),
        _samples(samples),
        advice=False,
    )


def _compile(layers: int) -> Callable[[], object]:
    model, feed = _quantized(layers), {"x": _samples(1)}
    return lambda: qkit.Session(model).run(None, feed)


def _run(samples: int) -> Callable[[], object]:
    session = qkit.Session(_quantized(4))
    session.run(None, {"x": _samples(1)})
    return partial(session.run, None, {"x": _samples(samples)})


def _short_session(samples: int) -> Callable[[], object]:
    model, feed = _quantized(2), {"x": _samples(samples)}
    return lambda: qkit.Session(model, threads=2).run(None, feed)


def _token_job(name: str, width: int, length: int) -> Callable[[], object]:
    source, samples = _token_network(width), _floats(16, length, width)
    if name == "load":
        return partial(qkit.load, source)
    model = qkit.load(source)
    if name == "quantize":
        return partial(qkit.quantize, model, samples, promote=False)
    small = qkit.quantize(model, samples[:2], promote=False, error_feedback=False)
    if name == "compare":
        return partial(qkit.compare, model, small, samples, advice=False)
    return lambda: qkit.Session(small).run(None, {"x": samples})


def _by_length(name: str, length: int) -> Callable[[], object]:
    return _token_job(name, 64, length)


def _by_weights(name: str, weights: int) -> Callable[[], object]:
    return _token_job(name, max(math.isqrt(weights // 4), 8), 32)


def _pack(rows: int) -> Callable[[], object]:
    return partial(qkit.Table.quantize, _floats(rows, ROW_WIDTH), bits=4)


def _reduce(rows: int) -> Callable[[], object]:
    table = qkit.Table.quantize(_floats(rows, ROW_WIDTH), bits=4)
    return partial(table.reduce, np.random.default_rng(0).permutation(rows).reshape(-1, 4))


REPEATED: dict[str, tuple[Setup, int]] = {
    "runs": (_run, 100_000),
    "sessions, each compiled and run": (_short_session, 1000),
}
SCALED: dict[str, tuple[Setup, int]] = {
    "load, {} layers": (_load, 50),
    "calibrate, {} layers": (partial(_calibrate, samples=16), 50),
    "quantize, {} layers": (partial(_quantize, samples=16), 50),
    "compare, {} layers": (partial(_compare, samples=16), 50),
    "compile, {} layers": (_compile, 50),
    "calibrate, {} samples": (partial(_calibrate, 4), 1000),
    "quantize, {} samples": (partial(_quantize, 4), 1000),
    "compare, {} samples": (partial(_compare, 4), 1000),
    "run, {} samples": (_run, 1000),
    **{
        f"{name}, {{}} tokens": (partial(_by_length, name), 2000)
        for name in ("quantize", "compare", "compile and run")
    },
    **{
        f"{name}, {{}} weights": (partial(_by_weights, name), 2_500_000)
        for name in ("load", "quantize", "compare", "compile and run")
    },
    "pack, {} rows": (_pack, 500_000),
    "reduce each row once, {} rows": (_reduce, 500_000),
}
