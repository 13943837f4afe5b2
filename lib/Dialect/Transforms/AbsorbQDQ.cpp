//===- AbsorbQDQ.cpp - Make integer ops of float ones ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_ABSORBQDQPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns the codes of a dequantized `value`, or null.
static Value getCodes(Value value) {
  auto dequantize = value.getDefiningOp<DequantizeOp>();
  return dequantize ? dequantize.getInput() : Value();
}

/// Returns the codes of `value` if integer ops can compute on them, or null.
static Value getActivationCodes(Value value) {
  Value codes = getCodes(value);
  return codes && isActivationCode(getElementType(codes)) ? codes : Value();
}

/// Returns the operands with activation codes for all of the data, or nothing
/// unless `op` takes those.
static std::optional<SmallVector<Value>> getOperandCodes(Operation *op) {
  auto quantizable = dyn_cast<QuantizableOp>(op);
  SmallVector<Value> operands(op->getOperands());
  for (auto [index, data] : llvm::enumerate(getDataOperands(op))) {
    Value codes = operands[index] = getActivationCodes(data);
    if (!codes ||
        (quantizable && !quantizable.takesCodes(index, getElementType(codes))))
      return std::nullopt;
  }
  return operands;
}

/// Returns the op that `quantize` alone rounds to activation codes, or null.
static Operation *getSoleProducer(QuantizeOp quantize) {
  bool qualifies = quantize.getInput().hasOneUse() &&
                   isActivationCode(quantize.getType().getElementType());
  return qualifies ? quantize.getInput().getDefiningOp() : nullptr;
}

namespace {
/// A bias in units of a layer's products.
struct IntegerBias {
  Tensor sums;
  /// The bias as it was, if `sums` miss it by more than a float's last bits.
  std::optional<std::vector<float>> unrounded;
};
} // namespace

/// Returns nothing unless the bias is constant, and small enough to be exact.
static std::optional<IntegerBias> convertBias(Value bias, Value input,
                                              Value weights) {
  Value codes = getCodes(bias);
  std::optional<Tensor> source = matchConstant(codes ? codes : bias);
  if (!source)
    return std::nullopt;
  std::vector<int64_t> sums;
  std::vector<float> values;
  bool areWhole = true;
  for (int64_t channel = 0; channel < source->size(); ++channel) {
    auto value = source->getAs<double>(channel);
    if (codes) {
      QuantParams params = getQuantParams(codes, channel);
      value = (value - params.zeroPoint) * params.scale;
    }
    float unit =
        getQuantParams(input).scale * getQuantParams(weights, channel).scale;
    double code = value == 0 ? 0 : std::nearbyint(value / unit);
    if (!(std::abs(code) <= 0x1p60))
      return std::nullopt;
    sums.push_back(static_cast<int64_t>(code));
    values.push_back(static_cast<float>(value));
    areWhole &= std::abs(code * unit - value) <= std::abs(value) * 0x1p-22;
  }

  bool areShort = llvm::all_of(sums, llvm::isInt<32>);
  Tensor result(areShort ? ElementKind::I32 : ElementKind::I64,
                source->getShape());
  if (areShort)
    llvm::copy(sums, result.getValues<int32_t>().begin());
  else
    llvm::copy(sums, result.getValues<int64_t>().begin());
  return IntegerBias{result, areWhole ? std::nullopt : std::optional(values)};
}

/// Adds one value for each channel to `sums`, which are like those of `layer`.
static Value addBias(OpBuilder &builder, WeightedOp layer, Value sums,
                     ArrayRef<float> values) {
  Shape shape(getShape(sums).size() - layer.getResultChannelAxis(), 1);
  shape.front() = std::ssize(values);
  return AddOp::create(builder, layer.getLoc(), sums.getType(), sums,
                       createFloats(builder, layer.getLoc(), shape, values));
}

/// ONNX cannot say that 16-bit weights lack -32768, as those of a layer must.
/// Returns constant `codes` in a type that says so, if it is true.
static Value dropLowestWord(OpBuilder &builder, Value codes) {
  Type type = getElementType(codes);
  std::optional<Tensor> values = matchConstant(codes);
  if (!values || isWeightCode(type) || values->getKind() != ElementKind::I16 ||
      llvm::is_contained(values->getValues<int16_t>(), INT16_MIN))
    return codes;
  std::optional<int64_t> axis = getQuantizedAxis(type);
  SmallVector<float> scales;
  for (int64_t i = 0; i < (axis ? getShape(codes)[*axis] : 1); ++i) {
    if (getQuantParams(type, i).zeroPoint != 0)
      return codes;
    scales.push_back(getQuantParams(type, i).scale);
  }
  return ConstantOp::create(builder, codes.getLoc(), *values,
                            getQuantizedType(codes.getLoc(), ElementKind::I16,
                                             scales, Shape(scales.size(), 0),
                                             axis, /*dropLowest=*/true));
}

/// Replaces `op` by a copy of `producer` that takes `operands` and gives its
/// codes.
static void replaceByRounding(PatternRewriter &rewriter, QuantizeOp op,
                              Operation *producer, ValueRange operands) {
  Value codes = recreate(rewriter, producer, operands, op.getType());
  codes.getDefiningOp()->setLoc(joinOrigins(producer, op));
  Operation *former = op.getInput().getDefiningOp();
  rewriter.replaceOp(op, codes);
  rewriter.eraseOp(former);
}

/// `quantize(dequantize(x))` is `requantize(x)`.
static LogicalResult formRequantize(QuantizeOp op, PatternRewriter &rewriter) {
  Value codes = getCodes(op.getInput());
  if (!codes || getQuantizedAxis(getElementType(codes)) ||
      getQuantizedAxis(op.getType().getElementType()))
    return failure();
  rewriter.replaceOpWithNewOp<RequantizeOp>(op, op.getType(), codes);
  return success();
}

/// `quantize(keep(x))` is `keep(quantize(x))`, as rounding is monotonic.
static LogicalResult hoistQuantize(QuantizeOp op, PatternRewriter &rewriter) {
  Operation *producer = getSoleProducer(op);
  if (!producer || !producer->hasTrait<KeepsCodes>())
    return failure();
  // Each of several parts would round the whole.
  if (isa<SelectionOp>(producer) && !producer->getOperand(0).hasOneUse())
    return failure();
  // Above a clamp, the new range cuts values off. Such tensors are no longer
  // those of the source model, and take the name of the one that is.
  bool isCut =
      producer->hasTrait<Pointwise>() ||
      Origin::get(op.getLoc()).tensor != Origin::get(producer->getLoc()).tensor;
  rewriter.setInsertionPoint(producer);
  SmallVector<Value> codes;
  for (Value operand : getDataOperands(producer))
    codes.push_back(QuantizeOp::create(
        rewriter, isCut ? op.getLoc() : operand.getLoc(),
        withElementType(operand, op.getType().getElementType()), operand));
  replaceByRounding(rewriter, op, producer, codes);
  return success();
}

/// An op that reads codes can round its own result.
static LogicalResult mergeQuantize(QuantizeOp op, PatternRewriter &rewriter) {
  Operation *producer = getSoleProducer(op);
  if (!isa_and_present<QuantizableOp>(producer))
    return failure();
  std::optional<SmallVector<Value>> operands;
  if (!isFloat(producer->getOperand(0)))
    operands = producer->getOperands();
  else if (!isa<ContractionOp>(producer))
    operands = getOperandCodes(producer);
  if (!operands)
    return failure();
  rewriter.setInsertionPoint(producer);
  replaceByRounding(rewriter, op, producer, *operands);
  return success();
}

/// `quantize(conv(x) + dequantize(r))` is a convolution with a residual.
static LogicalResult formResidual(QuantizeOp op, PatternRewriter &rewriter) {
  auto add = dyn_cast_if_present<AddOp>(getSoleProducer(op));
  if (!add || add.getLhs().getType() != add.getRhs().getType())
    return failure();
  for (unsigned side : {0, 1}) {
    auto conv = add->getOperand(side).getDefiningOp<ConvOp>();
    Value residual = getActivationCodes(add->getOperand(1 - side));
    if (!conv || !residual || !conv->hasOneUse() || isFloat(conv.getInput()) ||
        conv.getResidual())
      continue;
    replaceByRounding(
        rewriter, op, conv,
        {conv.getInput(), conv.getWeights(), conv.getBias(), residual});
    return success();
  }
  return failure();
}

namespace {
/// A product of dequantized activations multiplies their codes, and writes
/// floats.
struct MultiplyCodes : OpInterfaceRewritePattern<QuantizableOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(QuantizableOp op,
                                PatternRewriter &rewriter) const override {
    std::optional<SmallVector<Value>> codes = getOperandCodes(op);
    if (!codes || !multipliesActivations(op))
      return failure();
    rewriter.replaceOp(
        op, recreate(rewriter, op, *codes, op->getResult(0).getType()));
    return success();
  }
};

/// `keep(dequantize(x))` is `dequantize(keep(x))`. Not so for a clip, whose
/// bounds would be rounded.
struct SinkDequantize : OpTraitRewritePattern<KeepsCodes> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<SmallVector<Value>> codes = getOperandCodes(op);
    if (isa<ClipOp>(op) || !codes ||
        !llvm::all_equal(llvm::map_range(
            llvm::make_filter_range(*codes, isTensor), getElementType)))
      return failure();
    Value result = op->getResult(0);
    Value kept =
        recreate(rewriter, op, *codes,
                 withElementType(result, getElementType(codes->front())));
    rewriter.replaceOpWithNewOp<DequantizeOp>(op, result.getType(), kept);
    return success();
  }
};

/// A layer of dequantized operands sums their codes, and writes floats.
struct UseCodes : OpInterfaceRewritePattern<WeightedOp> {
  UseCodes(MLIRContext *context, bool keepBiases)
      : OpInterfaceRewritePattern(context), keepBiases(keepBiases) {}

  LogicalResult matchAndRewrite(WeightedOp op,
                                PatternRewriter &rewriter) const override {
    Value input = getActivationCodes(op.getInput());
    Value weights = getCodes(op.getWeights());
    if (!input || !weights)
      return failure();
    std::optional<int64_t> axis = getQuantizedAxis(getElementType(weights));
    if (axis && *axis != op.getWeightsChannelAxis())
      return failure();
    std::optional<IntegerBias> bias = convertBias(op.getBias(), input, weights);
    if (!bias)
      return failure();
    weights = dropLowestWord(rewriter, weights);
    if (!cast<QuantizableOp>(*op).takesCodes(1, getElementType(weights)))
      return failure();
    bool addsLater = keepBiases && bias->unrounded;
    if (addsLater) {
      bias->sums = Tensor(ElementKind::I32, bias->sums.getShape());
      llvm::fill(bias->sums.getValues<int32_t>(), 0);
    }
    Value sums =
        ConstantOp::create(rewriter, op.getLoc(), bias->sums,
                           getStorageType(getContext(), bias->sums.getKind()));
    Value result = recreate(rewriter, op, {input, weights, sums},
                            op->getResult(0).getType());
    rewriter.replaceOp(op, addsLater
                               ? addBias(rewriter, op, result, *bias->unrounded)
                               : result);
    return success();
  }

  bool keepBiases;
};

struct AbsorbQDQ : qkit::impl::AbsorbQDQPassBase<AbsorbQDQ> {
  using Base::Base;

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<SinkDequantize>(&getContext());
    patterns.add<UseCodes>(&getContext(), keepBiases);
    patterns.add<MultiplyCodes>(&getContext());
    for (auto *pattern :
         {formRequantize, hoistQuantize, mergeQuantize, formResidual})
      patterns.add(pattern);
    if (failed(applyTopDown(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
