//===- CpuKernel.h - A kernel whose tasks run on a thread pool ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_CPUKERNEL_H
#define QKIT_CONVERSION_QKITTOCPU_CPUKERNEL_H

#include "../Kernels/KernelContext.h"

namespace qkit::codegen {

/// Each task takes a contiguous share of the work.
class CpuKernel : public KernelContext {
public:
  using KernelContext::KernelContext;

  TaskCounter splitWork(ArrayRef<int64_t> shape, int64_t cost) const override;
  /// Returns the first and the end of this task's even share of `count` items.
  std::pair<Index, Index> getShare(const TaskCounter &countTasks, Index count);
  void forEachInShare(const TaskCounter &countTasks, ArrayRef<Index> grid,
                      function_ref<void(Indices)> body) override;
  void forEachVector(const TaskCounter &countTasks, ArrayRef<int64_t> shape,
                     int64_t lanes,
                     function_ref<void(const Lanes &)> body) override;
  void report(Fault::Kind kind, Index position, Index value,
              Index limit) override;
};

TaskCounter emitBags(CpuKernel &context, BagOp op);
TaskCounter emitPacking(CpuKernel &context, RowwiseQuantizeOp op);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOCPU_CPUKERNEL_H
