//===- SharedMemory.h - Shared memory, watched for races --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Warps run one after another, so a race would always end the same way here.
// Instead, each byte remembers who touched it and when. An access faults unless
// a barrier or an mbarrier orders it after the others.
// Threads are named by their linear index in the block.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_SHAREDMEMORY_H
#define QKIT_TEST_EMULATOR_SHAREDMEMORY_H

#include "Ordering.h"

#include <cstddef>
#include <vector>

namespace emulator {

class SharedMemory {
public:
  /// Bulk copies and wgmma move aligned chunks of this many bytes.
  static constexpr unsigned chunkSize = 16;

  explicit SharedMemory(Ordering &ordering) : ordering(ordering) {}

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

  /// Writes a chunk, which nobody may touch without following the agent.
  std::byte *startBulkCopy(Word address, unsigned thread, unsigned agent);

  /// Lets the async proxy see what the thread has written.
  void fenceProxy(unsigned thread) {
    threads[thread].fences.push_back(ordering.tick());
  }
  /// Reads a chunk for wgmma. Nobody may write it until the read is finished.
  const std::byte *startAsyncRead(Word address, unsigned warp);
  void finishAsyncRead(Word address, unsigned warp);

  /// Keeps every other use away from the eight bytes of an mbarrier.
  void placeMbarrier(Word address, unsigned thread);
  void checkMbarrier(Word address, unsigned thread);
  void removeMbarrier(Word address);

private:
  enum class State : uint8_t {
    Unwritten,
    InFlight,
    Written,
    Atomic,
    BulkCopied,
    Mbarrier
  };
  static constexpr uint8_t severalWarps = UINT8_MAX;
  static constexpr uint16_t severalThreads = UINT16_MAX;

  struct History {
    bool operator==(const History &) const = default;

    Time writeTime = 0, readTime = 0;
    /// A thread, or the agent of a bulk copy.
    uint16_t writer = 0;
    uint8_t readingWarp = 0;
    State state = State::Unwritten;
  };

  struct Chunk {
    Time asyncReadTime = 0;
    uint32_t unfinishedReads = 0;
    /// Then the first byte tells how all were written.
    bool isWrittenWhole = false;
  };

  struct Copy {
    Word address;
    unsigned size;
    uint64_t group;
  };

  struct Thread {
    std::vector<Copy> copies;
    uint64_t committedGroups = 0;
    std::vector<Time> fences;
  };

  void checkBounds(Word address, unsigned size) const;
  template <typename Update>
  std::byte *visit(Word address, unsigned size, Update update);
  Time &getReadTime(Word address, unsigned warp) {
    return readTimes[address / chunkSize * ordering.countWarps() + warp];
  }
  bool followsWrite(const History &byte, unsigned warp) const;
  bool followsReads(Word address, unsigned warp);
  void checkAvailable(const History &byte, const char *access, Word address,
                      unsigned warp) const;
  void checkAsyncRead(const History &byte, Word address, unsigned warp) const;
  void checkChunkWrite(Word address, unsigned warp);
  void checkRead(const History &byte, Word address, unsigned thread) const;
  void checkWrite(const History &byte, Word address, unsigned thread);
  std::byte *write(Word address, unsigned size, unsigned thread, State state,
                   unsigned writer);

  Ordering &ordering;
  std::vector<std::byte> data;
  std::vector<History> history;
  std::vector<Thread> threads;
  std::vector<Chunk> chunks;
  /// When each warp last read from each chunk.
  std::vector<Time> readTimes;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_SHAREDMEMORY_H
