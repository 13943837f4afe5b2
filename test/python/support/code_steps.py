"""Comparing codes with those of a runtime that rounds in another way."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import qkit
from support.checks import run_onnxruntime


def run_exact_mode(model, feeds):
    """The mode is a rewrite of the graph, so it needs the optimizer that `checks` turns off."""
    dtypes = {x.dtype.name for x in feeds.values()}
    has_signed_product = "int8" in dtypes and any(
        node.op_type in ("QGemm", "QLinearConv", "QLinearMatMul") for node in model.graph.node
    )
    if has_signed_product or "int16" in dtypes:
        # Both are exact as they are. The optimizer fails on one, and takes the other to 8 bits.
        return run_onnxruntime(model, feeds)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def ops_of(model):
    return [step.op for step in qkit.load(model)._handle.steps()]


def float_steps(model):
    return [step.op for step in qkit.load(model)._handle.steps() if step.dtype == "float32"]


def assert_within_a_step(actual, expected, context=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    assert np.abs(actual.astype(np.int64) - expected).max() <= 1, context


def writes_codes(node):
    return node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm"))


def compare_layers(model, feeds, run):
    """Returns qkit's and ONNX Runtime's codes by tensor. Each layer reads qkit's."""
    names = [node.output[0] for node in model.graph.node if writes_codes(node)]
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    graph = opened.graph
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    ours = dict(zip(names, run(opened, feeds), strict=True))

    given = {f"given {name}": codes for name, codes in ours.items()}
    for name, codes in given.items():
        element = helper.np_dtype_to_tensor_dtype(codes.dtype)
        graph.input.append(helper.make_tensor_value_info(name, element, codes.shape))
    for node in graph.node:
        node.input[:] = [f"given {name}" if name in ours else name for name in node.input]
    theirs = run_exact_mode(opened, feeds | given)
    return {name: (ours[name], codes) for name, codes in zip(names, theirs, strict=True)}
