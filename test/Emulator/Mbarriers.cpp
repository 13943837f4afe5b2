//===- Mbarriers.cpp - The mbarrier objects of a block --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Mbarriers.h"

#include "Error.h"

#include <cstring>
#include <utility>

using namespace emulator;

/// The most that an mbarrier can count, of arrivals or of bytes.
constexpr int64_t maxCount = (1 << 20) - 1;

Mbarriers::Object &Mbarriers::get(Word address, unsigned thread) {
  shared.checkMbarrier(address, thread);
  return objects[address];
}

void Mbarriers::initialize(Word address, unsigned thread, uint32_t count) {
  if (count == 0 || count > maxCount)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot expect ", count,
         " arrivals");
  shared.placeMbarrier(address, thread);
  unsigned fresh = FirstMbarrier + objects.size();
  Object &object = objects.try_emplace(address, Object{fresh}).first->second;
  if (object.agent >= AgentCount)
    fail(CUDA_ERROR_NOT_SUPPORTED, "only ", AgentCount - FirstMbarrier,
         " mbarriers are emulated");
  object = {object.agent, count, count};
}

void Mbarriers::invalidate(Word address, unsigned thread) {
  shared.checkMbarrier(address, thread);
  shared.removeMbarrier(address);
}

void Mbarriers::advance(Object &object) {
  ++changes;
  if (object.pendingArrivals || object.pendingBytes)
    return;
  object.isDelayed = object.lastCopyTime >= object.completed[object.agent];
  object.isLastPhaseSeen = false;
  object.parity = !object.parity;
  object.pendingArrivals = object.expectedArrivals;
  object.completed = object.arrived;
  object.completed[object.agent] = ordering.tick();
}

void Mbarriers::addBytes(Object &object, int64_t bytes) {
  object.pendingBytes += bytes;
  if (std::abs(object.pendingBytes) > maxCount)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot count ",
         object.pendingBytes, " bytes");
  advance(object);
}

void Mbarriers::expectBytes(Word address, unsigned thread, uint32_t bytes) {
  addBytes(get(address, thread), bytes);
}

void Mbarriers::arrive(Word address, unsigned thread, uint32_t count) {
  Object &object = get(address, thread);
  if (!object.isLastPhaseSeen)
    fail(CUDA_ERROR_LAUNCH_FAILED, "arrival at the mbarrier at ", address,
         " before any wait has seen its last phase end");
  if (count == 0 || count > object.pendingArrivals)
    fail(CUDA_ERROR_LAUNCH_FAILED, count, " arrivals at the mbarrier at ",
         address, ", which has ", object.pendingArrivals, " pending");
  ordering.release(thread / warpSize, object.arrived);
  object.pendingArrivals -= count;
  advance(object);
}

void Mbarriers::copy(Word address, unsigned thread, Word target,
                     const std::byte *source, uint32_t size) {
  Object &object = get(address, thread);
  for (uint32_t done = 0; done < size; done += SharedMemory::chunkSize)
    std::memcpy(shared.startBulkCopy(target + done, thread, object.agent),
                source + done, SharedMemory::chunkSize);
  object.lastCopyTime = ordering.getTime();
  addBytes(object, -int64_t(size));
}

bool Mbarriers::takeDelay(Word address, unsigned thread) {
  return std::exchange(get(address, thread).isDelayed, false);
}

bool Mbarriers::test(Word address, unsigned thread, bool parity) {
  Object &object = get(address, thread);
  if (parity == object.parity)
    return false;
  object.isLastPhaseSeen = true;
  ordering.acquire(thread / warpSize, object.completed);
  return true;
}

void Mbarriers::checkCopiesAreOver() const {
  for (const auto &[address, object] : objects) {
    bool isOver = !object.lastCopyTime;
    for (unsigned warp = 0; !isOver && warp < ordering.countWarps(); ++warp)
      isOver = ordering.follows(warp, object.agent, *object.lastCopyTime);
    if (!isOver)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "the block ends with no wait for a bulk copy of the mbarrier at ",
           address);
  }
}
