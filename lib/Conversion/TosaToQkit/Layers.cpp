//===- Layers.cpp - TOSA's layers and rescales ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GraphWriter.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::fromtosa;
using enum IntegerOperation;

/// TOSA lists top, bottom, left and right.
static Shape reorderPads(ArrayRef<int64_t> pads) {
  return {pads[0], pads[2], pads[1], pads[3]};
}

/// TOSA's windows must end with the image, so converters cut off what no window
/// reaches. Here that would only be a copy.
static Value getUncutInput(GraphWriter &b, Operation *op) {
  Value input = b.get(op->getOperand(0));
  auto strides = op->getAttrOfType<DenseI64ArrayAttr>("stride"),
       pads = op->getAttrOfType<DenseI64ArrayAttr>("pad");
  for (int64_t axis = 2; strides && axis > 0; --axis) {
    auto slice = input.getDefiningOp<SliceOp>();
    if (!slice || std::cmp_not_equal(slice.getAxis(), axis) ||
        slice.getStart() != 0 || slice.getStep() != 1)
      continue;
    int64_t size = getShape(slice.getInput())[axis];
    if (size != kDynamic && size - getShape(input)[axis] < strides[axis - 1] &&
        pads[2 * axis - 1] == 0)
      input = slice.getInput();
  }
  return input;
}

static bool hasSignedBytes(Value source) {
  return getElementKind(source) == ElementKind::I8;
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

/// Returns a layer's weights as qkit orders them.
static Tensor reorderWeights(Operation *op, const Tensor &weights) {
  ArrayRef<int64_t> shape = weights.getShape();
  if (isa<tosa::MatMulOp>(op))
    return weights.reshape(shape.drop_front());
  if (isa<tosa::Conv2DOp>(op))
    return weights;
  return weights.reshape({shape[0], shape[1], shape[2] * shape[3], 1})
      .transpose({2, 0, 1, 3});
}

/// Gives each channel its bias, which is 0 without `given`.
static Value createBias(GraphWriter &b, const std::optional<Tensor> &given,
                        int64_t channels, bool isFloat) {
  Tensor bias(isFloat ? ElementKind::F32 : ElementKind::I32, channels);
  for (auto [channel, word] : llvm::enumerate(bias.getValues<int32_t>()))
    word = given ? given->getValues<int32_t>()[channel % given->size()] : 0;
  return ConstantOp::create(b, b.getLoc(), bias,
                            getStorageType(b.getContext(), bias.getKind()));
}

/// A layer of integers gives its sums times `ratios`, as `element`.
static Value createLayer(GraphWriter &b, Operation *op, ArrayRef<double> ratios,
                         Type element) {
  bool isMatMul = isa<tosa::MatMulOp>(op),
       hasFloats = isFloat(op->getOperand(0));
  Value input = getUncutInput(b, op);
  std::optional<Tensor> given = b.evaluate(op->getOperand(1)), bias;
  if (isMatMul && given && given->getShape().front() != 1)
    given.reset();
  if (isMatMul && !given && hasFloats)
    return b.emit<BatchMatMulOp>(element, input, b.get(op->getOperand(1)));
  if (!isMatMul)
    bias = b.evaluate(op->getOperand(2));
  if (!given || (!isMatMul && !bias))
    return refuse(
        op,
        "its weights and bias must be constants, and the same for all samples");

  Tensor weights = reorderWeights(op, *given);
  int64_t axis = isMatMul ? 1 : 0, channels = weights.getShape()[axis];
  ElementKind sums = hasFloats ? ElementKind::F32 : ElementKind::I32;
  if (getElementKind(op->getResult(0)) != sums ||
      (bias && bias->getKind() != sums))
    return refuse(op,
                  "its bias and its result must be f32, or i32 for integers");
  if (bias && bias->size() != 1 && bias->size() != channels)
    return refuse(op, "it must have one bias, or one for each channel");
  Type weight = b.getF32Type();
  if (!hasFloats) {
    ValueRange last = op->getOperands().take_back(2);
    std::optional<int64_t> inputZero = matchScalar(b, last[0]),
                           weightZero = matchScalar(b, last[1]);
    if (!inputZero || !weightZero || !hasSignedBytes(input) ||
        weights.getKind() != ElementKind::I8)
      return refuse(op,
                    "its integers must have 8 bits and constant zero points");
    input = b.recast(input, 1, *inputZero);
    auto scales =
        llvm::map_to_vector(llvm::seq(channels), [&](int64_t channel) {
          return static_cast<float>(ratios[channel % ratios.size()]);
        });
    weight = getQuantizedType(b.getLoc(), ElementKind::I8, scales,
                              Shape(channels, *weightZero), axis);
  }
  Value constant = ConstantOp::create(b, b.getLoc(), weights, weight),
        offsets = createBias(b, bias, channels, hasFloats);
  if (isMatMul)
    return b.emit<MatMulOp>(element, input, constant, offsets);
  auto convolve = [&](auto conv, int64_t groups) {
    return b.emit<ConvOp>(element, input, constant, offsets, Value(),
                          conv.getStride(), conv.getDilation(),
                          reorderPads(conv.getPad()), AutoPadAttr(), groups);
  };
  if (auto depthwise = dyn_cast<tosa::DepthwiseConv2DOp>(op))
    return convolve(depthwise, given->getShape()[2]);
  return convolve(cast<tosa::Conv2DOp>(op), 1);
}

template <typename Op>
static Value createPool(GraphWriter &b, auto op, Value input, Type element) {
  return b.emit<Op>(element, input, op.getKernelAttr(), op.getStride(),
                    reorderPads(op.getPad()), AutoPadAttr());
}

static Value convertAverage(GraphWriter &b, tosa::AvgPool2dOp op) {
  Value input = getUncutInput(b, op);
  if (isFloat(input))
    return createPool<AvgPoolOp>(b, op, input, b.getF32Type());
  std::optional<int64_t> from = matchScalar(b, op.getInputZp()),
                         to = matchScalar(b, op.getOutputZp());
  if (!from || !to || !hasSignedBytes(input))
    return refuse(op, "its integers must have 8 bits and constant zero points");
  return createPool<AvgPoolOp>(b, op, b.recast(input, 1, *from),
                               b.getCodeType(ElementKind::I8, 1, *to));
}

//===----------------------------------------------------------------------===//
// Rescales
//===----------------------------------------------------------------------===//

namespace {
/// The constant operands of a `tosa.rescale`.
struct Rescale {
  static std::optional<Rescale> match(GraphWriter &b, Operation *op);

  SmallVector<double> getRatios() const {
    // A multiplier may be 0, and a scale may not.
    return llvm::map_to_vector(
        llvm::zip_equal(multipliers, shifts), [](auto both) {
          auto [multiplier, shift] = both;
          return std::max(std::ldexp(multiplier, -static_cast<int>(shift)),
                          0x1p-60);
        });
  }

  tosa::RescaleOp op;
  Shape multipliers, shifts;
  int64_t inputZero, outputZero;
};

/// A tensor of `i32` that is `(codes - zeroPoint) * scale`, give or take
/// `error`.
struct ScaledCodes {
  Value codes;
  int64_t zeroPoint;
  double scale, error;
};
} // namespace

static int64_t getMask(Value source) {
  return static_cast<int64_t>(
      llvm::maxUIntN(countBits(getElementKind(source))));
}

std::optional<Rescale> Rescale::match(GraphWriter &b, Operation *any) {
  auto op = dyn_cast_if_present<tosa::RescaleOp>(any);
  if (!op)
    return std::nullopt;
  std::optional<Tensor> multipliers = b.evaluate(op.getMultiplier()),
                        shifts = b.evaluate(op.getShift());
  std::optional<int64_t> from = matchScalar(b, op.getInputZp()),
                         to = matchScalar(b, op.getOutputZp());
  if (!multipliers || !shifts || !from || !to ||
      multipliers->size() != shifts->size())
    return std::nullopt;
  Rescale rescale = {op,
                     {},
                     {},
                     op.getInputUnsigned() ? *from & getMask(op.getInput())
                                           : *from,
                     op.getOutputUnsigned() ? *to & getMask(op) : *to};
  for (int64_t i : llvm::seq(shifts->size())) {
    rescale.multipliers.push_back(multipliers->getAs<int64_t>(i));
    rescale.shifts.push_back(
        std::clamp<int64_t>(shifts->getAs<int64_t>(i), 1, 62));
  }
  return rescale;
}

/// Follows the rescales that take 8 bits to `source`.
static std::optional<ScaledCodes> matchScaledCodes(GraphWriter &b,
                                                   Value source) {
  std::optional<Rescale> rescale = Rescale::match(b, source.getDefiningOp());
  if (!rescale || rescale->shifts.size() > 1 ||
      rescale->op.getInputUnsigned() || !getElementType(source).isInteger(32))
    return std::nullopt;
  Value input = rescale->op.getInput();
  std::optional<ScaledCodes> scaled =
      hasSignedBytes(input) ? ScaledCodes{input, rescale->inputZero, 1, 0}
                            : matchScaledCodes(b, input);
  if (scaled) {
    double ratio = rescale->getRatios().front();
    scaled->scale *= ratio;
    scaled->error = scaled->error * ratio + 1;
  }
  return scaled;
}

/// Returns the op of qkit that rounds just once for a rescale to 8 bits and the
/// ops before it, or null if there is none. Its codes are within 1 of TOSA's.
static Value convertRounding(GraphWriter &b, const Rescale &rescale) {
  tosa::RescaleOp op = rescale.op;
  if (!hasSignedBytes(op) || op.getInputUnsigned() || op.getOutputUnsigned())
    return {};
  Type element = b.getCodeType(ElementKind::I8, 1, rescale.outputZero);
  SmallVector<double> ratios = rescale.getRatios();
  Operation *source = op.getInput().getDefiningOp();
  if (isa_and_present<tosa::Conv2DOp, tosa::DepthwiseConv2DOp, tosa::MatMulOp>(
          source))
    return createLayer(b, source, ratios, element);
  if (ratios.size() > 1)
    return {};
  if (hasSignedBytes(op.getInput()))
    return b.emit<RequantizeOp>(
        element, b.recast(b.get(op.getInput()), ratios[0], rescale.inputZero));

  auto add = dyn_cast_if_present<tosa::AddOp>(source);
  if (!add)
    return {};
  std::optional<ScaledCodes> lhs = matchScaledCodes(b, add.getInput1()),
                             rhs = matchScaledCodes(b, add.getInput2());
  if (!lhs || !rhs || (lhs->error + rhs->error) * ratios[0] > 0.25)
    return {};
  auto recast = [&](const ScaledCodes &term) {
    return b.recast(b.get(term.codes), term.scale * ratios[0], term.zeroPoint);
  };
  Value first = recast(*lhs);
  return b.emit<AddOp>(element, first, recast(*rhs));
}

static Value convertRescale(GraphWriter &b, tosa::RescaleOp op) {
  std::optional<Rescale> rescale = Rescale::match(b, op);
  if (!rescale)
    return refuse(op,
                  "its multipliers, shifts and zero points must be constants");
  if (Value rounded = convertRounding(b, *rescale))
    return rounded;

  // This is the arithmetic of the specification.
  Shape halves, more;
  for (int64_t shift : rescale->shifts) {
    halves.push_back(int64_t{1} << (shift - 1));
    more.push_back(op.getRoundingMode() == tosa::RoundingMode::DOUBLE_ROUND &&
                           shift > 31
                       ? 1 << 30
                       : 0);
  }
  Value x = b.widen(op.getInput());
  if (op.getInputUnsigned())
    x = b.integer(And, x, getMask(op.getInput()));
  x = b.integer(Sub, x, rescale->inputZero);
  Value signs = b.integer(Or, b.integer(ShiftRight, x, 63), 1);
  signs = b.integer(Mul, signs, b.integers(more));
  x = b.integer(Mul, x, b.integers(rescale->multipliers));
  x = b.integer(Add, x, signs);
  x = b.integer(Add, x, b.integers(halves));
  x = b.integer(Add, b.integer(ShiftRight, x, b.integers(rescale->shifts)),
                rescale->outputZero);
  int64_t mask = getMask(op),
          least = op.getOutputUnsigned() ? 0 : -mask / 2 - 1;
  return b.narrow(b.clamp(x, least, least + mask), op);
}

Value fromtosa::convertLayer(GraphWriter &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::RescaleOp rescale) { return convertRescale(b, rescale); })
      .Case([&](tosa::AvgPool2dOp pool) { return convertAverage(b, pool); })
      .Case([&](tosa::MaxPool2dOp pool) {
        Value input = getUncutInput(b, op);
        return createPool<MaxPoolOp>(b, pool, input, getElementType(input));
      })
      .Default([&](Operation *) {
        return createLayer(b, op, 1.0,
                           b.convertType(getElementType(op->getResult(0))));
      });
}
