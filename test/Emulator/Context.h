//===- Context.h - A device's memory, streams and queued work ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Work is queued with the work it must follow, and runs only when something
// waits for it. Then the latest prerequisite goes first, so that a missing
// dependence puts work in the wrong order.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_CONTEXT_H
#define QKIT_TEST_EMULATOR_CONTEXT_H

#include "DeviceMemory.h"
#include "Error.h"
#include "Kernel.h"

#include <chrono>
#include <set>

namespace emulator {

struct Work;
using WorkRef = std::shared_ptr<Work>;

struct Work {
  /// Empty for an event's record, or a wait for one.
  std::function<void()> action;
  /// What must stay alive until it has run.
  std::vector<Word> addresses;
  std::vector<const Kernel *> kernels;

  /// In the order of submission. Null ones are ignored.
  std::vector<WorkRef> prerequisites;
  uint64_t sequenceNumber = 0;
  struct Context *context = nullptr;
  std::optional<std::chrono::steady_clock::time_point> finishTime;
};

struct Stream {
  /// Whether it waits for the legacy stream, and that for it.
  bool isBlocking = true;
  WorkRef last;

  /// The graph that it is capturing, and whether a call has ruined that.
  CUgraph capture = nullptr;
  bool isCaptureRuined = false;
};

struct Context {
  WorkRef submit(Stream &stream, Work work);

  /// Runs the work and all that it needs. A fault is kept in its context.
  static void finish(const WorkRef &work);
  void finish(Stream &stream);
  void finishAll();

  /// Drops the queued work, as a fault or the last release does.
  void abandonWork();

  bool willUse(const Allocation &allocation) const;
  bool willUse(const Module &module) const;

  int retainCount = 0;
  DeviceMemory memory;
  std::optional<Error> fault;
  Stream legacyStream;
  std::map<uint64_t, Stream> threadStreams;
  std::map<uint64_t, WorkRef> queue;
  /// The latest work of each blocking stream that the legacy one has not
  /// waited for.
  std::set<WorkRef> blockingWork;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_CONTEXT_H
