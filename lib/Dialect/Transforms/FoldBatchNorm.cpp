//===- FoldBatchNorm.cpp - Fold gains and offsets -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns the constant `operand` if, when it is broadcast against the result
/// of `layer`, it has one value for each channel or one for all.
static std::optional<Tensor> matchPerChannel(Value operand, WeightedOp layer) {
  ArrayRef<int64_t> result = getShape(layer->getResult(0));
  ArrayRef<int64_t> shape = getShape(operand);
  if (shape.size() > result.size())
    return std::nullopt;
  for (auto [index, size] : llvm::enumerate(shape)) {
    auto axis = static_cast<int64_t>(result.size() - shape.size() + index);
    if (size != 1 &&
        (axis != layer.getResultChannelAxis() || size != result[axis]))
      return std::nullopt;
  }
  return matchConstant(operand);
}

/// Creates a constant of `combine(value, perChannel[c])`, where `c` is each
/// value's index along `axis`.
template <typename Combine>
static Value combineAlong(OpBuilder &builder, Location loc,
                          const Tensor &values, int64_t axis,
                          ArrayRef<float> perChannel, Combine combine) {
  int64_t inner = getDenseStrides(values.getShape())[axis];
  std::vector<float> result = values.getValues<float>().vec();
  size_t channel = 0;
  for (MutableArrayRef<float> rest = result; !rest.empty();
       rest = rest.drop_front(inner)) {
    for (float &value : rest.take_front(inner))
      value = combine(value, perChannel[channel]);
    channel = (channel + 1) % perChannel.size();
  }
  return createFloats(builder, loc, values.getShape(), result);
}

static bool makesWholeNumbers(Operation *op) {
  if (auto math = dyn_cast<MathOp>(op))
    return math.getFunction() == MathFunction::Floor ||
           math.getFunction() == MathFunction::Round;
  return isa<CastOp>(op);
}

static bool showsLastBits(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.givesIndex();
  return isa<func::ReturnOp, QuantizeOp, SignOp, StepOp>(op);
}

/// Returns the divisions whose last bits are lost in the sums of later layers.
static DenseSet<Operation *> findSummedDivisions(FuncOp function) {
  DenseSet<Operation *> rounded, shown, summed;
  for (Operation &op : llvm::reverse(function.front())) {
    auto hasUserIn = [&](const DenseSet<Operation *> &ops) {
      return llvm::any_of(op.getUsers(),
                          [&](Operation *user) { return ops.contains(user); });
    };
    if (makesWholeNumbers(&op) || hasUserIn(rounded))
      rounded.insert(&op);
    else if (showsLastBits(&op) ||
             (!isa<WeightedOp, BatchMatMulOp>(op) && hasUserIn(shown)))
      shown.insert(&op);
    else if (isa<DivOp>(op))
      summed.insert(&op);
  }
  return summed;
}

/// A product is faster, and a layer can absorb it, but its last bit may be off.
static void multiplyByReciprocal(DivOp op, bool mustBeExact) {
  std::optional<Tensor> divisors = matchConstant(op.getRhs());
  if (!divisors)
    return;
  std::vector<float> factors;
  for (float divisor : divisors->getValues<float>()) {
    factors.push_back(1 / divisor);
    if (!std::isnormal(factors.back()) ||
        (mustBeExact && !APFloat(divisor).getExactInverse(nullptr)))
      return;
  }
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<MulOp>(
      op, op.getType(), op.getLhs(),
      createFloats(rewriter, op.getLoc(), divisors->getShape(), factors));
}

namespace {
/// `(x . w + b) * c` is `x . (w * c) + b * c`, and `(x . w + b) + c` is
/// `x . w + (b + c)`.
template <typename Op, typename Combine>
struct FoldIntoLayer : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    Value sums = op.getLhs(), other = op.getRhs();
    if (sums.getDefiningOp<ConstantOp>())
      std::swap(sums, other);
    auto layer = sums.getDefiningOp<WeightedOp>();
    if (!layer || !sums.hasOneUse() || !isFloat(layer.getInput()))
      return failure();
    std::optional<Tensor> constant = matchPerChannel(other, layer);
    std::optional<Tensor> bias = matchConstant(layer.getBias());
    if (!constant || !bias)
      return failure();

    Location loc = layer.getLoc();
    ArrayRef<float> values = constant->getValues<float>();
    Value newWeights = layer.getWeights();
    if constexpr (std::is_same_v<Op, MulOp>) {
      std::optional<Tensor> weights = matchConstant(newWeights);
      if (!weights)
        return failure();
      newWeights =
          combineAlong(rewriter, loc, *weights, layer.getWeightsChannelAxis(),
                       values, Combine());
    }
    Value newBias = combineAlong(rewriter, loc, *bias, 0, values, Combine());
    Value folded =
        recreate(rewriter, layer, {layer.getInput(), newWeights, newBias},
                 sums.getType());
    folded.getDefiningOp()->setLoc(joinOrigins(layer, op));
    rewriter.replaceOp(op, folded);
    rewriter.eraseOp(layer);
    return success();
  }
};

struct FoldBatchNorm : qkit::impl::FoldBatchNormPassBase<FoldBatchNorm> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    DenseSet<Operation *> summed = findSummedDivisions(getOperation());
    for (DivOp op : llvm::make_early_inc_range(getOperation().getOps<DivOp>()))
      multiplyByReciprocal(op, /*mustBeExact=*/!summed.contains(op));

    RewritePatternSet patterns(&getContext());
    BatchNormOp::getCanonicalizationPatterns(patterns, &getContext());
    patterns.add<FoldIntoLayer<MulOp, std::multiplies<float>>,
                 FoldIntoLayer<AddOp, std::plus<float>>>(&getContext());
    if (failed(applyTopDown(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace
