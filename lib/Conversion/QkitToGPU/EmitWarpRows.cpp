//===- EmitWarpRows.cpp - Softmax, reductions and the maps around them ----===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"
#include "RowChain.h"

#include "qkit/Dialect/Transforms/KernelGroups.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns whether a kernel's result depends on how its terms are grouped.
static bool needsPartials(KernelContext *context) {
  auto op = dyn_cast<ReduceOp>(context->kernel.getAnchor());
  return foldsRows(context->kernel) &&
         (!op ||
          llvm::is_contained({Combiner::Sum, Combiner::Mean, Combiner::Product},
                             op.getCombiner()));
}

/// More lanes widen the accesses and share a shuffle among rows, but lengthen a
/// thread's work.
static WarpRow::Share chooseShare(ArrayRef<KernelContext *> group,
                                  const Size &length) {
  constexpr int64_t kMostLanes = 4, kMostElements = 24;
  int64_t width = Row::countPartials(length),
          lanes = length.getAlignment(kMostLanes);
  if (llvm::none_of(group, needsPartials))
    while (width < lanes * kWarpThreads && !length.isAtMost(2 * width))
      width *= 2;
  while (lanes * kWarpThreads > width && lanes > 1 &&
         !(length * lanes).isAtMost(kMostElements * width))
    lanes /= 2;
  return {lanes, width / lanes};
}

TaskCounter codegen::emitWarpRows(ArrayRef<KernelContext *> group) {
  KernelContext &context = **llvm::find_if(
      group, [](KernelContext *each) { return foldsRows(each->kernel); });
  auto op = cast<AxisOp>(context.kernel.getAnchor());
  Sizes rows = context.getLoopShape(op->getOperand(0));
  Size length = std::exchange(rows.back(), 1);
  WarpRow::Share share = chooseShare(group, length);
  int64_t warpRows = kWarpThreads / share.threads;
  auto countRows = [rows](Index batch) {
    return batch.builder->index(multiply(rows));
  };
  TaskCounter countTasks = [=](const Frame &frame) {
    constexpr int64_t kMostWarps = 1 << 23;
    return countRows(frame.batch).divideUp(warpRows).min(kMostWarps) *
           kWarpThreads;
  };

  // A warp's rows past the end repeat the last, so that it shuffles as a whole.
  auto forEachRow = [&](function_ref<void(const WarpRow &, Value)> body) {
    Index count = countRows(context.batch);
    context.forEachInShare(
        countTasks, {count.divideUp(warpRows), context.b.index(kWarpThreads)},
        [&](const Indices &point) {
          Index row = point[0] * warpRows + point[1] / share.threads;
          body({delinearize(row.min(count - 1), context.b.indices(rows)),
                length, share, point[1] % share.threads},
               row.isLess(count));
        });
  };

  if (!length.isStatic() || length.getStatic() > KernelGroups::kLongestRow) {
    RowFunction function(context, op);
    Epilogue epilogue(context);
    forEachRow(
        [&](const WarpRow &row, Value) { function.emit(row, epilogue); });
    return countTasks;
  }
  RowChain chain(group);
  forEachRow([&](const WarpRow &row, Value exists) {
    WarpRow::Pieces pieces = row.cut();
    RowChain::Held held = chain.compute(row, pieces);
    row.where(exists, [&] { chain.store(row, pieces, held); });
  });
  return countTasks;
}

/// A warp takes a span of a row, whatever its length.
TaskCounter codegen::emitWarpHadamard(GpuKernel &context, HadamardOp op) {
  Sizes grid = context.getLoopShape(op);
  Size length = grid.back();
  WarpRow::Share share = {length.getAlignment(4), kWarpThreads};
  int64_t span = share.lanes * share.threads;
  grid.back() = length.ceilDiv(span);
  grid.push_back(kWarpThreads);

  View input = context.getView(op.getInput());
  Epilogue epilogue(context);
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  context.forEachInShare(countTasks, context.b.indices(grid), [&](Indices at) {
    Index lane = at.pop_back_val();
    WarpRow row(at, length, share, lane);
    WarpRow::Pieces pieces =
        row.cut(at.back() * span, span, length.divideExactly(span) ? span : 0);
    row.forEachPart(pieces,
                    row.transform(row.loadPadded(input, pieces),
                                  op.getBlockAttr().getInt()),
                    [&](const Lanes &lanes, Value values) {
                      epilogue.emit(lanes, values);
                    });
  });
  return countTasks;
}
