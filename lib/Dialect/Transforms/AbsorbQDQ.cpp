//===- AbsorbQDQ.cpp - Make integer ops of float ones ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"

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

static bool isActivationType(Type element) {
  return isQuantized(element, {8}) && !getQuantizedAxis(element);
}

/// Returns the codes of `value` if integer ops can compute on them, or null.
static Value getActivationCodes(Value value) {
  Value codes = getCodes(value);
  return codes && isActivationType(getElementType(codes)) ? codes : Value();
}

/// Returns the activation codes of all operands, or nothing.
static std::optional<SmallVector<Value>> getOperandCodes(Operation *op) {
  auto codes = llvm::map_to_vector(op->getOperands(), getActivationCodes);
  if (llvm::is_contained(codes, Value()))
    return std::nullopt;
  return SmallVector<Value>(codes);
}

/// Returns the op that `quantize` alone rounds to activation codes, or null.
static Operation *getSoleProducer(QuantizeOp quantize) {
  bool qualifies = quantize.getInput().hasOneUse() &&
                   isActivationType(quantize.getType().getElementType());
  return qualifies ? quantize.getInput().getDefiningOp() : nullptr;
}

/// Returns a constant bias in units of the products of `input` and `weights`,
/// or nothing if it does not fit 32 bits.
static std::optional<Tensor> convertBias(Value bias, Value input,
                                         Value weights) {
  Value codes = getCodes(bias);
  std::optional<Tensor> source = matchConstant(codes ? codes : bias);
  if (!source)
    return std::nullopt;
  Tensor result(ElementKind::I32, source->getShape());
  for (int64_t channel = 0; channel < result.size(); ++channel) {
    double value = visitKind(source->getKind(), [&]<typename T>(T) -> double {
      return source->getValues<T>()[channel];
    });
    if (codes) {
      QuantParams params = getQuantParams(codes, channel);
      value = (value - params.zeroPoint) * params.scale;
    }
    float unit =
        getQuantParams(input).scale * getQuantParams(weights, channel).scale;
    double code = value == 0 ? 0 : std::nearbyint(value / unit);
    if (!(code >= INT32_MIN && code <= INT32_MAX))
      return std::nullopt;
    result.getValues<int32_t>()[channel] = static_cast<int32_t>(code);
  }
  return result;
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
  rewriter.setInsertionPoint(producer);
  SmallVector<Value> codes;
  for (Value operand : producer->getOperands())
    codes.push_back(QuantizeOp::create(
        rewriter, op.getLoc(),
        withElementType(operand, op.getType().getElementType()), operand));
  Value kept = recreate(rewriter, producer, codes, op.getType());
  // A relu that the rounding makes redundant must leave its tensor's name
  // behind.
  if (producer->hasTrait<Pointwise>())
    if (Operation *source = producer->getOperand(0).getDefiningOp();
        source && producer->getOperand(0).hasNUses(2))
      source->setLoc(joinOrigins(source, producer));
  rewriter.replaceOp(op, kept);
  rewriter.eraseOp(producer);
  return success();
}

/// An op that reads codes can round its own result.
static LogicalResult mergeQuantize(QuantizeOp op, PatternRewriter &rewriter) {
  Operation *producer = getSoleProducer(op);
  if (!isa_and_present<WeightedOp, AddOp, AvgPoolOp, SoftmaxOp>(producer))
    return failure();
  std::optional<SmallVector<Value>> operands;
  if (!isFloat(producer->getOperand(0)))
    operands = producer->getOperands();
  else if (!isa<WeightedOp>(producer))
    operands = getOperandCodes(producer);
  if (!operands)
    return failure();
  rewriter.setInsertionPoint(producer);
  rewriter.replaceOp(op, recreate(rewriter, producer, *operands, op.getType()));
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
    Value fused =
        recreate(rewriter, conv,
                 {conv.getInput(), conv.getWeights(), conv.getBias(), residual},
                 op.getType());
    fused.getDefiningOp()->setLoc(joinOrigins(conv, add));
    rewriter.replaceOp(op, fused);
    return success();
  }
  return failure();
}

namespace {
/// `keep(dequantize(x))` is `dequantize(keep(x))`. Not so for a clip, whose
/// bounds would be rounded.
struct SinkDequantize : OpTraitRewritePattern<KeepsCodes> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    std::optional<SmallVector<Value>> codes = getOperandCodes(op);
    if (isa<ClipOp>(op) || !codes ||
        !llvm::all_equal(llvm::map_range(*codes, getElementType)))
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
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(WeightedOp op,
                                PatternRewriter &rewriter) const override {
    Value input = getActivationCodes(op.getInput());
    Value weights = getCodes(op.getWeights());
    if (!input || !weights || !isQuantized(getElementType(weights), {8}))
      return failure();
    std::optional<int64_t> axis = getQuantizedAxis(getElementType(weights));
    if (axis && *axis != op.getWeightsChannelAxis())
      return failure();
    std::optional<Tensor> sums = convertBias(op.getBias(), input, weights);
    if (!sums)
      return failure();
    Value bias =
        ConstantOp::create(rewriter, op.getLoc(), *sums, rewriter.getI32Type());
    rewriter.replaceOp(op, recreate(rewriter, op, {input, weights, bias},
                                    op->getResult(0).getType()));
    return success();
  }
};

struct AbsorbQDQ : qkit::impl::AbsorbQDQPassBase<AbsorbQDQ> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<SinkDequantize, UseCodes>(&getContext());
    for (auto *pattern :
         {formRequantize, hoistQuantize, mergeQuantize, formResidual})
      patterns.add(pattern);
    if (failed(applyTopDown(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
