//===- EmitSoftmax.cpp - Softmax ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Emitters.h"
#include "Epilogue.h"
#include "Functions.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// The op's definition has this many partial sums, so each is one lane.
static constexpr int64_t kPartialSums = 32;

TaskCounter codegen::emitSoftmax(KernelContext &context, SoftmaxOp op) {
  CodeBuilder &b = context.b;
  View input = context.getView(op.getInput());
  auto loadScale = [&](Value tensor) {
    return isFloat(tensor) ? b.constant(b.getF32Type(), 1)
                           : context.addParameter(getQuantParams(tensor).scale);
  };
  Value inputScale = loadScale(op.getInput()), resultScale = loadScale(op);
  Rounder round(context, op, Rounder::kUnbounded);
  Epilogue epilogue(context);

  Shape rows = context.getLoopShape(op);
  TaskCounter countTasks = context.splitWork(rows, /*cost=*/32);
  size_t axis = op.getAxis();
  int64_t length = std::exchange(rows[axis], 1);
  Indices grid = KernelContext::getExtents(rows, context.batch);

  context.forEachInShare(countTasks, grid, [&](Indices row) {
    auto getLanes = [&](Index start, int64_t count) {
      Lanes lanes = {row, count, axis};
      lanes.start[axis] = start;
      return lanes;
    };
    auto load = [&](Index start, int64_t count) {
      Value values = input.load(b, getLanes(start, count));
      if (input.kind == ElementKind::F32)
        return values;
      return b.emit<arith::SIToFPOp>(
          CodeBuilder::getVectorType(count, b.getF32Type()),
          widenCodes(b, values, input.kind));
    };

    Value largest = b.reduceVectors(
        length, kPartialSums, b.constant(b.getF32Type(), -Rounder::kUnbounded),
        [&](Index start, int64_t count, ValueRange sofar) -> Values {
          return {b.emit<vector::ReductionOp>(vector::CombiningKind::MAXIMUMF,
                                              load(start, count), sofar[0])};
        })[0];

    // Computing each power twice is cheaper than finding room for it.
    auto getPowers = [&](Index start, int64_t count) {
      Value below =
          b.emit<arith::SubFOp>(load(start, count), b.splat(largest, count));
      return emitExponential(
          b, b.emit<arith::MulFOp>(below, b.splat(inputScale, count)));
    };
    Value sums = b.reduceVectors(
        length, kPartialSums,
        b.constant(CodeBuilder::getVectorType(kPartialSums, b.getF32Type()), 0),
        [&](Index start, int64_t count, ValueRange sofar) -> Values {
          return {addToPartialSums(b, sofar[0], getPowers(start, count))};
        })[0];
    Value sum = addPartialSums(b, sums);

    b.forEachVector(length, kPartialSums, [&](Index start, int64_t count) {
      Value shares = getPowers(start, count);
      for (Value divisor : {sum, resultScale})
        shares = b.emit<arith::DivFOp>(shares, b.splat(divisor, count));
      epilogue.emit(getLanes(start, count), round(shares));
    });
  });
  return countTasks;
}
