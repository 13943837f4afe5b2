//===- QkitAttrs.td - Attributes ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITATTRS_TD
#define QKIT_DIALECT_IR_QKITATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "qkit/Dialect/IR/QkitBase.td"

class Qkit_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::qkit";
}

class Qkit_EnumAttr<EnumInfo info, string mnemonic>
    : EnumAttr<Qkit_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

def Qkit_Layout : Qkit_Enum<"Layout", "Order of an image's axes", [
  I32EnumCase<"NHWC", 0, "nhwc">,
  I32EnumCase<"NCHW", 1, "nchw">]>;
def Qkit_LayoutAttr : Qkit_EnumAttr<Qkit_Layout, "layout">;

def Qkit_AutoPad : Qkit_Enum<"AutoPad", "Padding that follows the image size", [
  I32EnumCase<"SameUpper", 0, "same_upper">,
  I32EnumCase<"SameLower", 1, "same_lower">]>;
def Qkit_AutoPadAttr : Qkit_EnumAttr<Qkit_AutoPad, "auto_pad"> {
  let description = [{
    Pads so that a dimension of size `n` gives `ceil(n / stride)` outputs. An
    odd unit of padding goes at the end (`same_upper`) or the start
    (`same_lower`).
  }];
}

def Qkit_Pooling : Qkit_Enum<"Pooling", "How a bag's rows are combined", [
  I32EnumCase<"Sum", 0, "sum">,
  I32EnumCase<"Mean", 1, "mean">]>;
def Qkit_PoolingAttr : Qkit_EnumAttr<Qkit_Pooling, "pooling">;

def Qkit_Split : Qkit_Enum<"Split", "How a list is cut into bags", [
  I32EnumCase<"Lengths", 0, "lengths">,
  I32EnumCase<"Offsets", 1, "offsets">,
  I32EnumCase<"Boundaries", 2, "boundaries">]>;
def Qkit_SplitAttr : Qkit_EnumAttr<Qkit_Split, "split"> {
  let description = [{
    Bags of 2, 0 and 3 indices have the `lengths` `[2, 0, 3]`, the `offsets`
    `[0, 2, 2]`, and the `boundaries` `[0, 2, 2, 5]`.
  }];
}

def Qkit_Scaling : Qkit_Enum<"Scaling", "Which binary weights share a magnitude", [
  I32EnumCase<"Xnor", 0, "xnor">,
  I32EnumCase<"DoReFa", 1, "dorefa">]>;
def Qkit_ScalingAttr : Qkit_EnumAttr<Qkit_Scaling, "scaling">;

def Qkit_Levels : Qkit_Enum<"Levels", "What the bits of an activation stand for", [
  I32EnumCase<"ZeroOne", 0, "zero_one">,
  I32EnumCase<"PlusMinusOne", 1, "plus_minus_one">]>;
def Qkit_LevelsAttr : Qkit_EnumAttr<Qkit_Levels, "levels">;

def Qkit_Border : Qkit_Enum<"Border", "What lies beyond an axis", [
  I32EnumCase<"Zero", 0, "zero">,
  I32EnumCase<"Edge", 1, "edge">,
  I32EnumCase<"Reflect", 2, "reflect">,
  I32EnumCase<"Wrap", 3, "wrap">]>;
def Qkit_BorderAttr : Qkit_EnumAttr<Qkit_Border, "border">;

def Qkit_Filter : Qkit_Enum<"Filter", "How a resize weighs its neighbours", [
  I32EnumCase<"Floor", 0, "floor">,
  I32EnumCase<"Ceil", 1, "ceil">,
  I32EnumCase<"RoundPreferFloor", 2, "round_prefer_floor">,
  I32EnumCase<"RoundPreferCeil", 3, "round_prefer_ceil">,
  I32EnumCase<"Linear", 4, "linear">,
  I32EnumCase<"Cubic", 5, "cubic">]>;
def Qkit_FilterAttr : Qkit_EnumAttr<Qkit_Filter, "filter">;

def Qkit_Coordinates : Qkit_Enum<"Coordinates", "Where a resize samples", [
  I32EnumCase<"HalfPixel", 0, "half_pixel">,
  I32EnumCase<"HalfPixelSymmetric", 1, "half_pixel_symmetric">,
  I32EnumCase<"PytorchHalfPixel", 2, "pytorch_half_pixel">,
  I32EnumCase<"TfHalfPixelForNn", 3, "tf_half_pixel_for_nn">,
  I32EnumCase<"AlignCorners", 4, "align_corners">,
  I32EnumCase<"Asymmetric", 5, "asymmetric">]>;
def Qkit_CoordinatesAttr : Qkit_EnumAttr<Qkit_Coordinates, "coordinates">;

def Qkit_Combiner : Qkit_Enum<"Combiner", "What a reduce computes", [
  I32EnumCase<"Sum", 0, "sum">,
  I32EnumCase<"Mean", 1, "mean">,
  I32EnumCase<"Product", 2, "product">,
  I32EnumCase<"Max", 3, "max">,
  I32EnumCase<"ArgMax", 4, "argmax">,
  I32EnumCase<"LastArgMax", 5, "last_argmax">,
  I32EnumCase<"MaxAbs", 6, "max_abs">]>;
def Qkit_CombinerAttr : Qkit_EnumAttr<Qkit_Combiner, "combiner">;

def Qkit_Function : Qkit_Enum<"MathFunction", "A function of one float", [
  I32EnumCase<"Abs", 0, "abs">,
  I32EnumCase<"Erf", 1, "erf">,
  I32EnumCase<"Exp", 2, "exp">,
  I32EnumCase<"Floor", 3, "floor">,
  I32EnumCase<"Log", 4, "log">,
  I32EnumCase<"Round", 5, "round">,
  I32EnumCase<"Sqrt", 6, "sqrt">,
  I32EnumCase<"Tanh", 7, "tanh">,
  I32EnumCase<"Sin", 8, "sin">,
  I32EnumCase<"Cos", 9, "cos">,
  I32EnumCase<"RoughGelu", 10, "rough_gelu">]>;
def Qkit_FunctionAttr : Qkit_EnumAttr<Qkit_Function, "function">;

def Qkit_Operation : Qkit_Enum<"IntegerOperation", "An operation on two integers", [
  I32EnumCase<"Add", 0, "add">,
  I32EnumCase<"Sub", 1, "sub">,
  I32EnumCase<"Mul", 2, "mul">,
  I32EnumCase<"Div", 3, "div">,
  I32EnumCase<"Min", 4, "min">,
  I32EnumCase<"Max", 5, "max">,
  I32EnumCase<"Greater", 6, "greater">,
  I32EnumCase<"Equal", 7, "equal">,
  I32EnumCase<"Rem", 8, "rem">,
  I32EnumCase<"Mod", 9, "mod">,
  I32EnumCase<"And", 10, "and">,
  I32EnumCase<"Or", 11, "or">,
  I32EnumCase<"Xor", 12, "xor">,
  I32EnumCase<"ShiftLeft", 13, "shift_left">,
  I32EnumCase<"ShiftRight", 14, "shift_right">]>;
def Qkit_OperationAttr : Qkit_EnumAttr<Qkit_Operation, "operation">;

def Qkit_Predicate : Qkit_Enum<"ComparePredicate", "How two numbers are compared", [
  I32EnumCase<"Eq", 0, "eq">,
  I32EnumCase<"Ne", 1, "ne">,
  I32EnumCase<"Lt", 2, "lt">,
  I32EnumCase<"Le", 3, "le">,
  I32EnumCase<"Gt", 4, "gt">,
  I32EnumCase<"Ge", 5, "ge">]>;
def Qkit_PredicateAttr : Qkit_EnumAttr<Qkit_Predicate, "predicate">;

def Qkit_Reduction : Qkit_Enum<"ScatterReduction", "How an update joins an element", [
  I32EnumCase<"None", 0, "none">,
  I32EnumCase<"Add", 1, "add">,
  I32EnumCase<"Mul", 2, "mul">,
  I32EnumCase<"Min", 3, "min">,
  I32EnumCase<"Max", 4, "max">]>;
def Qkit_ReductionAttr : Qkit_EnumAttr<Qkit_Reduction, "reduction">;

def Qkit_Cell : Qkit_Enum<"Cell", "What one step of a recurrence computes", [
  I32EnumCase<"Tanh", 0, "tanh">,
  I32EnumCase<"Relu", 1, "relu">,
  I32EnumCase<"Lstm", 2, "lstm">,
  I32EnumCase<"Gru", 3, "gru">,
  I32EnumCase<"GruResetFirst", 4, "gru_reset_first">]>;
def Qkit_CellAttr : Qkit_EnumAttr<Qkit_Cell, "cell">;

// In the order of `SizeOperation`.
def Qkit_SizeKind : I32EnumAttr<"SizeKind", "An operation on sizes", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Mul", 1, "mul">,
  I32EnumAttrCase<"Div", 2, "div">,
  I32EnumAttrCase<"Min", 3, "min">,
  I32EnumAttrCase<"Max", 4, "max">,
  I32EnumAttrCase<"Broadcast", 5, "broadcast">]> {
  let cppNamespace = "::qkit";
}

def Qkit_Extent : Qkit_Enum<"Extent", "What an input's first axis counts", [
  I32EnumCase<"Batch", 0, "batch">,
  I32EnumCase<"BatchAndOne", 1, "batch_and_one">,
  I32EnumCase<"Own", 2, "own">]>;
def Qkit_ExtentAttr : Qkit_EnumAttr<Qkit_Extent, "extent"> {
  let description = [{
    Most inputs hold the `batch`. The boundaries of bags are one more than that.
    A table, and a list of indices or of their weights, has a length of its `own`.
    So has every input of a model whose samples do not stay apart.
  }];
}

def Qkit_Space : Qkit_Enum<"Space", "Memory that a kernel writes", [
  I32EnumCase<"Workspace", 0, "workspace">,
  I32EnumCase<"Result", 1, "result">,
  I32EnumCase<"Ring", 2, "ring">,
  I32EnumCase<"Slot", 3, "slot">]>;

class Qkit_Attr<string name, string attrMnemonic> : AttrDef<Qkit_Dialect, name> {
  let mnemonic = attrMnemonic;
  let genVerifyDecl = 1;
}

def Qkit_RangeAttr : Qkit_Attr<"Range", "range"> {
  let summary = "A finite interval of real values";
  let description = [{
    As `qkit.observed`, the extremes that calibration saw in an op's result or
    an argument. As `qkit.range`, the interval that its codes are to cover.

    ```mlir
    #qkit.range<-1.5, 6.0>
    ```
  }];
  let parameters = (ins APFloatParameter<"">:$min, APFloatParameter<"">:$max);
  let builders = [AttrBuilder<(ins "Range":$range), [{
    return $_get($_ctxt, ::llvm::APFloat(range.min), ::llvm::APFloat(range.max));
  }]>];
  let extraClassDeclaration = [{
    Range getValue() const;
  }];
  let hasCustomAssemblyFormat = 1;
}

def Qkit_DistributionAttr : Qkit_Attr<"Distribution", "distribution"> {
  let summary = "How a tensor's values are spread";
  let description = [{
    `average` is the mean of the samples' minima and of their maxima. `values`
    and `counts` are a histogram, in ascending order. `runners_up` has, for each
    channel, the peak magnitude of the sample that came second.

    ```mlir
    #qkit.distribution<average = <0.0, 2.0>, mean = 0.75 : f32, deviation = 1.5 : f32,
                       values = [0.0, 3.0], counts = [3, 1]>
    ```
  }];
  let parameters = (ins "RangeAttr":$average, "::mlir::FloatAttr":$mean,
                        "::mlir::FloatAttr":$deviation,
                        "::mlir::DenseF32ArrayAttr":$values,
                        "::mlir::DenseI64ArrayAttr":$counts,
                        OptionalParameter<"::mlir::DenseF32ArrayAttr">:$runners_up);
  let builders = [AttrBuilder<(ins "const Distribution &":$distribution)>];
  let extraClassDeclaration = [{
    Distribution getValue() const;
  }];
  let assemblyFormat = "`<` struct(params) `>`";
}

def Qkit_QualityAttr : Qkit_Attr<"Quality", "quality"> {
  let summary = "How near a result is to that of the float model";
  let description = [{
    Each SQNR is in decibels, and is taken before a final softmax, ArgMax or
    threshold. `sqnr` is that of all `samples` together, `part_sqnr` that of the
    result's worst part, and `sample_sqnr` the one that nine samples in ten reach.
    They are `optimistic` if the weights were fitted to those very samples.

    ```mlir
    #qkit.quality<sqnr = 31.5 : f32, part_sqnr = 22.0 : f32, sample_sqnr = 28.25 : f32,
                  samples = 11, optimistic = false>
    ```
  }];
  let parameters = (ins "::mlir::FloatAttr":$sqnr, "::mlir::FloatAttr":$part_sqnr,
                        "::mlir::FloatAttr":$sample_sqnr, "int64_t":$samples,
                        "bool":$optimistic);
  let builders = [AttrBuilder<(ins "const Quality &":$quality)>];
  let extraClassDeclaration = [{
    Quality getValue() const;
  }];
  let assemblyFormat = "`<` struct(params) `>`";
}

def Qkit_LevellingAttr : Qkit_Attr<"Levelling", "levelling"> {
  let summary = "How a token's channels are levelled before it is rounded";
  let description = [{
    Each channel loses its entry of `centres`, and is multiplied by that of `gains`.
    Either may be absent. A `qkit.hadamard` follows, unless `block` is 1.

    ```mlir
    #qkit.levelling<centres = [0.5, -3.0], gains = [2.0, -0.25], block = 2>
    ```
  }];
  let parameters = (ins OptionalParameter<"::mlir::DenseF32ArrayAttr">:$centres,
                        OptionalParameter<"::mlir::DenseF32ArrayAttr">:$gains,
                        "int64_t":$block);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Qkit_AlgorithmParameter : AttrParameter<"::qkit::Algorithm", "algorithm"> {
  let parser = "parseAlgorithm($_parser)";
  let printer = "$_printer << stringifyAlgorithm($_self)";
}

def Qkit_ScheduleAttr : Qkit_Attr<"Schedule", "schedule"> {
  let summary = "How a convolution or matmul is computed";
  let description = [{
    The result is seen as lines of pixels of channels. A register tile is
    `pixels` pixels by `vectors` vectors of channels, and those channels are a
    block. A task, the unit that a thread takes, is `task_lines` lines by
    `task_tiles` tiles by `task_blocks` blocks.

    | Algorithm | Multiplies | Needs |
    |---|---|---|
    | `fma` | f32 by f32 | float operands |
    | `pairs` | four u8 by s8 | 8-bit input, pair-safe s8 weights, sums within 32 bits |
    | `short_sums` | the same, with up to three such steps added in 16 bits | 8-bit input, s8 weights, sums within 32 bits |
    | `quads` | four u8 by s8, with no bound on pairs | likewise |
    | `signed_quads` | the same, with 128 taken off the input | likewise |
    | `octets` | eight u8 by s8, for two pixels at once | likewise, and 4 lanes |
    | `tiles` | two strips of up to 16 `pixels` by up to 4 vectors, in matrix registers | 16 lanes, s8 weights, and either an 8-bit input with sums within 32 bits, or a 16-bit one with a depth of up to 65,793 |
    | `winograd2`, `winograd4` | s16 by s16, 16 or 36 times for 2x2 or 4x4 outputs | a plain 3x3 convolution, 8-bit input, s8 weights, sums within 32 bits, and those of the codes' products alone within 30 or 26 |
    | `widened` | two s16 by s16 | sums within 32 bits |
    | `long_sums` | the same, moved to 64 bits before they can wrap | quantized operands |
    | `split_sums` | the same, with a second sum for the weights' upper bytes, so that both last long | quantized operands |
    | `depthwise` | one channel in each lane | one channel in each group, sums within 32 bits |
    | `paired_taps` | the same, two taps at a time, in 2 vectors | as `depthwise`, with quantized operands and up to 81 taps |
    | `quad_taps` | the same, four taps at a time | as `paired_taps`, with an 8-bit input and s8 weights |
    | `long_depthwise` | one tap at a time, in split sums | one channel in each group, quantized operands |
    | `nibbles` | eight bits, by two table lookups | binary operands |
    | `byte_counts` | eight bits, by xor and a count | binary operands |
    | `word_counts` | 32 bits, by xor and a count | binary operands, in runs of whole words |
    | `mma` | u8 by s8, on tensor cores | a GPU, 8-bit input, s8 weights, sums within 32 bits |
    | `wgmma` | the same, by a warpgroup straight from shared memory | likewise, on `cuda-sm90` |
    | `nibble_mma` | as `mma`, with weights that stay in 4 bits | as `mma`, with groups of 32 weights that are a factor times codes from -8 to 7 |
    | `word_mma` | each byte of an s16 by s8, on tensor cores | a GPU, 16-bit input, s8 weights, a depth of up to 65,793 |
    | `bit_mma` | bits, by and and a count on tensor cores | a GPU, binary operands |
    | `spread_mma` | the same, with each bit spread into a byte in registers | likewise |
    | `thread_taps` | four taps at a time, or two if a side has 16 bits, for up to 8 `task_lines` by 8 `pixels` by 4 channels | a GPU, one channel in each of 4n groups, 8 bits on either side, up to 81 taps, sums within 32 bits |

    For Winograd's algorithms, a pixel stands for a patch of outputs, and for
    `tiles`, a tile is two strips, or one of 16-bit input. Both take all lines as one.

    On tensor cores a tile is a warp's: 16, 32 or 64 pixels by 4 or 8 vectors of
    8 channels. All pixels form one line, and a task is a thread block of at
    most 8 warps. For `wgmma` a tile is that of four warps: 64 or 128 pixels by
    4, 8, 16, 24 or 32 vectors, with at most 128 sums for each thread. A task
    then has at most 4 tiles.

    Such a task takes the depth in stages of `stage_bytes`, which is 64 or 128, or
    but for `wgmma` 32. They go through a ring of 2 to 32 `slots` in shared memory,
    which may take 96 KiB, or 224 for `wgmma`. `splits` cuts the depth of `mma`,
    `wgmma` or `nibble_mma` into parts, which a second phase adds.

    ```mlir
    #qkit.schedule<pairs, pixels = 4, vectors = 2,
                   task_lines = 1, task_tiles = 14, task_blocks = 4>
    ```
  }];
  let parameters = (ins Qkit_AlgorithmParameter:$algorithm,
                        "int64_t":$pixels, "int64_t":$vectors,
                        "int64_t":$task_lines, "int64_t":$task_tiles,
                        "int64_t":$task_blocks,
                        DefaultValuedParameter<"int64_t", "1">:$splits,
                        DefaultValuedParameter<"int64_t", "3">:$slots,
                        DefaultValuedParameter<"int64_t", "64">:$stage_bytes);
  let builders = [AttrBuilder<(ins "const Schedule &":$schedule), [{
    return $_get($_ctxt, schedule.algorithm, schedule.pixels, schedule.vectors,
                 schedule.taskLines, schedule.taskTiles, schedule.taskBlocks,
                 schedule.splits, schedule.slots, schedule.stageBytes);
  }]>];
  let extraClassDeclaration = [{
    Schedule getValue() const;
  }];
  let assemblyFormat = [{
    `<` $algorithm `,`
    struct($pixels, $vectors, $task_lines, $task_tiles, $task_blocks, $splits,
           $slots, $stage_bytes) `>`
  }];
}

def Qkit_BufferAttr : Qkit_Attr<"Buffer", "buffer"> {
  let summary = "Where a kernel's result lives";
  let description = [{
    Either the caller's buffer for result `position`, or the workspace at byte
    `position`. An NHWC tensor in the workspace may have a `halo` of
    `[top, left, bottom, right]` pixels that hold its zero point, so that a
    convolution reads its padding like any other pixel.

    A tensor whose size is known only at run time lies in `slot` number `position`.
    The slots follow the rest of the workspace, and each is as large as the largest
    tensor that it ever holds.

    With `channels = [first, total]`, the tensor is part of the last axis of a
    wider one, whose place and halo those are: that of the concat which reads it.
    If no concat reads it, the other channels are unused. They round a pixel up
    to whole words, which a GPU can copy, or to whole sectors of its memory.

    A `ring` holds only a few rows, which the next kernel takes while they are
    still in the cache. Such kernels run as one, and each thread has its own rings.

    ```mlir
    #qkit.buffer<workspace 4096, halo = [1, 1, 1, 1]>
    ```
  }];
  let parameters = (ins EnumParameter<Qkit_Space>:$space, "int64_t":$position,
                        OptionalArrayRefParameter<"int64_t">:$halo,
                        OptionalArrayRefParameter<"int64_t">:$channels);
  let assemblyFormat = [{
    `<` $space $position `` custom<BufferOptions>($halo, $channels) `>`
  }];
}

#endif // QKIT_DIALECT_IR_QKITATTRS_TD
