//===- PackedOps.cpp - Weights that stay packed ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"
#include "qkit/Numerics/PackedWeights.h"

using namespace mlir;
using namespace qkit;

static bool hasFloatScales(PackedOp op) {
  return !op.getParameters().empty() && isFloat(op.getParameters().front());
}

static int64_t getBits(PackedOp op) { return getShape(op.getCodes())[2]; }

static LogicalResult verifyLayout(PackedOp op) {
  // unpack (C1)
  ArrayRef<int64_t> shape = op.getShape(), codes = getShape(op.getCodes());
  bool mayBeConv = isa<UnpackOp>(op);
  if ((shape.size() != 2 && (shape.size() != 4 || !mayBeConv)) ||
      *llvm::min_element(shape) < 1 || countElements(shape) > kMostElements)
    return op.emitOpError("expects the shape of a matrix")
           << (mayBeConv ? " or of filters" : "") << ", but got "
           << formatShape(shape);
  PackedLayout layout(shape);
  Shape expected = {layout.countPanels(), layout.countGroups(),
                    codes[2] == 8 ? 8 : 4, PackedLayout::kLineBytes};
  if (codes != ArrayRef(expected))
    return op.emitOpError("expects codes of shape ")
           << formatShape(expected) << ", but got " << formatShape(codes);

  // unpack (C2)
  auto block = static_cast<int64_t>(op.getBlock());
  if (block < 16 || block > 1 << 20 || !llvm::isPowerOf2_64(block) ||
      (!hasFloatScales(op) && block != PackedLayout::kGroup))
    return op.emitOpError("cannot have blocks of ") << block;

  // unpack (C3)
  size_t count = op.getParameters().size(), factors = getBits(op) == 4 ? 1 : 0;
  if (hasFloatScales(op) ? count > 2 : count != factors)
    return op.emitOpError("expects f32 scales and perhaps zero points, or else "
                          "factors just if the codes have 4 bits");
  expected = {layout.countPanels(),
              llvm::divideCeilSigned(
                  layout.countGroups() * PackedLayout::kGroup, block),
              PackedLayout::kPanel};
  for (Value parameter : op.getParameters())
    if (getShape(parameter) != ArrayRef(expected))
      return op.emitOpError("expects parameters of shape ")
             << formatShape(expected) << ", but got "
             << formatShape(getShape(parameter));
  return success();
}

FailureOr<Sizes> UnpackOp::inferSizes(SizeAnalysis &) {
  if (failed(verifyLayout(*this)))
    return failure();
  return toSizes(getShape());
}

LogicalResult UnpackOp::verify() {
  // unpack (C3)
  if (isFloat(getResult()) != hasFloatScales(*this))
    return emitOpError("expects a result of f32 just if it has f32 scales");
  if (isFloat(getResult()))
    return success();

  // unpack (C4)
  Type element = getType().getElementType();
  bool isSymmetric = true;
  if (auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(element))
    isSymmetric = llvm::all_of(perAxis.getZeroPoints(), std::logical_not());
  QuantParams params = getQuantParams(element);
  if (!isSymmetric || params.zeroPoint != 0 || params.min != INT8_MIN ||
      params.max != INT8_MAX || getElementKind(element) != ElementKind::I8)
    return emitOpError("expects codes of i8 with zero point 0 and their whole "
                       "range");
  return success();
}

FailureOr<Sizes> UnpackColumnsOp::inferSizes(SizeAnalysis &analysis) {
  if (failed(verifyLayout(*this)))
    return failure();
  Sizes sizes = analysis.getSizes(getIndices());
  sizes.push_back(getShape().front());
  return sizes;
}

bool UnpackColumnsOp::mixesAxis(OpOperand &operand, int64_t) {
  return &operand != &getIndicesMutable();
}

FailureOr<Sizes> BlockMatMulOp::inferSizes(SizeAnalysis &analysis) {
  if (failed(verifyLayout(*this)))
    return failure();

  // block_matmul (C4)
  auto block = static_cast<int64_t>(getBlock());
  if (getBits(*this) != 4 || !hasFloatScales(*this) ||
      block < PackedLayout::kGroup || block > RoundRowsOp::kWidestRow)
    return emitOpError(
        "expects codes of 4 bits, with f32 scales for blocks of 32 to 256");

  // block_matmul (C5)
  ArrayRef<int64_t> input = qkit::getShape(getInput());
  Shape row = {getDepth() / block, block + RoundRowsOp::kStepBytes};
  if (getDepth() % block != 0 || input.size() < 3 ||
      input.take_back(2) != ArrayRef(row))
    return emitOpError("expects rows of ")
           << getDepth() << " codes in rounded blocks of " << block
           << ", but got " << formatShape(input);
  Sizes sizes = analysis.getSizes(getInput());
  sizes.pop_back();
  sizes.back() = getShape().back();
  return sizes;
}

bool BlockMatMulOp::mixesAxis(OpOperand &operand, int64_t axis) {
  return &operand != &getInputMutable() || axis + 1 >= getType().getRank();
}

int64_t BlockMatMulOp::getDepth() { return getShape().front(); }

PackedOp qkit::findPackedWeights(Operation *op) {
  auto layer = dyn_cast_if_present<LayerOp>(op);
  return dyn_cast_if_present<PackedOp>(
      layer ? layer.getWeights().getDefiningOp<UnpackOp>().getOperation() : op);
}
