//===- SharedMemory.cpp - Shared memory, watched for races ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "SharedMemory.h"

#include "Error.h"

#include <algorithm>
#include <cstring>

using namespace emulator;

void SharedMemory::reset(uint64_t size, unsigned threadCount) {
  data.resize(size);
  history.assign(size, {});
  threads.assign(threadCount, {});
  chunks.assign((size + chunkSize - 1) / chunkSize, {});
  readTimes.assign(chunks.size() * ordering.countWarps(), 0);
}

void SharedMemory::checkBounds(Word address, unsigned size) const {
  if (address > data.size() || size > data.size() - address)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "shared access of ", size, " bytes at ",
         static_cast<int64_t>(address), " is beyond the launch's ", data.size(),
         " bytes");
}

/// Applies `update` to the history of each byte.
template <typename Update>
std::byte *SharedMemory::visit(Word address, unsigned size, Update update) {
  checkBounds(address, size);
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

bool SharedMemory::followsWrite(const History &byte, unsigned warp) const {
  return byte.state == State::BulkCopied ||
         ordering.isBeforeBlockBarrier(byte.writeTime) ||
         ordering.follows(warp, byte.writer / warpSize, byte.writeTime);
}

bool SharedMemory::followsReads(Word address, unsigned warp) {
  for (unsigned other = 0; other < ordering.countWarps(); ++other)
    if (Time time = getReadTime(address, other);
        other != warp && !ordering.isBeforeBlockBarrier(time) &&
        !ordering.follows(warp, other, time))
      return false;
  return true;
}

/// Faults if a copy or an mbarrier owns the byte.
void SharedMemory::checkAvailable(const History &byte, const char *access,
                                  Word address, unsigned warp) const {
  if (byte.state == State::InFlight)
    fail(CUDA_ERROR_LAUNCH_FAILED, access, " at ", address,
         " of shared bytes whose cp.async thread ", byte.writer,
         " has not waited for");
  if (byte.state == State::BulkCopied &&
      !ordering.follows(warp, byte.writer, byte.writeTime))
    fail(CUDA_ERROR_LAUNCH_FAILED, access, " at ", address,
         " of shared bytes whose bulk copy this warp has not waited for");
  if (byte.state == State::Mbarrier)
    fail(CUDA_ERROR_LAUNCH_FAILED, access, " at ", address,
         " of shared bytes that hold an mbarrier");
}

void SharedMemory::checkRead(const History &byte, Word address,
                             unsigned thread) const {
  if (byte.state == State::Unwritten)
    fail(CUDA_ERROR_LAUNCH_FAILED, "read at ", address,
         " of shared bytes that were never written");
  if (byte.state != State::Written)
    checkAvailable(byte, "read", address, thread / warpSize);
  if (!followsWrite(byte, thread / warpSize) && byte.writer != thread)
    fail(CUDA_ERROR_LAUNCH_FAILED, "read at ", address,
         " of shared bytes that another thread wrote with no barrier since");
}

void SharedMemory::checkWrite(const History &byte, Word address,
                              unsigned thread) {
  unsigned warp = thread / warpSize;
  if (byte.state != State::Written)
    checkAvailable(byte, "write", address, warp);
  if (!ordering.isBeforeBlockBarrier(byte.readTime) &&
      byte.readingWarp != warp && !followsReads(address, warp))
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that another warp read with no barrier since");
  if (!followsWrite(byte, warp) && byte.writer / warpSize != warp)
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that another warp wrote with no barrier since");
}

void SharedMemory::checkChunkWrite(Word address, unsigned warp) {
  const Chunk &chunk = chunks[address / chunkSize];
  if (chunk.unfinishedReads)
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that an unfinished wgmma reads");
  if (!ordering.isBeforeBlockBarrier(chunk.asyncReadTime) &&
      !followsReads(address, warp))
    fail(CUDA_ERROR_LAUNCH_FAILED, "write at ", address,
         " to shared bytes that another warp's wgmma read with no barrier "
         "since its wait");
}

std::byte *SharedMemory::read(Word address, unsigned size, unsigned thread) {
  unsigned warp = thread / warpSize;
  std::byte *bytes = visit(address, size, [&](History &byte) {
    checkRead(byte, address, thread);
    bool isFirst = ordering.isBeforeBlockBarrier(byte.readTime);
    byte.readingWarp =
        isFirst || byte.readingWarp == warp ? warp : severalWarps;
    byte.readTime = ordering.getTime();
  });
  getReadTime(address, warp) = ordering.getTime();
  return bytes;
}

std::byte *SharedMemory::write(Word address, unsigned size, unsigned thread,
                               State state, unsigned writer) {
  std::byte *bytes = visit(address, size, [&](History &byte) {
    checkWrite(byte, address, thread);
    byte.writeTime = ordering.getTime();
    byte.writer = writer;
    byte.state = state;
  });
  checkChunkWrite(address, thread / warpSize);
  chunks[address / chunkSize].isWrittenWhole = size == chunkSize;
  return bytes;
}

std::byte *SharedMemory::write(Word address, unsigned size, unsigned thread) {
  return write(address, size, thread, State::Written, thread);
}

std::byte *SharedMemory::updateAtomically(Word address, unsigned size,
                                          unsigned thread) {
  std::byte *bytes = visit(address, size, [&](History &byte) {
    // Atomics do not race with each other, but they do with anything else.
    if (byte.state == State::Atomic &&
        !ordering.isBeforeBlockBarrier(byte.writeTime) &&
        ordering.isBeforeBlockBarrier(byte.readTime)) {
      if (byte.writer != thread)
        byte.writer = severalThreads;
    } else {
      checkRead(byte, address, thread);
      checkWrite(byte, address, thread);
      byte.writer = thread;
    }
    byte.writeTime = ordering.getTime();
    byte.state = State::Atomic;
  });
  checkChunkWrite(address, thread / warpSize);
  chunks[address / chunkSize].isWrittenWhole = false;
  return bytes;
}

std::byte *SharedMemory::startCopy(Word address, unsigned size,
                                   unsigned thread) {
  std::byte *bytes = write(address, size, thread, State::InFlight, thread);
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
      byte.writeTime = ordering.getTime();
    });
    return true;
  });
}

std::byte *SharedMemory::startBulkCopy(Word address, unsigned thread,
                                       unsigned agent) {
  return write(address, chunkSize, thread, State::BulkCopied, agent);
}

void SharedMemory::checkAsyncRead(const History &byte, Word address,
                                  unsigned warp) const {
  if (byte.state == State::Unwritten)
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma read at ", address,
         " of shared bytes that were never written");
  checkAvailable(byte, "wgmma read", address, warp);
  if (byte.state == State::BulkCopied)
    return;
  if (byte.writer == severalThreads)
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma read at ", address,
         " of shared bytes that several threads updated");
  const std::vector<Time> &fences = threads[byte.writer].fences;
  auto fence = std::ranges::upper_bound(fences, byte.writeTime);
  if (fence == fences.end())
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma read at ", address,
         " of shared bytes that thread ", byte.writer,
         " wrote with no fence.proxy.async since");
  unsigned writingWarp = byte.writer / warpSize;
  if (writingWarp != warp && !ordering.follows(warp, writingWarp, *fence))
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma read at ", address,
         " of shared bytes that thread ", byte.writer,
         " wrote with no barrier since its fence.proxy.async");
}

const std::byte *SharedMemory::startAsyncRead(Word address, unsigned warp) {
  checkBounds(address, chunkSize);
  Chunk &chunk = chunks[address / chunkSize];
  const History *bytes = &history[address];
  checkAsyncRead(bytes[0], address, warp);
  if (!chunk.isWrittenWhole)
    for (unsigned i = 1; i < chunkSize; ++i)
      if (bytes[i] != bytes[i - 1])
        checkAsyncRead(bytes[i], address + i, warp);
  ++chunk.unfinishedReads;
  return &data[address];
}

void SharedMemory::finishAsyncRead(Word address, unsigned warp) {
  Chunk &chunk = chunks[address / chunkSize];
  --chunk.unfinishedReads;
  chunk.asyncReadTime = getReadTime(address, warp) = ordering.getTime();
}

void SharedMemory::placeMbarrier(Word address, unsigned thread) {
  write(address, sizeof(Word), thread, State::Mbarrier, thread);
}

void SharedMemory::checkMbarrier(Word address, unsigned thread) {
  checkBounds(address, sizeof(Word));
  const History &byte = history[address];
  if (byte.state != State::Mbarrier)
    fail(CUDA_ERROR_LAUNCH_FAILED, "there is no mbarrier at ", address);
  if (!followsWrite(byte, thread / warpSize) && byte.writer != thread)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "another thread initialized the mbarrier at ", address,
         " with no barrier since");
}

void SharedMemory::removeMbarrier(Word address) {
  for (unsigned i = 0; i < sizeof(Word); ++i)
    history[address + i].state = State::Unwritten;
}
