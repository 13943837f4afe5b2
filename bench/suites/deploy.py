"""A C program with an int8 network compiled into it: its needs, size, start and speed.

The time to the first result is that of the whole process, with its file in the page cache. The
speed is that of a shared library, which takes turns with the JIT in this process. Both are for
one sample on one thread.
"""

import argparse
import ctypes
import re
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import qkit
from bench import data, models, report, timing
from bench.data import Floats
from bench.options import add_target_option, positive_integer

SOURCE = Path(__file__).parent.parent / "deploy.c"
ARM_COMPILER, ARM_EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
ARM_CPUS = {"generic": "cortex-a53", "neon-dot": "cortex-a76", "neon-i8mm": "max"}


def add_options(parser: argparse.ArgumentParser) -> None:
    data.add_options(parser)
    parser.add_argument("--model", choices=models.NAMES, default="mobilenetv2")
    parser.add_argument("--rounds", type=positive_integer, default=31, help="default: 31")
    add_target_option(parser)


def run(options: argparse.Namespace) -> None:
    print(f"CPU: {report.setup()['CPU']}")
    samples = models.samples(options.model, options.data, 1)
    source = models.load(options.model, options.data)
    model = qkit.quantize(source, samples.calibration, promote=False)
    session = qkit.Session(model, options.target, threads=1)
    sample = np.ascontiguousarray(samples.evaluation[:1])
    jit = partial(session.run, None, {models.input_name(source): sample})
    (logits,) = jit()

    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "model.qkit"
        model.save(saved)
        case = _Case(saved, sample, logits)
        rows = [
            *case.measure_program(session.target, options.rounds),
            *case.race_library(session.target, jit, options.rounds),
            *case.emulate_arm(),
        ]
    report.print_table([f"{options.model}, {session.target}", ""], rows)


class _Case:
    """A saved model, one sample, and the JIT's logits for it."""

    def __init__(self, saved: Path, sample: Floats, logits: Floats) -> None:
        self.saved, self.sample, self.logits = saved, sample, logits

    def measure_program(self, target: str, rounds: int) -> list[list[str]]:
        program = self._link(target, "cc")
        needed = re.findall(r"lib\S+\.so\S*", _read("llvm-readelf", "--needed-libs", program))
        symbols = _read("llvm-nm", "--print-size", "--radix=d", program)
        weights = sum(map(int, re.findall(r"(\d+) r weights[.\d]*$", symbols, re.MULTILINE)))
        starts = [timing.seconds(partial(self._start, program)) for _ in range(rounds)]
        return [
            ["Libraries needed", ", ".join(needed)],
            ["Packed weights, kB", f"{weights / 1e3:,.0f}"],
            ["The rest of the program, kB", f"{(program.stat().st_size - weights) / 1e3:,.0f}"],
            ["From start to exit, median ms", f"{statistics.median(starts) * 1e3:.1f}"],
            ["The program's bytes", self._judge(self._start(program))],
        ]

    def race_library(self, target: str, jit: timing.Contender, rounds: int) -> list[list[str]]:
        library = ctypes.CDLL(str(self._compile(target, "libmodel.so")))
        session = ctypes.c_void_p()
        if library.model_create(1, ctypes.byref(session)):
            raise qkit.Error("the library cannot create a session")
        logits = np.zeros_like(self.logits)
        buffers = [(ctypes.c_size_t * 2)(x.ctypes.data, x.nbytes) for x in (self.sample, logits)]
        call = partial(library.model_run, session, *buffers, None, ctypes.c_size_t(0))
        ours, jits = timing.race({"library": call, "JIT": jit}, rounds).values()
        library.model_destroy(session)
        return [
            ["The library's bytes", self._judge(logits.tobytes())],
            ["Library, median ms", f"{ours.median * 1e3:.2f}"],
            ["JIT, median ms", f"{jits.median * 1e3:.2f}"],
            ["Speed over the JIT", f"{ours.speed_over(jits):.2f}x"],
        ]

    def emulate_arm(self) -> list[list[str]]:
        if not shutil.which(ARM_COMPILER) or not shutil.which(ARM_EMULATOR):
            return [["AArch64", f"needs {ARM_COMPILER} and {ARM_EMULATOR}"]]
        program = self._link(",".join(ARM_CPUS), ARM_COMPILER, "-static")
        results = {
            target: self._start(ARM_EMULATOR, "-cpu", cpu, program)
            for target, cpu in ARM_CPUS.items()
        }
        return [[f"Bytes of {name} under QEMU", self._judge(x)] for name, x in results.items()]

    def _compile(self, targets: str, name: str) -> Path:
        path, shape = self.saved.with_name(name), "x".join(map(str, self.sample.shape))
        _read("qkit-compile", self.saved, f"--target={targets}", f"--shape={shape}", "-o", path)
        return path

    def _link(self, targets: str, *compiler: str) -> Path:
        code, program = self._compile(targets, "model.o"), self.saved.with_name("program")
        sizes = f"-DINPUTS={self.sample.size}", f"-DOUTPUTS={self.logits.size}"
        _read(*compiler, *sizes, f"-I{code.parent}", SOURCE, code, "-lm", "-pthread", "-o", program)
        return program

    def _start(self, *command: str | Path) -> bytes:
        return subprocess.check_output(command, input=self.sample.tobytes())

    def _judge(self, result: bytes) -> str:
        return "the JIT's" if result == self.logits.tobytes() else "DIFFERENT"


def _read(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)
