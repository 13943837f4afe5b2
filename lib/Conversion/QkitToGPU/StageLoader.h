//===- StageLoader.h - Copying operands into shared memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
#define QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H

#include "MatrixTile.h"
#include "ProductTasks.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace qkit::codegen {

/// Emits a block's copies into its ring, and the multiplies that wait for them.
/// A stage has its pixels' chunks, gathered from their windows, and then its
/// channels'.
///
/// Padding needs no mask, since the input's halo holds the zero point. Where a
/// chunk runs past its run, it meets weights of 0.
///
/// The stages of all the block's tasks are one stream, and the copies run ahead
/// of the multiplies. So the next task's arrive during this one's epilogue.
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

  /// Waits for the kernel before this one, and starts the copies. The threads
  /// that multiply go on in `emitTasks`, which gets their first state.
  virtual void run(function_ref<void(ValueRange)> emitTasks) const = 0;
  /// Takes `sums` through all stages of a task, and advances `state`.
  virtual Values multiply(Index number, Values &state,
                          ValueRange sums) const = 0;

protected:
  explicit StageLoader(const Product &product);

  Value getSlot(Index slot) const;
  /// The barrier that counts the bytes which the copy engine brings to a slot.
  Value getFullBarrier(Index slot) const;
  /// The barrier at which each warp says that it is done with a slot.
  Value getEmptyBarrier(Index slot) const {
    return getFullBarrier(slot + layout.slots);
  }
  void initializeBarrier(Value barrier, int64_t arrivals) const;
  void awaitBarrier(Value barrier, Index parity) const;

  /// Returns where a stage's weights go, and where they come from.
  std::pair<Value, Value> locateWeights(Index block, Index stage,
                                        Index slot) const;
  /// Has the copy engine fetch them. The slot is full after `expected` bytes.
  void fetchWeights(Index block, Index stage, Index slot,
                    int64_t expected) const;

  /// Returns whether the residual is too large to be in the second cache still.
  Value isResidualFar() const;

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
/// stage.
std::unique_ptr<StageLoader>
loadInLockstep(const StageLoader::Product &product);
/// Has one thread of an extra warp drive Hopper's copy engine (TMA).
std::unique_ptr<StageLoader> loadByProducer(const StageLoader::Product &product,
                                            const cuda::PixelMap &map);

/// Returns the offset of the first window in the buffer of a layer's input.
Size locateFirstWindow(KernelContext &context, LayerOp op);

Value castTo(CodeBuilder &b, mlir::NVVM::NVVMMemorySpace space, Value pointer);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_STAGELOADER_H
