//===- Mbarriers.h - The mbarrier objects of a block ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A phase ends when neither arrivals nor bytes are pending. A bulk copy moves
// its bytes at once, but they may be used only after a wait for its phase.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_MBARRIERS_H
#define QKIT_TEST_EMULATOR_MBARRIERS_H

#include "SharedMemory.h"

namespace emulator {

class Mbarriers {
public:
  Mbarriers(SharedMemory &shared, Ordering &ordering)
      : shared(shared), ordering(ordering) {}

  void reset() { objects.clear(); }

  void initialize(Word address, unsigned thread, uint32_t count);
  void invalidate(Word address, unsigned thread);
  void expectBytes(Word address, unsigned thread, uint32_t bytes);
  void arrive(Word address, unsigned thread, uint32_t count);

  /// Copies to shared memory, and counts the bytes as complete.
  void copy(Word address, unsigned thread, Word target, const std::byte *source,
            uint32_t size);

  /// Returns true once after each phase that a copy took part in, so that a
  /// wait which is not tried again fails.
  bool takeDelay(Word address, unsigned thread);
  /// Whether the phase of this parity is over. If so, the thread follows it.
  bool test(Word address, unsigned thread, bool parity);

  /// Faults if a copy could outlive the block.
  void checkCopiesAreOver() const;

  /// While this stays the same, a wait that fails will fail again.
  uint64_t countChanges() const { return changes; }

private:
  struct Object {
    unsigned agent = 0;
    uint32_t expectedArrivals = 0, pendingArrivals = 0;
    int64_t pendingBytes = 0;
    bool parity = false;
    bool isLastPhaseSeen = true, isDelayed = false;
    std::optional<Time> lastCopyTime;
    /// What the arrivals so far have released, and those of past phases.
    Clock arrived = {}, completed = {};
  };

  Object &get(Word address, unsigned thread);
  void addBytes(Object &object, int64_t bytes);
  void advance(Object &object);

  SharedMemory &shared;
  Ordering &ordering;
  std::map<Word, Object> objects;
  uint64_t changes = 0;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_MBARRIERS_H
