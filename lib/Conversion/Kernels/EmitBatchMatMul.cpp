//===- EmitBatchMatMul.cpp - A product that runs by itself ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Epilogue.h"
#include "Product.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static TaskCounter packOperands(KernelContext &context, BatchMatMulOp op) {
  ProductPacker packer(context);
  TaskCounter countTasks =
      context.splitWork(context.getLoopShape(op.getRhs()), /*cost=*/2);
  packer.packRight(countTasks);
  packer.packLeft(countTasks);
  return countTasks;
}

static TaskCounter emitTiles(KernelContext &context, BatchMatMulOp op) {
  ProductTile tile(context);
  Epilogue epilogue(context);
  Sizes grid = context.getLoopShape(op);
  Size depth = context.getLoopShape(op.getLhs()).back();
  TaskCounter countTasks =
      context.splitWork(grid, /*cost=*/KernelSizes::estimate(depth, 1) / 8 + 2);
  Size &height = grid.end()[-2];
  int64_t rows = ProductTile::countRows(context.target, height);
  height = height.ceilDiv(rows);
  grid.back() = tile.countBlocks();
  context.forEachInShare(
      countTasks, context.b.indices(grid), [&](Indices point) {
        Index block = point.pop_back_val();
        point.back() = point.back() * rows;
        tile.emit(point, block, [&](const Lanes &at, Value values) {
          epilogue.emit(at, values);
        });
      });
  return countTasks;
}

TaskCounter codegen::emitBatchMatMul(KernelContext &context, BatchMatMulOp op) {
  return context.isSecondPhase ? emitTiles(context, op)
                               : packOperands(context, op);
}
