//===- Target.h - The table of targets ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_TARGET_H
#define QKIT_SCHEDULE_TARGET_H

#include "qkit/Runtime/Host.h"
#include "qkit/Support/LLVM.h"

namespace qkit {

/// All that the compiler knows about an instruction set.
struct Target {
  StringRef name;
  InstructionSet instructions;
  /// LLVM's features beyond the baseline of the host's architecture.
  StringRef features;
  /// The 32-bit lanes in a vector register, and the number of such registers.
  int64_t lanes, registers;
  /// The intrinsic that multiplies u8 by s8 and adds neighbours into s16, and
  /// the one that multiplies s16 by s16 and adds neighbours into s32. Without
  /// them, `qkit.dot` takes its portable expansion.
  StringRef bytePairIntrinsic, wordPairIntrinsic;
  /// The intrinsics that add four products of bytes to each 32-bit sum, and two
  /// of words.
  StringRef byteDotIntrinsic, wordDotIntrinsic;
  /// Whether the first of those takes s8 by s8, rather than u8 by s8.
  bool hasSignedDot = false;
  /// The intrinsic for a `qkit.dot` with `outer`.
  StringRef byteMatrixIntrinsic;
  /// Whether it has the matrix registers of AMX.
  bool hasTiles = false;
  /// The intrinsic for `qkit.lookup`, with the table in every 16 bytes. A
  /// target without one counts the bits of bytes, as NEON's `cnt` does.
  StringRef lookupIntrinsic;
  /// Whether one instruction counts the bits of each 32-bit lane.
  bool countsWords = false;
  /// The bytes of a core's own caches, in the processors that are common among
  /// those with these instructions.
  int64_t firstCache = 32 << 10, secondCache = 512 << 10;
  /// The threads that one sample of a small layer should keep busy.
  int64_t cores = 1;
  /// The oldest GPU that can run the PTX, by its name there.
  StringRef ptxChip;

  /// The GPU that schedules are chosen for: its compute capability, as 86 for
  /// `sm_86`, its multiprocessors, and the shared memory of each.
  int64_t capability = 0, multiprocessors = 0, sharedBytes = 0;
  /// Whether it has Hopper's warpgroup multiplies, bulk copies and dependent
  /// launch.
  bool isHopper = false;

  bool hasAvx2() const { return !wordPairIntrinsic.empty(); }
  bool isGpu() const { return instructions == InstructionSet::Ptx; }

  /// Returns the name without a GPU's chip.
  StringRef getFamily() const { return name.split(':').first; }
};

ArrayRef<Target> getTargets();

/// Returns the best target for a CPU with these.
const Target &findBestTarget(InstructionSets sets);

/// Returns the target of that name, or for `cpu` the best for this host. A
/// GPU's name may go on with a chip and its multiprocessors, as `cuda:sm_86:82`
/// does.
Expected<const Target &> lookUpTarget(StringRef name);

} // namespace qkit

#endif // QKIT_SCHEDULE_TARGET_H
