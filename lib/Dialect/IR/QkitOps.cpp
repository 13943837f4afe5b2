//===- QkitOps.cpp - What all ops share -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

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

static ParseResult
parseSize(OpAsmParser &parser,
          SmallVectorImpl<OpAsmParser::UnresolvedOperand> &sizes,
          IntegerAttr &size) {
  int64_t number = kDynamic;
  if (OptionalParseResult parsed = parser.parseOptionalInteger(number);
      parsed.has_value() ? *parsed : parser.parseOperand(sizes.emplace_back()))
    return failure();
  size = parser.getBuilder().getI64IntegerAttr(number);
  return success();
}

static void printSize(OpAsmPrinter &printer, Operation *, OperandRange sizes,
                      IntegerAttr size) {
  if (size.getInt() == kDynamic && !sizes.empty())
    printer << sizes.front();
  else
    printer << size.getInt();
}

// Static sizes may be given among the attributes instead.

static ParseResult
parseSizes(OpAsmParser &parser, StringRef keyword,
           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &sizes,
           DenseI64ArrayAttr &numbers) {
  return failure(succeeded(parser.parseOptionalKeyword(keyword)) &&
                 parseDynamicIndexList(parser, sizes, numbers));
}

static void printSizes(OpAsmPrinter &printer, Operation *op, StringRef keyword,
                       OperandRange sizes, DenseI64ArrayAttr numbers) {
  printDynamicIndexList(printer << keyword << ' ', op, sizes, numbers);
}

static ParseResult
parseBounds(OpAsmParser &parser,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> &sizes,
            IntegerAttr &start, IntegerAttr &end) {
  return failure(succeeded(parser.parseOptionalKeyword("from")) &&
                 (parseSize(parser, sizes, start) ||
                  parser.parseKeyword("to") || parseSize(parser, sizes, end)));
}

static void printBounds(OpAsmPrinter &printer, Operation *op,
                        OperandRange sizes, IntegerAttr start,
                        IntegerAttr end) {
  printSize(printer << "from ", op, sizes, start);
  printSize(printer << " to ", op, sizes.take_back(), end);
}

#define GET_OP_CLASSES
#include "qkit/Dialect/IR/QkitOps.cpp.inc"

bool qkit::allWithin(Attribute values, int64_t least, int64_t greatest) {
  return llvm::all_of(
      cast<DenseI64ArrayAttr>(values).asArrayRef(),
      [&](int64_t value) { return value >= least && value <= greatest; });
}

LogicalResult qkit::detail::verifyGraphOp(Operation *op) {
  Value result = op->getResult(0);
  SmallVector<Value> tensors(getDataOperands(op));
  llvm::append_range(tensors, op->getResults());
  for (Value tensor : tensors)
    if (failed(verifyTensorType(cast<RankedTensorType>(tensor.getType()),
                                [&] { return op->emitOpError(); })))
      return failure();

  if (isa<SizedOp>(op) && failed(verifySizes(op)))
    return failure();

  SizeAnalysis analysis({.isLocal = true});
  FailureOr<Sizes> sizes = cast<GraphOp>(op).inferSizes(analysis);
  if (failed(sizes))
    return failure();
  Shape shape = getStaticShape(*sizes);
  bool isSettled = llvm::all_of(op->getOperands(), [](Value operand) {
    return isTensor(operand) && ShapedType::isStaticShape(getShape(operand));
  });
  if (isSettled ? ArrayRef(shape) != getShape(result)
                : failed(verifyCompatibleShape(shape, getShape(result))))
    return op->emitOpError("expects result shape ")
           << formatShape(shape) << ", but got "
           << formatShape(getShape(result));
  return success();
}

LogicalResult qkit::detail::verifySizes(Operation *op) {
  auto sized = cast<SizedOp>(op);
  size_t expected = llvm::count(sized.getStaticSizes(), kDynamic);
  if (sized.getSizes().size() == expected)
    return success();
  return op->emitOpError("expects ")
         << expected << " index operands, but got " << sized.getSizes().size();
}

bool qkit::detail::mixesAxis(OpOperand &operand, int64_t axis) {
  Operation *op = operand.getOwner();
  if (auto alongAxis = dyn_cast<AxisOp>(op))
    return axis == static_cast<int64_t>(alongAxis.getAxis());
  if (auto layer = dyn_cast<LayerOp>(op); layer && !isa<WindowOp>(op))
    return &operand != &layer.getInputMutable() ||
           axis + 1 == std::ssize(getShape(operand.get()));
  return isa<WindowOp>(op) ? axis != 0 : !op->hasTrait<Pointwise>();
}

LogicalResult qkit::detail::verifyKeepsCodes(Operation *op) {
  Type expected = getElementType(op->getResult(0));
  for (Value operand : getDataOperands(op)) {
    Type type = getElementType(operand);
    // Only a transpose takes a per-axis type, and it checks the moved axis.
    if (type != expected && !getQuantizedAxis(type))
      return op->emitOpError("expects operands of the result's element type ")
             << expected << ", but got " << type;
  }
  return success();
}

FailureOr<Sizes> qkit::detail::getSizesWithAxis(Operation *op, uint64_t axis,
                                                SizeAnalysis &analysis) {
  Sizes shape = analysis.getSizes(op->getOperand(0));
  if (axis >= shape.size())
    return op->emitOpError("expects an axis of ")
           << formatSizes(shape) << ", but got " << static_cast<int64_t>(axis);
  return shape;
}

LogicalResult qkit::detail::verifyFloatStaysFloat(Operation *op) {
  if (isFloat(op->getOperand(0)) && !isFloat(op->getResult(0)))
    return op->emitOpError("expects a float result for a float input, but got ")
           << getElementType(op->getResult(0));
  return success();
}
