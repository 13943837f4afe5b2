//===- Executor.h - A compiled model on the GPU ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_EXECUTOR_H
#define QKIT_RUNTIME_CUDA_EXECUTOR_H

#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/Cuda/LaunchGraph.h"

namespace qkit::cuda {

/// An input or a result.
struct Buffer {
  std::byte *data;
  size_t bytes;
  bool isOnDevice;
};

/// A model's kernels and weights on the device. Any number of threads may run
/// it at once. Its failures are those of the `Calls` that it is given.
class Executor {
public:
  /// `weights` has the segments, on the device.
  Executor(Calls &call, EntryFunction<Recording> entry, const char *ptx,
           std::vector<Memory> weights);
  Executor(const Executor &) = delete;
  Executor &operator=(const Executor &) = delete;
  ~Executor();

  struct Request {
    std::span<const Buffer> inputs, results;
    const int64_t *sizes;
    size_t workspaceBytes;
    Stream stream;
    /// If set, each step adds its time in seconds to its element.
    double *stepSeconds;

    /// Whether to look for faults, which takes a wait if the model can have
    /// any.
    bool checks;
  };
  struct Outcome {
    Fault fault;
    int64_t faultStep = 0;
  };

  /// All buffers of the host travel in one upload and one download. With no
  /// result on the host and no value to check, this returns without waiting,
  /// and only then may the stream be capturing.
  Outcome run(Calls &call, const Request &request);

  const std::shared_ptr<Device> &getDevice() const { return device; }

private:
  struct Slot;
  class Run;

  void capture(Calls &call, const Request &request);

  std::shared_ptr<Device> device;
  EntryFunction<Recording> entry;
  Owned<Module> module;
  std::vector<Memory> weights;
  std::vector<const void *> weightAddresses;
  std::mutex mutex;
  std::vector<std::unique_ptr<Slot>> idleSlots;
};

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_EXECUTOR_H
