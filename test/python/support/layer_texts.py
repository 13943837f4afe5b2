"""Models of one layer in MLIR's text, for what ONNX cannot say. Their input is "x"."""

import numpy as np


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1))


def quantized(meaning, axis=None, limits=""):
    storage = {"int8": "i8", "uint8": "u8", "int16": "i16"}[meaning.dtype.name] + limits
    if meaning.scale.ndim:
        scales = ", ".join(f"{scale:.17e}" for scale in meaning.scale.tolist())
        return f"!quant.uniform<{storage}:f32:{axis}, {{{scales}}}>"
    return f"!quant.uniform<{storage}:f32, {meaning.scale.item():.17e}:{meaning.zero_point}>"


def plain(dtype):
    """Returns MLIR's name of a type of NumPy or ml_dtypes."""
    name = np.dtype(dtype).name
    if name.startswith(("float8", "float4")):
        return f"f{name[5]}{name[7:].upper()}"
    return "ui1" if name == "bool" else name.replace("float", "f").replace("int", "i")


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def dense(array):
    stored = tensor(array.shape, f"{'f' if array.dtype.kind == 'f' else 'i'}{8 * array.itemsize}")
    return f'dense<"0x{array.tobytes().hex()}"> : {stored}'


def layer_text(op, x, x_codes, weights, w_codes, bias, y_shape, y_codes, attributes=""):
    """Returns a model of one layer, which writes floats if `y_codes` is None."""
    limits = "<-32767:32767>" if weights.dtype == np.int16 else ""
    x_type = tensor(["?", *x.shape[1:]], quantized(x_codes))
    w_type = tensor(weights.shape, quantized(w_codes, 0 if op == "conv" else 1, limits))
    b_type = tensor(bias.shape, f"i{8 * bias.itemsize}")
    y_type = tensor(["?", *y_shape[1:]], quantized(y_codes) if y_codes else "f32")
    return f"""
        func.func @main(%x: {x_type} {{qkit.name = "x"}}) -> {y_type} {{
          %w = qkit.constant {dense(weights)} as {w_type}
          %b = qkit.constant {dense(bias)}
          %y = qkit.{op} %x, %w, %b {attributes} : ({x_type}, {w_type}, {b_type}) -> {y_type}
          return %y : {y_type}
        }}"""


def binary_layer_text(x_shape, weights, levels, y_shape, attributes):
    """Returns a model that convolves the bits `x > 0` with the booleans `weights`."""
    x_type, bits_type = (tensor(["?", *x_shape[1:]], element) for element in ("f32", "i1"))
    w_type, y_type = tensor(weights.shape, "i1"), tensor(["?", *y_shape[1:]], "i32")
    return f"""
        func.func @main(%x: {x_type} {{qkit.name = "x"}}) -> {y_type} {{
          %zero = qkit.constant dense<0.0> : tensor<f32>
          %bits = qkit.pack_bits %x, %zero : ({x_type}, tensor<f32>) -> {bits_type}
          %w = qkit.constant dense<{str(weights.tolist()).lower()}> : {w_type}
          %y = qkit.binary_conv %bits, %w {{levels = #qkit.levels<{levels}>, {attributes}}}
              : ({bits_type}, {w_type}) -> {y_type}
          return %y : {y_type}
        }}"""


def window_text(window):
    return ", ".join(
        f"{name} = array<i64: {', '.join(map(str, window[name]))}>"
        for name in ("strides", "pads", "dilations")
    )
