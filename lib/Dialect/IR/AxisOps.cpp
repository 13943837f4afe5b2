//===- AxisOps.cpp - Ops that work along one axis -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;
using qkit::detail::getShapeWithAxis;

static int64_t getLength(AxisOp op) {
  return getShape(op->getOperand(0))[op.getAxis()];
}

/// Returns the first index of a slice of a static axis, and how many it takes.
static std::pair<int64_t, int64_t> resolve(SliceOp op) {
  int64_t size = getLength(op), step = static_cast<int64_t>(op.getStep());
  auto place = [&](IntegerAttr bound, int64_t least) {
    int64_t index = bound.getInt();
    return std::clamp(index < 0 ? index + size : index, least,
                      size - (step < 0));
  };
  int64_t first = place(op.getStartAttr(), 0);
  int64_t distance = place(op.getEndAttr(), step < 0 ? -1 : 0) - first;
  if (distance == 0 || (distance < 0) != (step < 0))
    return {first, 0};
  return {first, llvm::divideCeilSigned(distance, step)};
}

FailureOr<Shape> SliceOp::inferShape() {
  // slice (C1)
  FailureOr<Shape> shape = getShapeWithAxis(*this, getAxis());
  if (failed(shape))
    return failure();
  // slice (C2)
  if (getStep() == 0)
    return emitOpError("expects a step other than 0");
  int64_t &size = (*shape)[getAxis()];
  if (size != kDynamic)
    size = resolve(*this).second;
  if (size == 0)
    return emitOpError("takes none of ") << getLength(*this) << " indices";
  return shape;
}

int64_t SliceOp::getSource(int64_t index) {
  return resolve(*this).first + index * static_cast<int64_t>(getStep());
}

FailureOr<Shape> TakeOp::inferShape() {
  // take (C1)
  FailureOr<Shape> shape = getShapeWithAxis(*this, getAxis());
  if (failed(shape))
    return failure();
  // take (C2)
  if (getIndices().empty())
    return emitOpError("expects an index");
  int64_t size = std::exchange((*shape)[getAxis()], std::ssize(getIndices()));
  for (int64_t index : getIndices())
    if (index < 0 || (size != kDynamic && index >= size))
      return emitOpError("expects indices of an axis of size ")
             << formatShape(size) << ", but got " << index;
  return shape;
}

int64_t TakeOp::getSource(int64_t index) { return getIndices()[index]; }

FailureOr<Shape> PadOp::inferShape() {
  // pad (C1)
  FailureOr<Shape> shape = getShapeWithAxis(*this, getAxis());
  if (succeeded(shape) && getLength(*this) != kDynamic)
    (*shape)[getAxis()] += getPads()[0] + getPads()[1];
  return shape;
}

int64_t PadOp::getSource(int64_t index) {
  int64_t size = getLength(*this), source = index - getPads().front();
  switch (getBorder()) {
  case Border::Zero:
    return source >= 0 && source < size ? source : -1;
  case Border::Edge:
    return std::clamp<int64_t>(source, 0, size - 1);
  case Border::Reflect: {
    int64_t period = std::max<int64_t>(2 * (size - 1), 1);
    source = llvm::mod(source, period);
    return std::min(source, period - source);
  }
  case Border::Wrap:
    return llvm::mod(source, size);
  }
  llvm_unreachable("unknown border");
}

FailureOr<Shape> ReduceOp::inferShape() {
  // reduce (C1)
  FailureOr<Shape> shape = getShapeWithAxis(*this, getAxis());
  if (succeeded(shape))
    (*shape)[getAxis()] = 1;
  return shape;
}

LogicalResult ReduceOp::verify() {
  // reduce (C2)
  Type expected = givesIndex() ? IntegerType::get(getContext(), 64)
                               : getElementType(getInput());
  if (getElementType(getResult()) != expected)
    return emitOpError("expects element type ")
           << expected << ", but got " << getElementType(getResult());
  // reduce (C3)
  if (getCombiner() == Combiner::Mean && !isFloat(getInput()))
    return emitOpError("expects floats for a mean");
  return success();
}

FailureOr<Shape> IotaOp::inferShape() {
  // iota (C1)
  FailureOr<Shape> shape = getShapeWithAxis(*this, getAxis());
  if (failed(shape))
    return failure();
  return Shape{(*shape)[getAxis()]};
}
