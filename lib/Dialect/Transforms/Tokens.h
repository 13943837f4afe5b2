//===- Tokens.h - Following the axis of tokens ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_TOKENS_H
#define QKIT_DIALECT_TRANSFORMS_TOKENS_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// That of a batch of sequences, such as `[B, S, C]` or `[B, S, H, D]`.
inline constexpr int64_t kTokenAxis = 1;

/// Stands for the axis of an operand that all tokens read alike, such as a
/// layer's weights or an attention's keys.
inline constexpr int64_t kSharedByTokens = -1;

/// If an op computes each token of its result by itself, returns the axis along
/// which `operand` has those tokens.
std::optional<int64_t> findTokenAxis(mlir::OpOperand &operand,
                                     SizeAnalysis &analysis);

/// Returns whether `op` takes just the first token of each sequence.
bool takesFirstToken(Operation *op);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_TOKENS_H
