//===- GpuFunction.h - A gpu.func and its threads -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_GPUFUNCTION_H
#define QKIT_CONVERSION_QKITTOGPU_GPUFUNCTION_H

#include "../Kernels/CodeBuilder.h"

#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace qkit::codegen {

/// Builds a kernel whose grid and blocks have one dimension.
class GpuFunction {
public:
  GpuFunction(mlir::gpu::GPUModuleOp module, StringRef name,
              mlir::TypeRange arguments);
  GpuFunction(const GpuFunction &) = delete;
  GpuFunction &operator=(const GpuFunction &) = delete;

  /// Returns the block's shared memory, which is to have that size.
  Value getSharedMemory(int64_t bytes);
  /// Makes each thread of the block wait for all the others.
  void synchronize() { mlir::gpu::BarrierOp::create(b); }
  /// Emits the report of a fault to a `cuda::FaultRecord`.
  void report(Value record, Fault::Kind kind, Index position, Index value,
              Index limit);

  /// Waits for the kernel before to end, and lets the next one start. Before
  /// this, a kernel may only read its parameters.
  void awaitPredecessor();

  /// Adds an argument that each launch gives these bits, if there is room.
  /// Instructions read an argument in place, and it costs no wait or register.
  Value addScalar(int64_t bits);

  /// Says that nothing writes what `pointer` points into, so that its loads may
  /// pass stores and stay in the first cache.
  void markConstant(Value pointer) { constants.push_back(pointer); }

  /// Adds an argument for the tensor map of `map`, and returns its address. The
  /// map's own is relative to the argument `base`.
  /// `outermost` takes the place of the map's last size.
  Value addPixelMap(Value base, const cuda::PixelMap &map,
                    const Size &outermost);

  Index getBlocks();
  /// Returns the thread's number in the whole grid.
  Index getGridThread();

  mlir::gpu::GPUFuncOp finish();

  CodeBuilder b;
  mlir::gpu::GPUFuncOp op;
  /// The thread within its block, and that block.
  Index thread, block;
  /// Change this first, if at all.
  int64_t blockThreads = 128;
  /// A block has this many more, which take no share of the work.
  int64_t extraThreads = 0;
  int64_t sharedBytes = 0;
  /// If set, this many blocks are to fit a multiprocessor. The assembler spends
  /// the registers that this leaves on starting loads early, where it would
  /// have saved them.
  int64_t expectedBlocks = 0;
  /// Whether the blocks loop over their tasks.
  bool isPersistent = false;
  /// Whether it has called `awaitPredecessor`.
  bool isDependent = false;
  /// What `addScalar` got.
  SmallVector<int64_t> scalars;

  /// What `addPixelMap` got, and the number of that argument.
  std::optional<std::tuple<cuda::PixelMap, unsigned, Size>> pixelMap;

private:
  template <typename Op>
  Index read();

  Values constants;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_GPUFUNCTION_H
