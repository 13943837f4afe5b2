//===- CpuKernel.cpp - A kernel whose tasks run on a thread pool ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "qkit/Runtime/Abi.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

TaskCounter CpuKernel::splitWork(ArrayRef<int64_t> shape, int64_t cost) const {
  // A few microseconds repay handing a task to another thread. Less will do if
  // cores would stay idle, as each then also brings its cache.
  constexpr int64_t kTaskCost = 1 << 16, kLeastTaskCost = 1 << 12;
  return
      [shape = Shape(shape), cost, cores = target.cores](const Frame &frame) {
        constexpr int64_t kMostTasks = 1 << 12;
        Index elements =
            frame.batch.builder->multiply(getExtents(shape, frame.batch));
        auto countTasks = [&](int64_t taskCost) {
          return elements.divideUp(llvm::divideCeilSigned(taskCost, cost));
        };
        return (countTasks(kTaskCost).divideUp(cores) * cores)
            .min(countTasks(kLeastTaskCost))
            .min(kMostTasks);
      };
}

std::pair<Index, Index> CpuKernel::getShare(const TaskCounter &countTasks,
                                            Index count) {
  Index tasks = countTasks(frame), begin = count * task / tasks;
  return {begin, count * (task + 1) / tasks};
}

void CpuKernel::forEachInShare(const TaskCounter &countTasks,
                               ArrayRef<Index> grid,
                               function_ref<void(Indices)> body) {
  auto [begin, end] = getShare(countTasks, b.multiply(grid));
  b.loop(begin, end, 1, [&](Index point) { body(delinearize(point, grid)); });
}

void CpuKernel::forEachVector(const TaskCounter &countTasks,
                              ArrayRef<int64_t> shape, int64_t lanes,
                              function_ref<void(const Lanes &)> body) {
  // The grid's points are patches of several short rows, or of part of a long
  // one.
  int64_t patchElements = target.cores > 1 ? 1024 : 4096;
  int64_t length = shape.back();
  int64_t patchRows = std::max<int64_t>(patchElements / length, 1);
  Indices grid = getExtents(shape, batch);
  Index &rowPatches = grid[grid.size() - 2], rows = rowPatches;
  rowPatches = rows.divideUp(patchRows);
  grid.back() = grid.back().divideUp(patchElements);

  forEachInShare(countTasks, grid, [&](Indices point) {
    Index patch = point.pop_back_val(),
          firstRow = point.pop_back_val() * patchRows;
    b.loop(firstRow, (firstRow + patchRows).min(rows), 1, [&](Index row) {
      auto emitColumns = [&](int64_t count) {
        b.forEachVector(count, lanes, [&](Index column, int64_t width) {
          Indices start = point;
          start.append({row, patch * patchElements + column});
          body(Lanes::alongLastAxis(start, width));
        });
      };
      if (length % patchElements == 0)
        return emitColumns(patchElements);
      b.branch(
          patch.equals(length / patchElements),
          [&] { emitColumns(length % patchElements); },
          [&] { emitColumns(patchElements); });
    });
  });
}

void CpuKernel::report(Fault::Kind kind, Index position, Index value,
                       Index limit) {
  b.callRuntime(kReportSymbol,
                {frame.faults,
                 b.constant(b.getI32Type(), static_cast<int32_t>(kind)),
                 position.value, value.value, limit.value});
}
