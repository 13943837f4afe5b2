//===- PackBinary.cpp - Make layers of bits -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KnownElements.h"
#include "MonotonicChain.h"
#include "qkit/Dialect/Transforms/OpFilter.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_PACKBINARYPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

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
  auto bound = static_cast<int32_t>(layer.getDepth());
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
  /// The ops from that step or sign to the tensor.
  SmallVector<Operation *> path;
  /// What a step in the place of a sign would give below its threshold of 0.
  float below;
  /// Where it can send a zero with no effect on the tensor: 1, -1, or 0 for
  /// neither way.
  int harmlessZero;

  static std::optional<TwoValues> match(Value tensor);
};

class Packer {
public:
  explicit Packer(int signOfZero) : signOfZero(signOfZero) {}
  /// Packs `op` if it can. Returns why not, if its input has two values.
  StringRef pack(WeightedOp op);

private:
  Value getBits(Value tensor, float low);
  Value replaceSign(const TwoValues &values, bool zeroIsAbove);

  int signOfZero;
  DenseMap<Value, Value> packed, withoutSign;
};
} // namespace

static bool isNeverNegative(Value tensor) {
  auto clip = tensor.getDefiningOp<ClipOp>();
  return tensor.getDefiningOp<ReluOp>() ||
         (clip && clip.getMin().convertToFloat() >= 0);
}

std::optional<TwoValues> TwoValues::match(Value tensor) {
  MonotonicChain chain;
  SmallVector<Operation *> path = {tensor.getDefiningOp()};
  while (!isa_and_present<StepOp, SignOp>(path.back())) {
    tensor = hasAnyTrait<Rearrangement>(path.back()) ||
                     isa_and_present<MaxPoolOp>(path.back())
                 ? path.back()->getOperand(0)
                 : chain.prepend(path.back());
    if (!tensor)
      return std::nullopt;
    path.push_back(tensor.getDefiningOp());
  }
  std::ranges::reverse(path);

  std::optional<float> below = isNeverNegative(path.front()->getOperand(0))
                                   ? 0
                                   : -1,
                       above = 1;
  if (auto step = dyn_cast<StepOp>(path.front())) {
    below = matchScalar(step.getBelow());
    above = matchScalar(step.getAbove());
  }
  if (!below || !above || !chain.isUniform())
    return std::nullopt;
  float third = isa<SignOp>(path.front()) ? 0 : *below;
  std::optional<std::vector<float>> values =
      chain.evaluate({*below, *above, third});
  if (!values)
    return std::nullopt;
  float ofBelow = (*values)[0], ofAbove = (*values)[1], ofThird = (*values)[2];
  return TwoValues{std::min(ofBelow, ofAbove), std::max(ofBelow, ofAbove), path,
                   *below, ofThird == ofBelow ? -1 : ofThird == ofAbove};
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

/// Returns a copy of the tensor that comes from a step. Other readers of the
/// sign keep its zeros.
Value Packer::replaceSign(const TwoValues &values, bool zeroIsAbove) {
  Operation *sign = values.path.front(), *last = values.path.back();
  Value &copy = withoutSign[last->getResult(0)];
  if (copy)
    return copy;
  OpBuilder builder(last);
  SmallVector<Value> operands = {sign->getOperand(0)};
  for (float value : {0.F, 1.F, values.below})
    operands.push_back(createFloats(builder, sign->getLoc(), {}, value));
  auto step =
      StepOp::create(builder, sign->getLoc(), sign->getResultTypes(), operands);
  step.setInclusive(zeroIsAbove);
  step->setDiscardableAttrs(sign->getDiscardableAttrDictionary());
  IRMapping copies;
  copies.map(sign->getResult(0), step.getResult());
  for (Operation *op : llvm::drop_begin(values.path))
    builder.clone(*op, copies);
  return copy = copies.lookup(last->getResult(0));
}

/// Returns each output channel's one magnitude, times `scale`.
static std::optional<std::vector<float>> findGains(const FloatLayer &layer,
                                                   float scale) {
  std::optional<std::vector<float>> gains = findMagnitudes(layer);
  if (!gains)
    return std::nullopt;
  for (float &gain : *gains) {
    gain *= scale;
    if (!std::isfinite(gain))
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
  float low = input->low, high = input->high;
  if (!(high > 0) || (low != 0 && low != -high))
    return "not binary: its input's two values are neither -s and s nor 0 and "
           "s";
  auto conv = dyn_cast<ConvOp>(*op);
  if (conv && conv.getGroups() != 1)
    return "not binary: it has groups";
  if (conv && conv.getLayout() != Layout::NHWC)
    return "not binary: it is not NHWC; run qkit-layout first";
  std::optional<FloatLayer> layer =
      matchConstant(op.getWeights()) ? readFloatLayer(op) : std::nullopt;
  auto gains = layer ? findGains(*layer, high) : std::nullopt;
  if (!gains || layer->getTaps() * layer->getGroupInputs() > kMostBinaryTerms)
    return "not binary: a filter's weights are not constants of one magnitude";
  Value floats = op.getInput();
  if (auto sign = dyn_cast<SignOp>(input->path.front())) {
    int zero = input->harmlessZero ? input->harmlessZero : signOfZero;
    if (zero == 0 && !isNeverZero(sign.getInput()))
      return "not binary: its Sign may give 0; see sign_of_zero";
    floats = replaceSign(*input, zero > 0);
  }

  Value bits = getBits(floats, low);
  IRRewriter rewriter(op);
  Location loc = op.getLoc();
  Value sums = createSums(rewriter, op, bits, layer->weights,
                          low == 0 ? Levels::ZeroOne : Levels::PlusMinusOne);
  Value scaled =
      MulOp::create(rewriter, loc, sums.getType(), sums,
                    createFloats(rewriter, loc, layer->getOutputs(), *gains));
  auto result =
      AddOp::create(rewriter, loc, sums.getType(), scaled, op.getBias());
  for (StringRef name : {kScheduleAttr, kReasonAttr})
    op->removeDiscardableAttr(name);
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
