//===- DataOps.cpp - Ops that move data -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

FailureOr<Sizes> ReshapeOp::inferSizes(SizeAnalysis &analysis) {
  Sizes input = analysis.getSizes(getInput()),
        sizes = analysis.getSizeOperands(*this);
  Shape given = getStaticShape(sizes);
  // The copied dimensions cancel, even if they are 0.
  Sizes inputRest(input), resultRest;
  Size *inferred = nullptr;
  for (auto [axis, number, size] : llvm::enumerate(getShape(), sizes)) {
    if (number == 0 && axis < input.size())
      size = std::exchange(inputRest[axis], 1);
    else if (number == -1 && !inferred)
      inferred = &size;
    else if (number != 0 && analysis.requireAtMost(0, size))
      resultRest.push_back(size);
    else // reshape (C1)
      return emitOpError("expects sizes, at most one -1, and 0 only on an axis "
                         "of the input, but got ")
             << formatShape(given);
  }

  // reshape (C2)
  Size count = multiply(inputRest), known = multiply(resultRest), left = 1;
  if (inferred) {
    std::optional<Size> exact = analysis.divideExactly(count, known);
    left = exact ? *exact : count.floorDiv(known);
    *inferred = left;
    if (exact)
      return sizes;
    // An empty tensor leaves the size open, unless the type states it.
    if (auto axis = inferred - sizes.begin();
        known == 0 && count == 0 && getType().getRank() == std::ssize(sizes) &&
        !getType().isDynamicDim(axis)) {
      *inferred = getType().getDimSize(axis);
      return sizes;
    }
  }
  if ((inferred && !analysis.requireAtMost(1, known)) ||
      !analysis.requireEqual(count, known * left))
    return emitOpError("cannot reshape ")
           << formatSizes(input) << " to " << formatShape(given);
  return sizes;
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
          countElements(from.drop_front()) == countElements(to.drop_front()));
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType() && getType().getNumDynamicDims() <= 1)
    return getInput();

  auto earlier = getInput().getDefiningOp<ReshapeOp>();
  Shape shape(getType().getShape());
  if (!earlier || !keepsSamples(qkit::getShape(earlier.getInput()), shape) ||
      !keepsSamples(earlier.getType().getShape(), shape))
    return {};
  if (llvm::is_contained(shape, 0) || !getSizes().empty() ||
      !earlier.getSizes().empty())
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

bool TransposeOp::mixesAxis(OpOperand &, int64_t) { return false; }

FailureOr<Sizes> TransposeOp::inferSizes(SizeAnalysis &analysis) {
  // transpose (C1)
  Sizes input = analysis.getSizes(getInput());
  if (getPermutation().size() != input.size() ||
      !isPermutationVector(getPermutation()))
    return emitOpError("expects a permutation of ")
           << input.size() << " axes, but got [" << getPermutation() << "]";
  return Sizes(applyPermutation(input, getPermutation()));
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

FailureOr<Sizes> ConcatOp::inferSizes(SizeAnalysis &analysis) {
  // concat (C1)
  if (getInputs().empty())
    return emitOpError("expects at least one input");
  FailureOr<Sizes> sizes =
      qkit::detail::getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();

  for (Value input : getInputs().drop_front()) {
    Sizes next = analysis.getSizes(input);
    bool agrees = next.size() == sizes->size();
    for (size_t axis = 0; agrees && axis < next.size(); ++axis) {
      Size &size = (*sizes)[axis];
      if (axis == getAxis())
        size = size + next[axis];
      else
        agrees = analysis.unify(size, next[axis]);
    }
    // concat (C2)
    if (!agrees)
      return emitOpError("expects shapes that differ only along axis ")
             << getAxis() << ", but got "
             << formatSizes(analysis.getSizes(getInputs().front())) << " and "
             << formatSizes(next);
  }
  return sizes;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 && getInputs().front().getType() == getType()
             ? getInputs().front()
             : Value();
}
