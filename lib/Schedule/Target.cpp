//===- Target.cpp - The table of targets ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Target.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

using namespace qkit;

/// `cpu` is the first that the host supports. Those after `generic` have not
/// run on hardware yet, and so must be asked for by name.
static constexpr std::array kTargets = {
    Target{.name = "avx2",
           .instructions = InstructionSet::Avx2,
           .features = "+avx2,+fma,+f16c",
           .lanes = 8,
           .registers = 16,
           .bytePairIntrinsic = "llvm.x86.avx2.pmadd.ub.sw",
           .wordPairIntrinsic = "llvm.x86.avx2.pmadd.wd",
           .lookupIntrinsic = "llvm.x86.avx2.pshuf.b"},
    Target{.name = "generic",
           .instructions = InstructionSet::Baseline,
           .features = "",
           .lanes = 4,
           .registers = 16},
    Target{.name = "avx512-vnni",
           .instructions = InstructionSet::Avx512,
           .features = "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+"
                       "avx512vl,+avx512vnni,+avx512vpopcntdq",
           .lanes = 16,
           .registers = 32,
           .bytePairIntrinsic = "llvm.x86.avx512.pmaddubs.w.512",
           .wordPairIntrinsic = "llvm.x86.avx512.pmaddw.d.512",
           .lookupIntrinsic = "llvm.x86.avx512.pshuf.b.512",
           .countsWords = true},
    Target{.name = "neon-dot",
           .instructions = InstructionSet::NeonDot,
           .features = "+neon,+dotprod",
           .lanes = 4,
           .registers = 32},
    // A thread's widest access has 16 bytes.
    Target{.name = "cuda",
           .instructions = InstructionSet::Ptx,
           .features = "+ptx71",
           .lanes = 4}};

Expected<const Target &> qkit::lookUpTarget(StringRef name) {
  SmallVector<StringRef> names;
  for (const Target &target : kTargets) {
    if (name == "cpu" ? hostSupports(target.instructions) : name == target.name)
      return target;
    names.push_back(target.name);
  }
  return makeError("unknown target '{0}'; the targets are cpu, {1} and, for "
                   "running only, reference",
                   name, llvm::join(names, ", "));
}
