//===- TransformerOps.td - Ops on sequences of tokens ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_TRANSFORMEROPS_TD
#define QKIT_DIALECT_IR_TRANSFORMEROPS_TD

include "qkit/Dialect/IR/QkitOpBase.td"

def Qkit_NormalizeOp : Qkit_GraphOp<"normalize", [Qkit_AxisOpInterface]> {
  let summary = "Scales each row along an axis to a mean square of 1";
  let description = [{
    With `centres` this is a layer normalization, and without it an RMS
    normalization. Their gains and offsets are a `qkit.mul` and a `qkit.add` of
    their own. With the `mean` of `qkit.reduce`:

    ```
    d      = x - mean(row)         // with `centres`; otherwise d = x
    result = d * (1 / sqrt(mean(d * d) + epsilon))
    ```

    - (C1) `axis` is an axis of the input.

    ```mlir
    %y = qkit.normalize %x {axis = 1, centres, epsilon = 1.0e-5 : f32}
        : (tensor<2x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input, I64Attr:$axis, F32Attr:$epsilon,
                       UnitAttr:$centres);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_HadamardOp : Qkit_GraphOp<"hadamard", [], ["mixesAxis"]> {
  let summary = "Spreads each channel evenly over a block of them";
  let description = [{
    Takes each `block` elements of the last axis through a Hadamard transform,
    which is a rotation times `sqrt(block)`. One large channel then no longer
    takes all the range of a token's codes.

    ```
    for d = 1, 2, 4, ..., block / 2:
      for each i with i & d == 0:
        x[i], x[i + d] = x[i] + x[i + d], x[i] - x[i + d]
    ```

    With a block of 4, `[8, 0, 0, 1]` gives `[9, 7, 7, 9]`.

    - (C1) `block` is a power of 2, from 2 to 64.
    - (C2) The last axis is static, and `block` divides it.

    ```mlir
    %y = qkit.hadamard %x {block = 4} : (tensor<2x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input, I64Attr:$block);
  let results = (outs Qkit_FloatTensor:$result);
}

def Qkit_RoundRowsOp : Qkit_GraphOp<"round_rows", [], ["mixesAxis"]> {
  let summary = "Rounds each row to bytes, with a step of its own";
  let description = [{
    Takes `[..., D]` floats to `[..., D + 4]` bytes: a signed code for each element
    `x`, and then the row's step as a little-endian `f32`.

    ```
    top  = max(max(|x|), 2^-60)                           // a NaN wins
    code = round_half_even(x * (127 / top))               // of the exact product
    step = top * f32(1 / 127)
    ```

    If `top` is not finite, the codes are 0 and the step is the NaN `0x7FC00000`.
    `[2, -0.5]` gives the codes `[127, -32]`.

    - (C1) `D` is static, and from 1 to 256.

    ```mlir
    %rows = qkit.round_rows %x : (tensor<2x4xf32>) -> tensor<2x8xui8>
    ```
  }];
  let arguments = (ins Qkit_FloatTensor:$input);
  let results = (outs RankedTensorOf<[UI8]>:$result);
  let extraClassDeclaration = [{
    static constexpr int64_t kWidestRow = 256, kStepBytes = 4;
  }];
}

def Qkit_Heads : TensorRankOf<[F32], [4]>;
def Qkit_StoredHeads : TensorRankOf<[F32, UI8], [4]>;

def Qkit_AttentionOp : Qkit_GraphOp<"attention", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<Qkit_ContractionOpInterface>],
    ["mixesAxis"]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Takes queries `[B, M, H, D]`, keys `[B, N, H', D]` and values `[B, N, H", E]` to
    `[B, M, H, E]`. Head `h` reads head `h / (H / H')` of the keys, and likewise of
    the values. A bias holds a mask, relative positions, or both. For a query
    `q`, with the sums of `qkit.batch_matmul` and `qkit.softmax`:

    ```
    s[j]   = sum(q * k[j]) * scale;  for each bias in order: s[j] = s[j] + bias[j]
    p      = softmax(s), with 0 for each NaN if `zeroes_nans`
    result = sum(p[j] * v[j])
    ```

    **With `rounds`**, all sums are of integers. Each head of each token gets the
    codes and the step of `qkit.round_rows`. Over the keys `j < clamp(lengths, 0, N)`:

    ```
    s[j] = f32(sum(q.code * k[j].code)) * k[j].step * (q.step * scale), plus the biases
    d[j] = s[j] - max(max(s), the lowest finite f32)
    ```

    A key with `d[j] < -20` takes no further part. Over the others:

    ```
    n    = round_half_even(d[j] * 1.44269502)             // of the exact product
    e[j] = 2^n * poly(fma(d[j], 1.44269502, -n); 0.0550089292, 0.242210969, 0.693282962, 1)
    most = max(v[j].step), or 2^-70 if there is no key
    w[j] = round_half_even(e[j] * (v[j].step * (32767 / most)))     // likewise
    mass = f32(sum(round_half_even(e[j] * 2^20))) * 2^-20
    result = f32(sum(w[j] * v[j].code)) * (most * f32(1 / 32767) / max(mass, 1))
    ```

    A NaN wins each `max`, and one among `d` makes the result NaN. `poly` is that of
    `qkit.math`, and `e` is within 0.011% of the true power. A query whose scores
    are all `-inf` gives 0.

    No sum has an order. So a result depends on the keys that its query sees, and not on their
    places, the batch, later tokens, or masked keys anywhere.

    Keys and values may come rounded, as `[N, B, H', D + 4]` and `[N, B, H", E + 4]`
    bytes. With the tokens first, such a *cache* grows at its end.

    `heads` is `[first, count]` for each of the three. Only those heads of the
    operands are read, so one tensor may hold them all.

    - (C1) `H`, `D` and `E` are static and not 0, and `H'` and `H"` divide `H`. `D`
      and `E` are at most 256.
    - (C2) Keys have the queries' `D`, and the values' `N`. The batches broadcast.
    - (C3) Each bias broadcasts to `[B, H, M, N]`, and `lengths` to `[B, H, M, 1]`.
    - (C4) `heads` lie within the operands.
    - (C5) `lengths`, `heads` and a cache need `rounds`.
    - (C6) Both keys and values come rounded, or neither.

    ```mlir
    %y = qkit.attention %tokens, %tokens, %tokens biases [%mask] {scale = 0.5 : f32}
        : (tensor<2x5x3x4xf32>, tensor<2x5x3x4xf32>, tensor<2x5x3x4xf32>,
           tensor<2x1x1x5xf32>) -> tensor<2x5x3x4xf32>
    ```
  }];
  let arguments = (ins
    Qkit_Heads:$query,
    Qkit_StoredHeads:$key,
    Qkit_StoredHeads:$value,
    Variadic<Qkit_FloatTensor>:$biases,
    Optional<RankedTensorOf<[I64]>>:$lengths,
    F32Attr:$scale,
    UnitAttr:$rounds,
    UnitAttr:$zeroes_nans,
    OptionalAttr<Qkit_Counts<6, 0>>:$heads);
  let results = (outs Qkit_Heads:$result);
  let extraClassDeclaration = [{
    static constexpr int64_t kWidestHead = 256;
    /// The numbers of the first three operands.
    enum Role : uint8_t { Queries, Keys, Values };

    int64_t getFirstHead(Role role);
    int64_t countHeads(Role role);

    bool readsCache() { return !isFloat(getKey()); }

    /// These give an operand as `[B, N, H, D]`, however it is stored.
    Shape getHeadsShape(Role role);
    Sizes toHeadsSizes(Role role, Sizes stored);
  }];
  let assemblyFormat = [{
    $query `,` $key `,` $value (`biases` `[` $biases^ `]`)? (`lengths` $lengths^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif // QKIT_DIALECT_IR_TRANSFORMEROPS_TD
