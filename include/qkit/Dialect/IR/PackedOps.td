//===- PackedOps.td - Weights that stay packed ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_PACKEDOPS_TD
#define QKIT_DIALECT_IR_PACKEDOPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_PackedCodes : TensorRankOf<[UI8], [4]>;
def Qkit_BlockParameters : Variadic<TensorRankOf<[I8, F32], [3]>>;

class Qkit_PackedOp<string mnemonic, list<Trait> traits = [], list<string> overrides = []>
    : Qkit_GraphOp<mnemonic, !listconcat([Qkit_PackedOpInterface], traits), overrides> {
  dag packedArguments = (ins
    Qkit_PackedCodes:$codes,
    Qkit_BlockParameters:$parameters,
    DenseI64ArrayAttr:$shape,
    DefaultValuedAttr<I64Attr, "32">:$block);
}

def Qkit_UnpackOp : Qkit_PackedOp<"unpack"> {
  let summary = "Weights that are stored as kernels read them";
  let description = [{
    Gives the weights of a matmul, of `shape` `[K, O]`, or those of a convolution,
    `[O, KH, KW, C]`. A CPU runs the layer from the packed bytes themselves,
    so they stay small and can stay in a mapped file.

    Each channel's weights are in the order of summation, and each `C` or `K` of
    them is padded to whole *groups* of 32. A *panel* has 16 channels. `codes` is
    `[panels, groups, bits, 64]`, with 4 or 8 bits. For weight `k` of channel `o`:

    ```
    group = codes[o / 16][k / 32];  i = k % 32;  byte = 4 * (o % 16) + i % 4
    code  = (group[i / 8][byte] >> (i & 4)) & 15          // 4 bits
    code  = group[i / 4][byte], signed                    // 8 bits
    ```

    So a vector of a line's bytes has four weights of a channel in each lane.

    The `parameters` are scales, and then perhaps zero points. Both are
    `[panels, blocks, 16]`, with an entry for each `block` weights of a channel.
    Without zero points, `zero` is 8 for 4 bits and 0 for 8.

    | Result | Scales | A weight is |
    |---|---|---|
    | `f32` | `f32` | `(f32(code) - zero) * scale` |
    | codes of `i8`, from 4 bits | `i8`, called *factors* | `(code - 8) * factor` |
    | codes of `i8`, from 8 bits | none | `code` |

    With factors, a channel is still one sum of integers.

    - (C1) `shape` has 2 or 4 positive sizes, and `codes` has its panels and groups.
    - (C2) `block` is a power of 2 from 16 to 2^20, and 32 for factors.
    - (C3) The parameters have that shape, and are as the table says. Only `f32`
      scales may have zero points.
    - (C4) Codes of `i8` have zero point 0, and their whole range. A product
      with a factor wraps.

    ```mlir
    %bytes = qkit.constant dense<137> : tensor<1x2x4x64xui8>
    %scales = qkit.constant dense<0.5> : tensor<1x2x16xf32>
    %w = qkit.unpack %bytes, %scales {shape = array<i64: 64, 10>}
        : (tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<64x10xf32>
    ```
  }];
  let arguments = packedArguments;
  let results = (outs RankedTensorOf<[F32, Qkit_WeightCode]>:$result);
  let hasVerifier = 1;
}

def Qkit_UnpackColumnsOp : Qkit_PackedOp<"unpack_columns", [], ["mixesAxis"]> {
  let summary = "Looks up the columns of a packed matrix";
  let description = [{
    Takes indices `[...]` to `[..., K]`. Each picks a column of the `[K, O]`
    matrix that `qkit.unpack` would give, and codes become `f32` as they are. So a
    table of embeddings can be the very bytes of a language model's last layer.

    Indices are read as by `qkit.gather`, and make the run fail likewise.
    Constraints (C1) to (C3) of `qkit.unpack` hold, and `shape` has 2 sizes.

    ```mlir
    %ids = qkit.constant dense<[3, -1]> : tensor<2xi64>
    %bytes = qkit.constant dense<5> : tensor<1x2x8x64xui8>
    %rows = qkit.unpack_columns %ids, %bytes {shape = array<i64: 64, 10>}
        : (tensor<2xi64>, tensor<1x2x8x64xui8>) -> tensor<2x64xf32>
    ```
  }];
  let arguments = !con((ins RankedTensorOf<[I32, I64]>:$indices), packedArguments);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_BlockMatMulOp : Qkit_PackedOp<"block_matmul", [
    DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>], ["mixesAxis"]> {
  let summary = "Multiplies by a packed matrix, with scales for each block of both";
  let description = [{
    This is the arithmetic of most 4-bit files that others have quantized. It takes
    `[..., K / block, block + 4]`, as `qkit.round_rows` gives it, to `[..., O]`. With the
    `code`, `scale` and `zero` of `qkit.unpack`, from `result = 0`, for each
    block `x` in order:

    ```
    steps  = fma(-zero, f32(sum(x.code)), f32(sum(x.code * code)))
    result = fma(steps, x.step * scale, result)
    ```

    Constraints (C1) to (C3) of `qkit.unpack` hold, and `shape` has 2 sizes.

    - (C4) The codes have 4 bits and the scales are `f32`. `block` is from 32 to 256.
    - (C5) The input has such a shape, with an axis before the blocks.

    ```mlir
    %rows = qkit.constant dense<0> : tensor<3x2x36xui8>
    %bytes = qkit.constant dense<137> : tensor<1x2x4x64xui8>
    %scales = qkit.constant dense<0.5> : tensor<1x2x16xf32>
    %y = qkit.block_matmul %rows, %bytes, %scales {shape = array<i64: 64, 10>}
        : (tensor<3x2x36xui8>, tensor<1x2x4x64xui8>, tensor<1x2x16xf32>) -> tensor<3x10xf32>
    ```
  }];
  let arguments = !con((ins RankedTensorOf<[UI8]>:$input), packedArguments);
  let results = (outs Qkit_FloatTensor:$result);
}

#endif // QKIT_DIALECT_IR_PACKEDOPS_TD
