//===- KernelContext.h - The inside of a kernel's function ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_KERNELCONTEXT_H
#define QKIT_CONVERSION_KERNELS_KERNELCONTEXT_H

#include "Frame.h"
#include "View.h"
#include "WeightsBlob.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Runtime/Abi.h"

#include <functional>

namespace qkit::codegen {

/// Emits the number of a kernel's tasks in one launch. It is called in the
/// entry function as well as in the kernel.
using TaskCounter = std::function<Index(const Frame &)>;

/// Which function to emit. A scatter, or a kernel with scratch memory, has two
/// phases, so that all tasks of the second see what the first has written.
struct Phase {
  KernelOp kernel;
  int64_t step;
  bool isSecond;
  /// What the frame's fields of these names point to.
  Segment *parameters, *weights;
  KernelSizes *sizes;

  std::string getName() const;
};

/// What an emitter has to work with inside a kernel's function.
///
/// A kernel is a set of independent *tasks*. On a CPU a task is a few
/// microseconds of work, and on a GPU it is a thread. An emitter that leaves
/// the sharing of its work to the virtual functions below serves both.
class KernelContext {
public:
  KernelContext(const Phase &phase, const Frame &frame, Index task);
  KernelContext(const KernelContext &) = delete;
  KernelContext &operator=(const KernelContext &) = delete;
  virtual ~KernelContext() = default;

  /// Returns where an argument of the kernel's body, or its result, lies.
  View getView(Value argument) const {
    return views[1 + llvm::cast<mlir::BlockArgument>(argument).getArgNumber()];
  }
  const View &getResultView() const { return views.front(); }
  const View &getSideView(size_t index) const {
    return views[1 + kernel->getNumOperands() + index];
  }

  /// Returns the sizes of a chunk's part of a tensor.
  Sizes getLoopShape(Value tensor) const;
  /// Returns the padding before and after a window's columns. With `auto_pad`
  /// and a stride, it follows their number.
  std::pair<Size, Size> getColumnPads(WindowOp op) const;
  /// Returns how many of what `count` counts come before this chunk.
  Index countEarlier(const Size &count) const;

  /// Returns how many of a sample's `rows`, along axis 1 of the result, are
  /// worth computing.
  Index countUsedRows(Index sample, Index rows) const;

  /// Returns memory of that size, which a task has to itself.
  virtual Value getThreadMemory(int64_t bytes) = 0;

  /// Returns a counter that gives each task a fitting amount of work, when each
  /// element of `shape` costs `cost` simple operations.
  virtual TaskCounter splitWork(ArrayRef<Size> shape, int64_t cost) const = 0;
  /// The same for work that can be split only into so many `pieces`.
  TaskCounter splitPieces(const Size &pieces, ArrayRef<Size> shape,
                          int64_t cost) const {
    return [pieces, countTasks = splitWork(shape, cost)](const Frame &frame) {
      return countTasks(frame).min(pieces);
    };
  }
  static Index countOneTask(const Frame &frame) {
    return frame.batch.builder->index(1);
  }
  /// Emits `body` for this task's share of the points of `grid`.
  virtual void forEachInShare(const TaskCounter &countTasks,
                              ArrayRef<Index> grid,
                              function_ref<void(Indices)> body) = 0;
  /// Emits `body` for this task's share of a shape with two or more axes, in
  /// vectors of at most `lanes` along the last. If `lanes` is a multiple of 8,
  /// so is the start of each. It must be a power of 2 unless that axis is
  /// static.
  virtual void forEachVector(const TaskCounter &countTasks,
                             ArrayRef<Size> shape, int64_t lanes,
                             function_ref<void(const Lanes &)> body) = 0;
  /// Returns the lines of a layer to compute, if they are not the task's own.
  virtual std::optional<std::pair<Index, Index>> getForcedLines() const {
    return std::nullopt;
  }
  /// Emits the report of a fault.
  virtual void report(Fault::Kind kind, Index position, Index value,
                      Index limit) = 0;

  /// Has `fill` pack a layer's weights into `size` zeros, and returns a pointer
  /// to them. Programs for other shapes share them if they come out the same.
  Value addWeights(int64_t size,
                   function_ref<void(MutableArrayRef<char>)> fill);
  /// Puts other values into the weights blob, and returns a pointer to them.
  Value addParameters(StringRef bytes, int64_t alignment = kBufferAlignment);
  /// Returns a scalar that is no part of the code, so that kernels which differ
  /// only in such can share a function.
  Value addParameter(float value);
  Value addParameter(int32_t value);
  Value addParameter(int64_t value);

  /// Returns an integer with the bits of the result's padding.
  Value loadPadding();
  /// Returns whether this function is the one to fill the result's halo.
  bool ownsHalo();
  /// Fills this task's share of that.
  void fillHalo(const TaskCounter &countTasks);

  CodeBuilder &b;
  KernelOp kernel;
  bool isSecondPhase;
  const Target &target;
  KernelSizes &sizes;
  int64_t chunk;
  Frame frame;
  Index batch, task;

protected:
  virtual Value addScalar(const void *value, Type type);

private:
  View makeView(Value tensor, Value pointer);

  Segment *parameters, *weights;
  /// In the order of the frame's tensors.
  SmallVector<View, 4> views;
};

/// Returns the tensors whose addresses a frame holds.
Values getFrameTensors(KernelOp kernel);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_KERNELCONTEXT_H
