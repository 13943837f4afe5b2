//===- Launch.h - A kernel with its grid and arguments ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_LAUNCH_H
#define QKIT_TEST_EMULATOR_LAUNCH_H

#include "DeviceMemory.h"
#include "Kernel.h"

namespace emulator {

class Launch {
public:
  /// Checks the configuration, and copies the arguments.
  Launch(std::shared_ptr<const Kernel> kernel, Shape grid, Shape block,
         uint64_t dynamicSharedBytes, void **arguments);

  void run(DeviceMemory &memory) const;

  const Kernel &getKernel() const { return *kernel; }

  /// Returns the arguments that are wide enough to be pointers.
  std::vector<Word> getPossibleAddresses() const;

private:
  void checkConfiguration() const;
  void checkPointerAlignment() const;
  Word getWideArgument(const Parameter &parameter) const;

  std::shared_ptr<const Kernel> kernel;
  Shape grid, block;
  uint64_t sharedBytes;
  std::vector<std::byte> arguments;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_LAUNCH_H
