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
  GpuKernel(GpuFunction &function, const Phase &phase, const Frame &frame,
            WeightsBlob &blob)
      : KernelContext(phase, frame, function.getGridThread(), blob),
        function(function) {}

  TaskCounter splitWork(ArrayRef<int64_t> shape, int64_t cost) const override;
  void forEachInShare(const TaskCounter &countTasks, ArrayRef<Index> grid,
                      function_ref<void(Indices)> body) override;
  /// This one also takes a shape with one axis.
  void forEachVector(const TaskCounter &countTasks, ArrayRef<int64_t> shape,
                     int64_t lanes,
                     function_ref<void(const Lanes &)> body) override;
  void report(Fault::Kind kind, Index position, Index value,
              Index limit) override {
    function.report(frame.faults, kind, position, value, limit);
  }

  GpuFunction &function;
};

TaskCounter emitTensorCoreLayer(GpuKernel &context, LayerOp op);
TaskCounter emitBags(GpuKernel &context, BagOp op);
TaskCounter emitPacking(GpuKernel &context, RowwiseQuantizeOp op);

/// Emits the one block that does what `qkitLocateBags` does on a CPU. After a
/// fault, all bags are empty.
void emitBagLocator(GpuFunction &function, const ModelEmitter::List &list,
                    Value boundaries, Value faults);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_GPUKERNEL_H
