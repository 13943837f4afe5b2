//===- HoistSlices.cpp - Computing only the first token -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Reshapes.h"
#include "Rewriting.h"
#include "Tokens.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_HOISTSLICESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// If all users of `op` take its first token, has it compute only that.
static void hoistAbove(GraphOp op, SizeAnalysis &analysis) {
  Value result = op->getResult(0);
  if (result.use_empty() || !llvm::all_of(result.getUsers(), takesFirstToken))
    return;
  Shape axes;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<int64_t> axis = findTokenAxis(operand, analysis);
    if (!axis || (*axis != kSharedByTokens && !canReshape(operand.get())))
      return;
    axes.push_back(*axis);
  }

  IRRewriter rewriter(op, &analysis);
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, axis] : llvm::zip_equal(operands, axes))
    if (axis != kSharedByTokens)
      operand =
          createInferred<TakeOp>(rewriter, op.getLoc(), getElementType(operand),
                                 operand, axis, Shape{0});
  Value like = result.user_begin()->getResult(0);
  Value first =
      isa<ReshapeOp>(op)
          ? reshapeLike(rewriter, op.getLoc(), operands[0], like, analysis)
          : recreate(rewriter, op, operands, like.getType());
  for (Operation *user : llvm::make_early_inc_range(result.getUsers()))
    rewriter.replaceOp(user, first);
  rewriter.eraseOp(op);
}

namespace {
struct HoistSlices : qkit::impl::HoistSlicesPassBase<HoistSlices> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (function.getOps<AttentionOp>().empty())
      return;
    SizeAnalysis analysis({.assumesEqual = true});
    if (failed(analysis.analyze(function)))
      return signalPassFailure();
    // Only the op at hand and later ones are ever erased.
    auto ops = llvm::to_vector(function.getOps<GraphOp>());
    for (GraphOp op : llvm::reverse(ops))
      hoistAbove(op, analysis);
  }
};
} // namespace
