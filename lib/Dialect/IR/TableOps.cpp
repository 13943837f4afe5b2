//===- TableOps.cpp - Embedding tables ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;

static Expected<RowFormat> readRowFormat(TableOp op) {
  std::optional<int64_t> width;
  if (op.getWidthAttr())
    width = op.getWidthAttr().getInt();
  return RowFormat::fromBytes(op.getBitsAttr().getInt(),
                              getShape(op.getTable()).back(), width);
}

std::optional<RowFormat> qkit::getRowFormat(TableOp op) {
  if (!op.getBitsAttr())
    return std::nullopt;
  return llvm::cantFail(readRowFormat(op));
}

/// Returns the number of values in a row of the table.
static FailureOr<int64_t> inferWidth(TableOp op) {
  // sparse_lengths_reduce (C1)
  bool isFused = getElementKind(op.getTable()) == ElementKind::U8;
  if (isFused ? !op.getBitsAttr() : op.getBitsAttr() || op.getWidthAttr())
    return op.emitOpError("expects bits for a table of ui8, and neither bits "
                          "nor a width for one of floats, but got ")
           << op.getTable().getType();
  int64_t columns = getShape(op.getTable()).back();
  if (!isFused)
    return columns;

  // rowwise_dequantize (C1), (C2)
  if (columns == kDynamic)
    return op.emitOpError("expects fused rows of a static size");
  Expected<RowFormat> format = readRowFormat(op);
  if (!format)
    return op.emitOpError("has a malformed table: ")
           << llvm::toString(format.takeError());
  return format->width;
}

FailureOr<Shape> RowwiseQuantizeOp::inferShape() {
  Shape shape(getShape(getInput()));
  if (shape.back() != kDynamic)
    shape.back() = getFormat().getRowBytes();
  return shape;
}

RowFormat RowwiseQuantizeOp::getFormat() {
  return {getBitsAttr().getInt(), getShape(getInput()).back()};
}

FailureOr<Shape> RowwiseDequantizeOp::inferShape() {
  FailureOr<int64_t> width = inferWidth(*this);
  if (failed(width))
    return failure();
  return Shape{getShape(getTable()).front(), *width};
}

/// Returns the shape of the sums, given that of the bags.
static FailureOr<Shape> inferSums(BagOp op, ArrayRef<int64_t> bags) {
  if (Value weights = op.getWeights()) {
    // sparse_lengths_reduce (C2)
    if (failed(verifyCompatibleShape(getShape(weights),
                                     getShape(op.getIndices()))))
      return op.emitOpError("expects weights of shape ")
             << formatShape(getShape(op.getIndices())) << ", but got "
             << formatShape(getShape(weights));
    // sparse_lengths_reduce (C3)
    if (op.getPooling() == Pooling::Mean)
      return op.emitOpError("expects no weights for a mean");
  }
  FailureOr<int64_t> width = inferWidth(op);
  if (failed(width))
    return failure();
  Shape shape(bags);
  shape.push_back(*width);
  return shape;
}

FailureOr<Shape> SparseLengthsReduceOp::inferShape() {
  int64_t bags = getShape(getSegments()).front();
  // sparse_lengths_reduce (C4)
  bool hasEnd = getSplit() == Split::Boundaries && bags != kDynamic;
  if (hasEnd && bags < 2)
    return emitOpError("expects at least 2 boundaries, but got ") << bags;
  return inferSums(*this, hasEnd ? bags - 1 : bags);
}

FailureOr<Shape> GatherReduceOp::inferShape() {
  // gather_reduce (C4)
  if (getShape(getIndices()).empty())
    return emitOpError("expects indices with an axis for the bag");
  return inferSums(*this, getShape(getIndices()).drop_back());
}
