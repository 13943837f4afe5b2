//===- StageLoader.h - Copying operands into shared memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
#define QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H

#include "GpuKernel.h"

#include "../Kernels/WindowWalk.h"

#include "qkit/Schedule/TensorCores.h"

namespace qkit::codegen {

/// Emits a block's copies of one stage: its pixels' chunks, gathered from their
/// windows, and then its channels'. Four threads take one row.
///
/// Padding needs no mask, since the input's halo holds the zero point. Where a
/// chunk runs past its run, it meets weights of 0.
class StageLoader {
public:
  /// `firstPixel` counts all pixels of the chunk of samples. `panel` points at
  /// the block's weights.
  StageLoader(GpuKernel &context, LayerOp op, const Layer &layer,
              const MmaLayout &layout, Index firstPixel, Index group,
              Value panel);

  /// Starts the copies of `stage` into `slot`. They are part of the next group
  /// that the thread commits.
  void load(Index stage, Value slot) const;

private:
  Index locateInWindow(Index chunk) const;
  void forEachRow(int64_t rows, function_ref<void(int64_t)> body) const;
  void copyChunk(Value to, Value from, int64_t alignment) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  Index thread;
  Value panel;
  /// The rows that the block copies at one time.
  int64_t passRows;
  /// The first tap of each of this thread's pixels.
  Values windows;
  WindowWalk walk;
  int64_t inputAlignment;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
