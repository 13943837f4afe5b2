//===- Upgrade.h - From stored ops to today's -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_UPGRADE_H
#define QKIT_ENGINE_UPGRADE_H

#include "qkit/Dialect/IR/MLIR.h"

namespace qkit {

/// Rewrites the ops of a version 1 file so that they verify, and give the bytes
/// that they gave. `module` has been parsed but not verified.
LogicalResult upgradeFromVersion1(ModuleOp module);

} // namespace qkit

#endif // QKIT_ENGINE_UPGRADE_H
