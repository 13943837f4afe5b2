//===- Recording.cpp - The launches of a session's run --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Recording.h"

#include <bit>
#include <utility>

using namespace qkit;
using namespace qkit::cuda;

void cuda::qkitCudaBeginStep(Recording *recording, int64_t step) {
  recording->step = step;
}

void cuda::qkitCudaEnqueue(Recording *recording, const char *kernel,
                           int64_t blocks, int64_t threads, int32_t sharedBytes,
                           int32_t flags, const uint64_t *arguments,
                           int64_t argumentCount) {
  if (!recording->records || blocks <= 0)
    return;
  Launch launch = {kernel,
                   recording->step,
                   static_cast<unsigned>(blocks),
                   static_cast<unsigned>(threads),
                   static_cast<unsigned>(sharedBytes),
                   static_cast<unsigned>(flags),
                   {arguments, arguments + argumentCount}};
  if ((flags & kHasPixelMap) != 0) {
    launch.pixelMap = *std::bit_cast<const PixelMap *>(launch.arguments.back());
    launch.arguments.pop_back();
  }
  recording->launches.push_back(std::move(launch));
}

void *cuda::qkitCudaReserve(Recording *recording, int64_t bytes) {
  size_t &used = recording->reservedBytes;
  size_t offset = std::exchange(used, used + alignSize(bytes));
  return recording->reserved ? recording->reserved + offset : nullptr;
}

void *cuda::qkitCudaReserveFaults(Recording *recording, int64_t step) {
  size_t offset = recording->recordSteps.size() * sizeof(FaultRecord);
  recording->recordSteps.push_back(step);
  return recording->records ? recording->records + offset : nullptr;
}
