//===- StageLoader.h - Copying operands into shared memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
#define QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H

#include "MatrixTile.h"
#include "ProductTasks.h"

namespace qkit::codegen {

/// Emits a block's copies into its ring, and the multiplies that wait for them.
/// A stage has its pixels' chunks, gathered from their windows, and then its
/// channels'.
///
/// Padding needs no mask, since the input's halo holds the zero point. Where a
/// chunk runs past its run, it meets weights of 0.
class StageLoader {
public:
  struct Product {
    GpuKernel &context;
    LayerOp op;
    const Layer &layer;
    const MmaLayout &layout;
    const ProductTasks &tasks;
    const MatrixTile &tile;
    /// `masks` is null unless the operands are bits.
    Value weights, masks;
    /// What the epilogue will read, if anything.
    std::optional<View> residual;
  };

  virtual ~StageLoader() = default;

  /// Takes a task's sums through all its stages.
  using Multiply = function_ref<Values(ValueRange sums)>;
  using TaskEmitter = function_ref<void(const ProductTasks::Task &, Multiply)>;

  /// Waits for the kernel before this one, starts the copies, and fills the
  /// halo. The threads that multiply go on in `emitTask`.
  virtual void run(TaskEmitter emitTask) const = 0;

protected:
  explicit StageLoader(const Product &product);

  /// Returns where the weights of a task's first stage are.
  Value locateWeights(const ProductTasks::Task &task) const;

  GpuKernel &context;
  CodeBuilder &b;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  const MatrixTile &tile;
  Value weights, ring;
  std::optional<View> residual;
  Index thread;
};

/// Has all threads copy and multiply, with a barrier of the block at each
/// stage. A block takes one task.
std::unique_ptr<StageLoader>
loadInLockstep(const StageLoader::Product &product);
/// Has one thread of an extra warp drive Hopper's copy engine (TMA). A block
/// stays for many tasks, whose stages are one stream. So the next one's copies
/// arrive during this one's epilogue.
std::unique_ptr<StageLoader> loadByProducer(const StageLoader::Product &product,
                                            const cuda::PixelMap &map);

/// Returns the offset of the first window in the buffer of a layer's input.
Size locateFirstWindow(KernelContext &context, LayerOp op);

Value castTo(CodeBuilder &b, mlir::NVVM::NVVMMemorySpace space, Value pointer);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
