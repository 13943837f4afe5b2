//===- UnitAxes.cpp - Reshapes that add or drop an axis of size 1 ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "UnitAxes.h"

using namespace mlir;
using namespace qkit;

/// Returns whether `op` is between `longer` and that without its `axis` of 1.
static bool differsByUnitAxis(ReshapeOp op, Value longer, Value shorter,
                              int64_t axis) {
  Shape shape(getShape(longer));
  if (axis >= std::ssize(shape) || shape[axis] != 1)
    return false;
  shape.erase(shape.begin() + axis);
  return ArrayRef(shape) == getShape(shorter) &&
         !llvm::is_contained(op.getShape().drop_front(axis), 0);
}

Value qkit::matchUnsqueeze(Value tensor, int64_t axis) {
  auto op = tensor.getDefiningOp<ReshapeOp>();
  return op && differsByUnitAxis(op, tensor, op.getInput(), axis)
             ? op.getInput()
             : Value();
}

Value qkit::matchSqueeze(Value tensor, int64_t axis) {
  auto op = tensor.getDefiningOp<ReshapeOp>();
  return op && differsByUnitAxis(op, op.getInput(), tensor, axis)
             ? op.getInput()
             : Value();
}

/// The axes before `axis` stay where they are.
static Value reshapeFrom(OpBuilder &builder, Location loc, Value tensor,
                         ArrayRef<int64_t> shape, int64_t axis) {
  Type element = getElementType(tensor);
  if (std::optional<Tensor> values = matchConstant(tensor))
    return ConstantOp::create(builder, loc, values->reshape(shape), element);
  Shape sizes(shape);
  std::replace(sizes.begin(), sizes.begin() + axis, kDynamic, int64_t{0});
  llvm::replace(sizes, kDynamic, int64_t{-1});
  return ReshapeOp::create(builder, loc, RankedTensorType::get(shape, element),
                           tensor, sizes);
}

Value qkit::unsqueeze(OpBuilder &builder, Location loc, Value tensor,
                      int64_t axis) {
  if (Value source = matchSqueeze(tensor, axis))
    return source;
  Shape shape(getShape(tensor));
  shape.insert(shape.begin() + axis, 1);
  return reshapeFrom(builder, loc, tensor, shape, axis);
}

Value qkit::squeeze(OpBuilder &builder, Location loc, Value tensor,
                    int64_t axis) {
  if (Value source = matchUnsqueeze(tensor, axis))
    return source;
  Shape shape(getShape(tensor));
  shape.erase(shape.begin() + axis);
  return reshapeFrom(builder, loc, tensor, shape, axis);
}
