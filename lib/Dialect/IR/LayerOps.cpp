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

static bool takesLayerCodes(WeightedOp op, unsigned operand, Type element) {
  if (operand != op.getWeightsMutable().getOperandNumber())
    return operand != op.getBiasMutable().getOperandNumber() &&
           isActivationCode(element);
  std::optional<int64_t> axis = getQuantizedAxis(element);
  return isWeightCode(element) &&
         (!axis || *axis == op.getWeightsChannelAxis());
}

int64_t qkit::countMultiplies(Operation *op) {
  if (auto recurrence = dyn_cast<RecurrenceOp>(op)) {
    Shape factors(getShape(recurrence.getInputs()));
    factors.push_back(getShape(recurrence.getWeights()).front());
    return countElements(factors, /*dynamicSize=*/1);
  }
  auto contraction = dyn_cast<ContractionOp>(op);
  if (!contraction)
    return 0;
  Shape factors(getShape(op->getResult(0)));
  factors.push_back(contraction.getDepth());
  return countElements(factors, /*dynamicSize=*/1);
}

bool ConvOp::takesCodes(unsigned operand, Type element) {
  return takesLayerCodes(*this, operand, element);
}

int64_t ConvOp::getDepth() {
  return countElements(getShape(getWeights()).drop_front());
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

FailureOr<Sizes> ConvOp::inferSizes(SizeAnalysis &analysis) {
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
  if (Size actual = analysis.getSizes(getInput())[axis];
      !analysis.requireEqual(actual, expected))
    return emitOpError("expects ")
           << expected << " input channels, but got " << actual.format();

  FailureOr<Sizes> sizes = countWindows(*this, /*ceilMode=*/false, analysis);
  if (failed(sizes))
    return failure();
  (*sizes)[axis] = *outputs;

  // conv (C7)
  if (Sizes residual =
          getResidual() ? analysis.getSizes(getResidual()) : *sizes;
      !analysis.requireEqual(*sizes, residual))
    return emitOpError("expects a residual of shape ")
           << formatSizes(*sizes) << ", but got " << formatSizes(residual);
  return sizes;
}

LogicalResult ConvOp::verify() {
  // conv (C7)
  if (getResidual() && isFloat(getInput()))
    return emitOpError("expects a quantized input, since it has a residual");
  if (getResidual() && getType().getElementType().isInteger())
    return emitOpError("expects no residual, since it gives plain sums");
  return verifyElementTypes(*this);
}

bool MatMulOp::takesCodes(unsigned operand, Type element) {
  return takesLayerCodes(*this, operand, element);
}

int64_t MatMulOp::getDepth() { return getShape(getWeights()).front(); }

int64_t MatMulOp::getWeightsChannelAxis() { return 1; }

int64_t MatMulOp::getResultChannelAxis() { return getType().getRank() - 1; }

Shape MatMulOp::getSummationOrder() { return {1, 0}; }

FailureOr<Sizes> MatMulOp::inferSizes(SizeAnalysis &analysis) {
  FailureOr<int64_t> outputs = inferChannels(*this);
  if (failed(outputs))
    return failure();
  // matmul (C4)
  Sizes shape = analysis.getSizes(getInput());
  int64_t depth = getShape(getWeights()).front();
  if (shape.size() < 2 || !analysis.requireEqual(shape.back(), depth))
    return emitOpError("expects an input of shape [..., M, ")
           << depth << "], but got " << formatSizes(shape);
  shape.back() = *outputs;
  return shape;
}

LogicalResult MatMulOp::verify() { return verifyElementTypes(*this); }

FailureOr<Sizes> BatchMatMulOp::inferSizes(SizeAnalysis &analysis) {
  // batch_matmul (C1)
  Sizes lhs = analysis.getSizes(getLhs()), rhs = analysis.getSizes(getRhs());
  Sizes sizes(ArrayRef(lhs).drop_back(std::min<size_t>(lhs.size(), 2)));
  if (lhs.size() < 2 || lhs.size() != rhs.size() ||
      !analysis.requireEqual(lhs.back(), rhs.end()[-2]) ||
      !analysis.broadcast(sizes, ArrayRef(rhs).drop_back(2)))
    return emitOpError("expects shapes [..., M, K] and [..., K, N] of one "
                       "rank, but got ")
           << formatSizes(lhs) << " and " << formatSizes(rhs);
  if (!analysis.requireAtMost(lhs.back(), 1 << 24))
    return emitOpError("expects at most 2^24 products in a sum, but got ")
           << lhs.back().format();
  sizes.append({lhs.end()[-2], rhs.back()});
  return sizes;
}

bool BatchMatMulOp::mixesAxis(OpOperand &operand, int64_t axis) {
  return axis + 2 >= getType().getRank() &&
         (&operand == &getRhsMutable() || axis + 1 == getType().getRank());
}

int64_t BatchMatMulOp::getDepth() { return getShape(getLhs()).back(); }

bool BatchMatMulOp::takesCodes(unsigned operand, Type element) {
  return isActivationCode(element) &&
         (isQuantized(element, {8}) ||
          (operand == 0 && getQuantParams(element).zeroPoint == 0));
}

LogicalResult BatchMatMulOp::verify() {
  // batch_matmul (C2)
  if ((isFloat(getLhs()) && isFloat(getRhs()) && isFloat(getResult())) ||
      (takesCodes(0, getElementType(getLhs())) &&
       takesCodes(1, getElementType(getRhs()))))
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
static Sizes getWindowSizes(Op op, SizeAnalysis &analysis) {
  if (op.getKernel())
    return toSizes(*op.getKernel());
  return Sizes(ArrayRef<Size>(analysis.getSizes(op.getInput()))
                   .slice(Axes(op.getLayout()).rows, 2));
}

template <typename Op>
static FailureOr<Sizes> inferPoolSizes(Op op, SizeAnalysis &analysis) {
  // max_pool (C2)
  if (Sizes window = getWindowSizes(op, analysis);
      !analysis.requireAtMost(1, multiply(window)) ||
      !analysis.requireAtMost(multiply(window), 1 << 30) ||
      !llvm::all_of(window, [&](const Size &side) {
        return analysis.requireAtMost(side, 1 << 23);
      }))
    return op.emitOpError("expects from 1 to 2^30 elements in a window, and "
                          "2^23 along a side, but got ")
           << formatSizes(window);

  if (!op.getKernel()) {
    if (op.getAutoPad() || *llvm::max_element(op.getPads()) > 0)
      return op.emitOpError("expects a kernel, since it has padding");
    Sizes sizes = analysis.getSizes(op.getInput());
    Axes axes(op.getLayout());
    sizes[axes.rows] = sizes[axes.columns] = 1;
    return sizes;
  }

  // max_pool (C1)
  auto [rows, columns] = op.getWindow();
  for (WindowAxis axis : {rows, columns})
    if (int64_t pad = std::max(axis.padBefore, axis.padAfter); pad >= axis.size)
      return op.emitOpError("expects pads smaller than the kernel's ")
             << axis.size << ", but got " << pad;
  return countWindows(op, op.getCeilMode(), analysis);
}

Window MaxPoolOp::getWindow() { return makePoolWindow(*this); }

FailureOr<Sizes> MaxPoolOp::inferSizes(SizeAnalysis &analysis) {
  return inferPoolSizes(*this, analysis);
}

Window AvgPoolOp::getWindow() { return makePoolWindow(*this); }

FailureOr<Sizes> AvgPoolOp::inferSizes(SizeAnalysis &analysis) {
  // avg_pool (C4)
  bool hasWords = getElementKind(getInput()) == ElementKind::I16;
  if (Size taps = multiply(getWindowSizes(*this, analysis));
      !isFloat(getInput()) &&
      !analysis.requireAtMost(taps, hasWords ? kMostWordTaps : kMostByteTaps))
    return emitOpError("expects at most ")
           << (hasWords ? "2^15 codes of 16 bits" : "2^23 codes of 8 bits")
           << " in a window, but got " << taps.format();
  return inferPoolSizes(*this, analysis);
}

int64_t AvgPoolOp::countTaps(int64_t unknownSize) {
  return countElements({getWindow().rows.size, getWindow().columns.size},
                       unknownSize);
}

bool AvgPoolOp::takesCodes(unsigned, Type element) {
  return isActivationCode(element) &&
         (isQuantized(element, {8})
              ? countTaps(/*unknownSize=*/1) <= kMostByteTaps
              : countTaps(/*unknownSize=*/kMostElements) <= kMostWordTaps);
}

// avg_pool (C3)
LogicalResult AvgPoolOp::verify() {
  return qkit::detail::verifyFloatStaysFloat(*this);
}

//===----------------------------------------------------------------------===//
// Softmax and batch norm
//===----------------------------------------------------------------------===//

FailureOr<Sizes> SoftmaxOp::inferSizes(SizeAnalysis &analysis) {
  // softmax (C1)
  return qkit::detail::getSizesWithAxis(*this, getAxis(), analysis);
}

// softmax (C2)
LogicalResult SoftmaxOp::verify() {
  return qkit::detail::verifyFloatStaysFloat(*this);
}

FailureOr<Sizes> BatchNormOp::inferSizes(SizeAnalysis &analysis) {
  // batch_norm (C1)
  Sizes shape = analysis.getSizes(getInput());
  for (Value parameter : getOperands().drop_front())
    if (shape.size() < 2 ||
        !analysis.requireEqual(shape[1], analysis.getSizes(parameter)[0]) ||
        getShape(parameter) != getShape(getScale()))
      return emitOpError("expects a value for each index of axis 1 of ")
             << formatSizes(shape) << ", but got "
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
