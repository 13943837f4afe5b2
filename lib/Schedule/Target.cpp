//===- Target.cpp - The table of targets ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Target.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

using namespace qkit;

/// The best come first.
static constexpr std::array kTargets = {
    Target{.name = "avx2",
           .instructions = InstructionSet::Avx2,
           .features = "+avx2,+fma,+f16c",
           .lanes = 8,
           .registers = 16,
           .bytePairIntrinsic = "llvm.x86.avx2.pmadd.ub.sw",
           .wordPairIntrinsic = "llvm.x86.avx2.pmadd.wd"},
    Target{.name = "generic",
           .instructions = InstructionSet::Baseline,
           .features = "",
           .lanes = 4,
           .registers = 16,
           .bytePairIntrinsic = "",
           .wordPairIntrinsic = ""}};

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
