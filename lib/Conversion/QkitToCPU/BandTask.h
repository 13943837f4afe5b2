//===- BandTask.h - A band of pixels, and some blocks ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_BANDTASK_H
#define QKIT_CONVERSION_QKITTOCPU_BANDTASK_H

#include "../Kernels/KernelContext.h"

#include "qkit/Schedule/Packing.h"

namespace qkit::codegen {

/// The task of a layer that cuts its result into *pieces*, such as patches or
/// strips: one band of those, through some blocks of output channels. The tasks
/// of a band are neighbours, so a thread tends to stay with its input.
class BandTask {
public:
  /// `countPieces` gives those of one launch, and a band has `bandPieces`.
  BandTask(KernelContext &context, const Schedule &schedule,
           const PanelLayout &panels, const TaskCounter &countPieces,
           int64_t bandPieces)
      : b(context.b), panels(panels) {
    int64_t bandTasks =
        llvm::divideCeilSigned(panels.blocks, schedule.taskBlocks);
    band = context.task / bandTasks;
    begin = band * bandPieces;
    end = (begin + bandPieces).min(countPieces(context.frame));
    firstBlock = context.task % bandTasks * schedule.taskBlocks;
    endBlock = (firstBlock + schedule.taskBlocks).min(panels.blocks);
    countTasks = [=](const Frame &frame) {
      return countPieces(frame).divideUp(bandPieces) * bandTasks;
    };
  }

  /// Emits `body` for each of its blocks, with that block's panel in `packed`.
  void forEachBlock(Value packed, function_ref<void(Index, Value)> body) const {
    b.loop(firstBlock, endBlock, 1, [&](Index block) {
      body(block, b.offset(packed, block * panels.panelBytes));
    });
  }

  /// The number of its band, and the pieces in that.
  Index band, begin, end;
  TaskCounter countTasks;

private:
  CodeBuilder &b;
  const PanelLayout &panels;
  Index firstBlock, endBlock;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOCPU_BANDTASK_H
