//===- PendingProducts.cpp - The unfinished wgmma of a warp ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PendingProducts.h"

#include "Error.h"

using namespace emulator;

void PendingProducts::reset(Register registerCount) {
  isFenced = false;
  openGroup = 1;
  groups.assign(registerCount, 0);
  operands.clear();
  signature = 0;
}

void PendingProducts::start(const std::vector<Register> &accumulators,
                            const SharedMatrix &a, const SharedMatrix &b) {
  if (!isFenced)
    fail(CUDA_ERROR_LAUNCH_FAILED, "no wgmma.fence precedes the first wgmma");
  for (Register accumulator : accumulators)
    groups[accumulator] = openGroup;
  operands.push_back({a, openGroup});
  operands.push_back({b, openGroup});
}

void PendingProducts::wait(uint64_t keptGroups) {
  for (; !isEmpty() && operands.front().group + keptGroups < openGroup;
       operands.pop_front())
    operands.front().matrix.forEachChunk(
        [&](Word address) { shared.finishAsyncRead(address, warp); });
}

void PendingProducts::checkAccess(
    const std::vector<Register> &registers) const {
  for (Register index : registers)
    if (groups[index] >= operands.front().group)
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "access to the accumulator of an unfinished wgmma");
}
