//===- ThreadCopier.h - A thread's copies of pixels -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H
#define QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H

#include "../Kernels/WindowWalk.h"
#include "StageLoader.h"

namespace qkit::codegen {

/// Shares `count` things among `members`. Calls `body` with the first thing of
/// each pass in which `member` has one.
void forEachPass(Index member, int64_t members, int64_t count,
                 function_ref<void(int64_t)> body);

/// Starts the copy of 4, 8 or 16 bytes from global memory.
void startCopy(CodeBuilder &b, Value to, Value from, int64_t bytes);

/// Has each thread copy some pieces of a stage's pixels, as part of the next
/// group that it commits. A piece is as wide as the input's alignment allows,
/// and neighbouring threads have neighbouring pieces. So a warp's copy takes
/// whole sectors, and meets itself in no bank.
class ThreadCopier {
public:
  explicit ThreadCopier(const StageLoader::Product &product);

  /// Returns the address of each of the thread's windows.
  Values locate(const ProductTasks::Task &task) const;

  void copy(ValueRange windows, Index stage, Value slot) const;

private:
  Index locateInWindow(Index stage) const;

  CodeBuilder &b;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  WindowWalk walk;
  int64_t groupBytes, alignment, pieceBytes, passRows;

  /// Whether all pixels can be addressed as one line, with no division.
  bool mergesPixels;

  /// Whether a stage always starts where the last one ended, and whether it at
  /// least lies within one run.
  bool isLinear, isUniform;

  /// The thread has the piece at that byte, of that row of each pass.
  Index row, byte, inChunk;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_THREADCOPIER_H
