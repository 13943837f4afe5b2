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
    int64_t width = countPartials(length);
    Value identities =
        b.constant(CodeBuilder::getVectorType(width, type), identity);
    Value partials = b.reduceSpans(
        length, width, identities,
        [&](const Span &span, ValueRange sofar) -> Values {
          Value terms = getTerms(toPiece(span));
          if (span.valid)
            terms = b.keepLanes(terms, span.valid, identities);
          return {combine(
              sofar[0],
              b.padLanes(terms, width, b.constant(terms.getType(), identity)))};
        })[0];
    return foldLanes(partials, combine);
  }

  void forEachPiece(function_ref<void(const Piece &)> body) const override {
    b.forEachSpan(length, kPartials,
                  [&](const Span &span) { body(toPiece(span)); });
  }

private:
  static Piece toPiece(const Span &span) {
    return {.start = span.start, .count = span.count, .valid = span.valid};
  }
};
} // namespace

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
  context.forEachInShare(
      countTasks, context.b.indices(rows), [&](const Indices &first) {
        function.emit(WholeRow(first, op.getAxis(), length), epilogue);
      });
  return countTasks;
}
