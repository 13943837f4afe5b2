//===- Launch.h - A kernel with its grid and arguments ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_LAUNCH_H
#define QKIT_TEST_EMULATOR_LAUNCH_H

#include "DeviceMemory.h"
#include "Kernel.h"
#include "WrittenBytes.h"

namespace emulator {

/// A kernel, with the attributes that cuFuncSetAttribute gives it.
struct Function {
  /// Of static and dynamic shared memory together.
  uint64_t getSharedLimit() const {
    return maxDynamicSharedBytes
               ? kernel->staticSharedBytes + *maxDynamicSharedBytes
               : 48 * 1024;
  }

  std::shared_ptr<const Kernel> kernel;
  std::optional<uint64_t> maxDynamicSharedBytes;
};

class Launch {
public:
  /// Checks the configuration, and copies the arguments.
  Launch(const Function &function, Shape grid, Shape block,
         uint64_t dynamicSharedBytes, void **arguments);

  void run(DeviceMemory &memory, Overlap overlap = {}) const;

  const Kernel &getKernel() const { return *kernel; }

  /// Returns the arguments that are wide enough to be pointers.
  std::vector<Word> getPossibleAddresses() const;

private:
  void checkConfiguration(const Function &function) const;
  void checkPointerAlignment() const;
  Word getWideArgument(const Parameter &parameter) const;

  std::shared_ptr<const Kernel> kernel;
  Shape grid, block;
  uint64_t sharedBytes;
  std::vector<std::byte> arguments;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_LAUNCH_H
