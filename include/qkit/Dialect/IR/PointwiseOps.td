//===- PointwiseOps.td - Ops on single elements ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_POINTWISEOPS_TD
#define QKIT_DIALECT_IR_POINTWISEOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

class Qkit_UnaryOp<string mnemonic, list<Trait> traits = []>
    : Qkit_PointwiseOp<mnemonic, traits> {
  let hasFolder = 1;
}

class Qkit_ConversionOp<string mnemonic, list<Type> from, list<Type> to,
                        list<Trait> traits = []>
    : Qkit_UnaryOp<mnemonic, traits> {
  let arguments = (ins RankedTensorOf<from>:$input);
  let results = (outs RankedTensorOf<to>:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

class Qkit_ClampOp<string mnemonic, list<Trait> traits = []>
    : Qkit_UnaryOp<mnemonic, !listconcat(
        [Qkit_KeepsCodes, Qkit_Monotonic, AllTypesMatch<["input", "result"]>], traits)> {
  let results = (outs Qkit_Activations:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def Qkit_QuantizeOp : Qkit_ConversionOp<
    "quantize", [F32], [Qkit_Quantized<[8, 16], "8/16-bit quantized">], [Qkit_QuantCast]> {
  let summary = "Rounds floats to codes";
  let description = [{
    ```
    result = store(input / result.scale)
    ```

    The division is a true one. Infinities saturate, and NaN gives the zero
    point. With scale 1 and `u8` zero point 3, `[0.5, 1.5, -9, 300]` gives
    `[3, 5, 0, 255]`. A constant may be quantized per axis.

    ```mlir
    %q = qkit.quantize %x : tensor<4xf32> to tensor<4x!quant.uniform<u8:f32, 1.0:3>>
    ```
  }];
}

def Qkit_DequantizeOp
    : Qkit_ConversionOp<"dequantize", [Qkit_AnyCode], [F32], [Qkit_QuantCast]> {
  let summary = "Turns codes into the floats they stand for";
  let description = [{
    ```
    result = steps(input) * input.scale
    ```

    A constant may be quantized per axis; each element then takes the scale and
    zero point of its index along that axis.

    ```mlir
    %x = qkit.dequantize %q : tensor<4x!quant.uniform<u8:f32, 0.5:3>> to tensor<4xf32>
    ```
  }];
  let hasFolder = 0;
}

def Qkit_RequantizeOp
    : Qkit_ConversionOp<"requantize", [Qkit_PerTensorCode], [Qkit_Narrow], [Qkit_QuantCast]> {
  let summary = "Rescales codes";
  let description = [{
    ```
    result = store(steps(input) * ratio(input.scale))
    ```

    With a ratio of 0.5 and `u8` zero point 10, `[1, 3, 5, 1000]` gives
    `[10, 12, 12, 255]`.

    ```mlir
    %q = qkit.requantize %sums : tensor<4x!quant.uniform<i32:f32, 0.5>>
                              to tensor<4x!quant.uniform<u8:f32, 1.0:10>>
    ```
  }];
}

def Qkit_RecastOp
    : Qkit_ConversionOp<"recast", [Qkit_PerTensorCode, I32], [Qkit_PerTensorCode]> {
  let summary = "Gives codes another scale and zero point";
  let description = [{
    The stored integers stay as they are. ONNX needs this, since its integer
    tensors get their meaning from each consumer.

    - (C1) Both types have the same storage type and range. A plain `i32` has
      its whole range.

    ```mlir
    %q = qkit.recast %bytes : tensor<4x!quant.uniform<u8:f32, 1.0>>
                           to tensor<4x!quant.uniform<u8:f32, 0.5:128>>
    ```
  }];
  let hasVerifier = 1;
}

def Qkit_ReluOp : Qkit_ClampOp<"relu", [Qkit_Homogeneous]> {
  let summary = "Replaces negative values by zero";
  let description = [{
    ```
    result = input < 0 ? 0 : input      // floats: -0 and NaN pass
    result = max(input, zero_point)     // codes
    ```

    ```mlir
    %y = qkit.relu %x : tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$input);
}

def Qkit_ClipOp : Qkit_ClampOp<"clip"> {
  let summary = "Limits values to an interval";
  let description = [{
    ```
    low    = input < min ? min : input
    result = low > max ? max : low
    ```

    For codes, both bounds are first quantized to the input's type.

    - (C1) `min <= max`. Either may be infinite.

    ```mlir
    %y = qkit.clip %x {min = 0.0 : f32, max = 6.0 : f32} : tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$input, F32Attr:$min, F32Attr:$max);
  let hasVerifier = 1;
}

def Qkit_MinimumOp : Qkit_PointwiseOp<"minimum", [Qkit_KeepsCodes, Qkit_Monotonic]> {
  let summary = "Limits each value by another";
  let description = [{
    ```
    result = input > limit || isnan(limit) ? limit : input
    ```

    The operands broadcast like those of `qkit.add`. After equalization, this
    gives a ReLU6 one limit for each channel.

    ```mlir
    %y = qkit.minimum %x, %limits : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$input, Qkit_Activations:$limit);
  let results = (outs Qkit_Activations:$result);
  let hasFolder = 1;
}

def Qkit_SigmoidOp : Qkit_UnaryOp<"sigmoid", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The logistic function";
  let description = [{
    With the `exp` of `qkit.softmax`:

    ```
    e = exp(-|input|)
    result = (input < 0 ? e : 1) / (1 + e)
    ```

    ```mlir
    %y = qkit.sigmoid %x : tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input);
  let results = (outs Qkit_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
  let hasFolder = 0;
}

def Qkit_ReluGradOp : Qkit_PointwiseOp<"relu_grad"> {
  let summary = "Gradient of relu";
  let description = [{
    ```
    result = output > 0 ? gradient : 0
    ```

    `output` is the forward result, so the forward op may run in place. The
    operands broadcast like those of `qkit.add`.

    ```mlir
    %dx = qkit.relu_grad %y, %dy : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$output, Qkit_FloatTensor:$gradient);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_AddOp : Qkit_PointwiseOp<"add", [
    Qkit_Homogeneous, Qkit_Monotonic, Qkit_QuantizableOpInterface]> {
  let summary = "Adds two tensors";
  let description = [{
    ```
    result = lhs + rhs                                                            // floats
    result = store(steps(lhs) * ratio(lhs.scale) + steps(rhs) * ratio(rhs.scale)) // codes
    ```

    - (C1) The shapes broadcast as in NumPy.
    - (C2) The operands are both floats, with a float result, or both codes.

    ```mlir
    %y = qkit.add %x, %offsets : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_Activations:$lhs, Qkit_Activations:$rhs);
  let results = (outs Qkit_Activations:$result);
  let hasVerifier = 1;
}

def Qkit_MulOp : Qkit_PointwiseOp<"mul", [Qkit_Monotonic]> {
  let summary = "Multiplies two float tensors";
  let description = [{
    ```
    result = lhs * rhs
    ```

    The operands broadcast like those of `qkit.add`.

    ```mlir
    %y = qkit.mul %x, %gains : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$lhs, Qkit_FloatTensor:$rhs);
  let results = (outs Qkit_FloatTensor:$result);
}

#endif // QKIT_DIALECT_IR_POINTWISEOPS_TD
