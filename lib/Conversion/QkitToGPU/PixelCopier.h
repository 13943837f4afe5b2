//===- PixelCopier.h - Gathering a stage's pixels -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_PIXELCOPIER_H
#define QKIT_CONVERSION_QKITTOGPU_PIXELCOPIER_H

#include "ProductTasks.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace qkit::codegen {

/// Emits the copies of a task's pixels into shared memory, a stage at a time.
///
/// Padding needs no mask, since the input's halo holds the zero point. Where a
/// chunk runs past its run, it meets weights of 0.
class PixelCopier {
public:
  virtual ~PixelCopier() = default;

  /// Returns what the copies of all of a task's stages need.
  virtual Values locate(const ProductTasks::Task &task) const = 0;
  /// Returns values of those types.
  virtual Values getPlaceholders() const = 0;
  virtual void copy(ValueRange location, Index stage, Value slot,
                    Value barrier) const = 0;

  /// If set, one thread calls `copy`, and the barrier counts its bytes. If not,
  /// all do, and the copies are part of the next group that each commits.
  bool usesCopyEngine = false;
};

/// Has each thread copy some chunks.
std::unique_ptr<PixelCopier> copyByThreads(GpuKernel &context, LayerOp op,
                                           const Layer &layer,
                                           const MmaLayout &layout,
                                           const ProductTasks &tasks);
/// Has Hopper's copy engine (TMA) follow a tensor map. Returns null if no map
/// can describe the layer.
std::unique_ptr<PixelCopier> copyByEngine(GpuKernel &context, LayerOp op,
                                          const Layer &layer,
                                          const MmaLayout &layout,
                                          const ProductTasks &tasks);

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

/// Returns the offset of the first window in the buffer of a layer's input.
Size locateFirstWindow(KernelContext &context, LayerOp op);

Value castTo(CodeBuilder &b, mlir::NVVM::NVVMMemorySpace space, Value pointer);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_PIXELCOPIER_H
