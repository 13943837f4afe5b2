"""The ops on codes that ONNX Runtime's quantizer writes, in its domain com.microsoft.

But for QGemm, each is by definition a float op between a DequantizeLinear and a QuantizeLinear.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from onnx import helper
from onnx.defs import OpSchema

from qkit._importing import constants
from qkit._importing.builder import Builder
from qkit._importing.idioms import as_images
from qkit._importing.operands import (
    Operand,
    Tensor,
    UnsupportedError,
    as_array,
    dtype_of,
    normalize_axis,
)
from qkit._onnx.meanings import as_activations, as_biases, as_weights, per_tensor
from qkit._onnx.ops import activations, layers, pools, quantized
from qkit._onnx.registry import Attributes, Condition, anything, converter, of_length, one_of
from qkit._onnx.windows import AUTO_PAD

_DOMAIN = "com.microsoft"
_Function = TypeVar("_Function", bound=Callable[..., Operand])
_Option, _Type = OpSchema.FormalParameterOption, OpSchema.AttrType
_OPTIONS = {"?": _Option.Optional, "*": _Option.Variadic}

_UNARY = "x x_scale x_zero_point? y_scale y_zero_point?"
_BINARY = "a a_scale a_zero_point? b b_scale b_zero_point? c_scale c_zero_point?"
_FLAG = one_of(0, 1)


def _default(name: str, value: Any) -> OpSchema.Attribute:
    return OpSchema.Attribute(name, helper.make_attribute(name, value))


def _microsoft(
    op_type: str, inputs: str, *attributes: tuple[OpSchema.Attribute, Condition]
) -> Callable[[_Function], _Function]:
    """Registers a converter. In `inputs`, ? marks an optional name and * a variadic one."""
    parameters = [
        OpSchema.FormalParameter(
            name.rstrip("?*"), "T", param_option=_OPTIONS.get(name[-1], _Option.Single)
        )
        for name in inputs.split()
    ]
    schema = OpSchema(
        op_type,
        _DOMAIN,
        1,
        inputs=parameters,
        outputs=[OpSchema.FormalParameter("y", "T")],
        type_constraints=[("T", ["tensor(float)"], "The converter checks the types.")],
        attributes=[attribute for attribute, _ in attributes],
    )
    accepts = {attribute.name: condition for attribute, condition in attributes}
    return converter(f"{_DOMAIN}.{op_type}", accepts, schema=schema)


_AXIS = _default("axis", 1), anything
_CHANNELS_LAST = _default("channels_last", 0), _FLAG

_microsoft("QuantizeLinear", "x scale zero_point?", _AXIS)(quantized.quantize_linear)
_microsoft("DequantizeLinear", "x scale zero_point?", _AXIS)(quantized.dequantize_linear)


def _floats(build: Builder, x: Operand, scale: Operand, zero_point: Operand | None) -> Tensor:
    return build.op("dequantize", as_activations(build, x, scale, zero_point))


def _rounded(
    build: Builder, y: Operand, like: Operand, scale: Operand, zero_point: Operand | None
) -> Tensor:
    meaning = per_tensor(dtype_of(like), scale, zero_point)
    return build.op("quantize", build.floats(y), quantization=meaning)


def _unary(compute: Callable[[Builder, Attributes, Tensor], Operand]) -> Callable[..., Operand]:
    @wraps(compute)
    def convert(
        build: Builder,
        attributes: Attributes,
        x: Operand,
        x_scale: Operand,
        x_zero_point: Operand | None,
        y_scale: Operand,
        y_zero_point: Operand | None = None,
    ) -> Operand:
        y = compute(build, attributes, _floats(build, x, x_scale, x_zero_point))
        return _rounded(build, y, x, y_scale, y_zero_point)

    return convert


def _binary(op: str) -> Callable[..., Operand]:
    def convert(
        build: Builder,
        attributes: Attributes,
        a: Operand,
        a_scale: Operand,
        a_zero_point: Operand | None,
        b: Operand,
        b_scale: Operand,
        b_zero_point: Operand | None,
        c_scale: Operand,
        c_zero_point: Operand | None = None,
    ) -> Operand:
        lhs = _floats(build, a, a_scale, a_zero_point)
        rhs = _floats(build, b, b_scale, b_zero_point)
        return _rounded(build, build.op(op, lhs, rhs), a, c_scale, c_zero_point)

    return convert


_microsoft("QLinearAdd", _BINARY)(_binary("add"))
_microsoft("QLinearMul", _BINARY)(_binary("mul"))


@_microsoft("QLinearSigmoid", _UNARY)
@_unary
def qlinear_sigmoid(build: Builder, attributes: Attributes, x: Tensor) -> Operand:
    return build.op("sigmoid", x)


@_microsoft("QLinearLeakyRelu", _UNARY, (_default("alpha", 0.01), anything))
@_unary
def qlinear_leaky_relu(build: Builder, attributes: Attributes, x: Tensor) -> Operand:
    return activations.leaky_relu(build, attributes, x)


@_microsoft(
    "QLinearSoftmax",
    _UNARY,
    (_default("axis", -1), anything),
    (OpSchema.Attribute("opset", _Type.INT), anything),
)
@_unary
def qlinear_softmax(build: Builder, attributes: Attributes, x: Tensor) -> Operand:
    if attributes["opset"] < 13:
        return layers.softmax_over_trailing_axes(build, attributes, x)
    return layers.softmax(build, attributes, x)


@_microsoft("QLinearGlobalAveragePool", _UNARY, _CHANNELS_LAST)
@_unary
def qlinear_global_average_pool(build: Builder, attributes: Attributes, x: Tensor) -> Operand:
    """2-D."""
    layout = "nhwc" if attributes["channels_last"] else "nchw"
    return build.op("avg_pool", as_images(x), layout=layout)


@_microsoft(
    "QLinearAveragePool",
    _UNARY,
    _CHANNELS_LAST,
    (_default("auto_pad", "NOTSET"), AUTO_PAD),
    (_default("ceil_mode", 0), _FLAG),
    (_default("count_include_pad", 0), _FLAG),
    (OpSchema.Attribute("kernel_shape", _Type.INTS), of_length(2)),
    (_default("pads", [0, 0, 0, 0]), of_length(4)),
    (_default("strides", [1, 1]), of_length(2)),
)
@_unary
def qlinear_average_pool(build: Builder, attributes: Attributes, x: Tensor) -> Operand:
    """2-D. Not `ceil_mode` with `auto_pad` or `count_include_pad`."""
    if attributes["ceil_mode"] and attributes["count_include_pad"]:
        # ONNX Runtime then counts the taps that overhang the padding, unlike AveragePool.
        raise UnsupportedError("both ceil_mode and count_include_pad")
    if not attributes["channels_last"]:
        return pools.average_pool(build, attributes, as_images(x))
    images = build.op("transpose", as_images(x), permutation=[0, 3, 1, 2])
    means = build.floats(pools.average_pool(build, attributes, images))
    return build.op("transpose", means, permutation=[0, 2, 3, 1])


@_microsoft(
    "QLinearConcat",
    "y_scale y_zero_point inputs*",
    (OpSchema.Attribute("axis", _Type.INT), anything),
)
def qlinear_concat(
    build: Builder, attributes: Attributes, y_scale: Operand, y_zero_point: Operand, *rest: Operand
) -> Operand:
    if len(rest) % 3:
        raise ValueError("each of its tensors needs a scale and a zero point")
    parts = [_floats(build, *rest[first : first + 3]) for first in range(0, len(rest), 3)]
    y = build.op("concat", *parts, axis=normalize_axis(attributes["axis"], parts[0].ndim))
    return _rounded(build, y, y_zero_point, y_scale, y_zero_point)


@_microsoft(
    "QGemm",
    "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?",
    (_default("alpha", 1.0), lambda alpha: alpha > 0),
    (_default("transA", 0), anything),
    (_default("transB", 0), anything),
)
def qgemm(
    build: Builder,
    attributes: Attributes,
    a: Operand,
    a_scale: Operand,
    a_zero_point: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero_point: Operand,
    c: Operand | None = None,
    y_scale: Operand | None = None,
    y_zero_point: Operand | None = None,
) -> Operand:
    """Constant weights, a positive `alpha`, and the same bias for every row."""
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"it takes matrices, but got {list(a.shape)} and {list(b.shape)}")
    # `alpha` scales the bias too.
    scale = constants.evaluate(
        np.multiply, as_array(a_scale, "scales"), np.array(attributes["alpha"], np.float32)
    )
    rows = as_activations(build, a, scale, a_zero_point)
    if attributes["transA"]:
        rows = build.op("transpose", rows, permutation=[1, 0])
    matrix = as_array(b, "weights")
    matrix = matrix.T if attributes["transB"] else matrix
    weights = as_weights(build, matrix, b_scale, b_zero_point, axis=1)

    columns = matrix.shape[1]
    if c is not None:
        if c.shape[:-1] not in ((), (1,)):
            raise UnsupportedError("a bias for each row")
        c = np.broadcast_to(as_array(c, "biases").ravel(), columns)
    sums = build.op("matmul", rows, weights, as_biases(build, c, columns), element="float32")
    if y_scale is None:
        return sums
    if y_zero_point is None:
        raise ValueError("it has a y_scale, but no y_zero_point")
    return _rounded(build, sums, y_zero_point, y_scale, y_zero_point)
