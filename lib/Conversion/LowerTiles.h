//===- LowerTiles.h - From the ops on matrix registers to AMX -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_LOWERTILES_H
#define QKIT_CONVERSION_LOWERTILES_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// The first of the two registers of inputs, and of the two of weights. The
/// four of sums come before them.
inline constexpr int64_t kInputTiles = 4, kWeightTiles = 6;

/// Replaces each `qkit.with_tiles` under `root` by the target's matrix
/// instructions, or if it has none, by loops around `qkit.dot`.
void lowerTiles(Operation *root, const Target &target);

} // namespace qkit

#endif // QKIT_CONVERSION_LOWERTILES_H
