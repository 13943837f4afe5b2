//===- EmitTables.cpp - Fusing rows and summing bags on a GPU -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"
#include "Warp.h"

#include "../Kernels/BagReader.h"
#include "../Kernels/RowPacker.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using Bag = BagReader::Bag;

/// Adds a strip of all the bag's rows. The last value returned is whether all
/// its indices were those of rows.
static Values sumBag(const BagReader &reader, const Bag &bag, Index length,
                     const BagReader::Strip &strip) {
  CodeBuilder &b = *length.builder;
  Values carried = reader.getZeros(strip);
  carried.push_back(b.constant(b.getI1Type(), 1));

  // A row is far away, so the loads of many must be in flight. No branch may
  // come between them, so a bad index reads row 0.
  constexpr int64_t kMostInFlight = 8;
  Index done = b.index(0);
  for (int64_t count = kMostInFlight; count > 0; count /= 2) {
    auto addRows = [&](Index first, ValueRange sofar) {
      Values sums(sofar.drop_back());
      Value areRows = sofar.back();
      for (int64_t i = 0; i < count; ++i) {
        Index position = bag.begin + first + i, row = reader.loadRow(position);
        Value isRow = row.isWithin(reader.rows);
        areRows = b.emit<arith::AndIOp>(areRows, isRow);
        sums =
            reader.addRow(bag, position, b.select(isRow, row, 0), strip, sums);
      }
      sums.push_back(areRows);
      return sums;
    };
    Index end = length / count * count;
    carried = b.reduce(std::exchange(done, end), end, count, carried, addRows);
  }
  return carried;
}

static void reportFirstBadIndex(const BagReader &reader, const Bag &bag) {
  CodeBuilder &b = *bag.begin.builder;
  auto keepFirst = [&](Index position, ValueRange sofar) -> Values {
    Value isRow = reader.loadRow(position).isWithin(reader.rows);
    return {b.select(isRow, bag.end, position).min(sofar[0]).value};
  };
  reader.reportIndex(
      b.index(b.reduce(bag.begin, bag.end, 1, bag.end.value, keepFirst)[0]));
}

/// A thread takes eight columns of one bag through all its rows. If that is
/// just one, its stores weigh more, and four floats leave no gaps in a warp's.
TaskCounter codegen::emitBags(GpuKernel &context, BagOp op) {
  CodeBuilder &b = context.b;
  BagReader reader(context, op);
  // This leaves 80 registers for rows of codes in flight, and 128 for floats.
  context.function.expectedBlocks = reader.table.isFused() ? 6 : 4;
  int64_t columns =
      !context.frame.boundaries && reader.length == 1 ? 4 : RowReader::kLanes;
  Sizes grid = reader.shape;
  grid.back() = grid.back().ceilDiv(columns);
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  Indices extents = b.indices(reader.shape);
  context.forEachVector(
      countTasks, reader.shape, columns, [&](const Lanes &lanes) {
        Index number = b.index(0);
        for (size_t axis = 0; axis < lanes.axis; ++axis)
          number = number * extents[axis] + lanes.start[axis];
        Bag bag = reader.getBag(number);
        BagReader::Strip strip = {lanes.start.back(), lanes.count};
        Index length = context.frame.boundaries ? bag.end - bag.begin
                                                : b.index(reader.length);
        Values nothing = reader.getZeros(strip);
        nothing.push_back(length.equals(0));
        Values sums = b.choose(
            reader.rows.equals(0), ValueRange(nothing).getTypes(),
            [&] { return nothing; },
            [&] { return sumBag(reader, bag, length, strip); });
        Value areRows = sums.pop_back_val();
        reader.finish(bag, strip, sums);
        b.branch(areRows, [] {}, [&] { reportFirstBadIndex(reader, bag); });
      });
  return countTasks;
}

/// A warp takes one row, with its threads across the columns.
TaskCounter codegen::emitPacking(GpuKernel &context, RowwiseQuantizeOp op) {
  // Four codes fill whole bytes at any width.
  constexpr int64_t kLanes = 4;
  CodeBuilder &b = context.b;
  RowPacker packer(context, op);
  int64_t width = packer.format.width, rest = width % kLanes;
  Sizes grid = {context.getLoopShape(op).front(), kWarpThreads};
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);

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
      countTasks, b.indices(grid),
      [&](const Indices &point) { emitRow(point[0], point[1]); });
  return countTasks;
}
