//===- EmitRows.cpp - Kernels that work along one axis --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Math.h"
#include "ParallelRows.h"
#include "WholeRow.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns whether `op` only folds its rows, and enough of those are
/// neighbours.
static bool suitsParallelRows(KernelContext &context, AxisOp op) {
  constexpr int64_t kLeastRows = 4;
  auto reduce = dyn_cast<ReduceOp>(*op);
  int64_t rows = getShape(op->getResult(0)).back();
  return !context.target.isGpu() && reduce && !reduce.givesIndex() &&
         (rows == kDynamic || rows >= kLeastRows);
}

TaskCounter codegen::emitRows(KernelContext &context, AxisOp op) {
  RowFunction function(context, op);
  Epilogue epilogue(context);
  Sizes rows = context.getLoopShape(op->getOperand(0));
  Size length = rows[op.getAxis()];
  // An empty row has a sum too.
  if (isa<ReduceOp>(op))
    rows[op.getAxis()] = length.max(1);
  TaskCounter countTasks =
      context.splitWork(rows, /*cost=*/isa<SoftmaxOp>(op) ? 16 : 2);
  rows[op.getAxis()] = 1;
  if (suitsParallelRows(context, op)) {
    View input = context.getView(op->getOperand(0));
    context.forEachVector(
        countTasks, rows, 4 * context.target.lanes, [&](const Lanes &lanes) {
          ParallelRows all(lanes, op.getAxis(), length);
          function.emit(
              all,
              [&](const Row::Piece &piece) {
                return input.load(context.b, all.getElements(piece.start));
              },
              [&](const Row::Piece &, Value values) {
                epilogue.emit(lanes, values);
              });
        });
    return countTasks;
  }
  countTasks = [all = countTasks, pieces = multiply(rows)](const Frame &frame) {
    return all(frame).min(pieces);
  };
  context.forEachInShare(
      countTasks, context.b.indices(rows), [&](const Indices &first) {
        function.emit(WholeRow(first, op.getAxis(), length), epilogue);
      });
  return countTasks;
}

TaskCounter codegen::emitHadamard(KernelContext &context, HadamardOp op) {
  CodeBuilder &b = context.b;
  Epilogue epilogue(context);
  View input = context.getView(op.getInput());
  int64_t block = op.getBlockAttr().getInt();
  Sizes grid = context.getLoopShape(op);
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/4);
  grid.back() = grid.back().floorDiv(block);
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices first) {
    first.back() = first.back() * block;
    Lanes lanes = Lanes::alongLastAxis(first, block);
    epilogue.emit(lanes, emitButterflies(b, input.load(b, lanes), block));
  });
  return countTasks;
}
