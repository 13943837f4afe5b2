//===- Keywords.cpp - The options as users give them ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Keywords.h"

#include "qkit/Engine/Summary.h"
#include "qkit/Runtime/ThreadPool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace qkit;

Expected<QuantizerOptions> Keywords::resolve() const {
  std::optional<ClipMethod> method = symbolizeClipMethod(clip);
  if (!method)
    return makeError(
        "unknown clip method '{0}'; the methods are {1}", clip,
        llvm::join(llvm::map_range(kClipMethods, stringifyClipMethod), ", "));
  if (!llvm::is_contained({8, 16}, activationBits) ||
      !llvm::is_contained({4, 8, 16}, weightBits))
    return makeError("activations take 8 or 16 bits, and weights 4, 8 or 16");
  if (weightBits == 4 && (activationBits != 8 || powerOfTwo || !perChannel))
    return makeError("weights of 4 bits need activations of 8, and scales for "
                     "each channel that may be any number");
  if (threads < 0 || threads > ThreadPool::kMostThreads)
    return makeError("there cannot be {0} threads", threads);
  if (scales && scales != "static" && scales != "dynamic")
    return makeError("activation scales are static or dynamic, but got '{0}'",
                     *scales);

  QuantizerOptions options = *this;
  if (scales)
    options.activationScales = scales == "static" ? ActivationScales::Static
                                                  : ActivationScales::Dynamic;
  options.hasNibbles = weightBits == 4;
  options.passes = {
      equalize,
      {activationBits, std::max(weightBits, 8), promote},
      *method,
      {perChannel, powerOfTwo, llvm::to_vector(include),
       llvm::to_vector(exclude)},
      std::nullopt,
      {signOfZero, llvm::to_vector(include), llvm::to_vector(exclude)}};
  if (embeddingBits)
    options.passes.tables = {
        *embeddingBits, embeddingSearch,          promote,
        threads,        llvm::to_vector(include), llvm::to_vector(exclude)};
  return options;
}

llvm::Error Keywords::refuseUnused(const Model &model, bool hasData) const {
  // The ops, and the precisions of those two kinds.
  llvm::StringSet<> ops, tables, layers;
  for (const StepSummary &step : summarize(model)) {
    ops.insert(step.op);
    if (step.op == "gather_reduce" || step.op == "sparse_lengths_reduce")
      tables.insert(step.precision);
    else if (step.multiplies > 0)
      layers.insert(step.precision);
  }
  layers.erase("binary");
  bool hasFloatTable = tables.contains("float"),
       isQuantized = hasData && !layers.empty() && !layers.contains("float");
  bool lacksLayers = isQuantized || !hasData;
  StringRef why =
      hasData ? "the model's layers are quantized already; start from the "
                "float model"
              : "without data, only tables and binary layers are quantized";

  struct Check {
    StringRef name;
    bool isUnused;
    StringRef reason;
  };
  for (const auto &[name, isUnused, reason] : std::initializer_list<Check>{
           {"activation_bits", lacksLayers && activationBits != 8, why},
           {"activation_scales", lacksLayers && scales, why},
           {"weight_bits", lacksLayers && weightBits != 8, why},
           {"per_channel", lacksLayers && !perChannel, why},
           {"power_of_two", lacksLayers && powerOfTwo, why},
           {"clip", lacksLayers && clip != "auto", why},
           {"equalize", lacksLayers && !equalize, why},
           {"bias_correction", lacksLayers && !biasCorrection, why},
           {"error_feedback", lacksLayers && !errorFeedback, why},
           {"promote", lacksLayers && !hasFloatTable && !promote, why},
           {"min_sqnr", isQuantized && minSqnr, why},
           {"metric", isQuantized && metric, why},
           {"include", isQuantized && !hasFloatTable && !include.empty(), why},
           {"exclude", isQuantized && !hasFloatTable && !exclude.empty(), why},
           {"embedding_bits", tables.empty() && embeddingBits.value_or(8) != 8,
            "the model has no embedding table"},
           {"activation_scales",
            scales == "dynamic" && !ops.contains("matmul") &&
                !ops.contains("attention"),
            "the model has no matmul"},
           {"sign_of_zero", signOfZero != 0 && !ops.contains("sign"),
            "the model has no Sign"}})
    if (isUnused)
      return makeError("{0} cannot act: {1}", name, reason);
  return llvm::Error::success();
}
