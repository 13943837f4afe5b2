//===- Host.cpp - The CPU that this process runs on -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Host.h"

#include <algorithm>
#include <sched.h>
#include <thread>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

bool qkit::hostSupports(InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::Avx2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("f16c");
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
#endif
  return set == InstructionSet::Baseline;
}

unsigned qkit::countAvailableCores() {
#if defined(__linux__)
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}
