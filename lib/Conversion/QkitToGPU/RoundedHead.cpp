//===- RoundedHead.cpp - A row that a few threads round -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "RoundedHead.h"

#include "../Kernels/Math.h"
#include "../Kernels/RoundedRows.h"
#include "GpuKernel.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static int64_t pad(int64_t width) {
  return llvm::divideCeilSigned(width, RoundedHead::kSpan) * RoundedHead::kSpan;
}

RoundedHead::RoundedHead(const View &view, Indices row, int64_t width,
                         int64_t threads, int64_t distance, Index member) {
  CodeBuilder &b = *member.builder;
  row.push_back(b.index(0));
  WarpRow own(row, width, {4, threads}, member);
  Values groups = own.loadPadded(view, own.cut(row.back(), pad(width), width));
  if (view.kind != ElementKind::F32) {
    for (Value codes : groups)
      words.push_back(toWord(b, codes));
    step = b.load(b.offset(view.locate(b, row), width), b.getF32Type());
    return;
  }

  auto larger = combineBy<arith::MaxSIOp>(b);
  Value bits = narrow(
      b, emitMagnitudeBits(b, b.takeLanes(groups, 0, 4 * std::ssize(groups))),
      1, larger);
  for (int64_t other = 1; other < threads; other *= 2)
    bits = larger(bits, exchange(b, bits, other * distance));
  RowScales scales = RowScales::ofLargest(b, bits);
  step = b.emit<vector::ExtractOp>(scales.steps, 0);
  Value factor = b.emit<vector::ExtractOp>(scales.factors, 0);
  for (Value floats : groups)
    words.push_back(toWord(b, b.convertIntegers(roundRow(b, floats, factor), 8,
                                                /*isSigned=*/true)));
}

TaskCounter codegen::emitRoundingByQuads(GpuKernel &context, RoundRowsOp op) {
  constexpr int64_t kWarpRows = kWarpThreads / kQuadThreads;
  CodeBuilder &b = context.b;
  Sizes rows = context.getLoopShape(op.getInput());
  int64_t width = std::exchange(rows.back(), 1).getStatic();
  Size count = multiply(rows);
  Sizes grid = {count.ceilDiv(kWarpRows), kWarpRows, kQuadThreads};
  TaskCounter countTasks = GpuKernel::giveEachAThread(grid);
  const View &result = context.getResultView();

  // Rows past the end repeat the last, and store the same bytes.
  context.forEachInShare(countTasks, b.indices(grid), [&](const Indices &at) {
    Indices row = delinearize((at[0] * kWarpRows + at[1]).min(count - 1),
                              b.indices(rows));
    RoundedHead head(context.getView(op.getInput()),
                     Indices(ArrayRef(row).drop_back()), width, kQuadThreads, 1,
                     at[2]);

    // Targets differ in the bits of the NaN that their arithmetic gives.
    auto unlessNan = [&](Value word, int32_t otherwise) {
      return b.selectIf(arith::CmpFPredicate::ORD, head.step, head.step, word,
                        b.constant(b.getI32Type(), otherwise));
    };
    Values codes = llvm::map_to_vector(head.words, [&](Value word) {
      return b.reinterpret(b.splat(unlessNan(word, 0), 1), b.getI8Type());
    });
    WarpRow own(row, width, {4, kQuadThreads}, at[2]);
    own.forEachPart(own.cut(b.index(0), pad(width), width), codes,
                    [&](const Lanes &lanes, Value bytes) {
                      result.store(b, lanes, bytes);
                    });
    b.store(b.offset(result.locate(b, row), width),
            unlessNan(b.emit<arith::BitcastOp>(b.getI32Type(), head.step),
                      0x7FC00000));
  });
  return countTasks;
}
