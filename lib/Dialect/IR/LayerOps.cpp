//===- LayerOps.cpp - Ops on windows, rows and channels -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// Convolution and matmul
//===----------------------------------------------------------------------===//

// conv (C1)
static FailureOr<int64_t> inferChannels(WeightedOp op) {
  ArrayRef<int64_t> weights = getShape(op.getWeights());
  ArrayRef<int64_t> bias = getShape(op.getBias());
  if (ShapedType::isDynamicShape(weights))
    return op.emitOpError("expects weights of a static shape, but got ")
           << formatShape(weights);
  int64_t channels = weights[op.getWeightsChannelAxis()];
  if (bias.front() != channels)
    return op.emitOpError("expects a bias for each of ")
           << channels << " output channels, but got " << formatShape(bias);
  return channels;
}

static LogicalResult verifyElementTypes(WeightedOp op) {
  // conv (C2)
  bool floats = isFloat(op.getInput());
  if (isFloat(op.getWeights()) != floats || isFloat(op.getBias()) != floats ||
      (floats && !isFloat(op->getResult(0))))
    return op.emitOpError("expects all floats, or a quantized input and "
                          "weights with an integer bias");
  // conv (C3)
  std::optional<int64_t> axis =
      getQuantizedAxis(getElementType(op.getWeights()));
  if (axis && *axis != op.getWeightsChannelAxis())
    return op.emitOpError("expects weights quantized along axis ")
           << op.getWeightsChannelAxis() << ", but got axis " << *axis;
  return success();
}

int64_t qkit::countMultiplies(Operation *op) {
  Shape factors(getShape(op->getResult(0)));
  if (auto product = dyn_cast<BatchMatMulOp>(op)) {
    factors.push_back(getShape(product.getLhs()).back());
    return countElements(factors);
  }
  auto layer = dyn_cast<LayerOp>(op);
  if (!layer)
    return 0;
  auto weighted = dyn_cast<WeightedOp>(op);
  (weighted ? factors[weighted.getResultChannelAxis()] : factors.back()) =
      countElements(getShape(layer.getWeights()));
  return countElements(factors);
}

int64_t ConvOp::getWeightsChannelAxis() { return 0; }

int64_t ConvOp::getResultChannelAxis() { return Axes(getLayout()).channels; }

Shape ConvOp::getSummationOrder() {
  Axes axes(getLayout());
  return {0, axes.rows, axes.columns, axes.channels};
}

Window ConvOp::getWindow() { return getWindowOn(getShape(getInput())); }

Window ConvOp::getWindowOn(ArrayRef<int64_t> input) {
  return makeWindow(*this, input,
                    getShape(getWeights()).slice(Axes(getLayout()).rows, 2),
                    getDilations());
}

FailureOr<Shape> ConvOp::inferShape() {
  FailureOr<int64_t> outputs = inferChannels(*this);
  if (failed(outputs))
    return failure();

  // conv (C4)
  auto groups = static_cast<int64_t>(getGroups());
  if (*outputs % groups != 0)
    return emitOpError("expects its ") << groups << " groups to divide its "
                                       << *outputs << " output channels";
  int64_t axis = getResultChannelAxis();
  int64_t expected = getShape(getWeights())[axis] * groups;
  int64_t actual = getShape(getInput())[axis];
  if (actual != kDynamic && actual != expected)
    return emitOpError("expects ")
           << expected << " input channels, but got " << actual;

  FailureOr<Shape> shape = countWindows(*this, /*ceilMode=*/false);
  if (succeeded(shape))
    (*shape)[axis] = *outputs;
  return shape;
}

LogicalResult ConvOp::verify() {
  // conv (C7)
  if (getResidual() && isFloat(getInput()))
    return emitOpError("expects a quantized input, since it has a residual");
  if (getResidual() && getType().getElementType().isInteger())
    return emitOpError("expects no residual, since it gives plain sums");
  if (getResidual() && getShape(getResidual()) != getShape(getResult()))
    return emitOpError("expects a residual of shape ")
           << formatShape(getShape(getResult())) << ", but got "
           << formatShape(getShape(getResidual()));
  return verifyElementTypes(*this);
}

int64_t MatMulOp::getWeightsChannelAxis() { return 1; }

int64_t MatMulOp::getResultChannelAxis() { return getType().getRank() - 1; }

Shape MatMulOp::getSummationOrder() { return {1, 0}; }

FailureOr<Shape> MatMulOp::inferShape() {
  FailureOr<int64_t> outputs = inferChannels(*this);
  if (failed(outputs))
    return failure();
  // matmul (C4)
  Shape shape(getShape(getInput()));
  int64_t depth = getShape(getWeights()).front();
  if (shape.size() < 2 || (shape.back() != kDynamic && shape.back() != depth))
    return emitOpError("expects an input of shape [..., M, ")
           << depth << "], but got " << formatShape(shape);
  shape.back() = *outputs;
  return shape;
}

LogicalResult MatMulOp::verify() { return verifyElementTypes(*this); }

FailureOr<Shape> BatchMatMulOp::inferShape() {
  // batch_matmul (C1)
  ArrayRef<int64_t> lhs = getShape(getLhs()), rhs = getShape(getRhs());
  Shape shape;
  if (lhs.size() < 2 || lhs.size() != rhs.size() ||
      failed(verifyCompatibleDims({lhs.back(), rhs.end()[-2]})) ||
      !OpTrait::util::getBroadcastedShape(lhs.drop_back(2), rhs.drop_back(2),
                                          shape))
    return emitOpError("expects shapes [..., M, K] and [..., K, N] of one "
                       "rank, but got ")
           << formatShape(lhs) << " and " << formatShape(rhs);
  if (lhs.back() > (1 << 24))
    return emitOpError("expects at most 2^24 products in a sum, but got ")
           << lhs.back();
  shape.append({lhs.end()[-2], rhs.back()});
  return shape;
}

bool BatchMatMulOp::takesCodes(Type lhs, Type rhs) {
  return isActivationCode(lhs) && isActivationCode(rhs) &&
         isQuantized(rhs, {8}) &&
         (isQuantized(lhs, {8}) || getQuantParams(lhs).zeroPoint == 0);
}

LogicalResult BatchMatMulOp::verify() {
  // batch_matmul (C2)
  if ((isFloat(getLhs()) && isFloat(getRhs()) && isFloat(getResult())) ||
      takesCodes(getElementType(getLhs()), getElementType(getRhs())))
    return success();
  return emitOpError("expects all floats, or 8-bit or symmetric 16-bit codes "
                     "times 8-bit codes, but got ")
         << getElementType(getLhs()) << " and " << getElementType(getRhs());
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

template <typename Op>
static Window makePoolWindow(Op op) {
  ArrayRef<int64_t> image =
      getShape(op.getInput()).slice(Axes(op.getLayout()).rows, 2);
  return makeWindow(op, getShape(op.getInput()), op.getKernel().value_or(image),
                    {1, 1});
}

template <typename Op>
static FailureOr<Shape> inferPoolShape(Op op) {
  // max_pool (C2)
  auto [rows, columns] = op.getWindow();
  if (countElements({rows.size, columns.size}) > (1 << 23))
    return op.emitOpError("expects at most 2^23 elements in a window, but got ")
           << formatShape({rows.size, columns.size});

  if (!op.getKernel()) {
    if (op.getAutoPad() || *llvm::max_element(op.getPads()) > 0)
      return op.emitOpError("expects a kernel, since it has padding");
    Shape shape(getShape(op.getInput()));
    Axes axes(op.getLayout());
    shape[axes.rows] = shape[axes.columns] = 1;
    return shape;
  }
  // max_pool (C1)
  for (WindowAxis axis : {rows, columns})
    if (int64_t pad = std::max(axis.padBefore, axis.padAfter); pad >= axis.size)
      return op.emitOpError("expects pads smaller than the kernel's ")
             << axis.size << ", but got " << pad;
  return countWindows(op, op.getCeilMode());
}

Window MaxPoolOp::getWindow() { return makePoolWindow(*this); }

FailureOr<Shape> MaxPoolOp::inferShape() { return inferPoolShape(*this); }

Window AvgPoolOp::getWindow() { return makePoolWindow(*this); }

FailureOr<Shape> AvgPoolOp::inferShape() {
  // avg_pool (C4)
  if (getElementKind(getInput()) == ElementKind::I16 &&
      countTaps(1) > kMostWordTaps)
    return emitOpError(
               "expects at most 2^15 codes of 16 bits in a window, but got ")
           << countTaps(1);
  return inferPoolShape(*this);
}

int64_t AvgPoolOp::countTaps(int64_t unknownSize) {
  return countElements({getWindow().rows.size, getWindow().columns.size},
                       unknownSize);
}

// avg_pool (C3)
LogicalResult AvgPoolOp::verify() {
  return qkit::detail::verifyFloatStaysFloat(*this);
}

//===----------------------------------------------------------------------===//
// Softmax and batch norm
//===----------------------------------------------------------------------===//

FailureOr<Shape> SoftmaxOp::inferShape() {
  // softmax (C1)
  return qkit::detail::getShapeWithAxis(*this, getAxis());
}

// softmax (C2)
LogicalResult SoftmaxOp::verify() {
  return qkit::detail::verifyFloatStaysFloat(*this);
}

FailureOr<Shape> BatchNormOp::inferShape() {
  // batch_norm (C1)
  Shape shape(getShape(getInput()));
  for (Value parameter : getOperands().drop_front())
    if (shape.size() < 2 ||
        (shape[1] != kDynamic && getShape(parameter).front() != shape[1]) ||
        getShape(parameter) != getShape(getScale()))
      return emitOpError("expects a value for each index of axis 1 of ")
             << formatShape(shape) << ", but got "
             << formatShape(getShape(parameter));
  return shape;
}

LogicalResult BatchNormOp::canonicalize(BatchNormOp op,
                                        PatternRewriter &rewriter) {
  if (op.getType().isDynamicDim(1))
    return rewriter.notifyMatchFailure(op, "the channels are not known yet");
  SmallVector<Tensor> parameters;
  for (Value operand : op.getOperands().drop_front()) {
    std::optional<Tensor> values = matchConstant(operand);
    if (!values)
      return rewriter.notifyMatchFailure(op, "a parameter is not constant");
    parameters.push_back(*values);
  }

  SmallVector<float> gains, offsets;
  float epsilon = op.getEpsilon().convertToFloat();
  auto get = [&](int index) { return parameters[index].getValues<float>(); };
  for (auto [scale, offset, mean, variance] :
       llvm::zip_equal(get(0), get(1), get(2), get(3))) {
    gains.push_back(scale / std::sqrt(variance + epsilon));
    offsets.push_back(offset - mean * gains.back());
  }

  Location loc = op.getLoc();
  Shape shape(op.getType().getRank() - 1, 1);
  shape.front() = std::ssize(gains);
  Value scaled = MulOp::create(rewriter, loc, op.getType(), op.getInput(),
                               createFloats(rewriter, loc, shape, gains));
  rewriter.replaceOpWithNewOp<AddOp>(
      op, op.getType(), scaled, createFloats(rewriter, loc, shape, offsets));
  return success();
}
