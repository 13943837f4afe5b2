//===- TaskGrid.h - Cutting a layer into tasks for many cores -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SCHEDULE_TASKGRID_H
#define QKIT_SCHEDULE_TASKGRID_H

#include <cstdint>

namespace qkit {

/// One sample of a layer, as *pieces* of pixels by blocks of channels.
struct TaskGrid {
  struct Task {
    int64_t pieces, blocks;
    /// Those of the thread that finishes last.
    double cycles;
  };

  /// Returns the task of at most these extents with which `cores` threads
  /// finish first. What a thread must fetch from other caches costs as much as
  /// its arithmetic, and an input more than a weight.
  Task chooseTask(int64_t cores, int64_t mostPieces, int64_t mostBlocks) const;

  int64_t pieces, blocks;
  /// For one piece and one block.
  double cycles;
  /// The input of a piece, the weights of a block, and one pixel of its result.
  int64_t inputBytes, weightBytes, resultBytes;
  /// Whether each block reads only its own part of the input.
  bool splitsInput;
};

} // namespace qkit

#endif // QKIT_SCHEDULE_TASKGRID_H
