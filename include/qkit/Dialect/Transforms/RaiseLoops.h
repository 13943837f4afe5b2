//===- RaiseLoops.h - Loops that one op can replace -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_RAISELOOPS_H
#define QKIT_DIALECT_TRANSFORMS_RAISELOOPS_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qkit {

/// Creates what can take the place of each result of a loop that pools one bag
/// in each turn. For any other loop, it fails and creates nothing.
FailureOr<SmallVector<Value>> raiseBagLoop(OpBuilder &builder,
                                           mlir::scf::WhileOp loop,
                                           SizeAnalysis &analysis);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_RAISELOOPS_H
