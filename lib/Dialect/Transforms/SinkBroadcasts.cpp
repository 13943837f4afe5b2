//===- SinkBroadcasts.cpp - Broadcast as late as possible -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "mlir/Dialect/Traits.h"

using namespace mlir;
using namespace qkit;

namespace {
/// `f(broadcast(x), y)` is `broadcast(f(x, y))`, and needs no broadcast at all
/// if `y` has the shape. So `ones_like(y)` ends as a scalar.
struct SinkBroadcast : OpTraitRewritePattern<Pointwise> {
  SinkBroadcast(MLIRContext *context, SizeAnalysis &analysis)
      : OpTraitRewritePattern(context), analysis(analysis) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands)
      if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
        operand = broadcast.getInput();
    Value result = op->getResult(0);
    if (llvm::equal(operands, op->getOperands()) || isBits(result))
      return failure();
    Sizes wanted = analysis.getSizes(result), found;
    Shape shape;
    for (Value operand : operands)
      if (!analysis.broadcast(found, analysis.getSizes(operand)) ||
          !OpTrait::util::getBroadcastedShape(Shape(shape), getShape(operand),
                                              shape))
        return failure();
    if (found == wanted) {
      rewriter.replaceOp(op,
                         recreate(rewriter, op, operands, result.getType()));
      return success();
    }

    // Another computed operand may be larger, and its shape would be copied.
    if (!llvm::all_of(op->getOperands(), [](Value operand) {
          return isa_and_present<BroadcastOp, ConstantOp>(
              operand.getDefiningOp());
        }))
      return failure();
    Value smaller =
        recreate(rewriter, op, operands,
                 RankedTensorType::get(shape, getElementType(result)));
    auto broadcast =
        BroadcastOp::create(rewriter, op->getLoc(), result.getType(), smaller,
                            ValueRange(), Shape());
    setResultSizes(rewriter, broadcast, wanted, analysis);
    rewriter.replaceOp(op, broadcast);
    return success();
  }

  SizeAnalysis &analysis;
};
} // namespace

void qkit::populateSinkBroadcastPatterns(RewritePatternSet &patterns,
                                         SizeAnalysis &analysis) {
  patterns.add<SinkBroadcast>(patterns.getContext(), analysis);
}
