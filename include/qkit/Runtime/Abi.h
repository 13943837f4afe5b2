//===- Abi.h - What compiled models call and expose -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_ABI_H
#define QKIT_RUNTIME_ABI_H

#include <cstddef>
#include <cstdint>

namespace qkit {

class ThreadPool;

/// The alignment of the weights, the workspace and each buffer within them.
inline constexpr size_t kBufferAlignment = 64;

/// The state of one call. Compiled code only hands it back to `qkitLaunch`.
struct RunContext {
  ThreadPool *pool;
  /// If set, each step adds its time in seconds to its element.
  double *stepSeconds = nullptr;
};

/// Computes one task of a kernel. Tasks write disjoint memory.
using KernelFunction = void (*)(void *const *arguments, int64_t batch,
                                int64_t task);

/// Runs a model, and returns 0. `buffers` holds the inputs and then the
/// results, dense and row-major. `extents[0]` is the batch size.
using EntryFunction = int32_t (*)(RunContext *context, const void *weights,
                                  void *workspace, void *const *buffers,
                                  const int64_t *extents);

inline constexpr const char *kEntrySymbol = "qkit_main";
inline constexpr const char *kLaunchSymbol = "qkitLaunch";

/// Runs tasks `0` to `taskCount - 1` of `kernel`, and waits for them.
extern "C" void qkitLaunch(RunContext *context, int64_t step,
                           KernelFunction kernel, void *const *arguments,
                           int64_t batch, int64_t taskCount);

} // namespace qkit

#endif // QKIT_RUNTIME_ABI_H
