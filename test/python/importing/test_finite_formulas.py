"""An op that imports as a formula is finite at every step, or calibration would refuse it."""

import numpy as np
import pytest

import qkit
from support.checks import assert_like_onnxruntime
from support.graphs import single_op

# Both sides of a choice are computed, even for values that only one side is meant for.
X = np.float32([[-1000, -90, 0, 90, 1000], [0, 0, 0, 0, 0]])
ALONE = [
    *("Celu", "Elu", "Gelu", "HardSwish", "LogSoftmax", "LpNormalization", "Mish", "Selu"),
    *("ReduceL2", "ReduceLogSumExp", "Sign", "Softplus", "Softsign"),
]


@pytest.mark.parametrize(
    ("op_type", "x", "constants"),
    [
        *((op_type, X, []) for op_type in ALONE),
        ("LayerNormalization", X, [np.ones(5, np.float32)]),
        ("Pow", np.abs(X), [np.float32(1.5)]),
    ],
)
def test_wide_and_flat_inputs_calibrate(op_type, x, constants):
    model = single_op(op_type, x, *constants, opset=20)
    assert qkit.calibrate(model, x).samples > 0
    assert_like_onnxruntime(model, {"x": x})
