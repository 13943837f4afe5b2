//===- Passes.td - Passes on the graph ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_PASSES_TD
#define QKIT_DIALECT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Qkit_Pass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::qkit::QkitDialect"];
}

//===----------------------------------------------------------------------===//
// Passes that define the model. They may change bits, and run once.
//===----------------------------------------------------------------------===//

def RemoveEstimatorsPass : Qkit_Pass<"qkit-remove-estimators"> {
  let summary = "Remove straight-through estimators";
  let description = [{
    Replaces `(b - x) + x` by `b`, where `b` comes from a sign or a comparison of
    `x`, or of what `x` was clipped from. In training this only steers gradients.
    Taken literally, its two roundings would give `b` more than two values.
  }];
}

def SimplifyMovesPass : Qkit_Pass<"qkit-simplify-moves"> {
  let summary = "Remove or shorten the ops that only move elements";
  let description = [{
    An importer converts one node at a time, which leaves moves that would keep
    kernels from fusing.

    - A `qkit.pad` of zeros becomes the padding of the convolution or the average
      pool that reads it.
    - A 1-D layer is a 2-D one between two reshapes. The second sinks through
      pointwise ops, and those that work along one axis, until it cancels the
      first of the next layer. A mean or a maximum along the signal becomes a
      pool, which changes the last bits of a mean.
    - Moves of a dequantized constant are done on its codes. The result is floats
      only if no single axis has the scales.
    - A chain of reshapes, transposes, slices and takes that changes only one
      axis, such as a channel shuffle, becomes one `qkit.take` or `qkit.slice`.
    - A `qkit.gather` that reads a tensor's leading elements in order, as models
      read their attention masks, becomes a slice.
    - A `qkit.broadcast` sinks below pointwise ops, and goes if another operand
      has its shape.
  }];
}

def RaiseIdiomsPass : Qkit_Pass<"qkit-raise-idioms"> {
  let summary = "Make one op of the several that exporters write for it";
  let description = [{
    - A sum or a mean of looked-up rows, which may each have a weight, becomes one
      `qkit.gather_reduce`. That sums in another order, and so changes the last
      bits.
    - An `scf.while` that pools one bag of rows in each turn, as PyTorch exports an
      `EmbeddingBag`, becomes a `qkit.sparse_lengths_reduce`. An empty bag then gives 0.
    - A `qkit.sparse_lengths_reduce` absorbs the lookup of its rows, and the index
      arithmetic that makes its boundaries of offsets. If its bags have one
      length, it becomes a `qkit.gather_reduce`.
    - The reductions and arithmetic of a layer or RMS normalization along one axis
      become a `qkit.normalize`.
    - A comparison of floats that selects floats becomes a `qkit.step`, together
      with any casts, negations and arithmetic by scalars that follow it.
    - Where a layer reads codes, float weights of one magnitude for each output become
      codes of 1 and -1.
    - A `qkit.sub` becomes a `qkit.add` if an operand is constant, or if a layer can
      absorb the negation. That is the form which later passes fold.
  }];
}

def RaiseAttentionPass : Qkit_Pass<"qkit-raise-attention"> {
  let summary = "Make a qkit.attention of two float products and the softmax between them";
  let description = [{
    The scores may have three axes or four. On their way they may be scaled by
    constants, have biases added, and have some replaced by a very low constant. The
    op absorbs those, a scale on the queries or keys, the repetition of grouped
    heads, and the test with which PyTorch zeroes wholly masked rows. A mask
    that was spread over the queries gets its own shape back. Anything else,
    such as a soft cap or probabilities that the model also returns, stays as it is.

    Gathering the scales changes the last bits.
  }];
}

def FoldBatchNormPass : Qkit_Pass<"qkit-fold-batch-norm"> {
  let summary = "Fold per-channel gains and offsets into weights and biases";
  let description = [{
    Expands `qkit.batch_norm`, and folds a `qkit.mul` or `qkit.add` by one
    constant for each channel into the float convolution or matmul before it.
    After a convolution, moves may lie in between, as in a transposed convolution.
    Changes the last bits of results.

    First, a `qkit.div` by constants becomes a `qkit.mul` by their reciprocals,
    if those are exact or the difference cannot show: no quotient is returned,
    compared or quantized before a layer has summed it, and nothing after it is
    cast or rounded to a whole number.
  }];
}

def AbsorbQDQPass : Qkit_Pass<"qkit-absorb-qdq"> {
  let summary = "Turn float ops between dequantize and quantize into integer ops";
  let description = [{
    Every rounding that the input places is kept, and none is added but that of
    a float bias, to `i32` if it fits and otherwise to `i64`. What cannot be absorbed stays in float.

    - Ops that only select or move elements cross a `qkit.dequantize` before
      them or a `qkit.quantize` after them.
    - A convolution or matmul of dequantized operands computes on their codes.
    - A `qkit.quantize` merges into the op before it, if that reads codes. If
      that op adds codes to a convolution, they become its residual.

    Changes results by the rounding errors of the float ops that it replaces.
  }];
  let options = [
    Option<"keepBiases", "keep-biases", "bool", "false",
           "Add a bias in float, after the layer, if rounding would change it">
  ];
}

def BinarizePass : Qkit_Pass<"qkit-binarize"> {
  let summary = "Put binarize ops in front of float layers";
  let description = [{
    Sends the weights of each chosen convolution and matmul through a
    `qkit.binarize_weights`, and its input through a `qkit.binarize_activations`.
    That has thresholds of 0.5, and as its scale the largest value in the input's
    `qkit.observed`, or 1. This is where training starts from: the model is
    ruined until it has been trained with these ops in place.

    A first layer is one with no layer before it, and a last layer has none after
    it. Both are left alone, unless `edges` is set or `include` has patterns.
  }];
  let options = [
    Option<"scaling", "scaling", "::qkit::Scaling", "::qkit::Scaling::Xnor",
           "Which weights share a magnitude",
           [{::llvm::cl::values(clEnumValN(::qkit::Scaling::Xnor, "xnor", ""),
                                clEnumValN(::qkit::Scaling::DoReFa, "dorefa", ""))}]>,
    Option<"edges", "edges", "bool", "false", "Binarize the first and last layers too">,
    ListOption<"include", "include", "std::string", "As for qkit-quantize">,
    ListOption<"exclude", "exclude", "std::string", "As for qkit-quantize">
  ];
}

def PackBinaryPass : Qkit_Pass<"qkit-pack-binary"> {
  let summary = "Turn float layers of two-valued operands into layers of bits";
  let description = [{
    Packs a matmul, or an NHWC convolution of one group, where it proves that

    - each output channel's constant weights have one magnitude, and
    - the input can only be `-s` or `s`, or else only 0 or `s`, for one `s > 0`.

    The input must come from a `qkit.step` between two constants, with only
    moves, max pools, and pointwise ops by one constant since. A `qkit.sign` has a
    third value. It counts only if the layer could not tell 0 from one of the
    others, if a relu before it leaves no -1, if it follows a packed layer whose
    sums can never bring it a zero, or if `sign-of-zero` says what 0 becomes. That
    holds for the packed layer alone, which also takes NaN as negative.

    The layer becomes a `qkit.pack_bits`, an exact sum, and a gain and bias for
    each channel. That rounds less often, and so changes the last bits.
  }];
  let options = [
    Option<"signOfZero", "sign-of-zero", "int", "0",
           "What a qkit.sign before a binary layer is to make of 0: 1, -1, or 0 to keep it">,
    ListOption<"include", "include", "std::string", "As for qkit-quantize">,
    ListOption<"exclude", "exclude", "std::string", "As for qkit-quantize">
  ];
}

def QuantizeTablesPass : Qkit_Pass<"qkit-quantize-tables"> {
  let summary = "Pack constant tables into fused rows";
  let description = [{
    Replaces each constant table of floats that a reduce reads by a
    `qkit.rowwise_dequantize` of its packed rows, for `qkit-fuse-tables` to
    absorb. A table stays as it is if its rows are so narrow that a scale and a
    bias would make them larger, or if the reduce's `qkit.weight_bits` is 32.

    A row has one step, so a wide column can leave the others no codes. With
    `widen`, three columns in four must keep an SQNR of 20 dB if `bits` is 8, 12 dB
    if it is 4, and 0 dB if it is 2. A table gets the fewest bits that do so, or
    stays in float.
  }];
  let options = [
    Option<"bits", "bits", "int", "8", "The width of a code: 8, 4 or 2">,
    Option<"search", "search", "bool", "false",
           "Search for the range of each row that has the least squared error">,
    Option<"widen", "widen", "bool", "true",
           "Give more bits to a table whose columns they would ruin">,
    Option<"threads", "threads", "int64_t", "0", "For the search; 0 means one for each core">,
    ListOption<"include", "include", "std::string", "As for qkit-quantize">,
    ListOption<"exclude", "exclude", "std::string", "As for qkit-quantize">
  ];
}

def FuseTablesPass : Qkit_Pass<"qkit-fuse-tables"> {
  let summary = "Have a reduce read fused rows in place of their dequantized floats";
  let description = [{
    The reduce then adds each row's bias apart from its codes, which changes the
    last bits of the sums. Rows that were dequantized to `f16` lose that rounding.
  }];
}

def OutlineStagesPass : Pass<"qkit-outline-stages", "::mlir::ModuleOp"> {
  let summary = "Make a function of the graph ops between each two control ops";
  let description = [{
    Control ops are `scf.if`, `scf.while`, and those of qkit that run on the host,
    such as `qkit.find`. Afterwards the first function has only those, constants, and
    calls of *stages*. Each stage is a model without control ops, which every other
    pass takes as it is.

    A stage gets its own copy of the constants and sizes that it reads, and
    dequantizes codes for itself, so that its layers see them.
  }];
  let dependentDialects = ["::qkit::QkitDialect"];
}

def NameStepsPass : Qkit_Pass<"qkit-name-steps"> {
  let summary = "Give every input, output and computed tensor a unique name";
  let description = [{
    Statistics and `exclude` refer to these names. Names from the source model
    stay. Where several ops come from one node, the last keeps its tensor's name.
  }];
}

def EqualizePass : Qkit_Pass<"qkit-equalize"> {
  let summary = "Level the ranges of weights across layers";
  let description = [{
    Finds chains of float layers with only relu, ReLU6, pooling or flattening
    between them. For each channel between two layers, it scales the weights
    that write it and those that read it to the same largest magnitude. It
    repeats this along a chain, up to 50 times, until the sum over the channels
    of the two magnitudes' shares of their layers' ranges stops changing.

    The model's function stays the same, but for the last bits. A ReLU6 gets a
    limit for each channel. `qkit.gains` records what has been done to a tensor,
    whose `qkit.channels` follow, and whose `qkit.distribution` is dropped.
  }];
  let options = [
    Option<"threshold", "threshold", "double", "0.01", "The change at which to stop">
  ];
}

def SmoothPass : Qkit_Pass<"qkit-smooth"> {
  let summary = "Level the ranges of activations' channels";
  let description = [{
    Gives each channel its own scale at no cost at run time, by folding a factor
    into the weights on both sides. Unlike `qkit-equalize` it uses
    `qkit.channels`, and also crosses additions and concatenations. After float
    arithmetic, such as a normalization or a gated activation, a multiplication
    takes the factors, and is added if there is none.

    Each channel keeps room for inputs that calibration did not see. The
    `runners_up` of a `qkit.distribution` say how much: the factors are those that
    would have been best had each channel's largest sample come afterwards.
  }];
}

def ScaleTokensPass : Qkit_Pass<"qkit-scale-tokens"> {
  let summary = "Give each token of a matmul's input a scale of its own";
  let description = [{
    Consumes `qkit.token_scales`. Where a float matmul reads such a tensor `x`,

    ```
    r    = hadamard((x - centres) * gains)
    peak = max(max_abs(r), 2^-60)            // for each token
    y    = matmul(r * (127 / peak), w') * peak + bias'
    ```

    where `w'` and `bias'` undo all the rest. The model's function stays the same, but
    for the last bits. The matmul's input now has a known range, whatever the
    data, and is rounded like any other tensor.
  }];
  let options = [
    ListOption<"include", "include", "std::string", "As for qkit-quantize">,
    ListOption<"exclude", "exclude", "std::string", "As for qkit-quantize">
  ];
}

def ApproximateGeluPass : Qkit_Pass<"qkit-approximate-gelu"> {
  let summary = "Use rough_gelu where the result becomes 8-bit codes";
  let description = [{
    Replaces `x * (erf(x / sqrt(2)) + 1)`, with any constant factors, if only levelling
    lies between it and an 8-bit `qkit.quantize`. The new function takes half the
    instructions, and its error is far below that of the rounding. Where `x` is
    made of codes, a table does better.
  }];
}

def PromotePass : Qkit_Pass<"qkit-promote"> {
  let summary = "Choose the tensors and weights that get more than 8 bits";
  let description = [{
    Sets `qkit.bits` and `qkit.weight_bits`. Besides what the options ask for, it
    promotes a layer whose input channels, by `qkit.channels` and the weights
    that read them, would get fewer than 8 codes each: to 16 bits if that gives
    them 64, and otherwise to float.
  }];
  let options = [
    Option<"activationBits", "activation-bits", "int", "8", "The least width: 8 or 16">,
    Option<"weightBits", "weight-bits", "int", "8", "The least width: 8 or 16">,
    Option<"automatic", "automatic", "bool", "true", "Also promote what 8 bits would ruin">
  ];
}

def ClipRangesPass : Qkit_Pass<"qkit-clip-ranges"> {
  let summary = "Choose the range that each tensor's codes will cover";
  let description = [{
    Replaces a tensor's statistics by a `qkit.range` that holds 0.
    [Numerics](numerics.md) defines the methods. Without a `qkit.distribution`,
    they start from the observed range. A reshape or transpose takes the range
    of its input.
  }];
  let options = [
    Option<"method", "method", "::qkit::ClipMethod", "::qkit::ClipMethod::Auto",
           "How to choose", "::qkit::listClipMethods()">,
    Option<"symmetric", "symmetric", "bool", "false", "Choose for a zero point of 0">
  ];
}

def QuantizePass : Qkit_Pass<"qkit-quantize"> {
  let summary = "Decide where to round, and choose scales";
  let description = [{
    Consumes `qkit.range`, `qkit.bits` and `qkit.weight_bits`. It sends tensors
    and weights through a `qkit.quantize` and a `qkit.dequantize`, for
    `qkit-fold-constants` and `qkit-absorb-qdq` to make integer ops of.

    Activations become u8 or i16, with a scale and zero point for each tensor.
    Weights become symmetric, and pair-safe if both are of 8 bits. A tensor is
    rounded only if a convolution or matmul needs it or what follows from it, so
    a model's last layer writes floats, and an op that stays in float reads it as
    it was. A convolution that feeds an addition is
    not rounded on its own. The ops between a layer and a step or a sign stay in
    float, since a small error there flips a whole bit. So do those on a path from
    an input to an output that meets no layer, along which a state comes back.

    A `qkit.attention` rounds its own operands. It gets as `lengths` the end of the keys
    that its masks leave: a key is masked if its biases sum to 8,192 below the largest.
    A sum of tokens that are weighed by the same mask, as in mean pooling, gets zeros past those
    lengths.
  }];
  let options = [
    Option<"perChannel", "per-channel", "bool", "true",
           "Give each output channel's weights their own scale">,
    Option<"powerOfTwo", "power-of-two", "bool", "false",
           "Use Q formats: signed codes, no zero point, and scales of 2^n">,
    ListOption<"include", "include", "std::string",
               "Globs for the only nodes, tensors or op types to quantize">,
    ListOption<"exclude", "exclude", "std::string",
               "Globs for the nodes, tensors or op types to keep in float">
  ];
}

//===----------------------------------------------------------------------===//
// Passes that change no bit.
//===----------------------------------------------------------------------===//

def FoldConstantsPass : Qkit_Pass<"qkit-fold-constants"> {
  let summary = "Evaluate ops whose operands are all constant";
  let description = [{
    Uses the reference interpreter, so a folded op gives the bits that it would
    have computed. Moves, integer arithmetic, comparisons and selects of shapes
    fold to a `qkit.from_sizes`, or to a constant if no symbolic size is left.
    A `qkit.unpack` is left to `qkit-unpack-weights`.
  }];
  let options = [
    Option<"keepQuantized", "keep-quantized", "bool", "false",
           "Leave dequantized constants as codes, and only transpose or reshape them">
  ];
}

def FoldThresholdsPass : Qkit_Pass<"qkit-fold-thresholds"> {
  let summary = "Compare the sums of a binary layer with integers";
  let description = [{
    Between a binary layer and a `qkit.pack_bits` there are usually a gain, a bias,
    a batch norm and a step. If each is a pointwise op by constants that vary only
    with the channel, and has no other user, the bit is a monotonic function of
    the sum. Bisection with the interpreter finds the integer at which it changes,
    so the bits stay exactly as they were.

    Where a negative gain flips the test, the filter's weights are inverted. A gain
    of 0 gives a threshold that every sum passes, or none.
  }];
}

def LayoutPass : Qkit_Pass<"qkit-layout"> {
  let summary = "Convert NCHW to NHWC, and push transposes to the model's edges";
  let description = [{
    Puts transposes around each NCHW op, then sinks them through pointwise ops,
    and those that work along one axis, until they cancel, even around the reshape that makes
    tokens of patches. One that moves only axes of
    size 1 becomes a reshape.

    With `reorder-columns`, a transpose in front of a flattening matmul moves
    into its weights. That reorders a float sum, and so defines the model.
  }];
  let options = [
    Option<"reorderColumns", "reorder-columns", "bool", "true",
           "Absorb a transpose by reordering a linear layer's columns">
  ];
}

def SpecializeShapesPass : Qkit_Pass<"qkit-specialize-shapes"> {
  let summary = "Fix the sizes that kernels must know";
  let description = [{
    Most kernels take their sizes at run time. Those of images do not, so an
    input's height and width are fixed to what they are in `shapes`. Two sizes
    that broadcast are taken to be equal, unless one of them is 1 in `shapes`.
    What the inputs must obey for all this to hold becomes `qkit.require` ops.
    Afterwards every size is a number, or comes straight from the inputs.

    The inputs' free first axes are a batch if they agree, and if sample `i` of
    every result depends only on sample `i` of the inputs. Any other free first
    axis gets a `qkit.extent` of its own.

    Shapes are refused if they give two sizes to one name of `qkit.same_size`.
  }];
  let options = [
    ListOption<"shapes", "shapes", "std::string",
               "One shape for each input, such as 8x3x224x224">,
    Option<"fixLengths", "fix-lengths", "bool", "false",
           "Fix all but a batch, and the lengths of tables and lists">,
    Option<"fixBatch", "fix-batch", "bool", "false", "Fix every size">
  ];
}

def PackWeightsPass : Qkit_Pass<"qkit-pack-weights"> {
  let summary = "Store weights in 4 bits where that loses nothing";
  let description = [{
    An integer layer gets its weights from a `qkit.unpack` if each group of 32 is
    some factor times codes from -8 to 7, and a kernel can read them so. The
    quantizer's refinement chooses such weights. No bit of a result changes.
  }];
}

def UnpackWeightsPass : Qkit_Pass<"qkit-unpack-weights"> {
  let summary = "Fold the packed weights that no kernel reads as they are";
  let description = [{
    On a CPU, a `qkit.unpack` stays if only these read it: float matmuls, and
    ungrouped layers with 8-bit inputs whose sums fit 32 bits. On a GPU none stays:
    `nibble_mma` packs 4-bit weights again, as its tensor cores read them.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"cpu"}], "The target's name">
  ];
}

def RotateHeadsPass : Qkit_Pass<"qkit-rotate-heads"> {
  let summary = "Mix the channels of queries and keys before they are rounded";
  let description = [{
    A decoder's keys have a few large channels, which would take all the codes of a
    head. So a float `qkit.attention` whose keys come from a state reads its queries and keys
    through a `qkit.hadamard`, and its scale makes up for that. The scores stay the
    same, but for the last bits.
  }];
}

def RoundCachesPass : Qkit_Pass<"qkit-round-caches"> {
  let summary = "Keep the keys and values of a state as bytes";
  let description = [{
    A decoder joins past keys with new ones, attends to all, and returns them as its next
    state. If that `qkit.attention` rounds, the state may as well hold what
    `qkit.round_rows` gives. This pass makes such an input and its result
    `[tokens, batch, heads, width + 4]` bytes, and rounds only the new tokens. A sliding
    window's slice of the result moves along.

    The model's other results keep their bits. A session runs this form when it
    holds the state itself, and the concat then writes in place.
  }];
}

def HoistSlicesPass : Qkit_Pass<"qkit-hoist-slices"> {
  let summary = "Compute only the tokens that a model goes on to read";
  let description = [{
    A classifier reads the first token of its last layer. In a specialized model with
    attention, such a slice moves up through the ops that treat each token by
    itself, and into the attention's queries.

    A language model's caller wants the last token, or those at some positions. Any
    slice or gather of tokens moves up in the same way, as far as tensors have three axes.
  }];
}

def ExpandAttentionPass : Qkit_Pass<"qkit-expand-attention"> {
  let summary = "Replace float attention by the ops that define it";
  let description = [{
    Each `qkit.attention` without `rounds` becomes transposes, two `qkit.batch_matmul` ops
    and a `qkit.softmax`, which the back ends run as one group.
  }];
}

def MergeProjectionsPass : Qkit_Pass<"qkit-merge-projections"> {
  let summary = "Compute queries, keys and values in one product";
  let description = [{
    Where a `qkit.attention` with `rounds` reads matmuls of one input, with like
    pointwise ops after them, those become one matmul. Where it reads slices of one
    tensor, it reads that tensor. Its `heads` then tell the parts apart.
  }];
}

def UnsignActivationsPass : Qkit_Pass<"qkit-unsign-activations"> {
  let summary = "Store 8-bit activations as u8";
  let description = [{
    Integer kernels multiply unsigned activations. Adding 128 to the codes and
    the zero point of an s8 tensor changes no value. Inputs and results keep
    their types, through a `qkit.requantize` with a ratio of 1.
  }];
}

def FormLutsPass : Qkit_Pass<"qkit-form-luts"> {
  let summary = "Replace pointwise ops between 8-bit tensors by one lookup";
  let description = [{
    Finds each `u8` tensor that pointwise ops compute from one other, with no
    further operands but scalar constants. The interpreter runs those ops on all
    256 codes, so the `qkit.lut` gives their very bits. A mere rescaling or clamp
    is cheaper as it is, and stays.
  }];
}

def FusePass : Qkit_Pass<"qkit-fuse"> {
  let summary = "Group ops into kernels";
  let description = [{
    Wraps each op in a `qkit.kernel` with the most pointwise ops after it that
    leave one result, and with a copy of each `qkit.dequantize` that those read.
    Weights and biases move into the kernel, which takes over a
    `qkit.schedule` that was put on its anchor. A reshape computes nothing, and
    stays outside.

    First, the rounding of a picture moves behind its transpose to NHWC, and a
    concat of more than 256 operands is split.
  }];
}

def SchedulePass : Qkit_Pass<"qkit-schedule"> {
  let summary = "Choose how to compute each kernel on a target";
  let description = [{
    Records `qkit.target`, and as `qkit.chunk` the number of samples that go
    through the model at a time. Gives each convolution and matmul a
    `#qkit.schedule`. A chunk or schedule that is already there stays, once it
    is proved to be exact for the weights.

    The function's `qkit.preferred` lists, by node, the schedules that the model
    has at other shapes. Layers pack their weights as those do, so that programs
    can share them, as far as that leaves the model at most a tenth slower.

    A GPU's target may name its chip and its multiprocessors, as `cuda:sm_86:82`
    does. Each of its layers has a list of schedules, in the order of their
    estimated times. `ranks` picks from those lists, as a tuner does: a number for
    each layer, of which the last also serves all later ones. A rank past the end
    of a list starts it again.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The target's name">,
    Option<"batch", "batch", "int64_t", "1", "For a GPU, the batch size to expect">,
    ListOption<"ranks", "ranks", "unsigned", "For a GPU, which schedule each layer takes">
  ];
}

def SkipPaddingPass : Qkit_Pass<"qkit-skip-padding"> {
  let summary = "Tell kernels which tokens nothing reads";
  let description = [{
    Attention reads no key past its `lengths`, a classifier only the first token, and
    mean pooling none past those lengths. So in such a model no result depends on the padding, and each kernel that
    treats the tokens by themselves gets those lengths as its `used_rows`. A model that
    returns the states of all tokens computes them all. A GPU's kernels get none.
  }];
}

def StreamRowsPass : Qkit_Pass<"qkit-stream-rows"> {
  let summary = "Fuse neighbouring kernels through rings of rows";
  let description = [{
    Gives a kernel a `ring` for its buffer if its images would not stay in the
    cache, and only the next kernel reads them, through a window. Both must be
    able to compute any few rows: direct convolutions, pools, and the transpose
    of a picture into NHWC. So a block of expansion, depthwise convolution and
    projection runs as one kernel, as do a first layer and its pool. A chain has
    at most 4 kernels, whose weights fill at most half of the second cache.
  }];
  let options = [
    Option<"leastBytes", "least-bytes", "int64_t", "0",
           "The smallest image to stream (default: the target's second cache)">
  ];
}

def PlanMemoryPass : Qkit_Pass<"qkit-plan-memory"> {
  let summary = "Place each kernel's result";
  let description = [{
    Gives each kernel a `#qkit.buffer`, and records the bytes of all of them as
    `qkit.workspace`. A tensor gets the halo that its convolutions need. A kernel
    overwrites an operand that it alone still needs, if it reads each element
    only to write the same one. A copy is added where a kernel would otherwise
    read outside a caller's buffer, and for a result that no kernel writes.
    The operands of a concat of channels are written in place where they can be.
  }];
}

#endif // QKIT_DIALECT_TRANSFORMS_PASSES_TD
