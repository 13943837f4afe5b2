//===- UnitAxes.h - Reshapes that add or drop an axis of size 1 -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_UNITAXES_H
#define QKIT_DIALECT_TRANSFORMS_UNITAXES_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Return the `x` of a `tensor` that is `unsqueeze(x, axis)`, or
/// `squeeze(x, axis)`. For any other tensor, they return null.
Value matchUnsqueeze(Value tensor, int64_t axis);
Value matchSqueeze(Value tensor, int64_t axis);

/// Each creates a reshape, unless `tensor` comes from the opposite one.
Value unsqueeze(OpBuilder &builder, Location loc, Value tensor, int64_t axis);
Value squeeze(OpBuilder &builder, Location loc, Value tensor, int64_t axis);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_UNITAXES_H
