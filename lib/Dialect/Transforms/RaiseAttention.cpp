//===- RaiseAttention.cpp - Finding attention among its parts -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "KnownElements.h"
#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_RAISEATTENTIONPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
/// A term of the scores. Exporters regroup the axes before the last two, so
/// each term comes with the `sum` whose axes it broadcasts to.
struct Bias {
  Value term, sum;
};

/// What lies between the first product and the softmax.
struct Scores {
  BatchMatMulOp product;
  float scale = 1;
  SmallVector<Bias, 2> biases;
  /// Replaces some scores by a penalty, before the `biases` are added.
  SelectOp mask;
  /// One that is added before the mask.
  std::optional<Bias> earlyBias;
};

/// Each tensor here is a stack of matrices.
class Raiser {
public:
  Raiser(PatternRewriter &rewriter, SizeAnalysis &analysis, Location loc)
      : rewriter(rewriter), analysis(analysis), loc(loc) {}

  LogicalResult raise(BatchMatMulOp second);

private:
  Sizes getStack(Value tensor) {
    Sizes sizes = analysis.getSizes(tensor);
    sizes.pop_back_n(std::min<size_t>(sizes.size(), 2));
    return sizes;
  }
  bool isWhole(Bias bias) {
    return analysis.getSizes(bias.term) == analysis.getSizes(bias.sum);
  }
  Value matchRestacking(Value tensor);
  Value skipRestacking(Value tensor);
  std::optional<Scores> matchScores(Value tensor);
  void chooseStack(BatchMatMulOp first, BatchMatMulOp second);
  bool canArrange(BatchMatMulOp first, BatchMatMulOp second);

  Value reshapeTo(Value tensor, ArrayRef<Size> sizes);
  Value arrangeHeads(Value tensor, bool isTransposed, float *scale);
  Value convertMask(SelectOp mask, std::optional<Bias> earlyBias);
  Value dropRepeats(Value tensor, int effort = 8);
  void addBias(Bias bias, SmallVectorImpl<Value> &biases);

  PatternRewriter &rewriter;
  SizeAnalysis &analysis;
  Location loc;
  /// The batch and the heads.
  Sizes stack;
};
} // namespace

/// Returns the scalar with which `op` replaces scores, if it is low enough that
/// adding it does as well.
static std::optional<float> matchPenalty(SelectOp op) {
  std::optional<float> penalty = matchScalar(op.getOnTrue());
  penalty = penalty ? penalty : matchScalar(op.getOnFalse());
  return penalty && *penalty <= -1e9F ? penalty : std::nullopt;
}

/// Returns the `p` of `select(p != p, 0, p)`, or null.
static Value matchNanGuard(Value tensor) {
  auto op = tensor.getDefiningOp<SelectOp>();
  auto test = op ? op.getCondition().getDefiningOp<CompareOp>() : nullptr;
  if (!test || test.getPredicate() != ComparePredicate::Ne ||
      llvm::count(test->getOperands(), op.getOnFalse()) != 2 ||
      matchScalar(op.getOnTrue()) != 0 || !op->hasOneUse() ||
      !test->hasOneUse() || !op.getOnFalse().hasNUses(3))
    return {};
  return op.getOnFalse();
}

/// Returns the input of a reshape that keeps the matrices whole, or null.
Value Raiser::matchRestacking(Value tensor) {
  auto op = tensor.getDefiningOp<ReshapeOp>();
  if (!op || getShape(op).size() < 2 ||
      ArrayRef(analysis.getSizes(op.getInput())).take_back(2) !=
          ArrayRef(analysis.getSizes(op)).take_back(2))
    return {};
  return op.getInput();
}

Value Raiser::skipRestacking(Value tensor) {
  while (tensor.hasOneUse() && matchRestacking(tensor))
    tensor = matchRestacking(tensor);
  return tensor;
}

std::optional<Scores> Raiser::matchScores(Value tensor) {
  tensor = skipRestacking(tensor);
  Operation *op = tensor.getDefiningOp();
  if (!op || !tensor.hasOneUse() || !llvm::all_of(op->getResults(), isFloat))
    return std::nullopt;
  if (auto product = dyn_cast<BatchMatMulOp>(op))
    return Scores{product, 1, {}, nullptr, std::nullopt};
  if (!isa<AddOp, DivOp, MulOp, SelectOp>(op))
    return std::nullopt;

  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<Scores> scores = matchScores(operand.get());
    if (!scores ||
        analysis.getSizes(operand.get()) != analysis.getSizes(tensor))
      continue;
    if (isa<AddOp>(op)) {
      Value term = op->getOperand(1 - operand.getOperandNumber());
      scores->biases.push_back({term, tensor});
      return isFloat(term) ? scores : std::nullopt;
    }
    if (isa<SelectOp>(op) && scores->biases.size() == 1 &&
        (scores->biases[0].sum == operand.get() || isWhole(scores->biases[0])))
      scores->earlyBias = scores->biases.pop_back_val();
    if (scores->mask || !scores->biases.empty())
      return std::nullopt;
    scores->mask = dyn_cast<SelectOp>(op);
    bool isKnown = scores->mask
                       ? matchPenalty(scores->mask).has_value()
                       : matchScaling(tensor, scores->scale) != nullptr;
    return isKnown ? scores : std::nullopt;
  }
  return std::nullopt;
}

/// Old code merges the heads into the batch. The queries still show them.
void Raiser::chooseStack(BatchMatMulOp first, BatchMatMulOp second) {
  Size count = multiply(getStack(second));
  for (Value tensor :
       {Value(second), Value(first), lookThroughReshapes(first.getLhs())}) {
    stack = getStack(tensor);
    if (stack.size() == 2 && getShape(tensor)[1] > 0 &&
        multiply(stack) == count)
      return;
  }
  stack = {count, 1};
}

Value Raiser::reshapeTo(Value tensor, ArrayRef<Size> sizes) {
  return reshape(rewriter, loc, tensor, getStaticShape(sizes), sizes, analysis);
}

/// Returns an operand of a product as `[B, tokens, H, channels]`. If there is a
/// `scale`, it takes over any factors.
Value Raiser::arrangeHeads(Value tensor, bool isTransposed, float *scale) {
  Sizes sizes = getStack(tensor);
  if (multiply(sizes) == multiply(stack))
    sizes = stack;
  sizes.insert(sizes.begin(), 2 - sizes.size(), 1);
  for (Value next = tensor; next;) {
    tensor = next;
    next = matchRestacking(tensor);
    if (!next && scale)
      next = matchScaling(tensor, *scale);
    auto transpose = tensor.getDefiningOp<TransposeOp>();
    if (transpose && llvm::equal(transpose.getPermutation().drop_back(2),
                                 llvm::seq(std::ssize(getShape(tensor)) - 2))) {
      next = transpose.getInput();
      isTransposed ^= !llvm::is_sorted(transpose.getPermutation());
    }
  }

  // Grouped heads are repeated along a new axis, after that of the groups.
  if (auto op = tensor.getDefiningOp<BroadcastOp>();
      op && getShape(op).size() == 5) {
    Sizes once = analysis.getSizes(op);
    once[2] = 1;
    if (once[0] == sizes[0] && once[1].isStatic() &&
        analysis.getSizes(op.getInput()) == once) {
      tensor = op.getInput();
      sizes[1] = once[1];
    }
  }
  llvm::append_range(sizes, ArrayRef(analysis.getSizes(tensor)).take_back(2));
  return rewriter.createOrFold<TransposeOp>(loc, reshapeTo(tensor, sizes),
                                            isTransposed ? Shape{0, 3, 1, 2}
                                                         : Shape{0, 2, 1, 3});
}

Value Raiser::convertMask(SelectOp mask, std::optional<Bias> earlyBias) {
  // Where all keys are masked, none may stand out.
  Value first =
      createFloats(rewriter, loc, {}, std::min(*matchPenalty(mask), -1e30F));
  Value second =
      earlyBias ? earlyBias->term : createFloats(rewriter, loc, {}, 0.0F);
  if (earlyBias && isWhole(*earlyBias))
    second = reshapeLike(rewriter, loc, second, mask, analysis);
  if (!matchScalar(mask.getOnTrue()))
    std::swap(first, second);
  Value condition = mask.getCondition();
  return createInferred<SelectOp>(rewriter, loc, rewriter.getF32Type(),
                                  condition, first, second);
}

/// Returns a tensor that broadcasts to `tensor`, and is smaller if it can be.
Value Raiser::dropRepeats(Value tensor, int effort) {
  Operation *op = tensor.getDefiningOp();
  if (!op || effort == 0)
    return tensor;
  if (isa<BroadcastOp>(op))
    return dropRepeats(op->getOperand(0), effort);
  // Exporters spread a mask over the queries by testing their positions.
  if (auto test = dyn_cast<CompareOp>(op);
      test && test.getPredicate() == ComparePredicate::Ge &&
      lookThroughReshapes(test.getLhs()).getDefiningOp<IotaOp>() &&
      matchSizes(test.getRhs(), analysis) == Sizes{0}) {
    static constexpr uint8_t kTrue = 1;
    return ConstantOp::create(rewriter, op->getLoc(),
                              Tensor::borrow(ElementKind::U8, {}, &kTrue),
                              getElementType(tensor));
  }
  auto reduce = dyn_cast<ReduceOp>(op);
  if (reduce && reduce.getCombiner() == Combiner::Max) {
    Value input = dropRepeats(reduce.getInput(), effort - 1);
    if (input == reduce.getInput() ||
        getShape(input).size() != getShape(tensor).size() ||
        getShape(input)[reduce.getAxis()] == 1)
      return tensor;
    return createInferred<ReduceOp>(rewriter, op->getLoc(),
                                    getElementType(tensor), input,
                                    reduce.getAxis(), Combiner::Max);
  }
  if (!op->hasTrait<Pointwise>() || isBits(tensor))
    return tensor;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return dropRepeats(operand, effort - 1);
  });
  if (llvm::equal(operands, op->getOperands()))
    return tensor;
  Value smaller = recreate(rewriter, op, operands,
                           RankedTensorType::get({}, getElementType(tensor)));
  std::ignore = updateResultShape(smaller.getDefiningOp<GraphOp>());
  return smaller;
}

/// The op reads each bias where it lies, so none need be written out in full.
void Raiser::addBias(Bias bias, SmallVectorImpl<Value> &biases) {
  Value term = dropRepeats(bias.term), sum = bias.sum;
  if (auto op = term.getDefiningOp<AddOp>();
      op && llvm::all_of(op->getOperands(), [&](Value operand) {
        return isFloat(operand) && !matchScalar(operand) &&
               getShape(operand) != getShape(op);
      })) {
    addBias({op.getLhs(), sum}, biases);
    return addBias({op.getRhs(), sum}, biases);
  }
  if (getStack(sum) == stack)
    return biases.push_back(term);

  Sizes sizes = analysis.getSizes(term), frame = getStack(sum);
  sizes.insert(sizes.begin(), frame.size() + 2 - sizes.size(), 1);
  // These axes become the batch and the heads, of which it must have all or 1.
  size_t outer = frame.size() - (!frame.empty() && frame.back() == stack[1]);
  Sizes merged = {1, outer < frame.size() ? sizes[outer] : Size(1)};
  if (multiply(ArrayRef(sizes).take_front(outer)) != 1) {
    merged = {stack[0], outer < frame.size() ? merged[1] : stack[1]};
    std::copy_n(frame.begin(), outer, sizes.begin());
    auto broadcast = BroadcastOp::create(
        rewriter, loc,
        RankedTensorType::get(getStaticShape(sizes), rewriter.getF32Type()),
        term, ValueRange(), Shape());
    setResultSizes(rewriter, broadcast, sizes, analysis);
    term = broadcast;
  }
  merged.append(sizes.end() - 2, sizes.end());
  biases.push_back(reshapeTo(term, merged));
}

/// Keys and values may be shared among heads, but the queries must have all.
bool Raiser::canArrange(BatchMatMulOp first, BatchMatMulOp second) {
  auto isWholeStack = [&](Value tensor) {
    return multiply(getStack(tensor)) == multiply(stack);
  };
  auto suits = [&](Value operand, BatchMatMulOp reader) {
    return isFloat(operand) &&
           (isWholeStack(operand) || getStack(reader) == stack);
  };
  for (int64_t width :
       {getShape(first.getLhs()).back(), getShape(second).back()})
    if (width < 1 || width > AttentionOp::kWidestHead)
      return false;
  Sizes queries = getStack(first.getLhs());
  bool hasAllHeads = isWholeStack(first.getLhs()) ||
                     (!queries.empty() && queries.back() == stack[1]);
  return isFloat(second) && isWholeStack(first) && hasAllHeads &&
         suits(first.getLhs(), first) && suits(first.getRhs(), first) &&
         suits(second.getRhs(), second);
}

LogicalResult Raiser::raise(BatchMatMulOp second) {
  Value shares = skipRestacking(second.getLhs());
  Value guarded = matchNanGuard(shares);
  auto softmax = (guarded ? guarded : shares).getDefiningOp<SoftmaxOp>();
  if (!softmax || (!guarded && !shares.hasOneUse()) || !isFloat(softmax) ||
      softmax.getAxis() + 1 != getShape(softmax).size())
    return failure();
  std::optional<Scores> scores = matchScores(softmax.getInput());
  if (!scores)
    return failure();

  BatchMatMulOp first = scores->product;
  chooseStack(first, second);
  if (!canArrange(first, second))
    return failure();

  Value queries = arrangeHeads(first.getLhs(), false, &scores->scale);
  Value keys = arrangeHeads(first.getRhs(), true, &scores->scale);
  Value values = arrangeHeads(second.getRhs(), false, nullptr);
  SmallVector<Value> biases;
  if (scores->mask)
    addBias({convertMask(scores->mask, scores->earlyBias), scores->mask},
            biases);
  for (Bias bias : scores->biases)
    addBias(bias, biases);
  Value result = createInferred<AttentionOp>(
      rewriter, loc, rewriter.getF32Type(), queries, keys, values, biases,
      /*lengths=*/Value(), APFloat(scores->scale), /*rounds=*/false,
      /*zeroes_nans=*/guarded != nullptr, /*heads=*/nullptr);
  result.getDefiningOp()->setAttr(
      kPartsAttr, rewriter.getArrayAttr({first.getLoc(), softmax.getLoc()}));
  result = TransposeOp::create(rewriter, loc, result, {0, 2, 1, 3});
  rewriter.replaceOp(second,
                     reshapeLike(rewriter, loc, result, second, analysis));
  return success();
}

static LogicalResult raiseAttention(BatchMatMulOp op, PatternRewriter &rewriter,
                                    SizeAnalysis &analysis) {
  return Raiser(rewriter, analysis, op.getLoc()).raise(op);
}

namespace {
struct RaiseAttention : qkit::impl::RaiseAttentionPassBase<RaiseAttention> {
  void runOnOperation() override {
    if (getOperation().getOps<SoftmaxOp>().empty())
      return;
    // A mask's batch and length are those of the tokens, whatever their names.
    SizeAnalysis analysis({.assumesEqual = true});
    for (Value tensor : getTensors(getOperation()))
      analysis.getSizes(tensor);
    RewritePatternSet patterns(&getContext());
    addPattern(patterns, raiseAttention, analysis);
    if (failed(applyTopDown(getOperation(), std::move(patterns), &analysis)))
      signalPassFailure();
  }
};
} // namespace
