//===- KernelContext.h - One kernel, being emitted ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H
#define QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H

#include "View.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

#include <functional>
#include <vector>

namespace qkit::cpu {

/// The constants of a model, in the order in which its kernels need them.
class WeightsBlob {
public:
  /// Appends `size` aligned zeros, and returns their offset.
  int64_t reserve(int64_t size, int64_t alignment);
  int64_t append(StringRef data, int64_t alignment);

  /// The bytes move when the blob grows.
  MutableArrayRef<char> getBytes() { return bytes; }

private:
  std::vector<char> bytes;
};

/// Emits the number of a kernel's tasks for some number of samples. It is
/// called in the entry function as well as in the kernel.
using TaskCounter = std::function<Index(Index batch)>;

/// What an emitter has to work with inside a kernel's function. That function's
/// arguments are its parameters, its result and then its operands.
class KernelContext {
public:
  KernelContext(CodeBuilder &builder, KernelOp kernel, FuncOp function,
                WeightsBlob &blob);

  /// Returns where an argument of the kernel's body, or its result, lies.
  View getView(Value argument) const;
  const View &getResultView() const { return result; }

  /// Returns a shape in which the batch is unknown only if it can vary.
  Shape getLoopShape(Value tensor) const;
  /// Returns the dimensions of such a shape, with `samples` as its batch.
  static Indices getExtents(ArrayRef<int64_t> shape, Index samples);

  /// Returns a counter that gives each task about the same, worthwhile amount
  /// of work, when each element of `shape` costs `cost` simple operations.
  static TaskCounter splitWork(ArrayRef<int64_t> shape, int64_t cost);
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
  int64_t getParametersOffset() const { return parametersOffset; }

  /// Has the first task fill the result's halo.
  void fillHalo();

  CodeBuilder &b;
  KernelOp kernel;
  const Target &target;
  int64_t chunk;
  Index batch, task;

private:
  View loadView(Value tensor, int64_t position);
  Value addScalar(const void *value, Type type);

  WeightsBlob &blob;
  int64_t parametersOffset;
  Value arguments, parameters;
  View result;
  SmallVector<View, 4> operands;
};

/// The emitters, one for each family of anchors.
TaskCounter emitMap(KernelContext &context);
TaskCounter emitConcat(KernelContext &context, ConcatOp op);
TaskCounter emitLayer(KernelContext &context, WeightedOp op);
TaskCounter emitPool(KernelContext &context, WindowOp op);
TaskCounter emitSoftmax(KernelContext &context, SoftmaxOp op);

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_KERNELCONTEXT_H
