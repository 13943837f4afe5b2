//===- MemoryPlan.cpp - Offsets in the workspace --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/MemoryPlan.h"

#include "qkit/Runtime/Abi.h"

#include "llvm/Support/MathExtras.h"

using namespace qkit;

static int64_t getEnd(const Allocation &allocation) {
  return static_cast<int64_t>(
      llvm::alignTo(allocation.offset + allocation.bytes, kBufferAlignment));
}

int64_t qkit::assignOffsets(MutableArrayRef<Allocation> allocations) {
  // The largest go first, each into the lowest gap that holds it.
  auto bySize = llvm::to_vector(llvm::make_pointer_range(allocations));
  llvm::sort(bySize, [](Allocation *a, Allocation *b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });

  SmallVector<Allocation *> byOffset;
  int64_t size = 0;
  for (Allocation *next : bySize) {
    next->offset = 0;
    for (const Allocation *placed : byOffset) {
      if (placed->lastStep < next->firstStep ||
          placed->firstStep > next->lastStep)
        continue;
      if (getEnd(*next) <= placed->offset)
        break;
      next->offset = std::max(next->offset, getEnd(*placed));
    }
    auto *position = llvm::partition_point(byOffset, [&](Allocation *placed) {
      return placed->offset <= next->offset;
    });
    byOffset.insert(position, next);
    size = std::max(size, getEnd(*next));
  }
  return size + kOverreadBytes;
}
