"""A model in a file: what the compiler plans for it, and its results on targets of any host."""

import itertools
import re
import subprocess
from typing import NamedTuple

import numpy as np

import qkit
from qkit._ports import stated_dtype
from support import hosts
from support.checks import assert_same, run
from support.linalg import LinalgForm

# A host that lacks these runs their schedules with its baseline instructions.
PORTABLE = ("avx512", "avx-vnni", "cascadelake", "avx512-vnni", "amx", "neon-dot", "neon-i8mm")


class Kernel(NamedTuple):
    ops: list[str]
    algorithm: str | None
    space: str
    position: int
    halo: list[int]
    channels: list[int]


def call(*command, **options):
    """Returns what a tool prints, or raises `qkit.Error` with its message."""
    result = subprocess.run(command, capture_output=True, check=False, **options)
    assert result.returncode in (0, 1), f"{command[0]} crashed: {result.stderr.decode()}"
    if result.returncode:
        raise qkit.Error(result.stderr.decode())
    return result.stdout.decode()


def _read_kernel(text):
    head = text.partition("\n")[0]
    space, position = re.search(r"#qkit\.buffer<(\w+) (\d+)", head).groups()
    algorithm = re.search(r"#qkit\.schedule<(\w+)", head)
    lists = [re.search(rf"{name} = \[(.*?)\]", head) for name in ("halo", "channels")]
    halo, channels = [list(map(int, found[1].split(","))) if found else [] for found in lists]
    ops = [op for op in re.findall(r"= qkit\.(\w+)", text) if op != "constant"]
    return Kernel(ops, algorithm and algorithm[1], space, int(position), halo, channels)


def plan(path, target="avx2"):
    flags = f"--qkit-to-kernels=target={target}", "--mlir-elide-elementsattrs-if-larger=8"
    return [_read_kernel(text) for text in call("qkit-opt", path, *flags).split("qkit.kernel")[1:]]


def _run_linalg(path, model, feeds):
    shapes = ",".join("x".join(map(str, it.shape)) or "scalar" for it in feeds.values())
    form = LinalgForm.of_model(path, f"--qkit-specialize-shapes=shapes={shapes}")
    rest, outputs = form.run(list(feeds.values())), []
    for like in run(model, feeds, "reference"):
        outputs.append(np.frombuffer(rest, like.dtype, like.size).reshape(like.shape))
        rest = rest[like.nbytes :]
    assert not rest
    return outputs


def run_file(path, feeds, target, threads=1):
    """The feeds are in the order of the inputs."""
    model = qkit.load(path)
    if target == "linalg":
        return _run_linalg(path, model, feeds)
    if target not in PORTABLE or target in hosts.NATIVE:
        return run(model, feeds, target, threads)
    inputs = [path.with_name(f"{name}.npy") for name in feeds]
    # The tool reads and writes the types that store the ports.
    for file, array, port in zip(inputs, feeds.values(), model._handle.inputs, strict=True):
        np.save(file, array.view(port.dtype))
    dtypes = [stated_dtype(port) for port in model._handle.outputs]
    outputs = [path.with_name(f"result{index}.npy") for index in range(len(dtypes))]
    files = [f"--input={file}" for file in inputs] + [f"--output={file}" for file in outputs]
    call("qkit-run", path, "--portable", f"--target={target}", f"--threads={threads}", *files)
    return [np.load(file).view(dtype) for file, dtype in zip(outputs, dtypes, strict=True)]


def assert_like_interpreter(path, feeds, *targets, threads):
    """Runs each target with each count of `threads`."""
    expected = run_file(path, feeds, "reference")
    for target, count in itertools.product(targets, threads):
        outputs = zip(run_file(path, feeds, target, count), expected, strict=True)
        for index, (actual, wanted) in enumerate(outputs):
            assert_same(actual, wanted, f"output {index} of {path} on {target}, {count} threads")
