//===- ScaleTokens.h - The ops around a scaled matmul ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_SCALETOKENS_H
#define QKIT_DIALECT_TRANSFORMS_SCALETOKENS_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Numerics/Levelling.h"

namespace qkit {

/// A matmul's input as `qkit-scale-tokens` describes it.
struct ScaledTokens {
  static constexpr float kLargestCode = INT8_MAX;

  /// Adds the ops, and names them after the `first` layer that reads them.
  static ScaledTokens create(MatMulOp first, const Levelling &levelling);

  /// Replaces `op` by a matmul of `codes`, whose sums start from `zeros`, and
  /// the ops after it. The last takes over its name and statistics.
  void replace(MatMulOp op, Value weights, Value zeros,
               const Tensor &bias) const;

  /// The tokens in units of their steps, and 127 of those steps.
  Value codes, peaks;
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_SCALETOKENS_H
