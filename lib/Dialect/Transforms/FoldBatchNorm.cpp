//===- FoldBatchNorm.cpp - Fold gains and offsets -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace qkit {
#define GEN_PASS_DEF_FOLDBATCHNORMPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
/// A constant operand of a pointwise op. It varies along `axis` alone, or has
/// just one value.
struct PerChannel {
  SmallVector<float> values;
  int64_t axis = 0;

  /// `operand` must not widen the `tensor` that it is broadcast against.
  static std::optional<PerChannel> match(Value operand, Value tensor);
  /// Becomes the constant that has the same effect on the input of `move`.
  LogicalResult hoistAbove(Operation *move);
};
} // namespace

std::optional<PerChannel> PerChannel::match(Value operand, Value tensor) {
  ArrayRef<int64_t> shape = getShape(operand), full = getShape(tensor);
  if (!operand.getDefiningOp<ConstantOp>() || shape.size() > full.size() ||
      llvm::count_if(shape, [](int64_t size) { return size != 1; }) > 1)
    return std::nullopt;
  PerChannel constant;
  for (auto [axis, size] : llvm::zip_equal(
           llvm::seq(full.size() - shape.size(), full.size()), shape)) {
    if (size == 1)
      continue;
    if (size != full[axis])
      return std::nullopt;
    constant.axis = static_cast<int64_t>(axis);
  }
  Tensor values = *matchConstant(operand);
  llvm::append_range(constant.values, values.getValues<float>());
  return constant;
}

LogicalResult PerChannel::hoistAbove(Operation *move) {
  if (!isa_and_present<ReshapeOp, SliceOp, TakeOp, TransposeOp>(move))
    return failure();
  if (values.size() == 1)
    return success();
  if (auto transpose = dyn_cast<TransposeOp>(move)) {
    axis = transpose.getPermutation()[axis];
    return success();
  }
  ArrayRef<int64_t> input = getShape(move->getOperand(0));
  SmallVector<float> later = values;
  if (isa<ReshapeOp>(move)) {
    // The input's last axis may hold the result's several times over.
    if (axis + 1 != std::ssize(getShape(move->getResult(0))) || input.empty() ||
        input.back() == kDynamic || input.back() % std::ssize(later) != 0)
      return failure();
    while (std::ssize(values) < input.back())
      values.append(later);
    axis = std::ssize(input) - 1;
    return success();
  }
  if (static_cast<int64_t>(cast<AxisOp>(move).getAxis()) != axis)
    return success();
  auto take = dyn_cast<TakeOp>(move);
  if (!take || input[axis] != std::ssize(values) ||
      !isPermutationVector(take.getIndices()))
    return failure();
  for (auto [source, value] : llvm::zip_equal(take.getIndices(), later))
    values[source] = value;
  return success();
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
  return op->hasTrait<Thresholding>() || isa<func::ReturnOp, QuantizeOp>(op);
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
             (!isa<ContractionOp>(op) && hasUserIn(shown)))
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
    std::optional<PerChannel> constant = PerChannel::match(other, sums);
    if (!constant)
      return failure();
    SmallVector<Operation *> moves;
    while (sums.hasOneUse() &&
           succeeded(constant->hoistAbove(sums.getDefiningOp())))
      sums = moves.emplace_back(sums.getDefiningOp())->getOperand(0);
    auto layer = sums.getDefiningOp<WeightedOp>();
    if (!layer || !sums.hasOneUse() || !isFloat(layer.getInput()) ||
        (!moves.empty() && !isa<ConvOp>(layer)))
      return failure();
    ArrayRef<float> values = constant->values;
    std::optional<Tensor> bias = matchConstant(layer.getBias());
    if (!bias ||
        (values.size() != 1 && constant->axis != layer.getResultChannelAxis()))
      return failure();

    Location loc = layer.getLoc();
    rewriter.setInsertionPoint(layer);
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
    rewriter.replaceOp(layer, folded);
    // These no longer compute the tensors that they were named for.
    moves.push_back(folded.getDefiningOp());
    for (Operation *changed : moves)
      changed->setLoc(joinOrigins(changed, op));
    rewriter.replaceOp(op, moves.front()->getResult(0));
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
