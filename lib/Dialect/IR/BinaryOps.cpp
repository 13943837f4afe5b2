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

FailureOr<Sizes> BinarizeWeightsOp::inferSizes(SizeAnalysis &analysis) {
  // binarize_weights (C1)
  return qkit::detail::getSizesWithAxis(*this, getAxis(), analysis);
}

static std::optional<int64_t> findChannelAxis(ArrayRef<int64_t> thresholds) {
  const auto *size =
      llvm::find_if(thresholds, [](int64_t n) { return n != 1; });
  if (size == thresholds.end())
    return std::nullopt;
  return size - thresholds.begin();
}

template <typename Op>
static FailureOr<Sizes> inferActivations(Op op, SizeAnalysis &analysis) {
  Sizes sizes = analysis.getSizes(op.getInput());

  // binarize_activations (C1)
  ArrayRef<int64_t> scale = getShape(op.getScale());
  if (findChannelAxis(scale) || scale.size() > sizes.size())
    return op.emitOpError("expects one scale for an input of shape ")
           << formatSizes(sizes) << ", but got " << formatShape(scale);

  // binarize_activations (C2)
  ArrayRef<int64_t> thresholds = getShape(op.getThresholds());
  std::optional<int64_t> axis = findChannelAxis(thresholds);
  if (!axis && thresholds.size() <= sizes.size())
    return sizes;
  if (thresholds.size() != sizes.size() || thresholds[*axis] == kDynamic ||
      findChannelAxis(thresholds.drop_front(*axis + 1)) ||
      !analysis.unify(sizes[*axis], thresholds[*axis]))
    return op.emitOpError("expects thresholds along one axis of ")
           << formatSizes(analysis.getSizes(op.getInput())) << ", but got "
           << formatShape(thresholds);
  return sizes;
}

FailureOr<Sizes> BinarizeActivationsOp::inferSizes(SizeAnalysis &analysis) {
  return inferActivations(*this, analysis);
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

FailureOr<Sizes> BinarizeActivationsGradOp::inferSizes(SizeAnalysis &analysis) {
  // binarize_activations_grad (C3)
  Sizes input = analysis.getSizes(getInput()),
        gradient = analysis.getSizes(getGradient());
  if (!analysis.requireEqual(gradient, input))
    return emitOpError("expects a gradient of shape ")
           << formatSizes(input) << ", but got " << formatSizes(gradient);
  return inferActivations(*this, analysis);
}

std::optional<int64_t> BinarizeActivationsGradOp::getChannelAxis() {
  return findChannelAxis(getShape(getThresholds()));
}

//===----------------------------------------------------------------------===//
// Packed bits
//===----------------------------------------------------------------------===//

FailureOr<Sizes> PackBitsOp::inferSizes(SizeAnalysis &analysis) {
  FailureOr<Sizes> shape = inferBroadcast(*this, analysis);
  // pack_bits (C1)
  if (succeeded(shape) && shape->empty())
    return emitOpError("expects an axis to pack");
  return shape;
}

int64_t BinaryConvOp::getDepth() {
  return countElements(getShape(getWeights()).drop_front());
}

int64_t BinaryMatMulOp::getDepth() {
  return countElements(getShape(getWeights()).drop_front());
}

static LogicalResult verifyDepth(BinaryOp op, SizeAnalysis &analysis) {
  // binary_conv (C1)
  ArrayRef<int64_t> weights = getShape(op.getWeights());
  if (ShapedType::isDynamicShape(weights) || op.getDepth() > kMostBinaryTerms)
    return op.emitOpError(
               "expects weights of a static shape, with at most 2^24 "
               "for each output channel, but got ")
           << formatShape(weights);
  // binary_conv (C2), binary_matmul (C2)
  Sizes input = analysis.getSizes(op.getInput());
  if (input.size() < 2 || !analysis.requireEqual(input.back(), weights.back()))
    return op.emitOpError("expects an input of shape [..., M, ")
           << weights.back() << "], but got " << formatSizes(input);
  return success();
}

Window BinaryConvOp::getWindow() {
  return makeWindow(*this, getShape(getInput()),
                    getShape(getWeights()).slice(1, 2), getDilations());
}

FailureOr<Sizes> BinaryConvOp::inferSizes(SizeAnalysis &analysis) {
  if (failed(verifyDepth(*this, analysis)))
    return failure();
  FailureOr<Sizes> shape = countWindows(*this, /*ceilMode=*/false, analysis);
  if (succeeded(shape))
    shape->back() = getShape(getWeights()).front();
  return shape;
}

FailureOr<Sizes> BinaryMatMulOp::inferSizes(SizeAnalysis &analysis) {
  if (failed(verifyDepth(*this, analysis)))
    return failure();
  Sizes shape = analysis.getSizes(getInput());
  shape.back() = getShape(getWeights()).front();
  return shape;
}
