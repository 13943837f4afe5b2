//===- Reshapes.h - Matching and creating reshapes ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_RESHAPES_H
#define QKIT_DIALECT_TRANSFORMS_RESHAPES_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// Returns whether a reshape takes the elements of `tensor`, to any shape.
inline bool canReshape(Value tensor) {
  return !isBits(tensor) && !getQuantizedAxis(getElementType(tensor));
}

/// Return the `x` of a `tensor` that is `unsqueeze(x, axis)`, or
/// `squeeze(x, axis)`. For any other tensor, they return null.
Value matchUnsqueeze(Value tensor, int64_t axis, SizeAnalysis &analysis);
Value matchSqueeze(Value tensor, int64_t axis, SizeAnalysis &analysis);

/// Returns the elements of `tensor` with other `sizes`, of which its type says
/// `shape`. Two reshapes in a row become one, or none.
Value reshape(OpBuilder &builder, Location loc, Value tensor,
              ArrayRef<int64_t> shape, ArrayRef<Size> sizes,
              SizeAnalysis &analysis);
/// Likewise, in the shape of `like`.
Value reshapeLike(OpBuilder &builder, Location loc, Value tensor, Value like,
                  SizeAnalysis &analysis);
/// Likewise, with an axis of size 1 more or less.
Value unsqueeze(OpBuilder &builder, Location loc, Value tensor, int64_t axis,
                SizeAnalysis &analysis);
Value squeeze(OpBuilder &builder, Location loc, Value tensor, int64_t axis,
              SizeAnalysis &analysis);

/// Gives a reshape or a broadcast the `sizes` of its result, whose type stays.
void setResultSizes(OpBuilder &builder, SizedOp op, ArrayRef<Size> sizes,
                    SizeAnalysis &analysis);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_RESHAPES_H
