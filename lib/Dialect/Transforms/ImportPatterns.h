//===- ImportPatterns.h - Patterns that run once, on import ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_IMPORTPATTERNS_H
#define QKIT_DIALECT_TRANSFORMS_IMPORTPATTERNS_H

#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/IR/PatternMatch.h"

namespace qkit {

// Those of `qkit-simplify-moves`.
void populateFoldPadPatterns(mlir::RewritePatternSet &patterns);
void populateMoveCodesPatterns(mlir::RewritePatternSet &patterns);
void populateSinkReshapePatterns(mlir::RewritePatternSet &patterns);

// Those of `qkit-raise-idioms`.
void populateFoldSelectPatterns(mlir::RewritePatternSet &patterns);
void populateFormBagPatterns(mlir::RewritePatternSet &patterns);
void populateFormStepPatterns(mlir::RewritePatternSet &patterns);

/// A 1-D layer works on `[N, C, L]` as images of one row, `[N, C, 1, L]`.
inline constexpr int64_t kRowAxis = 2;

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_IMPORTPATTERNS_H
