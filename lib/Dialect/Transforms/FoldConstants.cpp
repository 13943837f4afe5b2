//===- FoldConstants.cpp - Evaluate constant ops --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Folding.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Reference/Interpreter.h"

namespace qkit {
#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Replaces `op` by a constant, if it has a static shape and reads only
/// constants, or else by the sizes that it computes.
static LogicalResult foldOp(GraphOp op, RewriterBase &rewriter,
                            SizeFolder &sizes) {
  if (ShapedType::isDynamicShape(getShape(op->getResult(0))) ||
      !llvm::all_of(op->getOperands(), [](Value operand) {
        return operand.getDefiningOp<ConstantOp>();
      })) {
    if (Value folded = sizes.fold(rewriter, op))
      rewriter.replaceOp(op, folded);
    return success();
  }
  auto results = evaluate(
      op, llvm::map_to_vector<4>(getDataOperands(op), [](Value operand) {
        return operand.getDefiningOp<ConstantOp>().getTensor();
      }));
  if (failed(results))
    return failure();
  SmallVector<Value> constants;
  for (auto [value, tensor] : llvm::zip_equal(op->getResults(), *results))
    constants.push_back(ConstantOp::create(rewriter, op.getLoc(), tensor,
                                           getElementType(value)));
  rewriter.replaceOp(op, constants);
  return success();
}

/// Rewrites `move(dequantize(constant))` to `dequantize(move(constant))`, and
/// returns the new move, or else `op`.
static GraphOp moveCodes(GraphOp op, RewriterBase &rewriter) {
  if (op->getNumOperands() != 1)
    return op;
  auto dequantize = op->getOperand(0).getDefiningOp<DequantizeOp>();
  if (!dequantize || !dequantize.getInput().getDefiningOp<ConstantOp>())
    return op;
  Value codes = dequantize.getInput(), result = op->getResult(0);
  Type element = getElementType(codes);
  if (auto transpose = dyn_cast<TransposeOp>(*op))
    element = permuteElementType(element, transpose.getPermutation());
  else if (!isa<ReshapeOp>(op) || getQuantizedAxis(element))
    return op;
  Value moved = recreate(rewriter, op, codes, withElementType(result, element));
  rewriter.replaceOpWithNewOp<DequantizeOp>(op, result.getType(), moved);
  rewriter.setInsertionPointAfterValue(moved);
  return moved.getDefiningOp<GraphOp>();
}

/// Every layer may reshape one table, which would get a copy for each.
static void mergeReshapes(FuncOp function) {
  llvm::DenseMap<std::pair<Value, Type>, Value> known;
  for (ReshapeOp op :
       llvm::make_early_inc_range(function.getOps<ReshapeOp>())) {
    if (!op.getInput().getDefiningOp<ConstantOp>() ||
        !op.getType().hasStaticShape())
      continue;
    auto [first, isNew] = known.try_emplace({op.getInput(), op.getType()}, op);
    if (!isNew)
      IRRewriter(op).replaceOp(op, first->second);
  }
}

namespace {
struct FoldConstants : qkit::impl::FoldConstantsPassBase<FoldConstants> {
  using Base::Base;

  void runOnOperation() override {
    mergeReshapes(getOperation());
    SizeAnalysis analysis;
    SizeFolder sizes(analysis);
    IRRewriter rewriter(&getContext(), &analysis);
    for (GraphOp op :
         llvm::make_early_inc_range(getOperation().getOps<GraphOp>())) {
      if (isa<UnpackOp>(op) ||
          (keepQuantized && isa<DequantizeOp, RowwiseDequantizeOp>(op)))
        continue;
      rewriter.setInsertionPoint(op);
      if (failed(foldOp(moveCodes(op, rewriter), rewriter, sizes)))
        return signalPassFailure();
    }
    // This also erases the operands that are now dead.
    RewritePatternSet patterns(&getContext());
    ResizeOp::getCanonicalizationPatterns(patterns, &getContext());
    if (failed(applyTopDown(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
