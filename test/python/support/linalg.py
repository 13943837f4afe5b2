"""A model's linalg form, lowered by the stock `mlir-opt` and run by `mlir-runner`.

As a script it takes a command of `qkit-run`, and checks that this form gives the interpreter's
bytes for that model and those inputs. It needs only NumPy and the tools.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LOWERING = [
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--convert-scf-to-cf",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
FROM_TOSA = (
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith{include-apply-rescale=true},"
    "tosa-to-tensor,canonicalize"
)
TENSOR = re.compile(r"tensor<((?:[\d?]+x)*)([if])(\d+)>")


def _call(*command, given=None):
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


class LinalgForm:
    @classmethod
    def of_model(cls, path, *passes):
        return cls(_call("qkit-opt", path, *passes, "--convert-qkit-to-linalg"))

    @classmethod
    def of_tosa(cls, path):
        """qkit has no part in this one."""
        return cls(
            _call("mlir-opt", path, f"--pass-pipeline=builtin.module(func.func({FROM_TOSA}))")
        )

    def __init__(self, converted):
        self.text = re.sub(r"func\.func @\S+?\(", "func.func @model(", converted.decode(), count=1)
        head = next(line for line in self.text.splitlines() if "func.func @model(" in line)
        self.inputs, self.outputs = ([*TENSOR.finditer(it)] for it in head.split("->"))

    def run(self, arrays):
        """Returns the bytes of all outputs, end to end."""
        module = self.text.replace("func.func", f"{self._write_main(arrays)}\nfunc.func", 1)
        folder = Path(shutil.which("mlir-runner")).resolve().parents[1] / "lib"
        options = "--entry-point-result=void", f"--shared-libs={folder}/libmlir_c_runner_utils.so"
        return _call(
            "mlir-runner", *options, given=_call("mlir-opt", *LOWERING, given=module.encode())
        )

    def _write_main(self, arrays):
        lines = ["func.func private @write(i32, index, index) -> index", "func.func @main() {"]
        for number, (port, array) in enumerate(zip(self.inputs, arrays, strict=True)):
            own = f"tensor<{''.join(f'{size}x' for size in array.shape)}{port[2]}{port[3]}>"
            values = f'"0x{array.tobytes().hex()}"' if array.size else ""
            lines += [
                f"%c{number} = arith.constant dense<{values}> : {own}",
                f"%x{number} = tensor.cast %c{number} : {own} to {port[0]}",
            ]
        names = ", ".join(f"%x{number}" for number in range(len(arrays)))
        takes, gives = (", ".join(it[0] for it in ports) for ports in (self.inputs, self.outputs))
        lines += [
            f"%y:{len(self.outputs)} = func.call @model({names}) : ({takes}) -> ({gives})",
            "%out = arith.constant 1 : i32",
        ]
        for n, port in enumerate(self.outputs):
            memref, rank = port[0].replace("tensor", "memref"), port[1].count("x")
            lines += [f"%bytes{n}.0 = arith.constant {-(-int(port[3]) // 8)} : index"]
            for axis in range(rank):
                lines += [
                    f"%axis{n}.{axis} = arith.constant {axis} : index",
                    f"%size{n}.{axis} = tensor.dim %y#{n}, %axis{n}.{axis} : {port[0]}",
                    f"%bytes{n}.{axis + 1} = arith.muli %bytes{n}.{axis}, %size{n}.{axis} : index",
                ]
            lines += [
                f"%m{n} = bufferization.to_buffer %y#{n} read_only : {port[0]} to {memref}",
                f"%p{n} = memref.extract_aligned_pointer_as_index %m{n} : {memref} -> index",
                f"func.call @write(%out, %p{n}, %bytes{n}.{rank}) : (i32, index, index) -> index",
            ]
        return "\n".join([*lines, "return", "}"])


def _make_input(port, text, random):
    """Gives what `qkit-run` makes of an `--input`, or of none."""
    if text and text.endswith(".npy"):
        return np.load(text)
    sizes, _, values = (port[1].replace("?", "1") if text is None else text).partition("=")
    shape = [int(size) for size in re.findall(r"\d+", sizes)]
    count, dtype = int(np.prod(shape)), np.dtype(f"{port[2]}{int(port[3]) // 8}")
    if not values:
        words = random.randint(2**32, size=count, dtype=np.uint32).view(np.int32)
        if dtype.kind == "f":
            words = words.astype(np.promote_types(dtype, np.float32)) * 2.0**-31
    elif dtype.kind == "f":
        words = np.array([float(it) for it in values.split(",")])
    else:
        words = np.array([int(it) % 2**64 for it in values.split(",")], np.uint64)
    return np.resize(words.astype(dtype), shape)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", action="append", default=[], help="a pass to run before")
    parser.add_argument("tool", choices=["qkit-run"])
    parser.add_argument("model")
    parser.add_argument("--input", action="append", default=[])
    options, _ = parser.parse_known_args()
    form, random = LinalgForm.of_model(options.model, *options.first), np.random.RandomState(0)
    texts = options.input or [None] * len(form.inputs)
    rest = form.run([_make_input(*pair, random) for pair in zip(form.inputs, texts, strict=True)])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.npy") for number in range(len(form.outputs))]
        files = [f"--input={it}" for it in options.input] + [f"--output={it}" for it in paths]
        _call("qkit-run", options.model, "--target=reference", *files)
        for number, expected in enumerate(map(np.load, paths)):
            actual, rest = rest[: expected.nbytes], rest[expected.nbytes :]
            if actual != expected.tobytes():
                sys.exit(
                    f"output {number} is {np.frombuffer(actual, expected.dtype)}, not {expected}"
                )
    if rest:
        sys.exit(f"the outputs have {len(rest)} bytes too many")


if __name__ == "__main__":
    main()
