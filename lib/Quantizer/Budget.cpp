//===- Budget.cpp - The accuracy that a user asks for ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Budget.h"

#include "OutputErrors.h"

#include "llvm/Support/Format.h"

using namespace qkit;

Expected<std::string> Budget::findShortfall(const Model &model) const {
  if (options.minSqnr) {
    Expected<OutputErrors> errors =
        OutputErrors::measure(reference, model, heldOut);
    if (!errors)
      return errors.takeError();
    if (double sqnr = errors->getWorstSqnr(); !(sqnr >= *options.minSqnr))
      return llvm::formatv("the SQNR is {0:f1} dB, below min_sqnr = {1:f1}",
                           sqnr, *options.minSqnr)
          .str();
  }
  if (options.metric)
    if (double score = options.metric(model);
        !(referenceScore - score <= options.maxDrop))
      return llvm::formatv("the metric falls from {0} to {1}, by more than "
                           "max_drop = {2}",
                           llvm::format("%g", referenceScore),
                           llvm::format("%g", score),
                           llvm::format("%g", options.maxDrop))
          .str();
  return "";
}
