//===- Host.cpp - The CPU that this process runs on -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Host.h"

#include <sys/syscall.h>
#include <unistd.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#if defined(__x86_64__)
/// Linux saves the matrix registers only for a process that has asked, and may
/// refuse. Their first use would then raise SIGILL.
static bool requestTiles() {
#if defined(__linux__)
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}
#endif

bool qkit::hostSupports(InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::Avx2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("f16c");
  if (set == InstructionSet::AvxVnni)
    return hostSupports(InstructionSet::Avx2) &&
           __builtin_cpu_supports("avxvnni");
  if (set == InstructionSet::Amx)
    return hostSupports(InstructionSet::Avx512) &&
           __builtin_cpu_supports("amx-int8") && requestTiles();
  if (set == InstructionSet::Avx512)
    return hostSupports(InstructionSet::Avx2) &&
           __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni") &&
           __builtin_cpu_supports("avx512vpopcntdq");
#elif defined(__aarch64__) && defined(__linux__)
  if (set == InstructionSet::NeonDot)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  if (set == InstructionSet::NeonI8mm)
    return hostSupports(InstructionSet::NeonDot) &&
           getauxval(AT_HWCAP2) & HWCAP2_I8MM;
#endif
  return set == InstructionSet::Baseline;
}
