//===- Host.cpp - The CPU that this process runs on -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Host.h"

#include "Linux.h"

#include "qkit/Runtime/Atomic.h"

using namespace qkit;
using enum InstructionSet;

static uint32_t toFlag(InstructionSet set) {
  return 1U << static_cast<int>(set);
}

/// Returns whether `word` has all of these bits.
template <int... Bits>
static bool hasBits(uint64_t word) {
  return ((word >> Bits & 1) && ...);
}

#if defined(__x86_64__)
namespace {
struct CpuId {
  explicit CpuId(uint32_t leaf, uint32_t subleaf = 0) {
    asm("cpuid"
        : "=a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx)
        : "a"(leaf), "c"(subleaf));
  }

  uint32_t eax, ebx, ecx, edx;
};
} // namespace

static uint32_t detectSets() {
  constexpr int kFma = 12, kOsSaves = 27, kAvx = 28, kF16c = 29;
  constexpr int kAvx2 = 5, kAvx512F = 16, kDq = 17, kBw = 30, kVl = 31;
  constexpr int kVnni = 11, kPopcount = 14, kTile = 24, kTileInt8 = 25;
  constexpr int kAvxVnni = 4;
  if (CpuId(0).eax < 7 || !hasBits<kFma, kOsSaves, kAvx, kF16c>(CpuId(1).ecx))
    return 0;

  // The registers that the operating system saves.
  uint32_t saved = 0, unused = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  CpuId extended(7);
  if (!hasBits<1, 2>(saved) || !hasBits<kAvx2>(extended.ebx))
    return 0;
  uint32_t sets = toFlag(Avx2);
  if (extended.eax >= 1 && hasBits<kAvxVnni>(CpuId(7, 1).eax))
    sets |= toFlag(AvxVnni);
  if (!hasBits<5, 6, 7>(saved) ||
      !hasBits<kAvx512F, kDq, kBw, kVl>(extended.ebx))
    return sets;
  sets |= toFlag(Avx512);
  if (!hasBits<kVnni, kPopcount>(extended.ecx))
    return sets;
  sets |= toFlag(Avx512Vnni);
  if (hasBits<17, 18>(saved) && hasBits<kTile, kTileInt8>(extended.edx))
    sets |= toFlag(Amx);
  return sets;
}
#elif defined(__aarch64__)
static uint32_t detectSets() {
  constexpr int kCapabilities = 16, kDotProduct = 20;
  constexpr int kMoreCapabilities = 26, kI8mm = 13;
  if (!hasBits<kDotProduct>(getauxval(kCapabilities)))
    return 0;
  return toFlag(NeonDot) |
         (hasBits<kI8mm>(getauxval(kMoreCapabilities)) ? toFlag(NeonI8mm) : 0);
}
#else
static uint32_t detectSets() { return 0; }
#endif

/// Linux saves the matrix registers only for a process that has asked, and may
/// refuse. Their first use would then raise SIGILL.
static bool requestTiles() {
  constexpr long kArchPrctl = 158, kRequestPermission = 0x1023, kTileData = 18;
  return syscall(kArchPrctl, kRequestPermission, kTileData) == 0;
}

bool qkit::hostSupports(InstructionSet set) {
  // In a virtual machine, asking the CPU is slow.
  static Atomic<uint32_t> sets;
  if (sets.load() == 0)
    sets.store(detectSets() | toFlag(Baseline));
  return (sets.load() & toFlag(set)) && (set != Amx || requestTiles());
}

unsigned qkit::countAllowedCores() {
  uint64_t mask[128] = {};
  sched_getaffinity(0, sizeof(mask), mask);
  unsigned count = 0;
  for (uint64_t word : mask)
    count += __builtin_popcountll(word);
  return count ? count : 1;
}

DefaultFloatMode::DefaultFloatMode() {
  constexpr intptr_t kDefault = -1;
  fegetenv(saved);
  fesetenv(kDefault);
}

DefaultFloatMode::~DefaultFloatMode() {
  fesetenv(reinterpret_cast<intptr_t>(saved));
}
