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
  GpuKernel(GpuFunction &function, const Phase &phase, const Frame &frame)
      : KernelContext(phase, frame, function.getGridThread()),
        function(function), step(phase.step) {}

  Value getThreadMemory(int64_t bytes) override;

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

  /// Emits what must come before any access to a tensor.
  void awaitInputs() {
    if (target.isHopper)
      function.awaitPredecessor();
  }

  GpuFunction &function;
  int64_t step;
};

/// This one awaits its inputs and fills its halo by itself.
TaskCounter emitTensorCoreLayer(GpuKernel &context, LayerOp op);
TaskCounter emitBags(GpuKernel &context, BagOp op);
TaskCounter emitPacking(GpuKernel &context, RowwiseQuantizeOp op);

/// Returns whether a kernel is a transpose for `emitTiledTranspose`.
bool transposesTiles(KernelOp kernel);
TaskCounter emitTiledTranspose(GpuKernel &context, TransposeOp op);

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
