//===- Warp.h - 32 threads that run an instruction together -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Lanes that branch apart form paths. The path with the lowest program counter
// runs first, and paths merge when they meet. A path that reaches a warp-wide
// instruction or a barrier waits there while the others catch up. One that
// fails a wait for an mbarrier lets all other paths and warps have a turn.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_WARP_H
#define QKIT_TEST_EMULATOR_WARP_H

#include "Counters.h"
#include "DeviceMemory.h"
#include "Error.h"
#include "Kernel.h"
#include "Mbarriers.h"
#include "PendingProducts.h"
#include "WrittenBytes.h"

#include <bit>

namespace emulator {

/// A register's value in each lane.
using Lanes = std::array<Word, warpSize>;

/// What the warps of a block have in common.
struct Block {
  const Kernel &kernel;
  Shape grid, shape;
  std::vector<std::byte> arguments;
  DeviceMemory &global;
  Overlap overlap;
  /// Null unless a test has asked for counts.
  Counter *counter;
  Ordering ordering;
  SharedMemory shared{ordering};
  Mbarriers mbarriers{shared, ordering};
  Shape position;
  /// What `setmaxnreg` has taken from the block's pool, less what it gave back.
  int borrowedRegisters = 0;
};

class Warp {
public:
  Warp(Block &block, unsigned index);

  /// Starts again from the top, at the block's current position.
  void restart();

  /// Runs to a barrier or a failed wait, which it returns, or to the end.
  const Instruction *run();

  /// Ends the running path's turn after this instruction.
  void yield() { isYielding = true; }

  /// Throws `cause`, saying where the warp is.
  [[noreturn]] void fault(const Error &cause) const;

  Lanes &operator[](Register index) { return registers[index]; }

  void write(Register index, const Lanes &values, LaneMask lanes) {
    if (lanes == allLanes)
      registers[index] = values;
    else
      forEachLane(
          lanes, [&](unsigned lane) { registers[index][lane] = values[lane]; });
  }

  /// A fault in `visit` is blamed on the lane.
  template <typename Visit>
  void forEachLane(LaneMask lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1)
      visit(currentLane = std::countr_zero(lanes));
  }

  /// Returns the lanes in which a predicate is true.
  LaneMask test(Register predicate) const;

  unsigned getThread(unsigned lane) const { return index * warpSize + lane; }

  std::byte *getLocalMemory(unsigned lane) {
    return localMemory.data() + lane * block.kernel.localBytes;
  }

  Block &block;
  const unsigned index;
  PendingProducts products;

private:
  enum class Status { Ready, Waiting, Yielded };

  struct Path {
    unsigned counter;
    LaneMask lanes;
    Status status = Status::Ready;
  };

  void addPath(unsigned counter, LaneMask lanes, Status status = Status::Ready);
  const Instruction *follow(Path path);
  bool areAllPresent(const Instruction &instruction, LaneMask lanes);
  void branch(const Instruction &instruction, LaneMask lanes);
  void setShape(Register first, Shape shape);

  std::vector<Lanes> registers;
  std::vector<std::byte> localMemory;
  /// The last warp of a block may have fewer than 32.
  LaneMask existingLanes;
  /// Sorted by counter. The running path is not among them.
  std::vector<Path> paths;
  const Instruction *current = nullptr;
  unsigned currentLane = 0;
  bool isYielding = false;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_WARP_H
