//===- EmitTables.cpp - Fusing rows and summing bags on a GPU -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

#include "../Kernels/BagReader.h"
#include "../Kernels/RowPacker.h"

#include "qkit/Schedule/TensorCores.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// A thread takes eight columns of one bag through all its rows.
TaskCounter codegen::emitBags(GpuKernel &context, BagOp op) {
  CodeBuilder &b = context.b;
  BagReader reader(context, op);
  TaskCounter countTasks = context.splitWork(reader.shape, /*cost=*/1);
  Indices extents = KernelContext::getExtents(reader.shape, context.batch);
  context.forEachVector(
      countTasks, reader.shape, RowReader::kLanes, [&](const Lanes &lanes) {
        Index number = b.index(0);
        for (size_t axis = 0; axis < lanes.axis; ++axis)
          number = number * extents[axis] + lanes.start[axis];
        BagReader::Bag bag = reader.getBag(number);
        BagReader::Strip strip = {lanes.start.back(), lanes.count};

        // A bad index reads row 0, so that no branch keeps the loads of several
        // rows from being in flight. The last value is the first bad position.
        Index end = b.select(reader.rows.equals(0), bag.begin, bag.end);
        Values carried = reader.getZeros(strip);
        carried.push_back(end.value);
        carried = b.reduce(
            bag.begin, end, 1, carried, [&](Index position, ValueRange sofar) {
              Index row = reader.loadRow(position);
              Value isRow = row.isWithin(reader.rows);
              Values next =
                  reader.addRow(bag, position, b.select(isRow, row, 0), strip,
                                sofar.drop_back());
              next.push_back(
                  b.select(isRow, end, position).min(sofar.back()).value);
              return next;
            });
        Index firstBad = b.index(carried.pop_back_val());
        reader.finish(bag, strip, carried);
        b.branch(firstBad.isLess(bag.end),
                 [&] { reader.reportIndex(firstBad); });
      });
  return countTasks;
}

/// A warp takes one row, with its threads across the columns.
TaskCounter codegen::emitPacking(GpuKernel &context, RowwiseQuantizeOp op) {
  // Four codes fill whole bytes at any width.
  constexpr int64_t kLanes = 4, kWarpThreads = MmaLayout::kWarpThreads;
  CodeBuilder &b = context.b;
  RowPacker packer(context, op);
  int64_t width = packer.format.width, rest = width % kLanes;
  Shape grid = {context.getLoopShape(op).front(), kWarpThreads};
  TaskCounter countTasks = [=](const Frame &frame) {
    return frame.batch.builder->multiply(
        KernelContext::getExtents(grid, frame.batch));
  };

  auto emitRow = [&](Index row, Index thread) {
    Index first = thread * kLanes;
    auto include = [&](Value keys, ValueRange sofar) -> Values {
      return {b.emit<vector::ReductionOp>(vector::CombiningKind::MINSI, keys,
                                          sofar[0]),
              b.emit<vector::ReductionOp>(vector::CombiningKind::MAXSI, keys,
                                          sofar[1])};
    };
    Type i32 = b.getI32Type();
    Values extremes = {b.constant(i32, INT32_MAX), b.constant(i32, INT32_MIN)};
    extremes =
        b.reduce(first, width - rest, kLanes * kWarpThreads, extremes,
                 [&](Index column, ValueRange sofar) {
                   return include(packer.loadKeys(row, column, kLanes), sofar);
                 });
    if (rest)
      extremes =
          include(packer.loadKeys(row, b.index(width - rest), rest), extremes);

    Value wholeWarp = b.constant(i32, -1), isFirst = thread.equals(0);
    Value least = NVVM::ReduxOp::create(b, i32, extremes[0],
                                        NVVM::ReduxKind::MIN, wholeWarp);
    Value greatest = NVVM::ReduxOp::create(b, i32, extremes[1],
                                           NVVM::ReduxKind::MAX, wholeWarp);
    RowPacker::Grid steps = packer.writeHeader(row, least, greatest, isFirst);
    b.loop(first, width - rest, kLanes * kWarpThreads, [&](Index column) {
      packer.writeCodes(row, column, kLanes, steps);
    });
    if (rest)
      b.branch(isFirst, [&] {
        packer.writeCodes(row, b.index(width - rest), rest, steps);
      });
  };
  context.forEachInShare(
      countTasks, KernelContext::getExtents(grid, context.batch),
      [&](const Indices &point) { emitRow(point[0], point[1]); });
  return countTasks;
}
