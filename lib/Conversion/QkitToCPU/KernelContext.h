//===- KernelContext.h - One kernel, being emitted ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H
#define QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H

#include "Frame.h"
#include "View.h"
#include "WeightsBlob.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Runtime/Fault.h"

#include <functional>

namespace qkit::cpu {

/// Emits the number of a kernel's tasks in one launch. It is
/// called in the entry function as well as in the kernel.
using TaskCounter = std::function<Index(const Frame &)>;

/// What an emitter has to work with inside a kernel's function.
class KernelContext {
public:
  KernelContext(CodeBuilder &builder, KernelOp kernel, FuncOp function,
                WeightsBlob &blob);

  /// Returns where an argument of the kernel's body, or its result, lies.
  View getView(Value argument) const;
  const View &getResultView() const { return result; }
  const View &getSideView(size_t index) const {
    return views[kernel->getNumOperands() + index];
  }

  /// Returns a shape in which the batch is unknown only if it can vary.
  Shape getLoopShape(Value tensor) const;
  /// Returns the dimensions of such a shape, with `samples` as its batch.
  static Indices getExtents(ArrayRef<int64_t> shape, Index samples);

  /// Returns a counter that gives each task about the same, worthwhile amount
  /// of work, when each element of `shape` costs `cost` simple operations.
  static TaskCounter splitWork(ArrayRef<int64_t> shape, int64_t cost);
  /// Returns the first and the end of this task's even share of `count` items.
  std::pair<Index, Index> getShare(const TaskCounter &countTasks, Index count);
  /// Emits `body` for this task's even share of the points of `grid`.
  void forEachInShare(const TaskCounter &countTasks, ArrayRef<Index> grid,
                      function_ref<void(Indices)> body);

  /// Puts values into the weights blob, and returns a pointer to them there.
  Value addParameters(StringRef bytes);
  Value addParameters(int64_t size,
                      function_ref<void(MutableArrayRef<char>)> fill);
  /// Puts a scalar into the weights blob, and loads it.
  Value addParameter(float value);
  Value addParameter(int32_t value);
  Value addParameter(int64_t value);
  int64_t getParametersOffset() const { return parametersOffset; }

  /// Emits a kernel that is launched twice, so that all tasks of `second` see
  /// what those of `first` have left in the scratch memory. Returns the
  /// second's counter.
  TaskCounter emitPhases(function_ref<TaskCounter()> first,
                         function_ref<TaskCounter()> second);
  const TaskCounter &getFirstPhase() const { return firstPhase; }

  /// Emits the report of a fault.
  void report(Fault::Kind kind, Index position, Index value, Index limit);

  /// Has the first task fill the result's halo.
  void fillHalo();

  CodeBuilder &b;
  KernelOp kernel;
  const Target &target;
  int64_t chunk;
  Index batch, task;
  Frame frame;

private:
  View loadView(Value tensor, int64_t slot);
  Value addScalar(const void *value, Type type);

  WeightsBlob &blob;
  int64_t parametersOffset;
  Value parameters;
  TaskCounter firstPhase;
  View result;
  /// Of the operands, and then of the side results.
  SmallVector<View, 4> views;
};

/// The emitters, one for each family of anchors.
TaskCounter emitMap(KernelContext &context);
TaskCounter emitConcat(KernelContext &context, ConcatOp op);
TaskCounter emitLayer(KernelContext &context, LayerOp op);
TaskCounter emitPool(KernelContext &context, WindowOp op);
TaskCounter emitSoftmax(KernelContext &context, SoftmaxOp op);
TaskCounter emitBinarizeWeights(KernelContext &context, BinarizeWeightsOp op);
TaskCounter emitBinarizeGradients(KernelContext &context,
                                  BinarizeActivationsGradOp op);
TaskCounter emitBags(KernelContext &context, BagOp op);
TaskCounter emitPacking(KernelContext &context, RowwiseQuantizeOp op);
TaskCounter emitUnpacking(KernelContext &context, RowwiseDequantizeOp op);

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H
