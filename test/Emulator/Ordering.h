//===- Ordering.h - What happens before what in a block ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Each warp has a vector clock, on a time that ticks at every synchronization.
// So a thread that arrives at an mbarrier, or waits, does so for its warp.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_ORDERING_H
#define QKIT_TEST_EMULATOR_ORDERING_H

#include "Kernel.h"

#include <algorithm>

namespace emulator {

using Time = uint32_t;

/// The agents are the warps, the earlier kernels, and each mbarrier's copies.
enum : unsigned { EarlierKernels = 32, FirstMbarrier, AgentCount = 128 };

/// For each agent, the time before which all its deeds are known.
using Clock = std::array<Time, AgentCount>;

class Ordering {
public:
  void reset(unsigned warpCount) {
    clocks.assign(warpCount, {});
    now = blockBarrierTime = 1;
  }

  Time getTime() const { return now; }
  Time tick() { return ++now; }
  unsigned countWarps() const { return clocks.size(); }

  bool isBeforeBlockBarrier(Time time) const { return time < blockBarrierTime; }

  /// Whether the warp comes after what the agent did at that time.
  bool follows(unsigned warp, unsigned agent, Time time) const {
    return agent < AgentCount && time < clocks[warp][agent];
  }

  /// Orders the warp after all that the agent has done.
  void waitFor(unsigned warp, unsigned agent) { clocks[warp][agent] = tick(); }

  void release(unsigned warp, Clock &clock) {
    join(clock, clocks[warp]);
    clock[warp] = tick();
  }
  void acquire(unsigned warp, const Clock &clock) { join(clocks[warp], clock); }

  void synchronizeWarp(unsigned warp) { waitFor(warp, warp); }
  void synchronizeBlock() {
    Clock common = {};
    for (unsigned warp = 0; warp < countWarps(); ++warp)
      release(warp, common);
    std::ranges::fill(clocks, common);
    blockBarrierTime = now;
  }

private:
  static void join(Clock &clock, const Clock &other) {
    for (unsigned agent = 0; agent < AgentCount; ++agent)
      clock[agent] = std::max(clock[agent], other[agent]);
  }

  std::vector<Clock> clocks;
  Time now = 0, blockBarrierTime = 0;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_ORDERING_H
