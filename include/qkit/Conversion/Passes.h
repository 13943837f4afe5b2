//===- Passes.h - Passes that leave the graph -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_PASSES_H
#define QKIT_CONVERSION_PASSES_H

#include "qkit/Dialect/IR/MLIR.h"

#include "mlir/Pass/Pass.h"

namespace qkit {

/// Registers what upstream's verifiers want of a `gpu.module` for NVVM, and of
/// a `gpu.binary`.
void registerGpuInterfaces(mlir::DialectRegistry &registry);

/// Registers the dialects that `convert-tosa-to-qkit` reads, beside `quant`.
void registerTosaDialects(mlir::DialectRegistry &registry);

/// Returns whether `module` has ops for that pass.
bool hasTosa(ModuleOp module);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qkit/Conversion/Passes.h.inc"

} // namespace qkit

#endif // QKIT_CONVERSION_PASSES_H
