//===- ThreadCopier.h - Gathering pixels with cp.async --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H
#define QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H

#include "StageLoader.h"

#include "../Kernels/WindowWalk.h"

namespace qkit::codegen {

/// A thread's share of the rows of a stage, which the block takes in passes.
struct RowShare {
  RowShare(const MmaLayout &layout, Index thread)
      : passRows(layout.threads / layout.stageChunks),
        row(thread / layout.stageChunks), chunk(thread % layout.stageChunks) {}

  /// Calls `body` with the first row of each pass in which the thread has one.
  void forEachPass(int64_t rows, function_ref<void(int64_t)> body) const;

  int64_t passRows;
  /// The thread takes that chunk of that row of each pass.
  Index row, chunk;
};

/// Starts the copy of a chunk from global memory, in pieces of `alignment`.
void copyChunk(CodeBuilder &b, Value to, Value from, int64_t alignment);

/// Has each thread copy some chunks of a stage's pixels, as part of the next
/// group that it commits.
class ThreadCopier {
public:
  explicit ThreadCopier(const StageLoader::Product &product);

  /// Returns the offset of each of the thread's windows.
  Values locate(const ProductTasks::Task &task) const;
  /// Returns values of those types.
  Values getPlaceholders() const {
    return Values(llvm::divideCeilSigned(layout.blockPixels, share.passRows),
                  fit(b.index(0)).value);
  }
  void copy(ValueRange windows, Index stage, Value slot) const;

private:
  /// Gives an index the width of the input's offsets.
  Index fit(Index index) const { return index.widen().narrow(inputBytes); }
  Index locateInWindow(Index chunk) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  RowShare share;
  WindowWalk walk;
  int64_t groupBytes, inputBytes, alignment;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H
