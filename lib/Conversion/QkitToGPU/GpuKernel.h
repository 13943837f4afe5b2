//===- GpuKernel.h - A kernel whose tasks are threads ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_GPUKERNEL_H
#define QKIT_CONVERSION_QKITTOGPU_GPUKERNEL_H

#include "GpuFunction.h"

#include "../Kernels/ModelEmitter.h"

namespace qkit::codegen {

/// Neighbouring threads take neighbouring pieces of work, so that a warp's
/// accesses coalesce. Each then strides on by the size of the grid, which makes
/// any number of threads correct.
class GpuKernel : public KernelContext {
public:
  GpuKernel(GpuFunction &function, const Phase &phase, const Frame &frame);

  Value getThreadMemory(int64_t bytes) override;

  /// The counter gives each vector of `forEachVector` a thread, and guesses for
  /// other work. It may be called only once the kernel is complete.
  TaskCounter splitWork(ArrayRef<Size> shape, int64_t cost) const override;
  /// Returns a counter that has a thread for each point of `grid`.
  static TaskCounter giveEachAThread(ArrayRef<Size> grid);
  void forEachInShare(const TaskCounter &countTasks, ArrayRef<Index> grid,
                      function_ref<void(Indices)> body) override;
  /// This one also takes a shape with one axis.
  void forEachVector(const TaskCounter &countTasks, ArrayRef<Size> shape,
                     int64_t lanes,
                     function_ref<void(const Lanes &)> body) override;
  void report(Fault::Kind kind, Index position, Index value,
              Index limit) override {
    function.report(frame.faults, kind, position, value, limit);
  }

  /// Has the first few blocks fill the halo, if this function is the one to.
  void fillOwnHalo();

  /// Emits what must come before any access to a tensor.
  void awaitInputs() {
    if (target.isHopper)
      function.awaitPredecessor();
  }

  GpuFunction &function;
  int64_t step;

private:
  Value addScalar(const void *value, Type type) override;
  void forEachPoint(ArrayRef<Index> grid, function_ref<void(Indices)> body);

  /// The most vectors in any one loop, unless there is other work.
  std::optional<Size> mostVectors = 0;

  /// If set, only so many blocks share the work.
  std::optional<Index> workingBlocks;
};

/// This one awaits its inputs and fills its halo by itself.
TaskCounter emitTensorCoreLayer(GpuKernel &context, LayerOp op);
TaskCounter emitThreadTaps(GpuKernel &context, ConvOp op);
TaskCounter emitBlockProducts(GpuKernel &context, BlockMatMulOp op);

/// These emit the two phases of `qkit.attention`.
TaskCounter emitKeyFragments(GpuKernel &context, AttentionOp op);
TaskCounter emitWarpQueries(GpuKernel &context, AttentionOp op);

TaskCounter emitRoundingByQuads(GpuKernel &context, RoundRowsOp op);
TaskCounter emitWarpHadamard(GpuKernel &context, HadamardOp op);
TaskCounter emitBags(GpuKernel &context, BagOp op);
TaskCounter emitPacking(GpuKernel &context, RowwiseQuantizeOp op);

/// Returns whether a kernel is a transpose for `emitTiledTranspose`.
bool transposesTiles(KernelOp kernel);
TaskCounter emitTiledTranspose(GpuKernel &context, TransposeOp op);

/// Emits a transpose for which `isPictureTranspose` holds.
TaskCounter emitPlanesToPixels(GpuKernel &context, TransposeOp op);

/// These emit one of the `KernelGroups`, with a tensor-core product or without.
TaskCounter emitProducts(ArrayRef<KernelContext *> group);
TaskCounter emitWarpRows(ArrayRef<KernelContext *> group);

/// One block needs only `Locate`. Several must first `Sum` their lengths, and
/// last `Clear` the bags after another's fault.
enum class LocatorPass { Sum, Locate, Clear };

/// Emits a pass of what `qkitLocateBags` does on a CPU. After a fault, all bags
/// are empty. There may be as many blocks as one has threads, and each needs a
/// word after the boundaries.
void emitBagLocator(GpuFunction &function, LocatorPass pass,
                    const ModelEmitter::List &list, Value boundaries,
                    Value faults);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_GPUKERNEL_H
