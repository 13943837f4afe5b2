"""Running models and comparing their results."""

import numpy as np
import onnx
import onnxruntime

import qkit
from support import gpus

# The options of `quantize` that leave plain rounding of each tensor's whole range.
PLAIN = {
    "clip": "minmax",
    "equalize": False,
    "promote": False,
    "bias_correction": False,
    "error_feedback": False,
}


def run(model, feeds, target="cpu", threads=None):
    return qkit.Session(model, target, threads).run(None, feeds)


def run_everywhere(model, feeds, threads=2):
    """Returns the outputs, having checked that every target gives the same bytes."""
    model = qkit.load(model)
    expected = run(model, feeds, "reference", 1)
    for target in ("generic", "cpu", *gpus.list_targets()):
        for actual, wanted in zip(run(model, feeds, target, threads), expected, strict=True):
            assert_same(actual, wanted, f"{target} with {threads} threads against reference")
    return expected


def run_onnxruntime(model, feeds):
    """Runs the graph as it is written. On AVX2, a product of uint8 and int8 codes may saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def saved_bytes(savable, folder):
    whole = {"samples": True} if isinstance(savable, qkit.Statistics) else {}
    savable.save(folder / "saved", **whole)
    return (folder / "saved").read_bytes()


def assert_same(actual, expected, context=""):
    """Checks the type, the shape and every bit."""
    np.testing.assert_array_equal(actual, expected, context, strict=True)
    assert actual.tobytes() == expected.tobytes(), f"a zero or a NaN has other bits: {context}"


def assert_close(actual, expected, share=1e-4):
    """Checks that floats agree with those of another runtime, which sums in another order."""
    tolerance = share * max(1, np.ptp(expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


def assert_like_onnxruntime(model, feeds):
    """Uses the interpreter alone, since this tests the importer and not the kernels."""
    outputs = run(model, feeds, "reference")
    for actual, expected in zip(outputs, run_onnxruntime(model, feeds), strict=True):
        assert_close(actual, expected)


def sqnr(actual, expected):
    """Returns the ratio of signal to error, in decibels."""
    error = np.linalg.norm(actual.astype(np.float64) - expected)
    return 20 * np.log10(np.linalg.norm(expected) / error) if error else np.inf


def output_sqnr(quantized, proto, samples):
    """Measures a model with the one input "x" against ONNX Runtime's run of its source."""
    return sqnr(run(quantized, {"x": samples})[0], run_onnxruntime(proto, {"x": samples})[0])
