"""Exporting models, and running the files as their users do."""

import sys
from collections import Counter

import onnx
import onnxruntime
import pytest
from onnx import numpy_helper


def export(model, folder, **options):
    """Returns the file, which has passed the checker."""
    path = folder / "exported.onnx"
    model.export_onnx(path, **options)
    onnx.checker.check_model(path, full_check=True)
    return path


def count_ops(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def constants(proto):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}


def run_optimized(path, feeds):
    """Returns the outputs of ONNX Runtime's default mode, and the ops that it ran."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    outputs = onnxruntime.InferenceSession(path, options).run(None, feeds)
    return outputs, count_ops(options.optimized_model_filepath)


def run_openvino(path, feeds):
    """Returns the first output, and the precision in which each layer ran."""
    sys.modules["openvino_telemetry"] = None  # It would report the import.
    openvino = pytest.importorskip("openvino")
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    output = compiled(feeds)[0]
    kernels = [op.get_rt_info() for op in compiled.get_runtime_model().get_ordered_ops()]
    return output, [
        kernel["runtimePrecision"].astype(str)
        for kernel in kernels
        if kernel["layerType"].astype(str) in ("Convolution", "FullyConnected")
    ]
