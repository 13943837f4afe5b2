//===- Abi.h - What compiled code is called with, and calls ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_ABI_H
#define QKIT_RUNTIME_ABI_H

#include "qkit/Runtime/Atomic.h"
#include "qkit/Runtime/Fault.h"
#include "qkit/Runtime/SizeProgram.h"

#include <stddef.h>

namespace qkit {

class ThreadPool;

/// The alignment of each segment of weights, the workspace and each buffer
/// within it.
inline constexpr size_t kBufferAlignment = 64;

/// Kernels may read this far past a buffer in the workspace. What they find is
/// multiplied by zero or discarded.
inline constexpr int64_t kOverreadBytes = 1024;

/// The state of one call. Compiled code reads its first word, which is the
/// fault's kind, and otherwise only hands it back to the functions below.
struct RunContext {
  /// Of several faults, the first one of the earliest step. So no thread count
  /// changes the report.
  Fault fault;
  int64_t faultStep = 0;

  ThreadPool *pool;
  /// That many bytes for each thread of the pool.
  char *threadMemory;
  size_t threadBytes;
  /// If set, each step adds its time in seconds to its element.
  double *stepSeconds = nullptr;

  int64_t step = 0;
  Atomic<bool> isReporting;
  /// The blocks that hold the boundaries of bags. Each points to the one
  /// before.
  void *lastBlock = nullptr;
};

/// Computes one task of a kernel. Tasks write disjoint memory. `memory` is the
/// thread's own, and lasts from task to task. Its first 64-bit word is 0 at the
/// thread's first task of each launch.
using KernelFunction = void (*)(void *const *arguments, int64_t task,
                                void *memory);

/// Runs a model, and returns 0 or the kind of its fault. `weights` holds the
/// address of each segment of the weights. `buffers` holds the
/// inputs and then the results, dense and row-major. `sizes` holds the
/// registers of the model's `SizeProgram`, which has run.
template <typename Context>
using EntryFunction = int32_t (*)(Context *context, const void *const *weights,
                                  void *workspace, void *const *buffers,
                                  const int64_t *sizes);

/// A model that is compiled for a CPU and linked, just in time or ahead of it.
struct CpuProgram {
  struct Outcome {
    Fault fault;
    int64_t step;
  };

  /// Returns the bytes that a run with those `sizes` needs.
  size_t getWorkspaceSize(const ThreadPool &pool, const int64_t *sizes) const;
  /// If `stepSeconds` is set, each step adds its time to its element.
  Outcome run(ThreadPool &pool, void *workspace, void *const *buffers,
              const int64_t *sizes, double *stepSeconds) const;

  EntryFunction<RunContext> entry;
  const void *const *weights;
  size_t threadBytes;
  SizeProgram sizeProgram;
};

inline constexpr const char *kEntrySymbol = "qkit_main";
inline constexpr const char *kLaunchSymbol = "qkitLaunch";
inline constexpr const char *kReportSymbol = "qkitReport";
inline constexpr const char *kLocateBagsSymbol = "qkitLocateBags";

/// Runs tasks `0` to `taskCount - 1` of `kernel`, and waits for them.
extern "C" void qkitLaunch(RunContext *context, int64_t step,
                           KernelFunction kernel, void *const *arguments,
                           int64_t taskCount);

/// Records a fault of the current step. The run goes on, within its buffers.
extern "C" void qkitReport(RunContext *context, Fault::Kind kind,
                           int64_t position, int64_t value, int64_t limit);

/// How a list of indices is cut into bags.
struct BagList {
  /// Integers of `segmentSize` bytes: one for each bag, or one more.
  const void *segments;
  int64_t segmentSize, areOffsets, hasEnd;
  int64_t bags, indices, weights;
};

/// Returns where each bag starts and the last one ends, or records a fault.
/// Kernels can trust these, even if another thread changes the caller's list.
extern "C" const int64_t *qkitLocateBags(RunContext *context, int64_t step,
                                         const BagList *list);

} // namespace qkit

#endif // QKIT_RUNTIME_ABI_H
