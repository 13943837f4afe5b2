//===- Keywords.cpp - The options as users give them ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Keywords.h"

#include "qkit/Runtime/ThreadPool.h"

#include "llvm/ADT/StringExtras.h"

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
