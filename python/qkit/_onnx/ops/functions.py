"""Functions of one float. On arrays they run at import."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qkit._importing import constants
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import SYMBOLIC_FLOAT, Operand, dtype_of
from qkit._onnx.registry import Attributes, converter


def _function(
    op_type: str,
    of_array: Callable[..., Any],
    formula: Callable[[Numbers], Numbers] | None = None,
) -> None:
    """Without a formula, it is the `qkit.math` of its name."""
    compute = formula or partial(Numbers.math, function=op_type.lower())

    @converter(op_type)
    def convert(build: Builder, attributes: Attributes, x: Operand) -> Operand:
        if dtype_of(x) == SYMBOLIC_FLOAT:
            return x  # Nothing is known of it, before or after.
        if not constants.known(x):
            return compute(floats(build, x)).tensor
        # In f64, where the error of the host's libm is far below the last bit of an f32.
        array = constants.as_floats(x)
        wide = constants.evaluate(of_array, array.astype(np.float64))
        return constants.evaluate(array.dtype.type, wide)


_function("Erf", np.vectorize(math.erf, otypes=[np.float64]))
_function("Exp", np.exp)
_function("Log", np.log)
_function("Reciprocal", np.reciprocal, lambda x: 1 / x)
_function("Sqrt", np.sqrt)
_function("Tanh", np.tanh)
_function("Ceil", np.ceil, lambda x: -(-x).math("floor"))
_function("Floor", np.floor)
_function("Round", np.rint)
