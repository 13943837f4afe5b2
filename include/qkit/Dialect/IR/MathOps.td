//===- MathOps.td - Pointwise ops on plain numbers ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_MATHOPS_TD
#define QKIT_DIALECT_IR_MATHOPS_TD

include "qkit/Dialect/IR/PointwiseOps.td"

def Qkit_DivOp : Qkit_GraphOp<"div", [Qkit_Pointwise]> {
  let summary = "Divides two float tensors";
  let description = [{
    ```
    result = lhs / rhs
    ```

    The operands broadcast like those of `qkit.add`.

    ```mlir
    %y = qkit.div %x, %gains : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$lhs, Qkit_FloatTensor:$rhs);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_MathOp : Qkit_UnaryOp<"math", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Applies a function of one float";
  let description = [{
    `abs`, `floor`, `round` (to nearest even) and `sqrt` are those of IEEE 754. The
    others are within 4e-7 of the true value, times that value if it is above 1.
    `poly` takes coefficients from the highest power down, by Horner's rule with
    `fma`, and `E` is the `exp` of `qkit.softmax`.

    ```
    exp(x)  = x > 88 ? E(min(x, 176) * 0.5) * E(min(x, 176) * 0.5) : E(x)

    // For x = m * 2^n, with m in [0.707106769, 1.41421354). Otherwise as in IEEE 754.
    s       = (m - 1) / (m + 1)
    log(x)  = fma(n, 0.693147182, s * poly(s * s; 2/9, 2/7, 2/5, 2/3, 2))

    e       = E(|x| * -2)
    tanh(x) = |x| < 0.25 ? x * poly(x * x; 62/2835, -17/315, 2/15, -1/3, 1)
                         : (1 - e) / (1 + e), with the sign of x

    c       = clamp(x, -4, 4)
    p       = poly(c * c; 1.98678003e-6, 2.8456733e-4, 3.88338813e-3,
                          0.0531018786, 0.193546027, 1.12837911)
    q       = poly(c * c; 3.74202282e-5, 1.18558272e-3, 0.0152073372,
                          0.115350403, 0.504858255, 1)
    erf(x)  = clamp(c * p / q, -1, 1)
    ```

    ```mlir
    %y = qkit.math %x {function = #qkit.function<erf>} : tensor<4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input, Qkit_FunctionAttr:$function);
  let results = (outs Qkit_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
  let hasFolder = 0;
}

def Qkit_IntegerOp : Qkit_GraphOp<"integer", [
    Qkit_Pointwise, AllElementTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "Computes on plain integers, such as indices and masks";
  let description = [{
    Integers are signed, and results wrap. `div` rounds towards zero, and gives 0
    for a divisor of 0. `greater` and `equal` give 1 or 0. The operands broadcast
    like those of `qkit.add`.

    ```mlir
    %y = qkit.integer %a, %b {kind = #qkit.operation<max>}
        : (tensor<2x4xi64>, tensor<4xi64>) -> tensor<2x4xi64>
    ```
  }];
  let arguments = (ins RankedTensorOf<[I32, I64]>:$lhs, RankedTensorOf<[I32, I64]>:$rhs,
                       Qkit_OperationAttr:$kind);
  let results = (outs RankedTensorOf<[I32, I64]>:$result);
}

def Qkit_CastOp : Qkit_ConversionOp<"cast", [Qkit_Plain], [Qkit_Plain]> {
  let summary = "Converts between plain types";
  let description = [{
    - An integer keeps its low bits. A signless type counts as signed.
    - A float is rounded to nearest even. One that is too large becomes infinity,
      or NaN in a type without that, or the largest value in a type with neither,
      which makes 0 of NaN.
    - From a float to an integer, the value is first rounded towards zero and
      limited to `[-2^63, 2^63 - 2^39]`, with NaN read as 0.
    - `ui1` is a boolean: 1 for any value but zero.

    - (C1) One type is `f32`, or both are integers.

    ```mlir
    %y = qkit.cast %x : tensor<4xf32> to tensor<4xf16>
    ```
  }];
  let hasVerifier = 1;
}

def Qkit_Bytes : IntElementsAttrBase<
    CPred<"::llvm::cast<::mlir::DenseIntElementsAttr>($_self).getElementType().isUnsignedInteger(8)">,
    "dense ui8 elements">;

def Qkit_LutOp : Qkit_ConversionOp<"lut", [Qkit_UnsignedByte], [Qkit_UnsignedByte]> {
  let summary = "Looks up each code in a table";
  let description = [{
    ```
    result = table[input]
    ```

    `qkit-form-luts` makes this of any chain of pointwise ops on one tensor.

    - (C1) `table` has 256 codes, each in the result's storage range.

    ```mlir
    %y = qkit.lut %bytes {table = dense<7> : tensor<256xui8>}
        : tensor<4x!quant.uniform<u8:f32, 1.0>> to tensor<4x!quant.uniform<u8:f32, 0.5:3>>
    ```
  }];
  let arguments = (ins RankedTensorOf<[Qkit_UnsignedByte]>:$input,
                       Qkit_Bytes:$table);
  let hasFolder = 0;
  let hasVerifier = 1;
}

#endif // QKIT_DIALECT_IR_MATHOPS_TD
