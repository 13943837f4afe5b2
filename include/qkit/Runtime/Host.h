//===- Host.h - The CPU that this process runs on -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_HOST_H
#define QKIT_RUNTIME_HOST_H

#include <stdint.h>

namespace qkit {

/// The instructions that a target needs beyond its architecture's baseline.
/// Within an architecture, the later are the faster.
enum class InstructionSet {
  Baseline,
  Avx2,
  Avx512,
  AvxVnni,
  Avx512Vnni,
  Amx,
  NeonDot,
  NeonI8mm,
  Ptx
};

/// Returns whether both the CPU and the operating system support `set`.
bool hostSupports(InstructionSet set);

/// Returns the number of cores that this thread may run on.
unsigned countAllowedCores();

/// While it lives, this thread rounds to nearest and keeps subnormals, whatever
/// mode another library has left it in.
class DefaultFloatMode {
public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode();

private:
  /// Room for a `fenv_t`.
  uint64_t saved[8];
};

} // namespace qkit

#endif // QKIT_RUNTIME_HOST_H
