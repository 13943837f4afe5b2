"""The `onnx` package's own tests of every op that qkit lists. Run with -s to see the shares."""

import re
from functools import cache

import numpy as np
import pytest

import qkit
from support.checks import run
from support.node_cases import as_in_a_model, collect, listed_ops, on_constants

LEAST_SHARE = 0.9

REFUSAL = r"qkit does not support these parts of the model:\n|holds strings, which qkit does not"


def passes(case, target):
    """Returns False for a refusal. A wrong answer or any other error fails the test."""
    try:
        outputs = run(case.model, case.feeds, target)
    except qkit.Error as error:
        assert re.search(REFUSAL, str(error)), f"{case.name}: {error}"
        return False
    for actual, expected in zip(outputs, case.expected, strict=True):
        assert actual.dtype == expected.dtype, case.name
        if "int" in expected.dtype.name:
            assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist()), case.name
        else:
            # The package's own runner allows bfloat16 two of its steps.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            pair = (array.astype(np.float64) for array in (actual, expected))
            np.testing.assert_allclose(*pair, rtol, case.atol, err_msg=case.name, strict=True)
    return True


@cache
def count(op_type):
    """Returns the number of cases, and how many pass as in a model and on constants."""
    cases = collect(op_type)
    for case in cases:
        passes(case, "reference")  # With every input fed, few can pass, but none may go wrong.
    in_a_model = sum(passes(as_in_a_model(case), "cpu") for case in cases)
    return len(cases), in_a_model, sum(passes(on_constants(case), "reference") for case in cases)


@pytest.mark.parametrize("op_type", listed_ops())
def test_every_case_passes_or_is_refused(op_type):
    assert count(op_type)[0] > 0, "the op's cases were not found"


def test_the_share_that_passes():
    rows = {op_type: count(op_type) for op_type in listed_ops()}
    rows["All"] = total, in_a_model, folded = tuple(map(sum, zip(*rows.values(), strict=True)))
    print(f"\n{'op':20} cases  as in a model   on constants")
    for name, (cases, *passed) in rows.items():
        print(f"{name:20} {cases:5}", *(f"{number:8} {number / cases:5.0%}" for number in passed))
    assert min(in_a_model, folded) / total >= LEAST_SHARE
