//===- FormNormalize.cpp - Layer and RMS normalization --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "KnownElements.h"

using namespace mlir;
using namespace qkit;

/// Returns the `x` of a mean of `x` along its last axis, or null.
static Value matchMean(Value tensor) {
  auto op = tensor.getDefiningOp<ReduceOp>();
  return op && op.getCombiner() == Combiner::Mean &&
                 op.getAxis() + 1 == getShape(op).size()
             ? op.getInput()
             : Value();
}

/// Returns the epsilon of a `tensor` that is `sqrt(mean(d * d) + epsilon)`.
static std::optional<float> matchDeviation(Value tensor, Value d) {
  auto root = tensor.getDefiningOp<MathOp>();
  auto sum = root ? root.getInput().getDefiningOp<AddOp>() : nullptr;
  if (!sum || root.getFunction() != MathFunction::Sqrt)
    return std::nullopt;
  Value squares = matchMean(sum.getLhs());
  auto product = squares ? squares.getDefiningOp<MulOp>() : nullptr;
  if (!product || product.getLhs() != d || product.getRhs() != d)
    return std::nullopt;
  return matchScalar(sum.getRhs());
}

/// Replaces `op`, which divides `d` by `deviation`.
static LogicalResult formNormalize(Operation *op, Value d, Value deviation,
                                   PatternRewriter &rewriter) {
  std::optional<float> epsilon = matchDeviation(deviation, d);
  if (!epsilon || d.getType() != op->getResult(0).getType())
    return failure();
  auto difference = d.getDefiningOp<SubOp>();
  bool centres =
      difference && matchMean(difference.getRhs()) == difference.getLhs();
  rewriter.replaceOpWithNewOp<NormalizeOp>(
      op, d.getType(), centres ? difference.getLhs() : d,
      getShape(d).size() - 1, APFloat(*epsilon), centres);
  return success();
}

static LogicalResult formFromQuotient(DivOp op, PatternRewriter &rewriter) {
  return formNormalize(op, op.getLhs(), op.getRhs(), rewriter);
}

static LogicalResult formFromProduct(MulOp op, PatternRewriter &rewriter) {
  auto gain = op.getRhs().getDefiningOp<DivOp>();
  if (!gain || matchScalar(gain.getLhs()) != 1)
    return failure();
  return formNormalize(op, op.getLhs(), gain.getRhs(), rewriter);
}

void qkit::populateFormNormalizePatterns(RewritePatternSet &patterns) {
  patterns.add(formFromQuotient);
  patterns.add(formFromProduct);
}
