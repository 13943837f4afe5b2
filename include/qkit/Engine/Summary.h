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
  std::string precision;
  /// Of a result that is quantized per tensor.
  std::optional<float> scale;
  std::optional<int32_t> zeroPoint;
  /// A symbolic dimension counts as 1.
  int64_t multiplies;
  /// Those of the constants that no earlier step uses.
  int64_t constantBytes;
  /// Why it has no fewer bits, if a pass has said so.
  std::string reason;
};

/// Returns what `op` computes on: `float`, `int8`, `int16`, or text such as
/// `int16/int8` for an input and weights that differ.
std::string describePrecision(Operation *op);

std::vector<StepSummary> summarize(const Model &model);

} // namespace qkit

#endif // QKIT_ENGINE_SUMMARY_H
