//===- MonotonicChain.h - Pointwise ops by constants ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_MONOTONICCHAIN_H
#define QKIT_DIALECT_TRANSFORMS_MONOTONICCHAIN_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Pointwise ops of one variable, by constants that vary at most along the last
/// axis. In each channel every such op is monotonic, and so is the chain.
class MonotonicChain {
public:
  /// Puts `op` in front of the chain and returns its variable, or returns null
  /// if it cannot be part of one.
  Value prepend(Operation *op);
  /// Returns whether all channels have the same constants.
  bool isUniform() const;

  /// Takes one value for each channel through the ops, with the interpreter.
  /// Fails if one stops being finite, since NaN is in no order.
  std::optional<std::vector<float>> evaluate(ArrayRef<float> values) const;

  /// `test` holds up to `last` if `holdsFirst`, and from there on if not.
  struct Crossing {
    int32_t last;
    bool holdsFirst;
  };
  /// Finds where a monotonic `test` of the chain's result changes in each
  /// channel, among the integers in `[-bound, bound]`.
  std::optional<std::vector<Crossing>>
  findCrossings(int64_t channels, int32_t bound,
                function_ref<bool(float)> test) const;

private:
  SmallVector<Operation *> ops;
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_MONOTONICCHAIN_H
