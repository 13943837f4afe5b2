//===- ThreadPool.cpp - Workers for kernel tasks --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/ThreadPool.h"

#include "qkit/Runtime/Host.h"

#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <unistd.h>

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
  auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (!isReady()) {
    if (std::chrono::steady_clock::now() > deadline)
      return false;
    std::this_thread::yield();
  }
  return true;
}

ThreadPool::ThreadPool(unsigned threadCount)
    : shares(threadCount), owner(getpid()) {
  auto start = [](void *pool) -> void * {
    static_cast<ThreadPool *>(pool)->serve();
    return nullptr;
  };
  for (unsigned i = 1; i < threadCount; ++i) {
    pthread_t worker;
    if (pthread_create(&worker, nullptr, start, this) == 0)
      workers.push_back(worker);
  }
}

ThreadPool::~ThreadPool() {
  if (getpid() != owner)
    return;
  stopping = true;
  ++generation;
  generation.notify_all();
  for (pthread_t worker : workers)
    pthread_join(worker, nullptr);
}

std::shared_ptr<ThreadPool> ThreadPool::getShared(unsigned threadCount) {
  static std::mutex mutex;
  static std::map<unsigned, std::weak_ptr<ThreadPool>> pools;
  std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[threadCount].lock();
  if (!pool || pool->owner != getpid())
    pools[threadCount] = pool = std::make_shared<ThreadPool>(threadCount);
  return pool;
}

void *ThreadPool::Job::prepareMemory(size_t thread) const {
  return memory ? std::memset(memory + thread * threadBytes, 0, sizeof(int64_t))
                : nullptr;
}

void ThreadPool::run(const Job &job, int64_t taskCount) {
  if (workers.empty() || taskCount == 1 || taskCount > UINT32_MAX ||
      busy.exchange(true)) {
    void *memory = job.prepareMemory(0);
    for (int64_t task = 0; task < taskCount; ++task)
      job.kernel(job.arguments, task, memory);
    return;
  }

  current = job;
  unfinished.store(taskCount, std::memory_order_relaxed);
  auto boundary = [&](size_t share) {
    return static_cast<uint32_t>(taskCount * share / shares.size());
  };
  for (size_t i = 0; i < shares.size(); ++i)
    shares[i].tasks.store({boundary(i), boundary(i + 1)},
                          std::memory_order_release);
  ++generation;
  generation.notify_all();

  drain(0);
  while (!spinUntil([&] { return unfinished == 0; })) {
  }
  busy.store(false, std::memory_order_release);
}

void ThreadPool::serve() {
  DefaultFloatMode floatMode;
  size_t ownShare = nextShare++;
  for (uint32_t seen = 0;;) {
    if (!spinUntil([&] { return generation != seen; }))
      generation.wait(seen);
    seen = generation;
    if (stopping)
      return;
    drain(ownShare);
  }
}

void ThreadPool::drain(size_t ownShare) {
  int64_t finished = 0;
  void *memory = nullptr;
  for (size_t i = 0; i < shares.size(); ++i) {
    std::atomic<TaskRange> &tasks =
        shares[(ownShare + i) % shares.size()].tasks;
    TaskRange range = tasks.load();
    while (range.begin < range.end) {
      TaskRange rest = range;
      uint32_t task = i == 0 ? rest.begin++ : --rest.end;
      if (!tasks.compare_exchange_weak(range, rest))
        continue;
      if (finished == 0)
        memory = current.prepareMemory(ownShare);
      current.kernel(current.arguments, task, memory);
      ++finished;
      range = rest;
    }
  }
  if (finished)
    unfinished -= finished;
}
