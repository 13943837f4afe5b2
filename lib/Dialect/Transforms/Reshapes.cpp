//===- Reshapes.cpp - Matching and creating reshapes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Reshapes.h"

using namespace mlir;
using namespace qkit;

/// Returns whether `shorter` has the shape of `longer` without its `axis` of 1.
static bool differByUnitAxis(Value longer, Value shorter, int64_t axis,
                             SizeAnalysis &analysis) {
  Shape shape(getShape(longer));
  if (axis >= std::ssize(shape) || shape[axis] != 1)
    return false;
  shape.erase(shape.begin() + axis);
  if (ArrayRef(shape) != getShape(shorter))
    return false;
  Sizes sizes = analysis.getSizes(longer), others = analysis.getSizes(shorter);
  sizes.erase(sizes.begin() + axis);
  // They have equally many elements, so one size follows from the others.
  return llvm::count_if(llvm::zip_equal(sizes, others), [](auto pair) {
           return std::get<0>(pair) != std::get<1>(pair);
         }) <= 1;
}

Value qkit::matchUnsqueeze(Value tensor, int64_t axis, SizeAnalysis &analysis) {
  auto op = tensor.getDefiningOp<ReshapeOp>();
  return op && differByUnitAxis(tensor, op.getInput(), axis, analysis)
             ? op.getInput()
             : Value();
}

Value qkit::matchSqueeze(Value tensor, int64_t axis, SizeAnalysis &analysis) {
  auto op = tensor.getDefiningOp<ReshapeOp>();
  return op && differByUnitAxis(op.getInput(), tensor, axis, analysis)
             ? op.getInput()
             : Value();
}

void qkit::setResultSizes(OpBuilder &builder, SizedOp op, ArrayRef<Size> sizes,
                          SizeAnalysis &analysis) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  Shape numbers(getShape(op->getResult(0)));
  SmallVector<Value> operands;
  for (auto [number, size] : llvm::zip_equal(numbers, sizes)) {
    if (number > 0)
      continue;
    // A number would make the type static, or else copy a dimension.
    number = kDynamic;
    OpFoldResult mixed = analysis.materialize(builder, analysis.simplify(size));
    operands.push_back(isa<Value>(mixed)
                           ? cast<Value>(mixed)
                           : SizeOp::create(builder, builder.getUnknownLoc(),
                                            SizeOperation::Add, mixed));
  }
  op.setStaticSizes(numbers);
  op.getSizesMutable().assign(operands);
}

Value qkit::reshape(OpBuilder &builder, Location loc, Value tensor,
                    ArrayRef<int64_t> shape, ArrayRef<Size> sizes,
                    SizeAnalysis &analysis) {
  auto type = RankedTensorType::get(shape, getElementType(tensor));
  for (Value earlier = tensor; earlier;) {
    tensor = earlier;
    if (tensor.getType() == type &&
        ArrayRef(analysis.getSizes(tensor)) == sizes)
      return tensor;
    auto op = tensor.getDefiningOp<ReshapeOp>();
    earlier = op ? op.getInput() : Value();
  }
  if (std::optional<Tensor> values = matchConstant(tensor);
      values && type.hasStaticShape())
    return ConstantOp::create(builder, loc, values->reshape(shape),
                              type.getElementType());

  // Most shapes need no operands.
  Shape numbers(shape);
  Sizes given = analysis.getSizes(tensor);
  for (auto [axis, number] : llvm::enumerate(numbers)) {
    if (number != kDynamic)
      continue;
    bool isCopied = axis < given.size() && given[axis] == sizes[axis] &&
                    getShape(tensor)[axis] == kDynamic;
    number = isCopied ? 0 : -1;
  }
  auto op = ReshapeOp::create(builder, loc, type, tensor, numbers);
  int64_t inferred = llvm::count(numbers, -1);
  bool inputIsSettled =
      llvm::count(getShape(tensor), kDynamic) == llvm::count(numbers, 0);
  if (inferred > (inputIsSettled ? 0 : 1) || llvm::is_contained(shape, 0))
    setResultSizes(builder, op, sizes, analysis);
  return op;
}

Value qkit::reshapeLike(OpBuilder &builder, Location loc, Value tensor,
                        Value like, SizeAnalysis &analysis) {
  return reshape(builder, loc, tensor, getShape(like), analysis.getSizes(like),
                 analysis);
}

Value qkit::unsqueeze(OpBuilder &builder, Location loc, Value tensor,
                      int64_t axis, SizeAnalysis &analysis) {
  if (Value source = matchSqueeze(tensor, axis, analysis))
    return source;
  Shape shape(getShape(tensor));
  Sizes sizes = analysis.getSizes(tensor);
  shape.insert(shape.begin() + axis, 1);
  sizes.insert(sizes.begin() + axis, 1);
  return reshape(builder, loc, tensor, shape, sizes, analysis);
}

Value qkit::squeeze(OpBuilder &builder, Location loc, Value tensor,
                    int64_t axis, SizeAnalysis &analysis) {
  if (Value source = matchUnsqueeze(tensor, axis, analysis))
    return source;
  Shape shape(getShape(tensor));
  Sizes sizes = analysis.getSizes(tensor);
  shape.erase(shape.begin() + axis);
  sizes.erase(sizes.begin() + axis);
  return reshape(builder, loc, tensor, shape, sizes, analysis);
}
