//===- Lookup.h - Rows that were looked up one by one ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_LOOKUP_H
#define QKIT_DIALECT_TRANSFORMS_LOOKUP_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// `table[indices] * weights`, where both of those end in an axis of size 1.
struct Lookup {
  GatherReduceOp op;
  /// Null if there are none.
  Value weights;

  static std::optional<Lookup> match(Value rows);
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_LOOKUP_H
