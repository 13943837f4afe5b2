//===- Counters.h - The work that kernels do ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_COUNTERS_H
#define QKIT_TEST_EMULATOR_COUNTERS_H

#include "Kernel.h"

namespace emulator {

/// What all launches of a kernel have done. An instruction counts once for a
/// warp, however many of its lanes take part.
struct Counts {
  std::string describe() const;

  uint64_t launches = 0;
  /// A block or a warp is idle if it writes to no global or shared memory.
  uint64_t blocks = 0, idleBlocks = 0, threads = 0, idleThreads = 0;
  /// The lanes on the running path, summed over the instructions.
  uint64_t activeLanes = 0;
  /// The sectors of 32 bytes that each instruction asks for, and the bytes of
  /// them that some lane uses.
  uint64_t sectors = 0, usedBytes = 0;
  /// The passes over shared memory beyond those that the widths need.
  uint64_t bankConflicts = 0;
  /// By mnemonic.
  std::map<std::string, uint64_t> instructions;
};

/// Watches the warps of one launch.
class Counter {
public:
  Counter(const Kernel &kernel, Counts &counts)
      : kernel(kernel), counts(counts), issued(kernel.instructions.size()) {}

  void noteIssue(unsigned position, LaneMask lanes);

  /// These note one lane's part of the instruction that is under way.
  void noteGlobal(Word address, unsigned size) {
    ranges.emplace_back(address, address + size);
  }
  void noteShared(unsigned lane, Word address, unsigned size);
  void noteWrite(unsigned warp) { writers |= 1U << warp; }

  void endInstruction();
  void endBlock(uint64_t threads);
  void endLaunch();

private:
  void countSectors();

  const Kernel &kernel;
  Counts &counts;
  std::vector<uint64_t> issued;
  std::vector<std::pair<Word, Word>> ranges;
  /// The pass and the address of each word of shared memory.
  std::vector<std::pair<unsigned, Word>> words;
  uint32_t writers = 0;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_COUNTERS_H
