//===- ThreadPool.cpp - Workers for kernel tasks --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/ThreadPool.h"

#include "Linux.h"

#include "qkit/Runtime/Host.h"

using namespace qkit;

/// Waits for `isReady` for about a millisecond, which bridges the gaps between
/// layers but not those between inferences. Returns whether it held.
template <typename Predicate>
static bool spinUntil(Predicate isReady) {
  constexpr int kPauses = 2000;
  for (int i = 0; i < kPauses; ++i) {
    if (isReady())
      return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  // The thread that we wait for may need this core.
  for (double deadline = readSeconds() + 1e-3; !isReady(); sched_yield())
    if (readSeconds() > deadline)
      return false;
  return true;
}

ThreadPool::ThreadPool(unsigned threadCount) : owner(getpid()) {
  shares = static_cast<Share *>(
      allocateAligned(threadCount * sizeof(Share), alignof(Share)));
  if (!shares)
    return;
  shareCount = threadCount;
  for (size_t i = 0; i < shareCount; ++i)
    shares[i] = {};
  auto start = [](void *pool) -> void * {
    static_cast<ThreadPool *>(pool)->serve();
    return nullptr;
  };
  while (workerCount + 1 < shareCount &&
         pthread_create(&shares[workerCount + 1].worker, nullptr, start,
                        this) == 0)
    ++workerCount;
}

ThreadPool::~ThreadPool() {
  if (!isInherited()) {
    stopping.store(true);
    wakeWorkers();
    for (size_t i = 1; i <= workerCount; ++i)
      pthread_join(shares[i].worker, nullptr);
  }
  free(shares);
}

bool ThreadPool::isInherited() const { return getpid() != owner; }

void *ThreadPool::Job::prepareMemory(size_t thread) const {
  return memory ? __builtin_memset(memory + thread * threadBytes, 0,
                                   sizeof(int64_t))
                : nullptr;
}

void ThreadPool::wakeWorkers() {
  generation.add(1);
  if (sleepers.load() > 0)
    wakeAll(&generation);
}

void ThreadPool::run(const Job &job, int64_t taskCount) {
  if (workerCount == 0 || taskCount == 1 || taskCount > UINT32_MAX ||
      busy.exchange(true)) {
    void *memory = job.prepareMemory(0);
    for (int64_t task = 0; task < taskCount; ++task)
      job.kernel(job.arguments, task, memory);
    return;
  }

  current = job;
  unfinished.store(taskCount);
  auto boundary = [&](size_t share) {
    return static_cast<uint32_t>(taskCount * share / shareCount);
  };
  for (size_t i = 0; i < shareCount; ++i)
    shares[i].tasks.store({boundary(i), boundary(i + 1)});
  wakeWorkers();

  drain(0);
  while (!spinUntil([&] { return unfinished.load() == 0; })) {
  }
  busy.store(false);
}

void ThreadPool::serve() {
  DefaultFloatMode floatMode;
  size_t ownShare = nextShare.add(1);
  for (uint32_t seen = 0;;) {
    if (!spinUntil([&] { return generation.load() != seen; })) {
      sleepers.add(1);
      sleepOn(&generation, seen);
      sleepers.add(-1);
    }
    seen = generation.load();
    if (stopping.load())
      return;
    drain(ownShare);
  }
}

void ThreadPool::drain(size_t ownShare) {
  int64_t finished = 0;
  void *memory = nullptr;
  for (size_t i = 0; i < shareCount; ++i) {
    Atomic<TaskRange> &tasks = shares[(ownShare + i) % shareCount].tasks;
    TaskRange range = tasks.load();
    while (range.begin < range.end) {
      TaskRange rest = range;
      uint32_t task = i == 0 ? rest.begin++ : --rest.end;
      if (!tasks.replace(range, rest))
        continue;
      if (finished == 0)
        memory = current.prepareMemory(ownShare);
      current.kernel(current.arguments, task, memory);
      ++finished;
      range = rest;
    }
  }
  if (finished)
    unfinished.add(-finished);
}
