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

/// Returns the values of an option that takes a `ClipMethod`.
inline llvm::cl::ValuesClass listClipMethods() {
  auto describe = [](auto... methods) {
    return llvm::cl::values(llvm::cl::OptionEnumValue{
        stringifyClipMethod(methods), static_cast<int>(methods), ""}...);
  };
  return std::apply(describe, kClipMethods);
}

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qkit/Dialect/Transforms/Passes.h.inc"

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_PASSES_H
