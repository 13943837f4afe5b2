//===- Host.h - The CPU that this process runs on -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_HOST_H
#define QKIT_RUNTIME_HOST_H

#include <cfenv>
#include <string>

namespace qkit {

/// The instructions that a target needs beyond its architecture's baseline.
enum class InstructionSet {
  Baseline,
  Avx2,
  AvxVnni,
  Avx512,
  Amx,
  NeonDot,
  NeonI8mm,
  Ptx
};

/// Returns whether both the CPU and the operating system support `set`.
bool hostSupports(InstructionSet set);

/// Returns the number of cores that this process may run on, or if its control
/// groups allow it fewer cores' worth of time, that. Their files are under
/// `root`.
unsigned countAvailableCores(const std::string &root = "");

/// While it lives, this thread rounds to nearest and keeps subnormals, whatever
/// mode another library has left it in.
class DefaultFloatMode {
public:
  DefaultFloatMode() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode &) = delete;
  DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

} // namespace qkit

#endif // QKIT_RUNTIME_HOST_H
