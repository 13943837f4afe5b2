//===- StageLoader.h - Copying operands into shared memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
#define QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H

#include "PixelCopier.h"

namespace qkit::codegen {

/// Emits a block's copies into its ring: for each stage, its pixels' chunks,
/// gathered from their windows, and its channels'.
///
/// The stages of all its tasks are one stream, and the copies run `ahead` of
/// the multiplies. So the next task's arrive during this one's epilogue.
///
/// On Hopper, one thread has the copy engine fetch a stage's weights, and the
/// slot's barrier counts their bytes.
class StageLoader {
public:
  /// A stage of the stream: `offset` past the first of a task, which may reach
  /// into the block's later tasks. `turn` counts the ring's slots twice over.
  struct Position {
    Index task, offset, turn;
  };

  /// `residual` is what the epilogue will read, if anything.
  StageLoader(GpuKernel &context, LayerOp op, const Layer &layer,
              const MmaLayout &layout, const ProductTasks &tasks, Value weights,
              std::optional<View> residual);

  /// Waits for the kernel before this one, and starts the first copies. Returns
  /// what `load` needs to carry on.
  Values start() const;
  /// Starts the copies of a stage, if there is one, and returns that again.
  Values load(const Position &at, ValueRange cursor,
              bool withWeights = true) const;
  /// Waits for the oldest stage, and for all warps to get here. Returns its
  /// slot.
  Value await(Index turn) const;

private:
  Index getTask(const Position &at) const;
  Value getSlot(Index turn) const;
  Value getBarrier(Index turn) const;
  void copyWeights(Index block, Index stage, Index turn) const;
  void prefetchResidual(const ProductTasks::Task &task) const;

  GpuKernel &context;
  CodeBuilder &b;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  Value weights, ring;
  std::optional<View> residual;
  bool usesCopyEngine;
  Index thread;
  RowShare share;
  std::unique_ptr<PixelCopier> pixels;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
