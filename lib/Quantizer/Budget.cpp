//===- Budget.cpp - The accuracy that a user asks for ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Budget.h"

#include "Sensitivity.h"

#include "llvm/Support/Format.h"

using namespace qkit;

Expected<double> Budget::measureSqnr(const Model &model) const {
  std::array<std::vector<SmallVector<Tensor>>, 2> outputs;
  for (auto [results, subject] :
       llvm::zip_equal(outputs, std::array{&reference, &model})) {
    auto session = startSession(*subject);
    if (!session)
      return session.takeError();
    for (ArrayRef<Tensor> sample : heldOut)
      if (llvm::Error error =
              (*session)->run(sample).moveInto(results.emplace_back()))
        return error;
  }
  OutputErrors errors;
  for (auto [expected, actual] : llvm::zip_equal(outputs[0], outputs[1]))
    errors.add(expected, actual);
  return errors.getWorstSqnr();
}

Expected<std::string> Budget::findShortfall(const Model &model) const {
  if (options.minSqnr) {
    Expected<double> sqnr = measureSqnr(model);
    if (!sqnr)
      return sqnr.takeError();
    if (!(*sqnr >= *options.minSqnr))
      return llvm::formatv("the SQNR is {0:f1} dB, below min_sqnr = {1:f1}",
                           *sqnr, *options.minSqnr)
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
