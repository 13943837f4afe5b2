//===- RoundedRows.cpp - Codes and a step for each short row --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "RoundedRows.h"

#include "Codes.h"
#include "Emitters.h"
#include "Floats.h"
#include "Math.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

Value codegen::narrow(CodeBuilder &b, Value vector, int64_t lanes,
                      Combine combine) {
  Value result = b.takeLanes(vector, 0, lanes);
  for (int64_t first = lanes; first < CodeBuilder::countLanes(vector);
       first += lanes)
    result = combine(result, b.takeLanes(vector, first, lanes));
  return result;
}

Value codegen::foldEach(CodeBuilder &b, Values vectors, Combine combine) {
  vectors.resize(llvm::bit_ceil(vectors.size()), vectors.back());
  assert(std::ssize(vectors) <= CodeBuilder::countLanes(vectors.front()));
  for (int64_t half = CodeBuilder::countLanes(vectors.front()) / 2; half > 0;
       half /= 2) {
    size_t joined = std::min<size_t>(vectors.size(), 2);
    Shape lower, upper;
    for (int64_t lane :
         llvm::seq<int64_t>(CodeBuilder::countLanes(vectors.front()) * joined))
      (lane & half ? upper : lower).push_back(lane);
    Values next;
    for (ValueRange rest = vectors; !rest.empty();
         rest = rest.drop_front(joined)) {
      Value first = b.shuffle(rest.take_front(joined), lower);
      next.push_back(combine(first, b.shuffle(rest.take_front(joined), upper)));
    }
    vectors = next;
  }
  return vectors.front();
}

Value codegen::loadPaddedRow(CodeBuilder &b, const View &view, Indices row,
                             int64_t width, int64_t lanes) {
  row.push_back(b.index(0));
  Value values = view.load(b, Lanes::alongLastAxis(row, width));
  return b.padLanes(values, llvm::divideCeilSigned(width, lanes) * lanes,
                    b.constant(values.getType(), 0));
}

RowScales RowScales::find(KernelContext &context, ValueRange rows) {
  CodeBuilder &b = context.b;
  auto larger = combineBy<arith::MaxSIOp>(b);
  Values magnitudes;
  for (Value row : rows)
    magnitudes.push_back(
        narrow(b, emitMagnitudeBits(b, row), context.target.lanes, larger));
  return ofLargest(b, foldEach(b, magnitudes, larger));
}

RowScales RowScales::ofLargest(CodeBuilder &b, Value bits) {
  bits = b.emit<arith::MaxSIOp>(
      bits, b.constant(bits.getType(), std::bit_cast<int32_t>(0x1p-60F)));
  Floats tops = {b, b.reinterpret(bits, b.getF32Type())};

  // Infinity times 0 is NaN.
  Value steps = tops.fma(0.F, tops * (1 / 127.F)).value;
  return {steps, b.emit<arith::DivFOp>(tops.get(127.F), tops.value)};
}

Value codegen::roundRow(CodeBuilder &b, Value row, Value factor, int offset) {
  Floats biased = Floats{b, row}.fma(
      b.splatLike(factor, row), kRoundingBias + static_cast<float>(offset));
  return b.reinterpret(biased.value, b.getI32Type());
}

TaskCounter codegen::emitRoundRows(KernelContext &context, RoundRowsOp op) {
  CodeBuilder &b = context.b;
  View input = context.getView(op.getInput());
  Sizes grid = context.getLoopShape(op.getInput());
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/4);
  int64_t width = std::exchange(grid.back(), 1).getStatic();
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices row) {
    row.pop_back();
    Value values = loadPaddedRow(b, input, row, width, context.target.lanes);
    RowScales scales = RowScales::find(context, values);
    Value step = b.emit<vector::ExtractOp>(scales.steps, 0);
    Value codes =
        roundRow(b, values, b.emit<vector::ExtractOp>(scales.factors, 0));
    codes = b.convertIntegers(b.takeLanes(codes, 0, width), 8, true);

    // Targets differ in the bits of the NaN that their arithmetic gives.
    Value result = context.getResultView().locate(b, row);
    auto store = [&](Value ownCodes, Value ownStep) {
      b.store(result, ownCodes);
      b.store(b.offset(result, width), ownStep);
    };
    b.branch(
        b.emit<arith::CmpFOp>(arith::CmpFPredicate::ORD, step, step),
        [&] { store(codes, step); },
        [&] {
          store(b.constant(codes.getType(), 0),
                b.constant(b.getI32Type(), 0x7FC00000));
        });
  });
  return countTasks;
}
