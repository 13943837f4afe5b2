//===- MemoryPlan.h - Offsets in the workspace ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_MEMORYPLAN_H
#define QKIT_SCHEDULE_MEMORYPLAN_H

#include "qkit/Support/LLVM.h"

namespace qkit {

/// A buffer that is live from one step to another, both included.
struct Allocation {
  int64_t bytes, firstStep, lastStep;
  int64_t offset = 0;
};

/// Sets aligned offsets such that buffers that are live together do not
/// overlap, and returns the size of the workspace.
int64_t assignOffsets(MutableArrayRef<Allocation> allocations);

/// For buffers whose `bytes` are only estimates: sets each offset to the number
/// of a slot, such that buffers that are live together have different slots.
void assignSlots(MutableArrayRef<Allocation> allocations);

} // namespace qkit

#endif // QKIT_SCHEDULE_MEMORYPLAN_H
