//===- LowerTiles.h - From qkit.dot_tiles to AMX --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_LOWERTILES_H
#define QKIT_CONVERSION_LOWERTILES_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// Replaces each `qkit.dot_tiles` under `root` by the target's matrix
/// instructions, or if it has none, by loops around `qkit.dot`.
void lowerDotTiles(Operation *root, const Target &target);

} // namespace qkit

#endif // QKIT_CONVERSION_LOWERTILES_H
