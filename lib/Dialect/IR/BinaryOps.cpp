//===- BinaryOps.cpp - Networks of one-bit values -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// Floats that take two values
//===----------------------------------------------------------------------===//

FailureOr<Shape> BinarizeWeightsOp::inferShape() {
  // binarize_weights (C1)
  return qkit::detail::getShapeWithAxis(*this, getAxis());
}

static std::optional<int64_t> findChannelAxis(ArrayRef<int64_t> thresholds) {
  const auto *size =
      llvm::find_if(thresholds, [](int64_t n) { return n != 1; });
  if (size == thresholds.end())
    return std::nullopt;
  return size - thresholds.begin();
}

template <typename Op>
static FailureOr<Shape> inferActivations(Op op) {
  Shape shape(getShape(op.getInput()));
  // binarize_activations (C1)
  ArrayRef<int64_t> scale = getShape(op.getScale());
  if (findChannelAxis(scale) || scale.size() > shape.size())
    return op.emitOpError("expects one scale for an input of shape ")
           << formatShape(shape) << ", but got " << formatShape(scale);

  // binarize_activations (C2)
  ArrayRef<int64_t> thresholds = getShape(op.getThresholds());
  std::optional<int64_t> axis = findChannelAxis(thresholds);
  if (!axis && thresholds.size() <= shape.size())
    return shape;
  if (thresholds.size() != shape.size() || thresholds[*axis] == kDynamic ||
      findChannelAxis(thresholds.drop_front(*axis + 1)) ||
      (shape[*axis] != kDynamic && shape[*axis] != thresholds[*axis]))
    return op.emitOpError("expects thresholds along one axis of ")
           << formatShape(shape) << ", but got " << formatShape(thresholds);
  shape[*axis] = thresholds[*axis];
  return shape;
}

FailureOr<Shape> BinarizeActivationsOp::inferShape() {
  return inferActivations(*this);
}

LogicalResult BinarizeActivationsOp::canonicalize(BinarizeActivationsOp op,
                                                  PatternRewriter &rewriter) {
  std::optional<Tensor> scale = matchConstant(op.getScale());
  std::optional<Tensor> thresholds = matchConstant(op.getThresholds());
  if (!scale || !thresholds || !isFloat(op))
    return rewriter.notifyMatchFailure(op, "needs constant parameters of f32");
  auto limits =
      llvm::map_to_vector(thresholds->getValues<float>(), [&](float threshold) {
        return threshold * scale->getAs<float>(0);
      });
  Location loc = op.getLoc();
  Value limit = createFloats(rewriter, loc, thresholds->getShape(), limits);
  Value zero = createFloats(rewriter, loc, {}, 0.F);
  rewriter.replaceOpWithNewOp<StepOp>(op, op.getType(), op.getInput(), limit,
                                      op.getScale(), zero);
  return success();
}

FailureOr<Shape> BinarizeActivationsGradOp::inferShape() {
  // binarize_activations_grad (C3)
  if (failed(
          verifyCompatibleShape(getShape(getGradient()), getShape(getInput()))))
    return emitOpError("expects a gradient of shape ")
           << formatShape(getShape(getInput())) << ", but got "
           << formatShape(getShape(getGradient()));
  return inferActivations(*this);
}

std::optional<int64_t> BinarizeActivationsGradOp::getChannelAxis() {
  return findChannelAxis(getShape(getThresholds()));
}

//===----------------------------------------------------------------------===//
// Packed bits
//===----------------------------------------------------------------------===//

FailureOr<Shape> PackBitsOp::inferShape() {
  FailureOr<Shape> shape = inferBroadcast(*this);
  // pack_bits (C1)
  if (succeeded(shape) && shape->empty())
    return emitOpError("expects an axis to pack");
  return shape;
}

int64_t qkit::countTerms(BinaryOp op) {
  return countElements(getShape(op.getWeights()).drop_front());
}

static LogicalResult verifyDepth(BinaryOp op) {
  // binary_conv (C1)
  ArrayRef<int64_t> weights = getShape(op.getWeights());
  if (ShapedType::isDynamicShape(weights) || countTerms(op) > kMostBinaryTerms)
    return op.emitOpError(
               "expects weights of a static shape, with at most 2^24 "
               "for each output channel, but got ")
           << formatShape(weights);
  // binary_conv (C2), binary_matmul (C2)
  ArrayRef<int64_t> input = getShape(op.getInput());
  if (input.size() < 2 ||
      (input.back() != kDynamic && input.back() != weights.back()))
    return op.emitOpError("expects an input of shape [..., M, ")
           << weights.back() << "], but got " << formatShape(input);
  return success();
}

Window BinaryConvOp::getWindow() {
  return makeWindow(*this, getShape(getInput()),
                    getShape(getWeights()).slice(1, 2), getDilations());
}

FailureOr<Shape> BinaryConvOp::inferShape() {
  if (failed(verifyDepth(*this)))
    return failure();
  FailureOr<Shape> shape = countWindows(*this, /*ceilMode=*/false);
  if (succeeded(shape))
    shape->back() = getShape(getWeights()).front();
  return shape;
}

FailureOr<Shape> BinaryMatMulOp::inferShape() {
  if (failed(verifyDepth(*this)))
    return failure();
  Shape shape(getShape(getInput()));
  shape.back() = getShape(getWeights()).front();
  return shape;
}
