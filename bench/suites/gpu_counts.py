"""The work of each GPU kernel, counted in the emulator. It needs no GPU, and measures no time.

An instruction is one of PTX, for a whole warp. A sector is 32 bytes that an instruction asks of
global memory. Registers, spills and the main loop are from NVIDIA's assembler. The emulated device
has the multiprocessors of an H100, and the models are quantized by default options.
"""

import argparse
import functools
import operator
from pathlib import Path

import numpy as np
import onnx

import qkit
from bench import cache, data, models, report, transformer_models
from bench.data import Feed
from bench.gpu import assembly, counters
from bench.options import positive_integer

MODELS = ["resnet50", "mobilenetv2", "minilm"]
MULTIPROCESSORS = 132
CHIPS = {"cuda": "sm_90", "cuda-sm90": "sm_90a"}
# A kernel's use of its sectors matters if it has this share of the traffic.
HEAVY_SHARE = 0.01


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--target", choices=list(CHIPS), default="cuda")
    names = [*models.NAMES, *transformer_models.MODELS]
    parser.add_argument("--models", nargs="+", choices=names, default=MODELS, metavar="NAME")
    parser.add_argument("--batches", nargs="+", type=positive_integer, default=[1, 8])


def run(options: argparse.Namespace) -> None:
    counters.emulate(MULTIPROCESSORS, (9, 0))
    rows = []
    for name in options.models:
        model, sample = prepare(name, options.data)
        for batch in options.batches:
            feed = {key: np.repeat(array, batch, axis=0) for key, array in sample.items()}
            rows.append(count_run(f"{name}, batch {batch}", model, feed, options.target))
    header = ["Run", "Launches", "Instructions", "Sectors", "Least use of a heavy kernel"]
    report.print_table([*header, "Bank conflicts", "Idle blocks", "Spilled bytes"], rows)


def prepare(name: str, folder: Path | None) -> tuple[qkit.Model, Feed]:
    if name in models.NAMES:
        source = models.load(name, folder)
        pictures = models.samples(name, folder, 1).calibration
        feeds = data.draws(data.each_sample({models.input_name(source): pictures}))[0]
        sample, content = feeds[0], source.SerializeToString()
    else:
        workload = transformer_models.MODELS[name](folder, 1)
        feeds, content = workload.draws[0], workload.file.read_bytes()
        sample = workload.races.get("1 x 128", workload.unseen[0])
    path = cache.file(
        f"{name}.counted.{cache.fingerprint(content)}.qkit",
        lambda draft: qkit.quantize(qkit.load(onnx.load_from_string(content)), feeds).save(draft),
    )
    return qkit.load(path), sample


def count_run(title: str, model: qkit.Model, feed: Feed, target: str) -> list[str]:
    """Prints the kernels, and returns their summary."""
    session, outputs = qkit.Session(model, target), []
    kernels = counters.count(lambda: outputs.extend(session.run(None, feed)))
    for ours, expected in zip(outputs, qkit.Session(model).run(None, feed), strict=True):
        if ours.tobytes() != expected.tobytes():
            raise qkit.Error(f"{title}: the GPU's bytes are not the CPU's")
    code = assembly.assemble(counters.last_ptx(), CHIPS[target])
    total = functools.reduce(operator.add, kernels.values())
    header = [title, "Runs", "Instructions", *counters.KINDS, "Lanes", "Traffic", "Used"]
    header += ["Conflicts", "Idle threads", "Idle blocks", "Registers", "Spills", "Per mma"]
    by_work = sorted(kernels, key=lambda name: -kernels[name].instructions)
    report.print_table(header, [_describe(k, kernels[k], total, code[k]) for k in by_work])

    heavy = HEAVY_SHARE * total.fields["sectors"]
    least = min(each.sector_use for each in kernels.values() if each.fields["sectors"] > heavy)
    return [
        title,
        f"{total.fields['launches']}",
        f"{total.instructions:,}",
        f"{total.fields['sectors']:,}",
        f"{least:.0%}",
        f"{total.fields['bank_conflicts']:,}",
        f"{total.fields['idle_blocks']:,} of {total.fields['blocks']:,}",
        f"{sum(each.spilled_bytes for each in code.values())}",
    ]


def _describe(
    name: str, counts: counters.Counts, total: counters.Counts, code: assembly.Kernel
) -> list[str]:
    fields, kinds = counts.fields, counts.kinds
    return [
        name,
        f"{fields['launches']}",
        f"{counts.instructions:,}",
        *(f"{kinds[kind] / counts.instructions:.0%}" for kind in counters.KINDS),
        f"{counts.lane_use:.0%}",
        f"{fields['sectors'] / total.fields['sectors']:.1%}",
        f"{counts.sector_use:.0%}",
        f"{fields['bank_conflicts']:,}",
        f"{fields['idle_threads'] / fields['threads']:.0%}",
        f"{fields['idle_blocks'] / fields['blocks']:.0%}",
        f"{code.registers}",
        f"{code.spilled_bytes}",
        f"{code.instructions_per_mma:.2f}" if code.main_loop else "",
    ]
