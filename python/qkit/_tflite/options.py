"""Decoding the options of the operators that qkit converts."""

from typing import Any

import flatbuffers
import tflite

from qkit._tflite.graph import Options

_ACTIVATION = "FusedActivationFunction"
_WINDOW = ("Padding", "StrideH", "StrideW", _ACTIVATION)
_CONVOLUTION = (*_WINDOW, "DilationHFactor", "DilationWFactor")
_POOL = (*_WINDOW, "FilterHeight", "FilterWidth")
_RESIZE = ("AlignCorners", "HalfPixelCenters")
_MASKS = ("BeginMask", "EndMask", "EllipsisMask", "NewAxisMask", "ShrinkAxisMask")

# The table that each operator has, and the fields that bear on the result.
_TABLES = {
    "ADD": ("AddOptions", (_ACTIVATION,)),
    "AVERAGE_POOL_2D": ("Pool2DOptions", _POOL),
    "BATCH_MATMUL": ("BatchMatMulOptions", ("AdjX", "AdjY")),
    "CONCATENATION": ("ConcatenationOptions", ("Axis", _ACTIVATION)),
    "CONV_2D": ("Conv2DOptions", _CONVOLUTION),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", _CONVOLUTION),
    "FULLY_CONNECTED": ("FullyConnectedOptions", ("KeepNumDims", "WeightsFormat", _ACTIVATION)),
    "LEAKY_RELU": ("LeakyReluOptions", ("Alpha",)),
    "MAX_POOL_2D": ("Pool2DOptions", _POOL),
    "MEAN": ("ReducerOptions", ("KeepDims",)),
    "MIRROR_PAD": ("MirrorPadOptions", ("Mode",)),
    "MUL": ("MulOptions", (_ACTIVATION,)),
    "RESHAPE": ("ReshapeOptions", ("NewShape",)),
    "RESIZE_BILINEAR": ("ResizeBilinearOptions", _RESIZE),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighborOptions", _RESIZE),
    "SOFTMAX": ("SoftmaxOptions", ("Beta",)),
    "SPLIT": ("SplitOptions", ("NumSplits",)),
    "SQUEEZE": ("SqueezeOptions", ("SqueezeDims",)),
    "STRIDED_SLICE": ("StridedSliceOptions", (*_MASKS, "Offset")),
    "SUB": ("SubOptions", (_ACTIVATION,)),
    "TRANSPOSE_CONV": ("TransposeConvOptions", _WINDOW),
}
_ENUMS = {
    _ACTIVATION: tflite.ActivationFunctionType,
    "Mode": tflite.MirrorPadMode,
    "Padding": tflite.Padding,
    "WeightsFormat": tflite.FullyConnectedOptionsWeightsFormat,
}


def read_options(op_type: str, operator: Any) -> Options:
    if op_type not in _TABLES:
        return {}
    table_name, fields = _TABLES[op_type]
    table = getattr(tflite, table_name).GetRootAs(_table_of_defaults())
    stored, stored_type = operator.BuiltinOptions(), operator.BuiltinOptionsType()
    if stored is not None and stored_type != tflite.BuiltinOptions.NONE:
        if stored_type != getattr(tflite.BuiltinOptions, table_name):
            raise ValueError(f"{op_type} has the options of another operator")
        table.Init(stored.Bytes, stored.Pos)
    return {field: _read_field(table, field) for field in fields}


def case_name(enum: type, value: int) -> str:
    """A file may be newer than the schema package, and have a case that it lacks."""
    names = (name for name, case in vars(enum).items() if name.isupper() and case == value)
    return next(names, f"{enum.__name__} {value}")


def _read_field(table: Any, field: str) -> Any:
    read = getattr(table, field)
    if length := getattr(table, f"{field}Length", None):
        return [read(index) for index in range(length())]
    return case_name(_ENUMS[field], read()) if field in _ENUMS else read()


def _table_of_defaults() -> bytes:
    builder = flatbuffers.Builder(0)
    builder.StartObject(0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())
