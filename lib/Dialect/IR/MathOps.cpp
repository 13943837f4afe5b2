//===- MathOps.cpp - Pointwise ops on plain numbers -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

using namespace mlir;
using namespace qkit;

LogicalResult IntegerOp::verify() {
  // integer (C1)
  if (isBoolean(getResult()) && getKind() != IntegerOperation::Min &&
      getKind() != IntegerOperation::Max)
    return emitOpError("expects min or max for booleans, but got ")
           << stringifyEnum(getKind());
  return success();
}

LogicalResult CastOp::verify() {
  // cast (C1)
  Type from = getElementType(getInput()), to = getElementType(getResult());
  if (from.isF32() || to.isF32() || (from.isInteger() && to.isInteger()))
    return success();
  return emitOpError("expects f32 on one side or integers on both, but got ")
         << from << " and " << to;
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

LogicalResult LutOp::verify() {
  // lut (C1)
  if (getTable().getNumElements() != 256)
    return emitOpError("expects a table of 256 codes, but got ")
           << getTable().getNumElements();
  QuantParams params = getQuantParams(getResult());
  for (const APInt &entry : getTable())
    if (entry.ult(params.min) || entry.ugt(params.max))
      return emitOpError("expects codes in [")
             << params.min << ", " << params.max << "], but got "
             << entry.getZExtValue();
  return success();
}
