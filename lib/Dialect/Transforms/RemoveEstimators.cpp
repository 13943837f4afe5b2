//===- RemoveEstimators.cpp - Drop what only steers gradients -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace qkit {
#define GEN_PASS_DEF_REMOVEESTIMATORSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

constexpr int kLongestPath = 6;

/// Each node that reads an initializer may have its own copy.
static bool areSame(Value first, Value second) {
  if (first == second || first.getType() != second.getType())
    return first == second;
  std::optional<Tensor> lhs = matchConstant(first), rhs = matchConstant(second);
  return lhs && rhs && lhs->getBytes() == rhs->getBytes();
}

/// Returns whether `tensor` is `surrogate`, or what that was clipped from.
static bool isSourceOf(Value tensor, Value surrogate) {
  for (int clips = 0; clips < kLongestPath; ++clips) {
    if (areSame(tensor, surrogate))
      return true;
    auto clip = surrogate.getDefiningOp<ClipOp>();
    if (!clip)
      break;
    surrogate = clip.getInput();
  }
  return false;
}

/// Returns whether a few pointwise ops compute `tensor` from a sign or a
/// comparison of the source of `surrogate`. It then has all the axes of that.
static bool binarizes(Value tensor, Value surrogate, int steps) {
  Operation *op = tensor.getDefiningOp();
  if (steps == 0 || !op || !op->hasTrait<Pointwise>())
    return false;
  return llvm::any_of(op->getOperands(), [&](Value operand) {
    return (op->hasTrait<Thresholding>() && isSourceOf(operand, surrogate)) ||
           binarizes(operand, surrogate, steps - 1);
  });
}

static LogicalResult removeEstimator(AddOp op, PatternRewriter &rewriter) {
  for (unsigned side : {0, 1}) {
    auto difference = op->getOperand(side).getDefiningOp<SubOp>();
    if (!difference || difference.getLhs().getType() != op.getType() ||
        !areSame(difference.getRhs(), op->getOperand(1 - side)) ||
        !binarizes(difference.getLhs(), difference.getRhs(), kLongestPath))
      continue;
    rewriter.replaceOp(op, difference.getLhs());
    return success();
  }
  return failure();
}

namespace {
struct RemoveEstimators
    : qkit::impl::RemoveEstimatorsPassBase<RemoveEstimators> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(removeEstimator);
    // The greedy driver might first fold an estimator of constant weights.
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace
