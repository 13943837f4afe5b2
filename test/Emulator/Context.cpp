//===- Context.cpp - A device's memory, streams and queued work -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Context.h"

#include <algorithm>
#include <utility>

using namespace emulator;

WorkRef Context::submit(Stream &stream, Work description) {
  static uint64_t submissionCount = 0;
  auto work = std::make_shared<Work>(std::move(description));
  work->sequenceNumber = submissionCount++;
  work->context = this;

  std::vector<WorkRef> &prerequisites = work->prerequisites;
  prerequisites.push_back(std::exchange(stream.last, work));
  if (&stream == &legacyStream) {
    prerequisites.insert(prerequisites.end(), blockingWork.begin(),
                         blockingWork.end());
    blockingWork.clear();
  } else if (stream.isBlocking) {
    blockingWork.erase(prerequisites.back());
    blockingWork.insert(work);
    prerequisites.push_back(legacyStream.last);
  }
  std::erase(prerequisites, nullptr);
  std::ranges::sort(prerequisites, {}, &Work::sequenceNumber);
  return queue[work->sequenceNumber] = work;
}

static void retire(Work &work) {
  work = {.sequenceNumber = work.sequenceNumber,
          .finishTime = std::chrono::steady_clock::now()};
}

static void run(Work &work) {
  Context &context = *work.context;
  try {
    if (work.action)
      work.action();
  } catch (const Error &error) {
    context.fault = error;
    context.abandonWork();
  }
  context.queue.erase(work.sequenceNumber);
  retire(work);
}

void Context::finish(const WorkRef &goal) {
  // A stream can be too long to follow by recursion.
  std::vector<WorkRef> stack = {goal};
  while (!stack.empty()) {
    WorkRef work = stack.back();
    if (!work || work->finishTime) {
      stack.pop_back();
    } else if (work->prerequisites.empty()) {
      run(*work);
    } else {
      stack.push_back(work->prerequisites.back());
      work->prerequisites.pop_back();
    }
  }
}

void Context::finish(Stream &stream) {
  finish(&stream == &legacyStream ? submit(stream, {}) : stream.last);
}

void Context::finishAll() {
  while (!queue.empty())
    finish(queue.rbegin()->second);
}

void Context::abandonWork() {
  for (auto &[number, work] : queue)
    retire(*work);
  queue.clear();
}

bool Context::willUse(const Allocation &allocation) const {
  for (const auto &[number, work] : queue)
    for (Word address : work->addresses)
      if (allocation.contains(address, 1))
        return true;
  return false;
}

bool Context::willUse(const Module &module) const {
  for (const auto &[number, work] : queue)
    for (const Kernel *kernel : work->kernels)
      if (auto found = module.kernels.find(kernel->name);
          found != module.kernels.end() && &found->second == kernel)
        return true;
  return false;
}
