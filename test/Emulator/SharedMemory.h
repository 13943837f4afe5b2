//===- SharedMemory.h - Shared memory, watched for races --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Warps run one after another, so a race would always end the same way here.
// Instead, each byte remembers who touched it and when, on a clock that ticks
// at barriers. An access faults unless a barrier orders it after the others.
// Threads are named by their linear index in the block.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_SHAREDMEMORY_H
#define QKIT_TEST_EMULATOR_SHAREDMEMORY_H

#include "Type.h"

#include <cstddef>
#include <vector>

namespace emulator {

class SharedMemory {
public:
  /// Starts a block, in which nothing has been written.
  void reset(uint64_t size, unsigned threadCount);

  std::byte *read(Word address, unsigned size, unsigned thread);
  std::byte *write(Word address, unsigned size, unsigned thread);
  std::byte *updateAtomically(Word address, unsigned size, unsigned thread);

  /// Like write, but nobody may touch the bytes until the thread has waited.
  std::byte *startCopy(Word address, unsigned size, unsigned thread);
  void commitCopies(unsigned thread) { ++threads[thread].committedGroups; }
  /// Completes all but the thread's `keptGroups` latest groups of copies.
  void waitForCopies(unsigned thread, uint64_t keptGroups);

  void synchronizeBlock() { blockBarrierTime = ++now; }
  void synchronizeWarp(unsigned warp) { warpBarrierTimes[warp] = ++now; }

private:
  enum class State : uint8_t { Unwritten, InFlight, Written, Atomic };
  static constexpr uint8_t severalWarps = UINT8_MAX;
  static constexpr uint16_t severalThreads = UINT16_MAX;

  struct History {
    bool operator==(const History &) const = default;

    uint32_t writeTime = 0, readTime = 0;
    uint16_t writer = 0;
    uint8_t readingWarp = 0;
    State state = State::Unwritten;
  };

  struct Copy {
    Word address;
    unsigned size;
    uint64_t group;
  };

  struct Thread {
    std::vector<Copy> copies;
    uint64_t committedGroups = 0;
  };

  template <typename Update>
  std::byte *visit(Word address, unsigned size, Update update);
  void checkRead(const History &byte, Word address, unsigned thread) const;
  void checkWrite(const History &byte, Word address, unsigned thread) const;
  std::byte *write(Word address, unsigned size, unsigned thread, State state);

  std::vector<std::byte> data;
  std::vector<History> history;
  std::vector<Thread> threads;
  uint32_t now = 0, blockBarrierTime = 0;
  std::vector<uint32_t> warpBarrierTimes;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_SHAREDMEMORY_H
