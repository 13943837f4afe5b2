//===- Lowering.h - From a model to LLVM IR -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_LOWERING_H
#define QKIT_ENGINE_LOWERING_H

#include "qkit/Engine/Compiler.h"

#include "llvm/IR/Module.h"

namespace qkit {

struct LoweredModel {
  /// All but its object.
  ProgramImage image;
  /// Each function has the features of the request's machine.
  std::unique_ptr<llvm::Module> code;
};

Expected<LoweredModel> lowerModel(const Model &model,
                                  const CompileRequest &request,
                                  llvm::LLVMContext &context);

} // namespace qkit

#endif // QKIT_ENGINE_LOWERING_H
