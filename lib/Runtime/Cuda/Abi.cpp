//===- Abi.cpp - What a GPU model's entry calls ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Abi.h"

#include <bit>
#include <utility>

using namespace qkit;
using namespace qkit::cuda;

Fault FaultRecord::decode() const {
  constexpr uint64_t kPieceMask = (uint64_t{1} << kPieceBits) - 1;
  auto join = [](const Number &pieces) {
    uint64_t number = 0;
    for (int i = 0; i < kPiecesOfNumber; ++i)
      number |= (pieces[i] & kPieceMask) << (i * kPieceBits);
    return static_cast<int64_t>(number);
  };
  if (kind == UINT64_MAX)
    return {};
  return {static_cast<Fault::Kind>(kind & kPieceMask),
          static_cast<int64_t>(kind >> kPieceBits), join(value), join(limit)};
}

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
