//===- KnownElements.h - Tensors whose elements need no run ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_KNOWNELEMENTS_H
#define QKIT_DIALECT_TRANSFORMS_KNOWNELEMENTS_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// Sizes pass through `i32`, and the dynamo exporter counts in floats.
Value lookThroughWideCasts(Value tensor);

/// Returns the elements of a tensor of sizes or of whole constants.
std::optional<Sizes> matchSizes(Value tensor, SizeAnalysis &analysis);
/// The same for a tensor of one element.
std::optional<Size> matchSize(Value tensor, SizeAnalysis &analysis);

/// Returns the value of a constant that is one float.
std::optional<float> matchScalar(Value tensor);

/// If `tensor` is another times a constant, returns that and updates `scale`.
Value matchScaling(Value tensor, float &scale);

/// Returns whether a tensor of floats is sure to hold only `value`.
bool isFilledWith(Value tensor, float value);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_KNOWNELEMENTS_H
