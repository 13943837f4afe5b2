//===- Passes.td - Passes that leave the graph ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_PASSES_TD
#define QKIT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQkitToCPUPass : Pass<"convert-qkit-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Emit loop nests from schedules, and pack the weights";
  let description = [{
    Replaces the module's one model, scheduled and planned, by a function for
    each kernel and by the entry `qkit_main`, which launches them for one chunk
    of samples after another. `Runtime/Abi.h` defines both kinds of function.

    Packed weights, scales and zero points go into one blob, the module's
    `qkit.weights`. None of them enters the code, so layers of the same shape
    give identical functions.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def LowerDotPass : Pass<"qkit-lower-dot"> {
  let summary = "Turn qkit.dot and qkit.lookup into a target's instructions";
  let description = [{
    Where the target has no instruction for one of them, it becomes plain
    vector arithmetic. So any schedule runs on any host.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"", "The target's name">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // QKIT_CONVERSION_PASSES_TD
