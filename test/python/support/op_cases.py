"""Many cases of ops in one model, so that each target compiles once."""

import numpy as np

from support.checks import assert_same
from support.graphs import floats, integers, random_codes
from support.layer_texts import plain
from support.network_texts import Network, Value
from support.plans import assert_like_interpreter, run_file

BATCH = 3
# The last has the widest vectors, and so other tails.
TARGETS = ("linalg", "generic", "cpu", "cuda", "avx512-vnni")
CODE_TYPES = (np.uint8, np.int8, np.int16)
FLOAT_CORNERS = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, -1e-39, 3.4e38])


def canonical(array):
    """Gives each NaN the bits with which it leaves a model."""
    if array.dtype != np.float32:
        return array
    return np.where(np.isnan(array), np.float32(np.nan), array)


class Cases(Network):
    """A network whose inputs have values, and whose results may have expected ones."""

    def __init__(self, rng, write_mlir):
        super().__init__(rng)
        self._write = write_mlir
        self._given, self._results = {}, []

    def given(self, array, codes=None):
        """Returns an input that holds `array`, whose first axis is the batch."""
        element = "f32" if codes else plain(array.dtype)
        x = Value(f"%x{len(self.inputs)}", array.shape[1:], codes, 1, element)
        self.inputs.append(x)
        self._given[x.name[1:]] = np.ascontiguousarray(array)
        return x

    def random(self, dtype, *shape):
        """Returns an input and its values. Integers of 8 and 16 bits are codes."""
        if dtype == np.float32:
            array = floats(self.rng, BATCH, *shape)
        else:
            array = integers(self.rng, dtype, BATCH, *shape)
        codes = random_codes(self.rng, dtype) if dtype in CODE_TYPES else None
        return self.given(array, codes), array

    def expect(self, result, expected=None, tolerance=0):
        self._results.append((result, expected, tolerance))

    def check(self, targets=TARGETS):
        """Holds the interpreter to what is expected, and `targets` to its bytes. Returns those."""
        self.path = self._write(self.text(*(result for result, _, _ in self._results), chunk=2))
        self.fed = self.feeds(BATCH) | self._given
        outputs = run_file(self.path, self.fed, "reference")
        for actual, (result, expected, tolerance) in zip(outputs, self._results, strict=True):
            line = next(line for line in self.lines if line.startswith(f"{result.name} "))
            if tolerance:
                np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=line)
            elif expected is not None:
                assert_same(actual, canonical(expected), line)
        assert_like_interpreter(self.path, self.fed, *targets, threads=[2])
        return outputs
