//===- Recording.h - The launches of a session's run ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_RECORDING_H
#define QKIT_RUNTIME_CUDA_RECORDING_H

#include "qkit/Runtime/Cuda/Abi.h"

#include <cstddef>
#include <vector>

namespace qkit::cuda {

struct Launch {
  /// The same address for all launches of a kernel.
  const char *kernel;
  int64_t step;
  unsigned blocks, threads, sharedBytes, flags;
  std::vector<uint64_t> arguments;
  PixelMap pixelMap = {};

  bool operator==(const Launch &) const = default;
};

/// Keeps the launches, for a graph.
struct Recording {
  /// Where fault records and reserved memory start. A first run without them
  /// finds out how much is needed, and records no launch.
  std::byte *records = nullptr, *reserved = nullptr;
  /// The step of each fault record. Those that are asked for first count first.
  std::vector<int64_t> recordSteps;
  size_t reservedBytes = 0;
  int64_t step = 0;
  std::vector<Launch> launches;
};

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_RECORDING_H
