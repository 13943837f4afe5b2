//===- PointwiseOps.cpp - Ops on single elements --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Dialect/Traits.h"

#include <cmath>

using namespace mlir;
using namespace qkit;

/// Returns the input of a conversion that changes nothing.
static OpFoldResult foldSameType(Operation *op) {
  Value input = op->getOperand(0);
  return input.getType() == op->getResult(0).getType() ? input : Value();
}

OpFoldResult QuantizeOp::fold(FoldAdaptor) {
  auto dequantize = getInput().getDefiningOp<DequantizeOp>();
  if (!dequantize || dequantize.getInput().getType() != getType() ||
      getQuantizedAxis(getType().getElementType()))
    return {};
  // The round trip is exact unless it overflows.
  QuantParams params = getQuantParams(getResult());
  if (std::isinf(params.scale * static_cast<float>(params.max - params.min)))
    return {};
  return dequantize.getInput();
}

OpFoldResult RequantizeOp::fold(FoldAdaptor) { return foldSameType(*this); }

LogicalResult RecastOp::verify() {
  // recast (C1)
  QuantParams from = {1, 0, INT32_MIN, INT32_MAX},
              to = getQuantParams(getResult());
  if (isa<quant::QuantizedType>(getElementType(getInput())))
    from = getQuantParams(getInput());
  if (getElementKind(getInput()) != getElementKind(getResult()) ||
      from.min != to.min || from.max != to.max)
    return emitOpError("expects the same storage on both sides, but got ")
           << getElementType(getInput()) << " and "
           << getElementType(getResult());
  return success();
}

OpFoldResult RecastOp::fold(FoldAdaptor) {
  auto earlier = getInput().getDefiningOp<RecastOp>();
  if (!earlier)
    return foldSameType(*this);
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

OpFoldResult ReluOp::fold(FoldAdaptor) {
  if (getInput().getDefiningOp<ReluOp>())
    return getInput();
  if (isFloat(getInput()))
    return {};
  QuantParams params = getQuantParams(getInput());
  return params.zeroPoint == params.min ? getInput() : Value();
}

LogicalResult ClipOp::verify() {
  // clip (C1)
  if (!(getMin() <= getMax()))
    return emitOpError("expects min <= max, but got ")
           << getMin().convertToFloat() << " and " << getMax().convertToFloat();
  return success();
}

OpFoldResult ClipOp::fold(FoldAdaptor) {
  float min = getMin().convertToFloat(), max = getMax().convertToFloat();
  bool keepsAll = min == -INFINITY && max == INFINITY;
  if (!isFloat(getInput())) {
    QuantParams params = getQuantParams(getInput());
    keepsAll = params.quantize(min) == params.min &&
               params.quantize(max) == params.max;
  }
  return keepsAll ? getInput() : Value();
}

// add (C1)
FailureOr<Sizes> qkit::inferBroadcast(Operation *op, SizeAnalysis &analysis) {
  Sizes sizes;
  for (Value operand : op->getOperands())
    if (Sizes earlier = sizes, own = analysis.getSizes(operand);
        !analysis.broadcast(sizes, own))
      return op->emitOpError("expects shapes that broadcast, but got ")
             << formatSizes(earlier) << " and " << formatSizes(own);
  return sizes;
}

OpFoldResult MinimumOp::fold(FoldAdaptor) {
  std::optional<Tensor> limits = matchConstant(getLimit());
  if (!limits || isFloat(getInput()) || getInput().getType() != getType())
    return {};
  for (int64_t i = 0, e = limits->size(); i < e; ++i)
    if (limits->getAs<int32_t>(i) != getQuantParams(getInput()).max)
      return {};
  return getInput();
}

LogicalResult AddOp::verify() {
  // add (C2)
  if (isFloat(getLhs()) != isFloat(getRhs()) ||
      (isFloat(getLhs()) && !isFloat(getResult())))
    return emitOpError("expects all floats or quantized operands, but got ")
           << getElementType(getLhs()) << " + " << getElementType(getRhs())
           << " -> " << getElementType(getResult());
  return success();
}
