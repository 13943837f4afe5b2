//===- Extents.h - The run-time sizes of a model's inputs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_EXTENTS_H
#define QKIT_DIALECT_IR_EXTENTS_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit {

/// Returns what the first axis of an input counts, going by the ops that read
/// it. One that no op reads keeps its `qkit.extent`.
Extent inferExtent(mlir::BlockArgument input);

/// Returns the `qkit.extent` of an input. Any other tensor has the batch's.
Extent getExtent(Value tensor);
void setExtent(mlir::BlockArgument input, Extent extent);

} // namespace qkit

#endif // QKIT_DIALECT_IR_EXTENTS_H
