//===- Upgrade.cpp - From stored ops to today's ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Upgrade.h"

using namespace mlir;
using namespace qkit;

LogicalResult qkit::upgradeFromVersion1(ModuleOp /*module*/) {
  return success();
}
