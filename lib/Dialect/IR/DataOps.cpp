//===- DataOps.cpp - Ops that move data -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ReshapeOp::inferShape() {
  ArrayRef<int64_t> input = qkit::getShape(getInput());
  Shape shape(getShape());
  // The copied dimensions cancel, whether they are known or not.
  Shape inputRest(input), resultRest;
  int64_t *inferred = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size > 0) {
      resultRest.push_back(size);
    } else if (size == 0 && axis < input.size()) {
      size = std::exchange(inputRest[axis], 1);
    } else if (size == -1 && !inferred) {
      inferred = &size;
      size = kDynamic;
    } else {
      // reshape (C1)
      return emitOpError("expects sizes, at most one -1, and 0 only on an axis "
                         "of the input, but got [")
             << getShape() << "]";
    }
  }
  if (ShapedType::isDynamicShape(inputRest))
    return shape;

  // reshape (C2)
  auto [left, remainder] =
      std::div(countElements(inputRest), countElements(resultRest));
  if (remainder != 0 || (!inferred && left != 1))
    return emitOpError("cannot reshape ")
           << formatShape(input) << " to [" << getShape() << "]";
  if (inferred)
    *inferred = left;
  return shape;
}

Value qkit::lookThroughReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

LogicalResult ReshapeOp::verify() {
  // reshape (C3)
  for (Value tensor : {getInput(), getResult()})
    if (ArrayRef<int64_t> shape = qkit::getShape(tensor);
        isBits(tensor) &&
        (shape.empty() || shape.back() == kDynamic || shape.back() % 8 != 0))
      return emitOpError("expects bits in rows of whole bytes, but got ")
             << formatShape(shape);
  return success();
}

/// Returns whether both shapes are static, or are the same batch of samples.
static bool keepsSamples(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return (ShapedType::isStaticShape(from) && ShapedType::isStaticShape(to)) ||
         (isBatch(from) && isBatch(to) &&
          countElements(from) == countElements(to));
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType() && getType().getNumDynamicDims() <= 1)
    return getInput();

  auto earlier = getInput().getDefiningOp<ReshapeOp>();
  Shape shape(getType().getShape());
  if (!earlier || !keepsSamples(qkit::getShape(earlier.getInput()), shape) ||
      !keepsSamples(earlier.getType().getShape(), shape))
    return {};
  llvm::replace(shape, kDynamic, int64_t{0});
  setShape(shape);
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  auto type = RankedTensorType::get(
      applyPermutation(getShape(input), permutation),
      permuteElementType(getElementType(input), permutation));
  build(builder, state, type, input, permutation);
}

FailureOr<Shape> TransposeOp::inferShape() {
  // transpose (C1)
  ArrayRef<int64_t> input = getShape(getInput());
  if (getPermutation().size() != input.size() ||
      !isPermutationVector(getPermutation()))
    return emitOpError("expects a permutation of ")
           << input.size() << " axes, but got [" << getPermutation() << "]";
  return Shape(applyPermutation(input, getPermutation()));
}

LogicalResult TransposeOp::verify() {
  // transpose (C3)
  if (isBits(getInput()))
    return emitOpError(
        "cannot move bits, which are packed along the last axis");

  // transpose (C2)
  Type expected =
      permuteElementType(getElementType(getInput()), getPermutation());
  if (getType().getElementType() != expected)
    return emitOpError("expects element type ")
           << expected << ", but got " << getType().getElementType();
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto earlier = getInput().getDefiningOp<TransposeOp>();
  if (!earlier)
    return {};
  setPermutation(applyPermutation(earlier.getPermutation(), getPermutation()));
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ConcatOp::inferShape() {
  // concat (C1)
  if (getInputs().empty())
    return emitOpError("expects at least one input");
  ArrayRef<int64_t> first = getShape(getInputs().front());
  if (failed(qkit::detail::getShapeWithAxis(*this, getAxis())))
    return failure();

  Shape shape(first);
  for (Value input : getInputs().drop_front()) {
    ArrayRef<int64_t> next = getShape(input);
    bool agrees = next.size() == shape.size();
    for (auto [axis, size, nextSize] :
         llvm::enumerate(shape, agrees ? next : ArrayRef(shape))) {
      if (axis == getAxis())
        size = size == kDynamic || nextSize == kDynamic ? kDynamic
                                                        : size + nextSize;
      else if (size == kDynamic)
        size = nextSize;
      else
        agrees &= nextSize == kDynamic || nextSize == size;
    }
    // concat (C2)
    if (!agrees)
      return emitOpError("expects shapes that differ only along axis ")
             << getAxis() << ", but got " << formatShape(first) << " and "
             << formatShape(next);
  }
  return shape;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? getInputs().front() : Value();
}
