//===- Jit.h - Links an object into this process --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_JIT_H
#define QKIT_ENGINE_JIT_H

#include "qkit/Support/LLVM.h"

#include "llvm/ExecutionEngine/Orc/Shared/ExecutorAddress.h"
#include "llvm/Support/MemoryBuffer.h"

namespace qkit {

struct LoadedObject {
  llvm::orc::ExecutorAddr entry;
  /// Keeps the code mapped.
  std::shared_ptr<void> owner;
};

/// Links `object` against the runtime and nothing else.
Expected<LoadedObject> loadObject(std::unique_ptr<llvm::MemoryBuffer> object);

} // namespace qkit

#endif // QKIT_ENGINE_JIT_H
