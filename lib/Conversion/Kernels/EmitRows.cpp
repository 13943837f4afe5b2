//===- EmitRows.cpp - Softmax and reductions, a row to a task -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Row.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// A row that one task has to itself. Each partial result is one lane.
class WholeRow final : public Row {
public:
  using Row::Row;

  Value fold(Type type, double identity, Order, Terms getTerms,
             Combine combine) const override {
    // Each half that holds no term would only add the identity.
    auto width = std::min<int64_t>(kPartials, llvm::PowerOf2Ceil(length));
    Value partials = b.reduceVectors(
        length, width,
        b.constant(CodeBuilder::getVectorType(width, type), identity),
        [&](Index start, int64_t count, ValueRange sofar) -> Values {
          Value terms = getTerms({start, count});
          return {combine(
              sofar[0],
              b.padLanes(terms, width, b.constant(terms.getType(), identity)))};
        })[0];
    return foldLanes(partials, combine);
  }

  void forEachPiece(function_ref<void(const Piece &)> body) const override {
    b.forEachVector(length, kPartials,
                    [&](Index start, int64_t count) { body({start, count}); });
  }
};
} // namespace

TaskCounter codegen::emitRows(KernelContext &context, AxisOp op) {
  RowFunction function(context, op);
  Epilogue epilogue(context);
  Shape rows = context.getLoopShape(op->getOperand(0));
  TaskCounter countTasks =
      context.splitWork(rows, /*cost=*/isa<SoftmaxOp>(op) ? 16 : 2);
  int64_t length = std::exchange(rows[op.getAxis()], 1);
  context.forEachInShare(
      countTasks, KernelContext::getExtents(rows, context.batch),
      [&](const Indices &first) {
        function.emit(WholeRow(first, op.getAxis(), length), epilogue);
      });
  return countTasks;
}
