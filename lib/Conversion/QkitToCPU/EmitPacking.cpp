//===- EmitPacking.cpp - Fusing rows on a CPU -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "../Kernels/RowPacker.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static RowPacker::Grid writeHeader(CodeBuilder &b, RowPacker &packer,
                                   Index row) {
  // One cache line at a time. The processor alone does not fetch far enough
  // ahead.
  constexpr int64_t kLanes = 16, kPrefetchBytes = 4096;
  Type integers = CodeBuilder::getVectorType(kLanes, b.getI32Type());
  Values extremes = b.reduceVectors(
      packer.format.width, kLanes,
      {b.constant(integers, INT32_MAX), b.constant(integers, INT32_MIN)},
      [&](Index column, int64_t count, ValueRange sofar) -> Values {
        b.prefetch(
            b.offset(packer.input.locate(b, {row, column}), kPrefetchBytes));
        Value keys = packer.loadKeys(row, column, count);
        keys = b.padLanes(keys, kLanes, keys);
        return {b.emit<arith::MinSIOp>(sofar[0], keys),
                b.emit<arith::MaxSIOp>(sofar[1], keys)};
      });
  Value least =
      b.emit<vector::ReductionOp>(vector::CombiningKind::MINSI, extremes[0]);
  Value greatest =
      b.emit<vector::ReductionOp>(vector::CombiningKind::MAXSI, extremes[1]);
  return packer.writeHeader(row, least, greatest,
                            /*writes=*/b.constant(b.getI1Type(), 1));
}

TaskCounter codegen::emitPacking(CpuKernel &context, RowwiseQuantizeOp op) {
  CodeBuilder &b = context.b;
  RowPacker packer(context, op);
  Sizes shape = context.getLoopShape(op.getInput());
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  auto [begin, end] = context.getShare(countTasks, b.index(shape.front()));

  // A header is a long chain of dependent instructions, so the codes of the row
  // before are written while it is under way.
  Value none = b.constant(b.getF32Type(), 0);
  b.reduce(begin, end + 1, 1, {none, none}, [&](Index row, ValueRange before) {
    Values next = b.choose(
        row.isLess(end), before.getTypes(),
        [&]() -> Values {
          auto [bias, inverse] = writeHeader(b, packer, row);
          return {bias, inverse};
        },
        [&] { return Values(before); });
    b.branch(begin.isLess(row), [&] {
      b.forEachVector(packer.format.width, 4 * context.target.lanes,
                      [&](Index column, int64_t count) {
                        packer.writeCodes(row - 1, column, count,
                                          {before[0], before[1]});
                      });
    });
    return next;
  });
  return countTasks;
}
