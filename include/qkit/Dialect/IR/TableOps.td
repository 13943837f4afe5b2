//===- TableOps.td - Embedding tables -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_TABLEOPS_TD
#define QKIT_DIALECT_IR_TABLEOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_RowBits : ConfinedAttr<I64Attr, [IntIsOneOf<[8, 4, 2]>]>;
def Qkit_RowWidth : OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>;
def Qkit_FloatRows : TensorRankOf<[F32, F16], [2]>;
def Qkit_FusedRows : TensorRankOf<[UI8], [2]>;
def Qkit_Table : TensorRankOf<[UI8, F32, F16], [2]>;
def Qkit_IndexList : TensorRankOf<[I32, I64], [1]>;

def Qkit_RowwiseQuantizeOp : Qkit_GraphOp<"rowwise_quantize", [], ["mixesAxis"]> {
  let summary = "Packs each row of a table with a scale and bias of its own";
  let description = [{
    Takes `[R, D]` floats to `[R, B]` bytes, which are those of PyTorch and
    FBGEMM. Such a *fused* row holds `ceil(D * bits / 8)` bytes of codes, the
    first in the lowest bits, and then a scale and a bias: little-endian,
    unaligned, and `f32` with 8 bits but `f16` with fewer. Spare bits are 0.
    With `min` and `max` of the row, where -0 is below +0:

    ```
    // 8 bits
    bias  = min
    scale = (max - min) / 255
    q     = round_half_even((x - min) * (255 / ((max - min) + 1e-8)))
    // 4 and 2 bits, with L = 2^bits - 1
    bias  = f16(min)
    scale = f16((max - bias) / L), or 1 if that is 0
    q     = round_half_even(clamp((x - bias) * (1 / scale), 0, L))
    ```

    The run fails if an element is not finite, or if a scale or bias is not.

    ```mlir
    %rows = qkit.rowwise_quantize %x {bits = 4} : (tensor<?x64xf32>) -> tensor<?x36xui8>
    ```
  }];
  let arguments = (ins Qkit_FloatRows:$input, Qkit_RowBits:$bits);
  let results = (outs Qkit_FusedRows:$result);
  let extraClassDeclaration = [{
    /// Needs a static width.
    RowFormat getFormat();
  }];
}

def Qkit_RowwiseDequantizeOp : Qkit_GraphOp<"rowwise_dequantize", [
    Qkit_TableOpInterface], ["mixesAxis"]> {
  let summary = "Unpacks fused rows";
  let description = [{
    ```
    result = fma(q, scale, bias)        // then rounded, for an f16 result
    ```

    `width` is the number of codes in a row. Without it, they fill their bytes.

    - (C1) A row has a static size, with room for a code, a scale and a bias.
    - (C2) `width` codes need exactly those bytes.

    ```mlir
    %x = qkit.rowwise_dequantize %rows {bits = 4} : (tensor<?x36xui8>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Qkit_FusedRows:$table, Qkit_RowBits:$bits,
                       Qkit_RowWidth:$width);
  let results = (outs Qkit_FloatRows:$result);
}

class Qkit_BagOp<string mnemonic>
    : Qkit_GraphOp<mnemonic, [Qkit_BagOpInterface], ["mixesAxis"]> {
  dag bagAttributes = (ins
    OptionalAttr<Qkit_RowBits>:$bits,
    Qkit_RowWidth:$width,
    DefaultValuedAttr<Qkit_PoolingAttr, "::qkit::Pooling::Sum">:$pooling,
    UnitAttr:$wraps);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_SparseLengthsReduceOp : Qkit_BagOp<"sparse_lengths_reduce"> {
  let summary = "Sums bags of a table's rows";
  let description = [{
    `segments` cuts the list of `indices` into bags, in the way that `split`
    says. Each bag gives a row of the result. From `sum = 0`, for each of its
    indices in order, with its weight `w` or else 1:

    ```
    sum = fma(w * scale, q, sum + w * bias)     // a fused row
    sum = fma(w, x, sum)                        // a row of floats
    ```

    A mean is `sum * (1 / max(length, 1))`. These are the bits of FBGEMM. With
    `wraps`, a negative index counts from the last row, as in ONNX.

    The run fails if an index is not that of a row, if a length is negative or
    an offset goes backwards, or if the bags do not hold each index just once.

    - (C1) A table has `bits` if and only if it is fused, and then obeys the
      constraints of `qkit.rowwise_dequantize`. Only then may it have a `width`.
    - (C2) `weights` has the shape of `indices`.
    - (C3) A mean has no `weights`.
    - (C4) There is at least one of the `boundaries`.

    ```mlir
    %sums = qkit.sparse_lengths_reduce %table, %indices, %lengths {bits = 8}
        : (tensor<1000x72xui8>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = !con(
    (ins Qkit_Table:$table, Qkit_IndexList:$indices, Qkit_IndexList:$segments,
         Optional<TensorRankOf<[F32], [1]>>:$weights,
         DefaultValuedAttr<Qkit_SplitAttr, "::qkit::Split::Lengths">:$split),
    bagAttributes);
}

def Qkit_GatherReduceOp : Qkit_BagOp<"gather_reduce"> {
  let summary = "Sums bags of equal length";
  let description = [{
    Takes indices `[..., L]` to `[..., D]`: the last axis holds a bag. All else
    is as in `qkit.sparse_lengths_reduce`, constraints (C1) to (C3) included.
    With `L = 1` it is a plain lookup.

    - (C4) `indices` has an axis.

    ```mlir
    %means = qkit.gather_reduce %table, %indices {pooling = #qkit.pooling<mean>}
        : (tensor<1000x16xf16>, tensor<?x5xi32>) -> tensor<?x16xf32>
    ```
  }];
  let arguments = !con(
    (ins Qkit_Table:$table, RankedTensorOf<[I32, I64]>:$indices,
         Optional<Qkit_FloatTensor>:$weights),
    bagAttributes);
}

#endif // QKIT_DIALECT_IR_TABLEOPS_TD
