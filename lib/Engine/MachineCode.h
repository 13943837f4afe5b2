//===- MachineCode.h - From LLVM IR to machine code -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_MACHINECODE_H
#define QKIT_ENGINE_MACHINECODE_H

#include "qkit/Support/LLVM.h"

#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/IR/Module.h"

namespace qkit {

/// Describes a machine with its architecture's baseline. Each function has the
/// features of its own target, so the model of this CPU never decides the code.
llvm::orc::JITTargetMachineBuilder describeMachine(const llvm::Triple &triple);

/// Compiles `code` for its triple, into a relocatable object or assembly. Hasty
/// code compiles sooner, and runs a little slower.
Expected<std::string> generateCode(llvm::Module &code,
                                   llvm::CodeGenFileType type,
                                   bool isHasty = false);

} // namespace qkit

#endif // QKIT_ENGINE_MACHINECODE_H
