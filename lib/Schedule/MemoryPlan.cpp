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

static SmallVector<Allocation *>
sortLargestFirst(MutableArrayRef<Allocation> allocations) {
  auto bySize = llvm::to_vector(llvm::make_pointer_range(allocations));
  llvm::sort(bySize, [](Allocation *a, Allocation *b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });
  return bySize;
}

static bool areLiveTogether(const Allocation &a, const Allocation &b) {
  return a.firstStep <= b.lastStep && b.firstStep <= a.lastStep;
}

void qkit::assignSlots(MutableArrayRef<Allocation> allocations) {
  SmallVector<SmallVector<Allocation *>> slots;
  for (Allocation *next : sortLargestFirst(allocations)) {
    auto *slot = llvm::find_if(slots, [&](ArrayRef<Allocation *> members) {
      return llvm::none_of(members, [&](const Allocation *member) {
        return areLiveTogether(*member, *next);
      });
    });
    next->offset = slot - slots.begin();
    (slot == slots.end() ? slots.emplace_back() : *slot).push_back(next);
  }
}

/// Each goes into the lowest gap that holds it.
int64_t qkit::assignOffsets(MutableArrayRef<Allocation> allocations) {
  SmallVector<Allocation *> byOffset;
  int64_t size = 0;
  for (Allocation *next : sortLargestFirst(allocations)) {
    next->offset = 0;
    for (const Allocation *placed : byOffset) {
      if (!areLiveTogether(*placed, *next))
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
