"""How time and memory grow with the job, and whether a process that lives long stays flat.

Each measurement has a new process, one thread and no disk cache. Time is the processor's. Memory
is what the job adds to the resident set at its peak, as Linux reports it. The small and the large
job take turns, and each figure is the median of the rounds.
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
from bench.options import positive_integer

Job: TypeAlias = Callable[[], object]
# Makes what a job of some size needs, and returns the job.
Setup: TypeAlias = Callable[[int], Job]

CHANNELS = 16
SAMPLE_SHAPE = (CHANNELS, 16, 16)
ROW_WIDTH = 64
FACTOR = 10


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Work(NamedTuple):
    network: onnx.ModelProto
    samples: Floats


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", default="", metavar="WORD", help="only the rows with this word")
    parser.add_argument(
        "--rounds", type=positive_integer, default=3, help="measurements of each job"
    )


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
            rounds = [
                [memory.in_new_process(_measure, setup, n) for n in (size, size * FACTOR)]
                for _ in range(options.rounds)
            ]
            small, large = (Cost(*cost) for cost in np.median(rounds, axis=0))
            rows.append(
                [
                    name.format(f"{size:,} to {size * FACTOR:,}"),
                    f"{small.seconds:.3f} to {large.seconds:.3f}",
                    f"{large.seconds / small.seconds:.1f}x",
                    f"{small.megabytes:.1f} to {large.megabytes:.1f}",
                    f"{large.megabytes / small.megabytes:.1f}x",
                ]
            )
    report.print_table(["Job", "Seconds", "Ratio", "Added MB", "Ratio"], rows)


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
    memory.release_freed()
    memory.reset_peak()
    before, start = memory.resident_megabytes(), time.process_time()
    job()
    return Cost(time.process_time() - start, memory.peak_megabytes() - before)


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


def _convolutions(layers: int, samples: int) -> Work:
    return Work(_network(layers), _floats(samples, *SAMPLE_SHAPE))


def _matmuls(width: int, length: int) -> Work:
    return Work(_token_network(width), _floats(16, length, width))


def _quantized(work: Work) -> qkit.Model:
    return qkit.quantize(
        work.network, work.samples[:2], promote=False, error_feedback=False, bias_correction=False
    )


def _load(work: Work) -> Job:
    return partial(qkit.load, work.network)


def _calibrate(work: Work) -> Job:
    return partial(qkit.calibrate, qkit.load(work.network), work.samples)


def _quantize(work: Work) -> Job:
    # Only the deeper network would need promotion, which would make it another job.
    return partial(qkit.quantize, qkit.load(work.network), work.samples, promote=False)


def _compare(work: Work) -> Job:
    return partial(
        qkit.compare, qkit.load(work.network), _quantized(work), work.samples, advice=False
    )


def _compile_and_run(work: Work, threads: int = 1) -> Job:
    model = _quantized(work)
    return lambda: qkit.Session(model, threads=threads).run(None, {"x": work.samples})


def _run(work: Work) -> Job:
    session = qkit.Session(_quantized(work))
    session.run(None, {"x": work.samples[:1]})
    return partial(session.run, None, {"x": work.samples})


def _short_session(samples: int) -> Job:
    return _compile_and_run(_convolutions(2, samples), threads=2)


def _by_layers(job: Callable[[Work], Job], layers: int) -> Job:
    return job(_convolutions(layers, 16))


def _by_samples(job: Callable[[Work], Job], samples: int) -> Job:
    return job(_convolutions(4, samples))


def _by_length(job: Callable[[Work], Job], length: int) -> Job:
    return job(_matmuls(64, length))


def _by_weights(job: Callable[[Work], Job], weights: int) -> Job:
    return job(_matmuls(max(math.isqrt(weights // 4), 8), 32))


def _pack(rows: int) -> Job:
    return partial(qkit.Table.quantize, _floats(rows, ROW_WIDTH), bits=4)


def _reduce(rows: int) -> Job:
    table = qkit.Table.quantize(_floats(rows, ROW_WIDTH), bits=4)
    return partial(table.reduce, np.random.default_rng(0).permutation(rows).reshape(-1, 4))


REPEATED: dict[str, tuple[Setup, int]] = {
    "runs": (partial(_by_samples, _run), 100_000),
    "sessions, each compiled and run": (_short_session, 1000),
}
SCALED: dict[str, tuple[Setup, int]] = {
    f"{job.__name__.replace('_', ' ').strip()}, {{}} {unit}": (partial(scale, job), size)
    for unit, scale, size, jobs in [
        ("layers", _by_layers, 50, [_load, _calibrate, _quantize, _compare, _compile_and_run]),
        ("samples", _by_samples, 1000, [_calibrate, _quantize, _compare, _run]),
        ("tokens", _by_length, 2000, [_quantize, _compare, _compile_and_run]),
        ("weights", _by_weights, 2_500_000, [_load, _quantize, _compare, _compile_and_run]),
    ]
    for job in jobs
} | {
    "pack, {} rows": (_pack, 500_000),
    "reduce each row once, {} rows": (_reduce, 500_000),
}
