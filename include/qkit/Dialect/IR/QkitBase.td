//===- QkitBase.td - The dialect and its types ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITBASE_TD
#define QKIT_DIALECT_IR_QKITBASE_TD

include "mlir/IR/OpBase.td"

def Qkit_Dialect : Dialect {
  let name = "qkit";
  let cppNamespace = "::qkit";
  let summary = "Neural networks whose every output bit is defined";
  let description = [{
    A model is one `func.func` of `qkit` ops on ranked tensors. An op's
    description is its specification: no target, thread count, batch size or
    schedule may change a bit of its result.

    **Types.** Elements are `f32` or upstream's `!quant.uniform`, whose code `q`
    stands for `(q - zero_point) * scale`. Activations are quantized per tensor;
    weights may be quantized per output channel. Tables may also be `f16` or
    fused rows of `ui8`, and their indices are `i32` or `i64`. Packed bits are `i1`.
    Booleans are `ui1`. `qkit.cast` and the ops that only move elements take
    every *plain* type: those, integers of 2 to 64 bits, `f64`, `bf16`,
    `f8E4M3FN`, `f8E4M3FNUZ`, `f8E5M2`, `f8E5M2FNUZ` and `f4E2M1FN`. An element of
    under 8 bits is stored in the low bits of a byte.
    Every tensor obeys:

    - (T1) A scale is a positive, normal `f32`, held exactly.
    - (T2) A zero point lies in the storage range, and is 0 for 32-bit storage.
    - (T3) A per-axis type has one scale for each index of its axis.
    - (T4) The rank is at most 8, and the dimensions other than 0 multiply to at
      most 2^40.

    **Sizes.** A dimension may be 0, and may be known only at run time. It is then
    `?` in the type, and `qkit.dim` gives it as an `index`. An op that takes sizes
    takes numbers and `index` values mixed. A result's type may state a dimension
    that its operands' types leave open, and the model then requires it to be so.
    What a model requires of its sizes is checked before it runs.

    **Arithmetic.** Integer sums are exact. Each float operation that a formula
    writes is one IEEE `f32` operation, rounded to nearest even, with subnormals
    kept. Nothing is reassociated, and nothing is fused but an explicit `fma`.
    A NaN leaves a model positive, quiet and with no payload: `0x7FC00000`.
    The formulas use these shorthands:

    ```
    steps(x) = f32(x - x.zero_point)
    ratio(s) = s / result.scale, or s for an f32 result
    store(v) = clamp(round_half_even(v) + result.zero_point, result.min, result.max),
               with NaN read as 0; or v for an f32 result
    ```

    **Names.** An op's location `"node"("type"("tensor"))` holds the names of
    the source node, its operator and its result. They survive every pass.
    Arguments and results carry `qkit.name`, and `qkit.dims` names their
    symbolic dimensions. An argument's `qkit.same_size` lists the axes on whose
    names the model relies: all such axes of one name must have one size. The
    module's `qkit.metadata` is a dictionary of strings, which an export gives back.

    **State.** An argument with `qkit.fed_by` is *tied* to the result of that
    number, which is its value in the next call. It starts as its `qkit.initial`,
    or else as zeros. The two have one type of storage, and compatible shapes.

    **Annotations.** Passes speak to each other through these attributes. One
    about a tensor is on the op that computes it, or on the argument. Channels
    are along the last axis.

    | Attribute | On | Meaning |
    |---|---|---|
    | `qkit.observed` | a tensor | the `#qkit.range` that calibration saw |
    | `qkit.channels` | a tensor | the same for each channel: `array<f32: min, max, ...>` |
    | `qkit.distribution` | a tensor | the `#qkit.distribution` of those values |
    | `qkit.range` | a tensor | the `#qkit.range` that its codes are to cover |
    | `qkit.unrounded` | an integer layer | the `#qkit.range` of its own sums, if it does not round them |
    | `qkit.bits` | a tensor | the width of those codes: 8, the default, or 16 |
    | `qkit.token_scales` | a tensor | matmuls are to read it with a scale for each token, after this `#qkit.levelling` |
    | `qkit.gains`, `qkit.offsets` | a tensor | the source model's value is `gain * value + offset`, by channel |
    | `qkit.weight_bits` | a layer, or a table's reduce | 8, the default, 16, or 32 to stay in float |
    | `qkit.reason` | an op | why it is not in int8 |
    | `qkit.parts` | attention | the locations of its first product and its softmax, by whose names it also goes. It is empty on the ops that attention was expanded into |
    | `qkit.schedule` | a layer | a `#qkit.schedule` to use |
    | `qkit.quality` | a result | the `#qkit.quality` that the quantizer measured |
    | `qkit.extent` | an argument | the `#qkit.extent` of its first axis, if that is not the batch |
    | `qkit.target`, `qkit.preferred`, `qkit.chunk`, `qkit.workspace` | a function | see `qkit-schedule` and `qkit-plan-memory` |
    | `qkit.weights`, `qkit.segments`, `qkit.shared`, `qkit.thread_memory` | a lowered module | see `convert-qkit-to-cpu` |
  }];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
  let extraClassDeclaration = [{
  private:
    void registerAttributes();
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Qkit_Quantized<list<int> widths, string summary>
    : Type<CPred<"::qkit::isQuantized($_self, {" # !interleave(widths, ", ") # "})">,
           summary>;

class Qkit_PerTensor<list<int> widths, string summary>
    : Type<And<[CPred<"::llvm::isa<::mlir::quant::UniformQuantizedType>($_self)">,
                Qkit_Quantized<widths, "">.predicate]>,
           summary>;

def Qkit_Code : Type<CPred<"::qkit::isActivationCode($_self)">,
                     "per-tensor quantized u8, i8 or i16">;
def Qkit_WeightCode : Type<CPred<"::qkit::isWeightCode($_self)">,
                           "quantized u8, i8 or symmetric i16 above -32768">;
def Qkit_UnsignedByte : Type<CPred<"::qkit::isUnsignedByteCode($_self)">,
                             "per-tensor quantized u8">;
def Qkit_Plain : Type<CPred<"!::qkit::getDtype($_self).empty()">, "plain number">;
def Qkit_Narrow : Qkit_PerTensor<[8, 16], "8/16-bit per-tensor quantized">;
def Qkit_PerTensorCode : Qkit_PerTensor<[8, 16, 32], "per-tensor quantized">;
def Qkit_AnyCode : Qkit_Quantized<[8, 16, 32], "quantized">;

def Qkit_FloatTensor : RankedTensorOf<[F32]>;
def Qkit_Activations : RankedTensorOf<[F32, Qkit_Code]>;
def Qkit_Images : TensorRankOf<[F32, Qkit_Code], [4]>;
def Qkit_AnyTensor : RankedTensorOf<[Qkit_Plain, Qkit_AnyCode, I1]>;
def Qkit_Data : RankedTensorOf<[Qkit_Plain, Qkit_Code]>;
def Qkit_Booleans : RankedTensorOf<[UI1]>;

class Qkit_Weights<int rank> : TensorRankOf<[F32, Qkit_WeightCode], [rank]>;
def Qkit_Bias : TensorRankOf<[F32, I32, I64], [1]>;

#endif // QKIT_DIALECT_IR_QKITBASE_TD
