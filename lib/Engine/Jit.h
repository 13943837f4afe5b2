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

/// While it lives, loaded code that this thread runs tells `listen` of each
/// step that it is about to launch.
class StepListener {
public:
  explicit StepListener(llvm::function_ref<void(int64_t)> listen);
  StepListener(const StepListener &) = delete;
  StepListener &operator=(const StepListener &) = delete;
  ~StepListener();

private:
  llvm::function_ref<void(int64_t)> outer;
};

/// Links `object` against the runtime and nothing else.
Expected<LoadedObject> loadObject(std::unique_ptr<llvm::MemoryBuffer> object);

} // namespace qkit

#endif // QKIT_ENGINE_JIT_H
