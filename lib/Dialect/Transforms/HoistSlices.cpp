//===- HoistSlices.cpp - Computing only the first token -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Reshapes.h"
#include "Tokens.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_HOISTSLICESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns whether `op` picks some tokens of a `[B, S, C]` tensor, whatever its
/// channels.
static bool picksTokens(Operation *op, Value tensor) {
  if (getShape(tensor).size() != 3 || op->getOperand(0) != tensor)
    return false;
  if (auto gather = dyn_cast<GatherOp>(op))
    return gather.getAxis() == kTokenAxis &&
           getShape(gather.getIndices()).back() == 1;
  auto slice = dyn_cast<SliceOp>(op);
  return slice && slice.getAxis() == kTokenAxis;
}

/// Returns one of the users of `op`, if all pick the same tokens by what is
/// known before it.
static Operation *findCommonPick(GraphOp op) {
  Value result = op->getResult(0);
  Operation *first = *result.user_begin();
  auto isSame = [&](Operation *user) {
    return picksTokens(user, result) && user->getName() == first->getName() &&
           user->getPropertiesAsAttribute() ==
               first->getPropertiesAsAttribute() &&
           llvm::equal(user->getOperands(), first->getOperands());
  };
  auto isEarlier = [&](Value operand) {
    return !operand.getDefiningOp() ||
           operand.getDefiningOp()->isBeforeInBlock(op);
  };
  return llvm::all_of(result.getUsers(), isSame) &&
                 llvm::all_of(first->getOperands().drop_front(), isEarlier)
             ? first
             : nullptr;
}

/// If all users of `op` take the same tokens, has it compute only those.
static void hoistAbove(GraphOp op, SizeAnalysis &analysis) {
  Value result = op->getResult(0);
  if (result.use_empty())
    return;
  Operation *pick = nullptr;
  if (!llvm::all_of(result.getUsers(), takesFirstToken)) {
    pick = findCommonPick(op);
    if (!pick)
      return;
  }
  Shape axes;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<int64_t> axis = findTokenAxis(operand, analysis);
    if (!axis || (*axis != kSharedByTokens && !canReshape(operand.get())))
      return;
    if (pick && *axis != kSharedByTokens &&
        (getShape(operand.get()).size() != 3 ||
         analysis.getSizes(operand.get())[kTokenAxis] !=
             analysis.getSizes(result)[kTokenAxis]))
      return;
    axes.push_back(*axis);
  }

  IRRewriter rewriter(op, &analysis);
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, axis] : llvm::zip_equal(operands, axes)) {
    if (axis == kSharedByTokens)
      continue;
    if (!pick) {
      operand =
          createInferred<TakeOp>(rewriter, op.getLoc(), getElementType(operand),
                                 operand, axis, Shape{0});
      continue;
    }
    SmallVector<Value> own(pick->getOperands());
    own.front() = operand;
    operand = recreate(rewriter, pick, own, operand.getType());
    operand.setType(RankedTensorType::get({}, getElementType(operand)));
    std::ignore = updateResultShape(operand.getDefiningOp<GraphOp>());
  }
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
