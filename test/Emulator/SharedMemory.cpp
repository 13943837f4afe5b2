//===- SharedMemory.cpp - Shared memory, watched for races ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "SharedMemory.h"

#include "Error.h"
#include "Kernel.h"

#include <algorithm>
#include <cstring>

using namespace emulator;

void SharedMemory::reset(uint64_t size, unsigned threadCount) {
  data.resize(size);
  history.assign(size, {});
  threads.assign(threadCount, {});
  warpBarrierTimes.assign((threadCount + warpSize - 1) / warpSize, 0);
  now = blockBarrierTime = 1;
}

/// Applies `update` to the history of each byte.
template <typename Update>
std::byte *SharedMemory::visit(Word address, unsigned size, Update update) {
  if (address > data.size() || size > data.size() - address)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "shared access of ", size, " bytes at ",
         static_cast<int64_t>(address), " is beyond the launch's ", data.size(),
         " bytes");
  History *bytes = &history[address];
  // The bytes of one access nearly always have the same past.
  if (std::memcmp(bytes, bytes + 1, (size - 1) * sizeof(History)) == 0) {
    History common = *bytes;
    update(common);
    if (common != *bytes)
      std::fill_n(bytes, size, common);
  } else {
    std::for_each_n(bytes, size, update);
  }
  return &data[address];
}

void SharedMemory::checkRead(const History &byte, Word address,
                             unsigned thread) const {
  if (byte.state == State::Unwritten)
    fail(CUDA_ERROR_LAUNCH_FAILED, "read at ", address,
         " of shared bytes that were never written");
  if (byte.state == State::InFlight)
    fail(CUDA_ERROR_LAUNCH_FAILED, "read at ", address,
         " of shared bytes whose cp.async thread ", byte.writer,
         " has not waited for");
  if (byte.writeTime < blockBarrierTime)
    return;
  unsigned warp = thread / warpSize;
  bool isOrdered =
      byte.writer / warpSize == warp &&
      (byte.writer == thread || byte.writeTime < warpBarrierTimes[warp]);
  if (!isOrdered)
    fail(CUDA_ERROR_LAUNCH_FAILED, "read at ", address,
         " of shared bytes that another thread wrote with no barrier since");
}

void SharedMemory::checkWrite(const History &byte, Word address,
                              unsigned thread) const {
  unsigned warp = thread / warpSize;
  if (byte.state == State::InFlight)
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes whose cp.async thread ", byte.writer,
         " has not waited for");
  if (byte.readTime >= blockBarrierTime && byte.readingWarp != warp)
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that another warp read with no barrier since");
  if (byte.writeTime >= blockBarrierTime && byte.writer / warpSize != warp)
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that another warp wrote with no barrier since");
}

std::byte *SharedMemory::read(Word address, unsigned size, unsigned thread) {
  return visit(address, size, [&](History &byte) {
    checkRead(byte, address, thread);
    unsigned warp = thread / warpSize;
    bool isFirst = byte.readTime < blockBarrierTime;
    byte.readingWarp =
        isFirst || byte.readingWarp == warp ? warp : severalWarps;
    byte.readTime = now;
  });
}

std::byte *SharedMemory::write(Word address, unsigned size, unsigned thread,
                               State state) {
  return visit(address, size, [&](History &byte) {
    checkWrite(byte, address, thread);
    byte.writeTime = now;
    byte.writer = thread;
    byte.state = state;
  });
}

std::byte *SharedMemory::write(Word address, unsigned size, unsigned thread) {
  return write(address, size, thread, State::Written);
}

std::byte *SharedMemory::updateAtomically(Word address, unsigned size,
                                          unsigned thread) {
  return visit(address, size, [&](History &byte) {
    // Atomics do not race with each other, but they do with anything else.
    if (byte.state == State::Atomic && byte.writeTime >= blockBarrierTime &&
        byte.readTime < blockBarrierTime) {
      if (byte.writer != thread)
        byte.writer = severalThreads;
    } else {
      checkRead(byte, address, thread);
      checkWrite(byte, address, thread);
      byte.writer = thread;
    }
    byte.writeTime = now;
    byte.state = State::Atomic;
  });
}

std::byte *SharedMemory::startCopy(Word address, unsigned size,
                                   unsigned thread) {
  std::byte *bytes = write(address, size, thread, State::InFlight);
  threads[thread].copies.push_back(
      {address, size, threads[thread].committedGroups});
  return bytes;
}

void SharedMemory::waitForCopies(unsigned thread, uint64_t keptGroups) {
  std::erase_if(threads[thread].copies, [&](const Copy &copy) {
    if (copy.group + keptGroups >= threads[thread].committedGroups)
      return false;
    // Other threads need a barrier after the wait, not just after the start.
    std::for_each_n(&history[copy.address], copy.size, [&](History &byte) {
      byte.state = State::Written;
      byte.writeTime = now;
    });
    return true;
  });
}
