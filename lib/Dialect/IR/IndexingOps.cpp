//===- IndexingOps.cpp - Ops that compute or follow indices ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

using namespace mlir;
using namespace qkit;
using qkit::detail::getSizesWithAxis;

FailureOr<Sizes> CumSumOp::inferSizes(SizeAnalysis &analysis) {
  // cumsum (C1)
  return getSizesWithAxis(*this, getAxis(), analysis);
}

FailureOr<Sizes> GatherOp::inferSizes(SizeAnalysis &analysis) {
  // gather (C1)
  FailureOr<Sizes> sizes = getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();
  (*sizes)[getAxis()] = 1;
  // gather (C2)
  if (Sizes indices = analysis.getSizes(getIndices());
      indices.size() != sizes->size() || !analysis.broadcast(*sizes, indices))
    return emitOpError("expects indices that broadcast with ")
           << formatSizes(analysis.getSizes(getInput())) << " on all axes but "
           << getAxis() << ", but got " << formatSizes(indices);
  return sizes;
}

bool GatherOp::mixesAxis(OpOperand &operand, int64_t axis) {
  return &operand == &getInputMutable() && axis == getAxisAttr().getInt();
}

FailureOr<Sizes> ScatterOp::inferSizes(SizeAnalysis &analysis) {
  // scatter (C1)
  Sizes sizes = analysis.getSizes(getInput()),
        updates = analysis.getSizes(getUpdates());
  if (Sizes expected = {analysis.getSizes(getIndices()).front(), sizes.back()};
      !analysis.requireEqual(expected, updates))
    return emitOpError("expects updates of shape ")
           << formatSizes(expected) << ", but got " << formatSizes(updates);
  return sizes;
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
