//===- MachineCode.h - From the LLVM dialect to running code --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_MACHINECODE_H
#define QKIT_ENGINE_MACHINECODE_H

#include "qkit/Dialect/IR/MLIR.h"
#include "qkit/Support/LLVM.h"

#include "llvm/ExecutionEngine/Orc/Shared/ExecutorAddress.h"
#include "llvm/Support/MemoryBuffer.h"

namespace qkit {

/// Compiles a module of the LLVM dialect into a relocatable object for the
/// host, with these of LLVM's features.
Expected<std::unique_ptr<llvm::MemoryBuffer>> emitObject(ModuleOp module,
                                                         StringRef features);

/// An object, linked into this process.
struct LoadedObject {
  llvm::orc::ExecutorAddr entry;
  /// Keeps the code mapped.
  std::shared_ptr<void> owner;
};

/// Links `object` against the runtime and nothing else.
Expected<LoadedObject> loadObject(std::unique_ptr<llvm::MemoryBuffer> object);

} // namespace qkit

#endif // QKIT_ENGINE_MACHINECODE_H
