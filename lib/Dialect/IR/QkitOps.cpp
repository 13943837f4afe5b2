//===- QkitOps.cpp - What all ops share -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;

/// A quantized constant's type follows its payload. Other types repeat the
/// payload's, and are left out.
static ParseResult parseConstantType(OpAsmParser &parser, ElementsAttr value,
                                     Type &type) {
  type = value.getType();
  if (succeeded(parser.parseOptionalKeyword("as")))
    return parser.parseType(type);
  return success();
}

static void printConstantType(OpAsmPrinter &printer, Operation *,
                              ElementsAttr value, Type type) {
  if (type != value.getType())
    printer << " as " << type;
}

#include "qkit/Dialect/IR/QkitInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "qkit/Dialect/IR/QkitOps.cpp.inc"

bool qkit::allWithin(Attribute values, int64_t least, int64_t greatest) {
  return llvm::all_of(
      cast<DenseI64ArrayAttr>(values).asArrayRef(),
      [&](int64_t value) { return value >= least && value <= greatest; });
}

LogicalResult qkit::detail::verifyGraphOp(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  for (Value tensor : tensors)
    if (failed(verifyTensorType(cast<RankedTensorType>(tensor.getType()),
                                [&] { return op->emitOpError(); })))
      return failure();

  FailureOr<Shape> shape = cast<GraphOp>(op).inferShape();
  if (failed(shape))
    return failure();
  if (ArrayRef(*shape) != getShape(result))
    return op->emitOpError("expects result shape ")
           << formatShape(*shape) << ", but got "
           << formatShape(getShape(result));
  return success();
}

LogicalResult qkit::detail::verifyKeepsCodes(Operation *op) {
  Type expected = getElementType(op->getResult(0));
  for (Value operand : op->getOperands()) {
    Type type = getElementType(operand);
    // Only a transpose takes a per-axis type, and it checks the moved axis.
    if (type != expected && !getQuantizedAxis(type))
      return op->emitOpError("expects operands of the result's element type ")
             << expected << ", but got " << type;
  }
  return success();
}

FailureOr<Shape> qkit::detail::getShapeWithAxis(Operation *op, uint64_t axis) {
  Shape shape(getShape(op->getOperand(0)));
  if (axis >= shape.size())
    return op->emitOpError("expects an axis of ")
           << formatShape(shape) << ", but got " << static_cast<int64_t>(axis);
  return shape;
}

LogicalResult qkit::detail::verifyFloatStaysFloat(Operation *op) {
  if (isFloat(op->getOperand(0)) && !isFloat(op->getResult(0)))
    return op->emitOpError("expects a float result for a float input, but got ")
           << getElementType(op->getResult(0));
  return success();
}

LogicalResult qkit::updateResultShape(GraphOp op) {
  FailureOr<Shape> shape = op.inferShape();
  if (failed(shape))
    return failure();
  Value result = op->getResult(0);
  result.setType(RankedTensorType::get(*shape, getElementType(result)));
  return success();
}
