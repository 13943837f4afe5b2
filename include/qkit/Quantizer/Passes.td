//===- Passes.td - Passes that run a model --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PASSES_TD
#define QKIT_QUANTIZER_PASSES_TD

include "mlir/Pass/PassBase.td"

class Qkit_StagePass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let options = [
    Option<"statistics", "statistics", "std::string", "",
           "A .qstats file that holds its samples">,
    Option<"activationBits", "activation-bits", "int", "8", "8 or 16">,
    Option<"weightBits", "weight-bits", "int", "8", "4, 8 or 16">,
    Option<"scales", "activation-scales", "std::string", "", "static or dynamic">,
    Option<"embeddingBits", "embedding-bits", "int", "8", "8, 4, 2, or 0 for float">,
    Option<"embeddingSearch", "embedding-search", "bool", "false", "Search for each row's range">,
    Option<"signOfZero", "sign-of-zero", "int", "0", "What a sign makes of 0: 1 or -1">,
    Option<"perChannel", "per-channel", "bool", "true", "A weight scale for each channel">,
    Option<"powerOfTwo", "power-of-two", "bool", "false", "Only scales that are powers of two">,
    Option<"clip", "clip", "std::string", [{"auto"}], "How to choose ranges">,
    Option<"equalize", "equalize", "bool", "true", "Level the ranges of channels">,
    Option<"promote", "promote", "bool", "true", "Widen what 8 bits would ruin">,
    Option<"biasCorrection", "bias-correction", "bool", "true", "Cancel each layer's mean error">,
    Option<"errorFeedback", "error-feedback", "bool", "true", "Let weights offset each other's errors">,
    ListOption<"include", "include", "std::string", "Quantize only these">,
    ListOption<"exclude", "exclude", "std::string", "Keep these in float">,
    Option<"minSqnr", "min-sqnr", "double", "0", "A budget in dB, or 0 for none">,
    Option<"threads", "threads", "int64_t", "0", "0 for one on each core">
  ];
  let dependentDialects = ["::qkit::QkitDialect"];
}

def AttachStatisticsPass : Qkit_StagePass<"qkit-attach-statistics"> {
  let summary = "Give each tensor what calibration saw of it";
  let description = [{
    This is the first of the three passes of the pipeline `qkit-quantize-model`, which gives
    what `qkit.quantize` gives. All three take that function's keywords, and should get the
    same ones. It prepares the graph, and adds `qkit.observed` and `qkit.distribution`.
    Tensors are found by the names in their locations, so print the model with
    `--mlir-print-debuginfo` until this pass has run.

    Some models are judged against their source: those with a state, stages or tables of under
    8 bits, language models, and any under a budget. This pass and the next
    leave such a model as it is, with a remark, and `qkit-refine` does all the work.
  }];
}

def LevelPass : Qkit_StagePass<"qkit-level"> {
  let summary = "Choose the scales of tokens, and level the channels";
  let description = [{
    Packs binary layers, runs some samples to choose which matmuls get a scale for each token,
    and then smooths or equalizes. The graph is still in float.
  }];
}

def RefinePass : Qkit_StagePass<"qkit-refine"> {
  let summary = "Round, fit the weights, and promote until the check passes";
  let description = [{
    Replays the samples, rounds each layer with error feedback, and runs the result beside the
    float graph. It promotes and tries again until the quality floor is reached, and gives each
    result its `qkit.quality`. To keep a layer in float by hand, give it
    `qkit.weight_bits = 32` before this pass.
  }];
}

#endif // QKIT_QUANTIZER_PASSES_TD
