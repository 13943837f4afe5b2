//===- TaskGrid.cpp - Cutting a layer into tasks for many cores -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TaskGrid.h"

#include "qkit/Schedule/Algorithm.h"

#include "llvm/Support/MathExtras.h"

using namespace qkit;
using llvm::divideCeilSigned;

static constexpr int64_t kLineBytes = 64;
/// Cycles on a Sapphire Rapids for starting a task, and for fetching a byte of
/// input from another core or one of weights from the third cache.
static constexpr double kTaskStart = 500, kInput = 0.5, kWeight = 0.15;
/// The slowdown of threads that keep taking cache lines from each other.
static constexpr double kSharedLines = 1.5;

/// Returns the sizes of even parts of `total`, from at most `limit` down to 1.
static SmallVector<int64_t> listParts(int64_t total, int64_t limit) {
  SmallVector<int64_t> sizes = {splitEvenly(total, limit)};
  while (sizes.back() > 1)
    sizes.push_back(splitEvenly(total, sizes.back() - 1));
  return sizes;
}

TaskGrid::Task TaskGrid::chooseTask(int64_t cores, int64_t mostPieces,
                                    int64_t mostBlocks) const {
  Task best = {1, 1, std::numeric_limits<double>::infinity()};
  for (int64_t band : listParts(pieces, mostPieces)) {
    for (int64_t group : listParts(blocks, mostBlocks)) {
      int64_t groups = divideCeilSigned(blocks, group);
      int64_t turns =
          divideCeilSigned(divideCeilSigned(pieces, band) * groups, cores);
      // The threads that share a band each computed a part of its input.
      int64_t sharers = divideCeilSigned(groups, turns);
      double inputs = divideCeilSigned(turns, groups) * band * inputBytes *
                      (1.25 - 1.0 / sharers) / (splitsInput ? sharers : 1);
      double weights = std::min(turns, groups) * group * weightBytes;
      double time = turns * (band * group * cycles + kTaskStart) +
                    inputs * kInput + weights * kWeight;
      if (sharers > 1 && group * resultBytes % kLineBytes != 0)
        time *= kSharedLines;
      if (time < best.cycles)
        best = {band, group, time};
    }
  }
  return best;
}
