//===- KernelOps.cpp - Ops on the way to machine code ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;

SmallVector<Operation *> KernelOp::getChain() {
  SmallVector<Operation *> chain;
  for (Operation &op : getBody()->without_terminator())
    if (!isa<ConstantOp>(op))
      chain.push_back(&op);
  return chain;
}

Operation *KernelOp::getAnchor() {
  SmallVector<Operation *> chain = getChain();
  return chain.empty() ? nullptr : chain.front();
}

Value KernelOp::getYielded() {
  return getBody()->getTerminator()->getOperand(0);
}

KernelOp KernelOp::createCopy(OpBuilder &builder, Location loc, Value input) {
  auto kernel = create(builder, loc, input.getType(), input, ScheduleAttr(),
                       BufferAttr());
  OpBuilder::InsertionGuard guard(builder);
  Block *body =
      builder.createBlock(&kernel.getBodyRegion(), {}, input.getType(), loc);
  YieldOp::create(builder, loc, body->getArgument(0));
  return kernel;
}

LogicalResult KernelOp::verifyRegions() {
  // kernel (C1)
  if (getBody()->getArgumentTypes() != getInputs().getTypes())
    return emitOpError("expects block arguments of its operands' types");
  if (!isa<YieldOp>(getBody()->back()) || getYielded().getType() != getType())
    return emitOpError("expects its body to yield a ") << getType();

  // kernel (C2)
  Value previous;
  for (Operation *op : getChain()) {
    if (!isa<GraphOp>(op))
      return op->emitOpError("cannot be part of a kernel");
    if (previous && (!op->hasTrait<Pointwise>() ||
                     !llvm::is_contained(op->getOperands(), previous) ||
                     !llvm::all_equal(previous.getUsers()) ||
                     getShape(previous) != getShape(op->getResult(0))))
      return op->emitOpError("cannot be in an epilogue: it must be pointwise, "
                             "and the only user of the op before it, whose "
                             "shape it keeps");
    previous = op->getResult(0);
  }
  if (previous ? getYielded() != previous : !isa<BlockArgument>(getYielded()))
    return emitOpError("expects its body to yield its last op, or an argument");

  // kernel (C4)
  if (getBuffer() && !getBufferAttr().getHalo().empty() &&
      (getType().getRank() != 4 ||
       (!isFloat(getResult()) &&
        !isActivationCode(getType().getElementType()))))
    return emitOpError("expects images for a buffer with a halo, but got ")
           << getType();

  // kernel (C3)
  if (getSchedule() && !isa_and_present<WeightedOp>(getAnchor()))
    return emitOpError("has a schedule, but no convolution or matmul");
  return success();
}

LogicalResult DotOp::verify() {
  // dot (C1)
  auto countBits = [](VectorType type) {
    return type.getNumElements() * type.getElementTypeBitWidth();
  };
  if (countBits(getLhs().getType()) != countBits(getType()))
    return emitOpError("expects operands of ")
           << countBits(getType()) << " bits, but got " << getLhs().getType();
  return success();
}
