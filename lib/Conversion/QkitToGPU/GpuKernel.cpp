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

void GpuKernel::forEachInShare(const TaskCounter &, ArrayRef<Index> grid,
                               function_ref<void(Indices)> body) {
  Index first = function.getGridThread(), end = b.multiply(grid);
  b.loop(first, end, function.getGridSize(),
         [&](Index point) { body(delinearize(point, grid)); });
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
