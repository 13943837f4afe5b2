//===- KeyLengths.h - How many keys the masks leave -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_KEYLENGTHS_H
#define QKIT_DIALECT_TRANSFORMS_KEYLENGTHS_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Gives each of `ops` the `lengths` that its masks imply. A sum of tokens that
/// the same mask weighs is then made to read none past those.
void addKeyLengths(FuncOp function, ArrayRef<AttentionOp> ops);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_KEYLENGTHS_H
