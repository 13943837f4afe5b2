//===- Tokens.cpp - Following the axis of tokens --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Tokens.h"

using namespace mlir;
using namespace qkit;

std::optional<int64_t> qkit::findTokenAxis(OpOperand &operand,
                                           SizeAnalysis &analysis) {
  auto op = dyn_cast<GraphOp>(operand.getOwner());
  if (!op || getShape(op->getResult(0)).size() < 3)
    return std::nullopt;
  if (!isTensor(operand.get()))
    return kSharedByTokens;

  Value result = op->getResult(0);
  ArrayRef<int64_t> shape = getShape(operand.get());
  auto broadcast = [&](int64_t fromEnd) {
    int64_t axis = std::ssize(shape) - fromEnd;
    return axis < 0 || shape[axis] == 1 ? kSharedByTokens : axis;
  };
  if (op->hasTrait<Pointwise>())
    return broadcast(std::ssize(getShape(result)) - kTokenAxis);
  if (unsigned number = operand.getOperandNumber();
      number > 0 && isa<AttentionOp, MatMulOp>(op))
    return number <= AttentionOp::Values ? kSharedByTokens : broadcast(2);

  if (isa<BlockMatMulOp>(op))
    return operand.getOperandNumber() == 0 ? kTokenAxis : kSharedByTokens;
  bool keepsTokens =
      isa<ReshapeOp>(op)
          ? ArrayRef(analysis.getSizes(operand.get())).take_front(2) ==
                ArrayRef(analysis.getSizes(result)).take_front(2)
          : isa<AttentionOp, HadamardOp, MatMulOp, NormalizeOp, ReduceOp,
                RoundRowsOp, SoftmaxOp>(op) &&
                !op.mixesAxis(operand, 0) && !op.mixesAxis(operand, kTokenAxis);
  return keepsTokens ? std::optional(kTokenAxis) : std::nullopt;
}

bool qkit::takesFirstToken(Operation *op) {
  auto selection = dyn_cast<SelectionOp>(op);
  if (!selection || selection.getAxis() != kTokenAxis ||
      op->getNumOperands() != 1 || getShape(op->getResult(0))[kTokenAxis] != 1)
    return false;
  auto slice = dyn_cast<SliceOp>(op);
  return slice ? slice.getStart() == 0
               : isa<TakeOp>(op) && selection.getSource(0) == 0;
}
