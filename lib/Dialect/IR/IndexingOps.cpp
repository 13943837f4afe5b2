//===- IndexingOps.cpp - Ops that compute or follow indices ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qkit;
using qkit::detail::getShapeWithAxis;

FailureOr<Shape> CumSumOp::inferShape() {
  // cumsum (C1)
  return getShapeWithAxis(*this, getAxis());
}

FailureOr<Shape> GatherOp::inferShape() {
  // gather (C1)
  FailureOr<Shape> input = getShapeWithAxis(*this, getAxis());
  if (failed(input))
    return failure();
  (*input)[getAxis()] = 1;
  // gather (C2)
  ArrayRef<int64_t> indices = getShape(getIndices());
  Shape shape;
  if (indices.size() != input->size() ||
      !OpTrait::util::getBroadcastedShape(*input, indices, shape))
    return emitOpError("expects indices that broadcast with ")
           << formatShape(getShape(getInput())) << " on all axes but "
           << getAxis() << ", but got " << formatShape(indices);
  return shape;
}

FailureOr<Shape> ScatterOp::inferShape() {
  // scatter (C1)
  Shape expected = {getShape(getIndices()).front(),
                    getShape(getInput()).back()};
  if (failed(verifyCompatibleShape(expected, getShape(getUpdates()))))
    return emitOpError("expects updates of shape ")
           << formatShape(expected) << ", but got "
           << formatShape(getShape(getUpdates()));
  return Shape(getShape(getInput()));
}

LogicalResult ScatterOp::verify() {
  // scatter (C2)
  Type element = getElementType(getInput());
  if (getReduction() == ScatterReduction::None || element.isF32() ||
      element.isSignlessInteger(32) || element.isSignlessInteger(64))
    return success();
  return emitOpError("expects f32, i32 or i64 for a reduction, but got ")
         << element;
}
