//===- Target.cpp - The table of targets ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <array>
#include <mutex>

using namespace qkit;

static constexpr Target kAvx2 = {.name = "avx2",
                                 .instructions = InstructionSet::Avx2,
                                 .features = "+avx2,+fma,+f16c",
                                 .lanes = 8,
                                 .registers = 16,
                                 .bytePairIntrinsic =
                                     "llvm.x86.avx2.pmadd.ub.sw",
                                 .wordPairIntrinsic = "llvm.x86.avx2.pmadd.wd",
                                 .lookupIntrinsic = "llvm.x86.avx2.pshuf.b"};

static constexpr Target kAvxVnni = [] {
  Target target = kAvx2;
  target.name = "avx-vnni";
  target.instructions = InstructionSet::AvxVnni;
  target.features = "+avx2,+fma,+f16c,+avxvnni";
  target.byteDotIntrinsic = "llvm.x86.avx512.vpdpbusd.256";
  target.wordDotIntrinsic = "llvm.x86.avx512.vpdpwssd.256";
  target.firstCache = 48 << 10;
  target.secondCache = 1 << 20;
  return target;
}();

#define QKIT_AVX512 "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl"
#define QKIT_AVX512_VNNI QKIT_AVX512 ",+avx512vnni,+avx512vpopcntdq"

static constexpr Target kAvx512 = {
    .name = "avx512",
    .instructions = InstructionSet::Avx512,
    .features = QKIT_AVX512,
    .lanes = 16,
    .registers = 32,
    .bytePairIntrinsic = "llvm.x86.avx512.pmaddubs.w.512",
    .wordPairIntrinsic = "llvm.x86.avx512.pmaddw.d.512",
    .lookupIntrinsic = "llvm.x86.avx512.pshuf.b.512",
    .secondCache = 1 << 20};

static constexpr Target kCascadeLake = [] {
  Target target = kAvx512;
  target.name = "cascadelake";
  target.instructions = InstructionSet::CascadeLake;
  target.features = QKIT_AVX512 ",+avx512vnni";
  target.byteDotIntrinsic = "llvm.x86.avx512.vpdpbusd.512";
  target.wordDotIntrinsic = "llvm.x86.avx512.vpdpwssd.512";
  return target;
}();

static constexpr Target kAvx512Vnni = [] {
  Target target = kCascadeLake;
  target.name = "avx512-vnni";
  target.instructions = InstructionSet::Avx512Vnni;
  target.features = QKIT_AVX512_VNNI;
  target.countsWords = true;
  return target;
}();

static constexpr Target kAmx = [] {
  Target target = kAvx512Vnni;
  target.name = "amx";
  target.instructions = InstructionSet::Amx;
  target.features = QKIT_AVX512_VNNI ",+amx-tile,+amx-int8,+prfchw";
  target.hasTiles = true;
  target.firstCache = 48 << 10;
  target.secondCache = 2 << 20;
  target.cores = 16;
  return target;
}();

/// `cpu` is the first that the host supports.
static constexpr std::array kTargets = {
    kAmx, kAvx512Vnni, kCascadeLake, kAvxVnni, kAvx512, kAvx2,
    Target{.name = "neon-i8mm",
           .instructions = InstructionSet::NeonI8mm,
           .features = "+neon,+dotprod,+i8mm",
           .lanes = 4,
           .registers = 32,
           .byteDotIntrinsic = "llvm.aarch64.neon.usdot",
           .byteMatrixIntrinsic = "llvm.aarch64.neon.usmmla",
           .firstCache = 64 << 10,
           .secondCache = 1 << 20},
    Target{.name = "neon-dot",
           .instructions = InstructionSet::NeonDot,
           .features = "+neon,+dotprod",
           .lanes = 4,
           .registers = 32,
           .byteDotIntrinsic = "llvm.aarch64.neon.sdot",
           .hasSignedDot = true},
    Target{.name = "generic",
           .instructions = InstructionSet::Baseline,
           .features = "",
           .lanes = 4,
           .registers = 16},
    // A thread's widest access has 16 bytes. The first has `cp.async`, and the
    // driver compiles its PTX for any later chip.
    Target{.name = "cuda",
           .instructions = InstructionSet::Ptx,
           .features = "+ptx72",
           .lanes = 4,
           .ptxChip = "sm_80",
           .capability = 80,
           .multiprocessors = 108,
           .sharedBytes = 164 << 10},
    // Before PTX 8.4, `wgmma` cannot multiply u8 by s8.
    Target{.name = "cuda-sm90",
           .instructions = InstructionSet::Ptx,
           .features = "+ptx84",
           .lanes = 4,
           .ptxChip = "sm_90a",
           .capability = 90,
           .multiprocessors = 132,
           .sharedBytes = 228 << 10,
           .isHopper = true}};

ArrayRef<Target> qkit::getTargets() { return kTargets; }

const Target &qkit::findBestTarget(InstructionSets sets) {
  return *llvm::find_if(kTargets, [&](const Target &target) {
    return sets.contains(target.instructions);
  });
}

/// From the table of compute capabilities in CUDA's programming guide.
static int64_t getSharedBytes(int64_t capability) {
  if (capability == 80 || capability == 87)
    return 164 << 10;
  return (capability >= 90 && capability < 120 ? 228 : 100) << 10;
}

static Expected<const Target &> specializeGpu(const Target &family,
                                              StringRef name) {
  constexpr int64_t kMostMultiprocessors = 4096;
  Target target = family;
  auto [chip, count] = name.split(':').second.split(':');
  if (!chip.consume_front("sm_") ||
      !llvm::to_integer(chip, target.capability, 10) ||
      !llvm::to_integer(count, target.multiprocessors, 10) ||
      target.multiprocessors < 1 ||
      target.multiprocessors > kMostMultiprocessors)
    return makeError("expected a target such as 'cuda:sm_86:82', with a chip "
                     "and 1 to {0} multiprocessors, but got '{1}'",
                     kMostMultiprocessors, name);
  if (target.capability < family.capability ||
      (family.isHopper && target.capability != family.capability))
    return makeError("target '{0}' does not run on sm_{1}", family.name, chip);
  target.sharedBytes = getSharedBytes(target.capability);

  // Everything refers to a target, so it must last.
  static std::mutex mutex;
  static auto *known = new llvm::StringMap<Target>;
  std::scoped_lock lock(mutex);
  auto [entry, isNew] = known->try_emplace(name, target);
  if (isNew)
    entry->second.name = entry->first();
  return entry->second;
}

Expected<const Target &> qkit::lookUpTarget(StringRef name) {
  if (const char *chosen = std::getenv("QKIT_CPU_TARGET");
      name == "cpu" && chosen && *chosen && name != chosen) {
    const Target *target = llvm::find_if(kTargets, [&](const Target &known) {
      return known.name == chosen && hostSupports(known.instructions);
    });
    if (target == kTargets.end())
      return makeError("QKIT_CPU_TARGET is '{0}', which is not a target that "
                       "this CPU can run",
                       chosen);
    return *target;
  }

  if (name == "cpu")
    return findBestTarget(getHostSets());

  SmallVector<StringRef> names;
  for (const Target &target : kTargets) {
    if (name == target.name)
      return target;
    if (target.isGpu() && name.split(':').first == target.name)
      return specializeGpu(target, name);
    names.push_back(target.name);
  }
  return makeError("unknown target '{0}'; the targets are cpu, {1} and, for "
                   "running only, reference",
                   name, llvm::join(names, ", "));
}
