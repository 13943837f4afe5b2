"""Compiling a model ahead of time, and running it from C, perhaps on an emulated CPU."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import qkit
from support.checks import assert_same
from support.plans import call


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}: see ./dev test")


def c_compiler(architecture):
    return "cc" if architecture == platform.machine() else f"{architecture}-linux-gnu-gcc"


class Program:
    """`library_runner.c`, linked with a model in the file `library`."""

    runner = Path(__file__).with_name("library_runner.c")

    def __init__(self, model, library, *flags, architecture=None):
        self.architecture = architecture or platform.machine()
        self.library, self.path = library, library.with_name("runner")
        source, compiler = library.with_name("model.qkit"), c_compiler(self.architecture)
        model.save(source)
        call("qkit-compile", source, "--name=model", f"--cc={compiler}", *flags, "-o", library)
        files = f"-I{library.parent}", self.runner, library, "-o", self.path
        call(compiler, *files, f"-Wl,-rpath,{library.parent}", *self.list_linker_flags())

    def list_linker_flags(self):
        return ["-lm", "-pthread", *([] if self.library.suffix == ".so" else ["-static"])]

    def check(self, feeds, expected, cpu=None, with_shapes=False):
        """Runs on the host, or on a `cpu` of QEMU's, and returns the target that was picked.

        The feeds are in the order of the inputs. A status raises `qkit.Error`.
        """
        inputs = list(feeds.values())
        libraries = f"/usr/{self.architecture}-linux-gnu"
        emulator = [f"qemu-{self.architecture}", "-cpu", cpu, "-L", libraries] if cpu else []
        command = [*emulator, self.path, *(str(array.nbytes) for array in [*inputs, *expected])]
        if with_shapes:
            command += [str(size) for array in inputs for size in array.shape]
        given = b"".join(array.tobytes() for array in inputs)
        result = subprocess.run(command, input=given, capture_output=True, timeout=120, check=False)
        assert result.returncode in (0, 1), f"the program crashed: {result.stderr.decode()}"
        if result.returncode:
            raise qkit.Error(result.stderr.decode())

        target, _, rest = result.stdout.partition(b"\n")
        for wanted in expected:
            actual, rest = np.frombuffer(rest, wanted.dtype, wanted.size), rest[wanted.nbytes :]
            assert_same(actual.reshape(wanted.shape), wanted)
        return target.decode()


class CudaProgram(Program):
    runner = Path(__file__).with_name("cuda_runner.c")

    def list_linker_flags(self):
        return ["-ldl"]

    def check(self, feeds, expected):
        return super().check(feeds, expected, with_shapes=True)
