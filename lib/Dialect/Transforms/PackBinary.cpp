//===- PackBinary.cpp - Make layers of bits -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MonotonicChain.h"
#include "Rewriting.h"
#include "Selection.h"

#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_PACKBINARYPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static std::optional<float> matchScalar(Value value) {
  std::optional<Tensor> constant = matchConstant(value);
  if (!constant || constant->size() != 1)
    return std::nullopt;
  return constant->getAs<float>(0);
}

/// Returns whether all sums of `op` have the parity of their number of terms.
static bool keepsParity(BinaryOp op) {
  auto conv = dyn_cast<BinaryConvOp>(*op);
  return op.getLevels() == Levels::PlusMinusOne &&
         (!conv ||
          (!conv.getAutoPad() && *llvm::max_element(conv.getPads()) == 0));
}

/// Returns whether no sum of a binary layer can make `tensor` zero.
static bool isNeverZero(Value tensor) {
  MonotonicChain chain;
  while (tensor && !tensor.getDefiningOp<BinaryOp>()) {
    auto pool = tensor.getDefiningOp<MaxPoolOp>();
    tensor = pool && pool.getLayout() == Layout::NHWC
                 ? pool.getInput()
                 : chain.prepend(tensor.getDefiningOp());
  }
  if (!tensor)
    return false;
  auto layer = tensor.getDefiningOp<BinaryOp>();
  int64_t channels = getShape(tensor).back();
  auto bound = static_cast<int32_t>(countTerms(layer));
  auto positive =
      chain.findCrossings(channels, bound, [](float x) { return x > 0; });
  auto negative =
      chain.findCrossings(channels, bound, [](float x) { return x < 0; });
  if (!positive || !negative)
    return false;

  // Zeros come in one run: from the least sum on, or from just after a
  // crossing.
  auto hasZeroFrom = [&](function_ref<int32_t(int64_t)> getStart) {
    std::vector<float> probes;
    for (int64_t channel = 0; channel < channels; ++channel) {
      int32_t sum = getStart(channel);
      sum += keepsParity(layer) && (sum + bound) % 2 != 0;
      probes.push_back(static_cast<float>(std::min(sum, bound)));
    }
    std::optional<std::vector<float>> results = chain.evaluate(probes);
    return !results || llvm::is_contained(*results, 0.F);
  };
  return !hasZeroFrom([&](int64_t) { return -bound; }) &&
         !hasZeroFrom([&](int64_t i) { return (*positive)[i].last + 1; }) &&
         !hasZeroFrom([&](int64_t i) { return (*negative)[i].last + 1; });
}

namespace {
/// A tensor that a step or a sign has left with two values.
struct TwoValues {
  float low, high;
  /// If this is set, it must not give its third value.
  SignOp sign;

  static std::optional<TwoValues> match(Value tensor);
};

class Packer {
public:
  explicit Packer(int signOfZero) : signOfZero(signOfZero) {}
  /// Packs `op` if it can. Returns why not, if its input has two values.
  StringRef pack(WeightedOp op);

private:
  Value getBits(Value tensor, float low);
  void settleZero(SignOp sign) const;

  int signOfZero;
  DenseMap<Value, Value> packed;
};
} // namespace

std::optional<TwoValues> TwoValues::match(Value tensor) {
  MonotonicChain chain;
  while (tensor && !isa_and_present<StepOp, SignOp>(tensor.getDefiningOp())) {
    Operation *op = tensor.getDefiningOp();
    tensor = isa_and_present<ReshapeOp, TransposeOp, MaxPoolOp>(op)
                 ? op->getOperand(0)
                 : chain.prepend(op);
  }
  if (!tensor || !chain.isUniform())
    return std::nullopt;
  std::optional<float> below = -1, above = 1;
  if (auto step = tensor.getDefiningOp<StepOp>()) {
    below = matchScalar(step.getBelow());
    above = matchScalar(step.getAbove());
  }
  auto values =
      below && above ? chain.evaluate({*below, *above}) : std::nullopt;
  if (!values)
    return std::nullopt;
  llvm::sort(*values);
  return TwoValues{values->front(), values->back(),
                   tensor.getDefiningOp<SignOp>()};
}

static bool fillsBytes(Value tensor) {
  ArrayRef<int64_t> shape = getShape(tensor);
  return !shape.empty() && shape.back() != kDynamic && shape.back() % 8 == 0;
}

/// Packs as early as it can, so that a layer before may write the bits itself.
Value Packer::getBits(Value tensor, float low) {
  if (Value bits = packed.lookup(tensor))
    return bits;
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  Type type = withElementType(tensor, builder.getI1Type());
  Location loc = tensor.getLoc();
  auto reshape = tensor.getDefiningOp<ReshapeOp>();
  auto step = tensor.getDefiningOp<StepOp>();
  Value bits;
  if (reshape && fillsBytes(tensor) && fillsBytes(reshape.getInput()))
    bits = recreate(builder, reshape, getBits(reshape.getInput(), low), type);
  else if (step && !step.getInclusive() &&
           matchScalar(step.getBelow()) == low &&
           getShape(step.getInput()) == getShape(tensor))
    bits = PackBitsOp::create(builder, loc, type, step.getInput(),
                              step.getThreshold());
  else
    bits = PackBitsOp::create(builder, loc, type, tensor,
                              createFloats(builder, loc, {}, low));
  bits.getDefiningOp()->setDiscardableAttrs(builder.getDictionaryAttr({}));
  return packed[tensor] = bits;
}

void Packer::settleZero(SignOp sign) const {
  IRRewriter rewriter(sign);
  Location loc = sign.getLoc();
  SmallVector<Value> operands = {sign.getInput()};
  for (float value : {0.F, 1.F, -1.F})
    operands.push_back(createFloats(rewriter, loc, {}, value));
  auto step = StepOp::create(rewriter, loc, sign.getType(), operands);
  step.setInclusive(signOfZero > 0);
  step->setDiscardableAttrs(sign->getDiscardableAttrDictionary());
  rewriter.replaceOp(sign, step);
}

/// Returns each output channel's one magnitude, times `scale`.
static std::optional<std::vector<float>> findGains(const FloatLayer &layer,
                                                   float scale) {
  std::vector<float> gains;
  for (int64_t output = 0; output < layer.getOutputs(); ++output) {
    ArrayRef<float> filter = layer.weights.slice(output, 1).getValues<float>();
    float magnitude = std::abs(filter.front());
    if (llvm::any_of(filter,
                     [&](float w) { return std::abs(w) != magnitude; }) ||
        !std::isfinite(gains.emplace_back(magnitude * scale)))
      return std::nullopt;
  }
  return gains;
}

static Value createSums(OpBuilder &builder, WeightedOp op, Value bits,
                        const Tensor &weights, Levels levels) {
  Location loc = op.getLoc();
  auto conv = dyn_cast<ConvOp>(*op);
  Tensor signs(ElementKind::U8, conv ? Shape(getShape(op.getWeights()))
                                     : Shape{weights.getShape().front(),
                                             weights.getShape().back()});
  llvm::transform(weights.getValues<float>(),
                  signs.getValues<uint8_t>().begin(),
                  [](float weight) { return weight > 0; });
  Value filters = ConstantOp::create(builder, loc, signs, builder.getI1Type());
  Type type = op->getResult(0).getType();
  if (!conv)
    return BinaryMatMulOp::create(builder, loc, type, bits, filters, levels);
  return BinaryConvOp::create(builder, loc, type, bits, filters, levels,
                              conv.getStrides(), conv.getDilations(),
                              conv.getPads(), conv.getAutoPadAttr());
}

StringRef Packer::pack(WeightedOp op) {
  std::optional<TwoValues> input =
      isFloat(op.getInput()) ? TwoValues::match(op.getInput()) : std::nullopt;
  if (!input)
    return "";
  auto [low, high, sign] = *input;
  if (!(high > 0) || (low != 0 && low != -high))
    return "not binary: its input's two values are neither -s and s nor 0 and "
           "s";
  if (auto conv = dyn_cast<ConvOp>(*op);
      conv && (conv.getGroups() != 1 || conv.getLayout() != Layout::NHWC))
    return "not binary: it has groups, or is not NHWC";
  std::optional<FloatLayer> layer =
      matchConstant(op.getWeights()) ? readFloatLayer(op) : std::nullopt;
  auto gains = layer ? findGains(*layer, high) : std::nullopt;
  if (!gains || layer->getTaps() * layer->getGroupInputs() > kMostBinaryTerms)
    return "not binary: a filter's weights are not constants of one magnitude";
  if (sign && signOfZero == 0 && !isNeverZero(sign.getInput()))
    return "not binary: its Sign may give 0; see sign_of_zero";
  if (sign)
    settleZero(sign);

  Value bits = getBits(op.getInput(), low);
  IRRewriter rewriter(op);
  Location loc = op.getLoc();
  Value sums = createSums(rewriter, op, bits, layer->weights,
                          low == 0 ? Levels::ZeroOne : Levels::PlusMinusOne);
  Value scaled =
      MulOp::create(rewriter, loc, sums.getType(), sums,
                    createFloats(rewriter, loc, layer->getOutputs(), *gains));
  auto result =
      AddOp::create(rewriter, loc, sums.getType(), scaled, op.getBias());
  op->removeDiscardableAttr(kScheduleAttr);
  result->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(op, result);
  return "";
}

namespace {
struct PackBinary : qkit::impl::PackBinaryPassBase<PackBinary> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())) || failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(FuncOp function) {
    if (signOfZero < -1 || signOfZero > 1)
      return emitError(UnknownLoc::get(&getContext()))
             << "the sign of zero must be 1, -1 or 0, but is "
             << signOfZero.getValue();
    RewritePatternSet patterns(&getContext());
    BinarizeActivationsOp::getCanonicalizationPatterns(patterns, &getContext());
    if (failed(applyTopDown(function, std::move(patterns))))
      return failure();
    FailureOr<OpSet> leftOut = findLeftOut(function, include, exclude);
    if (failed(leftOut))
      return failure();

    Packer packer(signOfZero);
    for (WeightedOp op : llvm::to_vector(function.getOps<WeightedOp>()))
      if (StringRef reason = leftOut->contains(op) ? "" : packer.pack(op);
          !reason.empty())
        op->setAttr(kReasonAttr, StringAttr::get(&getContext(), reason));
    // With no patterns, this erases the floats that are now dead.
    return applyTopDown(function, RewritePatternSet(&getContext()));
  }
};
} // namespace
