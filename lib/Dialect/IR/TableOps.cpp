//===- TableOps.cpp - Embedding tables ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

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
static FailureOr<Size> inferWidth(TableOp op, SizeAnalysis &analysis) {
  // sparse_lengths_reduce (C1)
  bool isFused = getElementKind(op.getTable()) == ElementKind::U8;
  if (isFused ? !op.getBitsAttr() : op.getBitsAttr() || op.getWidthAttr())
    return op.emitOpError("expects bits for a table of ui8, and neither bits "
                          "nor a width for one of floats, but got ")
           << op.getTable().getType();
  if (!isFused)
    return analysis.getSizes(op.getTable()).back();

  // rowwise_dequantize (C1), (C2)
  if (getShape(op.getTable()).back() == kDynamic)
    return op.emitOpError("expects fused rows of a static size");
  Expected<RowFormat> format = readRowFormat(op);
  if (!format)
    return op.emitOpError("has a malformed table: ")
           << llvm::toString(format.takeError());
  return Size(format->width);
}

FailureOr<Sizes> RowwiseQuantizeOp::inferSizes(SizeAnalysis &analysis) {
  Sizes sizes = analysis.getSizes(getInput());
  if (!analysis.requireAtMost(1, sizes.back()))
    return emitOpError("cannot pack empty rows");
  RowFormat empty = {getBitsAttr().getInt(), 0};
  sizes.back() =
      (sizes.back() * empty.bits).ceilDiv(CHAR_BIT) + empty.getRowBytes();
  return sizes;
}

bool RowwiseQuantizeOp::mixesAxis(OpOperand &, int64_t axis) {
  return axis != 0;
}

RowFormat RowwiseQuantizeOp::getFormat() {
  return {getBitsAttr().getInt(), getShape(getInput()).back()};
}

FailureOr<Sizes> RowwiseDequantizeOp::inferSizes(SizeAnalysis &analysis) {
  FailureOr<Size> width = inferWidth(*this, analysis);
  if (failed(width))
    return failure();
  return Sizes{analysis.getSizes(getTable()).front(), *width};
}

bool RowwiseDequantizeOp::mixesAxis(OpOperand &, int64_t axis) {
  return axis != 0;
}

/// Returns the sizes of the sums, given those of the bags.
static FailureOr<Sizes> inferSums(BagOp op, Sizes sizes,
                                  SizeAnalysis &analysis) {
  if (op.getWeights()) {
    // sparse_lengths_reduce (C2)
    Sizes weights = analysis.getSizes(op.getWeights()),
          indices = analysis.getSizes(op.getIndices());
    // Lists of free lengths are checked with their bags, in the same words.
    if (isa<SparseLengthsReduceOp>(op)) {
      if (weights[0].isStatic() && indices[0].isStatic() && weights != indices)
        return emitError(op.getLoc(), "there are ")
               << weights[0].format() << " weights for " << indices[0].format()
               << " indices";
    } else if (!analysis.requireEqual(weights, indices)) {
      return op.emitOpError("expects weights of shape ")
             << formatSizes(indices) << ", but got " << formatSizes(weights);
    }
    // sparse_lengths_reduce (C3)
    if (op.getPooling() == Pooling::Mean)
      return op.emitOpError("expects no weights for a mean");
  }
  FailureOr<Size> width = inferWidth(op, analysis);
  if (failed(width))
    return failure();
  sizes.push_back(*width);
  return sizes;
}

FailureOr<Sizes> SparseLengthsReduceOp::inferSizes(SizeAnalysis &analysis) {
  Size bags = analysis.getSizes(getSegments()).front() -
              (getSplit() == Split::Boundaries);
  // sparse_lengths_reduce (C4)
  if (!analysis.requireAtMost(0, bags))
    return emitOpError("expects at least one boundary");
  return inferSums(*this, {bags}, analysis);
}

bool SparseLengthsReduceOp::mixesAxis(OpOperand &operand, int64_t) {
  return &operand != &getSegmentsMutable();
}

FailureOr<Sizes> GatherReduceOp::inferSizes(SizeAnalysis &analysis) {
  // gather_reduce (C4)
  Sizes sizes = analysis.getSizes(getIndices());
  if (sizes.empty())
    return emitOpError("expects indices with an axis for the bag");
  sizes.pop_back();
  return inferSums(*this, sizes, analysis);
}

bool GatherReduceOp::mixesAxis(OpOperand &operand, int64_t axis) {
  return &operand == &getTableMutable() ||
         axis + 1 == std::ssize(getShape(getIndices()));
}
