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

TaskCounter CpuKernel::splitWork(ArrayRef<Size> shape, int64_t cost) const {
  // A few microseconds repay handing a task to another thread. Less will do if
  // cores would stay idle, as each then also brings its cache.
  constexpr int64_t kTaskCost = 1 << 16, kLeastTaskCost = 1 << 12;
  return
      [shape = Sizes(shape), cost, cores = target.cores](const Frame &frame) {
        constexpr int64_t kMostTasks = 1 << 12;
        CodeBuilder &b = *frame.batch.builder;
        Index elements = b.multiply(b.indices(shape));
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
                              ArrayRef<Size> shape, int64_t lanes,
                              function_ref<void(const Lanes &)> body) {
  // The grid's points are patches of several short rows, or of part of a long
  // one.
  int64_t patchElements = target.cores > 1 ? 1024 : 4096;
  const Size &length = shape.back();
  Index patchRows = (b.index(patchElements) / b.index(length).max(1)).max(1);
  Indices grid = b.indices(shape);
  Index &rowPatches = grid[grid.size() - 2], rows = rowPatches;
  rowPatches = (rows + (patchRows - 1)) / patchRows;
  grid.back() = grid.back().divideUp(patchElements);

  forEachInShare(countTasks, grid, [&](Indices point) {
    Index patch = point.pop_back_val(), first = patch * patchElements,
          firstRow = point.pop_back_val() * patchRows;
    b.loop(firstRow, (firstRow + patchRows).min(rows), 1, [&](Index row) {
      Indices outer = point;
      outer.push_back(row);
      auto emitSpan = [&](Span span, ValueRange = {}) {
        span.start = first + span.start;
        body(Lanes::after(outer, span));
        return Values();
      };
      if (!length.isStatic()) {
        b.reduceSpans((b.index(length) - first).min(patchElements),
                      length.getAlignment(lanes), lanes, {}, emitSpan);
        return;
      }
      auto emitWhole = [&] { b.forEachSpan(patchElements, lanes, emitSpan); };
      int64_t rest = length.getStatic() % patchElements;
      if (rest == 0)
        return emitWhole();
      b.branch(
          patch.equals(length.getStatic() / patchElements),
          [&] { b.forEachSpan(rest, lanes, emitSpan); }, emitWhole);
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
