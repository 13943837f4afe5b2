//===- Origin.h - Names from the source model -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_ORIGIN_H
#define QKIT_DIALECT_IR_ORIGIN_H

#include "qkit/Dialect/IR/MLIR.h"

namespace qkit {

/// Where an op came from. It is kept in the op's location, which every rewrite
/// passes on, and which every diagnostic carries.
struct Origin {
  StringRef node, type, tensor;

  /// Returns the origin in `loc`, or empty names if there is none.
  static Origin get(Location loc);

  Location toLocation(MLIRContext *context) const;
  /// Returns what to call the op in an error.
  std::string describe() const;
};

/// Returns the location of an op that does the work of `first` and then of
/// `last`: the node of the one, and the tensor of the other.
Location joinOrigins(Operation *first, Operation *last);

/// Returns the location of a new op that belongs to the same node as `op`.
Location addSuffix(Operation *op, StringRef suffix);

/// Returns the source model's name for an op's result or a function's argument.
StringRef getTensorName(Value value);

} // namespace qkit

#endif // QKIT_DIALECT_IR_ORIGIN_H
