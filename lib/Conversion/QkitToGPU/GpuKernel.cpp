//===- GpuKernel.cpp - A kernel whose tasks are threads -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

TaskCounter GpuKernel::splitWork(ArrayRef<int64_t> shape, int64_t) const {
  return [shape = Shape(shape)](const Frame &frame) {
    // Short rows give short vectors, and an idle thread costs little.
    constexpr int64_t kElementsPerThread = 4, kMostThreads = 1 << 22;
    return frame.batch.builder->multiply(getExtents(shape, frame.batch))
        .divideUp(kElementsPerThread)
        .min(kMostThreads);
  };
}

TaskCounter GpuKernel::giveEachAThread(ArrayRef<int64_t> grid) {
  return [grid = Shape(grid)](const Frame &frame) {
    constexpr int64_t kMostThreads = 1 << 28;
    return frame.batch.builder->multiply(getExtents(grid, frame.batch))
        .min(kMostThreads);
  };
}

/// Returns what an extent cannot exceed, if `batch` cannot exceed `chunk`.
static double boundExtent(Value extent, Value batch, int64_t chunk) {
  if (extent == batch)
    return static_cast<double>(chunk);
  if (std::optional<int64_t> constant = getConstantIntValue(extent))
    return static_cast<double>(*constant);
  Operation *op = extent.getDefiningOp();
  auto bound = [&](unsigned operand) {
    return boundExtent(op->getOperand(operand), batch, chunk);
  };
  if (isa_and_present<arith::MulIOp>(op))
    return bound(0) * bound(1);
  if (isa_and_present<arith::AddIOp>(op))
    return bound(0) + bound(1);
  return isa_and_present<arith::DivUIOp>(op) ? bound(0) : INFINITY;
}

void GpuKernel::forEachInShare(const TaskCounter &, ArrayRef<Index> grid,
                               function_ref<void(Indices)> body) {
  Index first = function.getGridThread(), end = b.multiply(grid);
  // Divisions take a fraction of the instructions in 32 bits.
  auto bound = static_cast<int64_t>(
      std::min<double>(boundExtent(end.value, batch.value, chunk), INT32_MAX));
  auto narrow = [&](Index index) { return index.narrow(bound); };
  Indices extents = llvm::map_to_vector<4>(grid, narrow);
  b.loop(
      narrow(first), narrow(end), narrow(function.getGridSize()),
      [&](Index point) {
        body(llvm::map_to_vector<4>(delinearize(point, extents),
                                    [](Index index) { return index.widen(); }));
      });
}

void GpuKernel::forEachVector(const TaskCounter &countTasks,
                              ArrayRef<int64_t> shape, int64_t lanes,
                              function_ref<void(const Lanes &)> body) {
  // Longer vectors would leave too few threads.
  constexpr int64_t kMostLanes = 8;
  lanes = std::min(lanes, kMostLanes);
  int64_t whole = shape.back() / lanes, rest = shape.back() % lanes;
  Indices grid = getExtents(shape, batch);
  grid.back() = grid.back().divideUp(lanes);
  forEachInShare(countTasks, grid, [&](Indices start) {
    Index vector = start.back();
    start.back() = vector * lanes;
    auto emit = [&](int64_t count) {
      body(Lanes::alongLastAxis(start, count));
    };
    if (whole == 0 || rest == 0)
      return emit(rest ? rest : lanes);
    b.branch(vector.isLess(whole), [&] { emit(lanes); }, [&] { emit(rest); });
  });
}
