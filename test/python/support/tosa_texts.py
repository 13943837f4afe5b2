"""Functions of TOSA ops in MLIR's text, with values for their inputs."""

from typing import NamedTuple

import numpy as np

from support.layer_texts import dense, tensor


class Value(NamedTuple):
    name: str
    type: str


def _type(shape, dtype):
    dtype = np.dtype(dtype)
    return tensor([*shape], "i1" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}")


class Tosa:
    def __init__(self):
        self.feeds, self._inputs, self._lines = {}, [], []

    def input(self, array):
        name = f"input{len(self.feeds)}"
        self.feeds[name] = array
        self._inputs.append(Value(f"%{name}", _type(array.shape, array.dtype)))
        return self._inputs[-1]

    def shape(self, *sizes):
        values = f"values = dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        return self._add("tosa.const_shape", [], values, f"!tosa.shape<{len(sizes)}>")

    def op(self, op, operands, shape, dtype, attributes=""):
        """An operand that is an array becomes a constant."""
        values = [it if isinstance(it, Value) else self._constant(it) for it in operands]
        return self._add(f"tosa.{op}", values, attributes, _type(shape, dtype))

    def rescale(self, x, shape, dtypes, ratios, zeros=(0, 0), mode="DOUBLE_ROUND"):
        fractions, exponents = np.frexp(np.atleast_1d(ratios))
        operands = [x, np.int32(fractions * 2**31), np.int8(31 - exponents)]
        operands += [np.array([zero], dtype) for zero, dtype in zip(zeros, dtypes, strict=True)]
        flags = "input_unsigned = false, output_unsigned = false, scale32 = true, "
        flags += f"per_channel = {str(len(fractions) > 1).lower()}"
        flags += f", rounding_mode = #tosa.rounding_mode<{mode}>"
        return self.op("rescale", operands, shape, dtypes[1], flags)

    def text(self, *results):
        arguments = ", ".join(f"{name}: {kind}" for name, kind in self._inputs)
        names, types = map(", ".join, zip(*results, strict=True))
        head = f"func.func @main({arguments}) -> ({types}) {{"
        return "\n".join([head, *self._lines, f"return {names} : {types}", "}"])

    def _constant(self, array):
        return self._add(
            "tosa.const", [], f"values = {dense(array)}", _type(array.shape, array.dtype)
        )

    def _add(self, op, operands, attributes, result):
        name = f"%v{len(self._lines)}"
        names, types = (", ".join(it[part] for it in operands) for part in (0, 1))
        self._lines.append(f'{name} = "{op}"({names}) {{{attributes}}} : ({types}) -> {result}')
        return Value(name, result)
