//===- Passes.h - Passes that run a model ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_PASSES_H
#define QKIT_QUANTIZER_PASSES_H

#include "qkit/Dialect/IR/MLIR.h"

#include "mlir/Pass/Pass.h"

namespace qkit {

#define GEN_PASS_DECL
#include "qkit/Quantizer/Passes.h.inc"

/// Registers them, and their pipeline `qkit-quantize-model`.
void registerQuantizerPasses();

} // namespace qkit

#endif // QKIT_QUANTIZER_PASSES_H
