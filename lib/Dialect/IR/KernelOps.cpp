//===- KernelOps.cpp - Ops on the way to machine code ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"

using namespace mlir;
using namespace qkit;

SmallVector<Operation *> KernelOp::getChain() {
  SmallVector<Operation *> chain;
  for (Operation &op : getBody()->without_terminator())
    if (!isa<ConstantOp, UnpackOp>(op))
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

BufferAttr KernelOp::getBufferOf(Value result) {
  auto kernel = result.getDefiningOp<KernelOp>();
  unsigned number = cast<OpResult>(result).getResultNumber();
  if (number == 0)
    return kernel.getBufferAttr();
  ArrayAttr buffers = kernel.getSideBuffersAttr();
  return buffers ? cast<BufferAttr>(buffers[number - 1]) : nullptr;
}

KernelOp KernelOp::createEmpty(OpBuilder &builder, Location loc,
                               TypeRange results) {
  return create(builder, loc, results, ValueRange(),
                ArrayRef<NamedAttribute>());
}

KernelOp KernelOp::createCopy(OpBuilder &builder, Location loc, Value input) {
  KernelOp kernel = createEmpty(builder, loc, input.getType());
  kernel.getInputsMutable().append(input);
  OpBuilder::InsertionGuard guard(builder);
  Block *body =
      builder.createBlock(&kernel.getBodyRegion(), {}, input.getType(), loc);
  YieldOp::create(builder, loc, body->getArgument(0));
  return kernel;
}

LogicalResult KernelOp::verifyRegions() {
  // kernel (C1)
  if (getBody()->getArgumentTypes() != getOperandTypes())
    return emitOpError("expects block arguments of its operands' types");
  if (!isa<YieldOp>(getBody()->back()) ||
      getBody()->back().getOperandTypes() != getResultTypes())
    return emitOpError("expects its body to yield a ") << getResultTypes();

  // kernel (C2)
  SmallVector<Operation *> chain = getChain();
  Value previous;
  for (Operation *op : chain) {
    if (!isa<GraphOp>(op))
      return op->emitOpError("cannot be part of a kernel");
    if (previous && (!op->hasTrait<Pointwise>() || previous.use_empty()))
      return op->emitOpError("cannot be in an epilogue: it must be pointwise, "
                             "and the op before it must have a user");
    previous = op->getResult(0);
  }
  if (previous && !chain.front()->hasTrait<Pointwise>() &&
      getShape(previous) != getShape(chain.front()->getResult(0)))
    return emitOpError("expects its epilogue to keep its anchor's shape");
  if (previous ? getYielded() != previous : !isa<BlockArgument>(getYielded()))
    return emitOpError("expects its body to yield its last op, or an argument");

  ValueRange sides;
  if (previous)
    sides = getAnchor()->getResults().drop_front();
  if (!llvm::equal(getBody()->back().getOperands().drop_front(), sides))
    return emitOpError("expects its body to yield its anchor's side results");

  // kernel (C5)
  if (ArrayAttr buffers = getSideBuffersAttr();
      buffers &&
      (buffers.size() != sides.size() ||
       llvm::any_of(buffers.getAsRange<BufferAttr>(), [](BufferAttr buffer) {
         return !buffer.getHalo().empty();
       })))
    return emitOpError("expects a buffer with no halo for each of ")
           << sides.size() << " side results";

  // kernel (C4)
  if (getBuffer() && !getBufferAttr().getHalo().empty() &&
      (getType().getRank() != 4 ||
       (!isFloat(getResult()) && !isBits(getResult()) &&
        !isActivationCode(getType().getElementType()))))
    return emitOpError("expects images for a buffer with a halo, but got ")
           << getType();

  // kernel (C3)
  if (getSchedule() && !isa_and_present<LayerOp>(getAnchor()))
    return emitOpError("has a schedule, but no convolution or matmul");
  if (getSchedule() && findPackedWeights(getAnchor()))
    return emitOpError("has a schedule, but packed weights");
  // kernel (C6)
  if (std::optional<uint64_t> number = getUsedRows();
      number && (*number >= getInputs().size() || getType().getRank() < 3 ||
                 !countsTokens(getInputs()[*number], getResult())))
    return emitOpError("expects 'used_rows' to name an input with an i64 for "
                       "each sample of a sequence");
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
  if (getLhs().getType() == getType())
    return emitOpError("expects operands that are narrower than the sums");
  // dot (C2)
  if (getOuter() &&
      (getType().getNumElements() != 4 ||
       getLhs().getType().getNumElements() != 16 || getSignedLhs()))
    return emitOpError("expects 4 sums and 16 unsigned bytes with 'outer'");
  return success();
}

bool qkit::isPointer(Type type) { return isa<LLVM::LLVMPointerType>(type); }
