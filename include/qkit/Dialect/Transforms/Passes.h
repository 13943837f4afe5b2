//===- Passes.h - Passes on the graph -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_PASSES_H
#define QKIT_DIALECT_TRANSFORMS_PASSES_H

#include "qkit/Dialect/IR/ModelFunction.h"

#include "mlir/Pass/Pass.h"

namespace qkit {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qkit/Dialect/Transforms/Passes.h.inc"

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_PASSES_H
