//===- Caches.h - The keys and values of a state --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_CACHES_H
#define QKIT_DIALECT_TRANSFORMS_CACHES_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Returns whether the keys of `op` are a state's, followed by new ones.
bool readsState(AttentionOp op);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_CACHES_H
