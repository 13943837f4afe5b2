//===- Summary.h - What a model is made of --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_SUMMARY_H
#define QKIT_ENGINE_SUMMARY_H

#include "qkit/Engine/Model.h"

namespace qkit {

/// An op of a model's graph, other than a constant.
struct StepSummary {
  std::string node, sourceType, tensor, op;
  ElementKind kind;
  Shape shape;
  bool computesOnCodes;
  /// A symbolic dimension counts as 1.
  int64_t multiplies;
  /// Those of the constants that no earlier step uses.
  int64_t constantBytes;
};

std::vector<StepSummary> summarize(const Model &model);

} // namespace qkit

#endif // QKIT_ENGINE_SUMMARY_H
