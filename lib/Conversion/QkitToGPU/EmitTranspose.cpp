//===- EmitTranspose.cpp - Transposes that move the last axis -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

#include "../Kernels/Epilogue.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// A warp's threads along the result's rows, and along the input's.
static constexpr int64_t kThreadsAcross = 8, kThreadsDown = 4;

/// Returns the axis of the result along which the input's rows run.
static size_t findInputRows(TransposeOp op) {
  ArrayRef<int64_t> permutation = op.getPermutation();
  return llvm::max_element(permutation) - permutation.begin();
}

bool codegen::transposesTiles(KernelOp kernel) {
  auto op = dyn_cast_if_present<TransposeOp>(kernel.getAnchor());
  if (!op || isBits(kernel) || isBits(op) || getShape(op).empty())
    return false;
  ArrayRef<int64_t> shape = getShape(op);
  size_t down = findInputRows(op);
  return down + 1 != shape.size() &&
         (shape[down] == kDynamic || shape[down] >= kThreadsDown) &&
         (shape.back() == kDynamic || shape.back() >= kThreadsAcross);
}

/// A thread turns a small tile in its registers. A warp's tiles form a
/// rectangle, so that both its loads and its stores cover whole sectors.
TaskCounter codegen::emitTiledTranspose(GpuKernel &context, TransposeOp op) {
  CodeBuilder &b = context.b;
  View input = context.getView(op.getInput());
  applyPermutationToVector(input.strides, op.getPermutation());
  Sizes shape = context.getLoopShape(op), grid = shape;
  size_t down = findInputRows(op);
  int64_t width = shape.back().getAlignment(4),
          height =
              shape[down].getAlignment(getElementSize(input.kind) == 1 ? 8 : 4);
  grid.back() = shape.back().ceilDiv(width * kThreadsAcross);
  grid[down] = shape[down].ceilDiv(height * kThreadsDown);
  grid.append({kThreadsDown, kThreadsAcross});
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  Epilogue epilogue(context);

  auto emitTile = [&](const Indices &corner) {
    Values columns;
    for (int64_t column = 0; column < width; ++column) {
      Lanes lanes = {corner, height, down};
      lanes.start.back() = corner.back() + column;
      columns.push_back(input.load(b, lanes));
    }
    for (int64_t row = 0; row < height; ++row) {
      Lanes lanes = Lanes::alongLastAxis(corner, width);
      lanes.start[down] = corner[down] + row;
      Shape picks;
      for (int64_t column = 0; column < width; ++column)
        picks.push_back(column * height + row);
      epilogue.emit(lanes, b.shuffle(columns, picks));
    }
  };
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices corner) {
    Index across = corner.pop_back_val(), below = corner.pop_back_val();
    corner.back() = (corner.back() * kThreadsAcross + across) * width;
    corner[down] = (corner[down] * kThreadsDown + below) * height;
    b.branch(b.emit<arith::AndIOp>(corner.back().isLess(shape.back()),
                                   corner[down].isLess(shape[down])),
             [&] { emitTile(corner); });
  });
  return countTasks;
}

/// A thread takes one pixel in each of a few rows, so that each of a warp's
/// accesses is to neighbouring pixels.
TaskCounter codegen::emitPlanesToPixels(GpuKernel &context, TransposeOp op) {
  CodeBuilder &b = context.b;
  View planes = context.getView(op.getInput());
  applyPermutationToVector(planes.strides, op.getPermutation());
  Sizes grid = context.getLoopShape(op);
  int64_t channels = grid.pop_back_val().getStatic(),
          rows = grid[1].getAlignment(4);
  grid[1] = grid[1].floorDiv(rows);
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);

  // A pixel's unused channels may hold anything, unless they are a concat's.
  const View &result = context.getResultView();
  int64_t stored =
      writesIntoConcat(context.kernel)
          ? channels
          : result.strides[2].floorDiv(result.strides[3]).getStatic();
  Epilogue epilogue(context);
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices at) {
    at[1] = at[1] * rows;
    Values columns;
    for (int64_t channel = 0; channel < channels; ++channel) {
      Lanes lanes = {at, rows, /*axis=*/1};
      lanes.start.push_back(b.index(channel));
      columns.push_back(epilogue.compute(lanes, planes.load(b, lanes)));
    }
    for (int64_t row = 0; row < rows; ++row, at[1] = at[1] + 1) {
      Shape order;
      for (int64_t channel = 0; channel < stored; ++channel)
        order.push_back(channel % channels * rows + row);
      b.store(result.locate(b, at), b.shuffle(columns, order));
    }
  });
  return countTasks;
}
