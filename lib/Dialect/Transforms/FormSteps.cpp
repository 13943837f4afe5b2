//===- FormSteps.cpp - Make steps of comparisons --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// A binary layer is found by the `qkit.step` before it, but exporters write
// that in many ways. Whatever is computed from one comparison and scalars has
// just two values, so it first becomes a select between those, and then a step:
//
//   cast(x > 0) * 2 - 1   ->   select(x > 0, 1, -1)   ->   step(x, 0, 1, -1)
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"

#include "qkit/Reference/Interpreter.h"

#include <array>
#include <functional>

using namespace mlir;
using namespace qkit;

/// Returns the op of a `condition` that compares floats by their order.
static CompareOp matchThreshold(Value condition) {
  auto op = condition.getDefiningOp<CompareOp>();
  return op && isFloat(op.getLhs()) &&
                 op.getPredicate() != ComparePredicate::Eq &&
                 op.getPredicate() != ComparePredicate::Ne
             ? op
             : nullptr;
}

namespace {
/// A tensor that is one of two constants, by a comparison.
struct TwoValues {
  CompareOp comparison;
  /// Where it holds, and where it does not.
  std::array<Tensor, 2> values;

  static std::optional<TwoValues> match(Value tensor);
};
} // namespace

std::optional<TwoValues> TwoValues::match(Value tensor) {
  static constexpr uint8_t kTrue = 1, kFalse = 0;
  if (CompareOp comparison = matchThreshold(tensor))
    return TwoValues{comparison,
                     {Tensor::borrow(ElementKind::U8, {}, &kTrue),
                      Tensor::borrow(ElementKind::U8, {}, &kFalse)}};
  auto select = tensor.getDefiningOp<SelectOp>();
  CompareOp comparison =
      select ? matchThreshold(select.getCondition()) : nullptr;
  if (!comparison)
    return std::nullopt;
  std::optional<Tensor> onTrue = matchConstant(select.getOnTrue()),
                        onFalse = matchConstant(select.getOnFalse());
  if (!onTrue || !onFalse)
    return std::nullopt;
  return TwoValues{comparison, {*onTrue, *onFalse}};
}

/// A rounding must stay, for an integer layer to find. Codes of scale 1 are
/// just how narrow integers are held.
static bool holdsPlainNumbers(Value tensor) {
  Type element = getElementType(tensor);
  if (!isa<quant::QuantizedType>(element))
    return !isBits(tensor);
  QuantParams params = getQuantParams(element);
  return isActivationCode(element) && params.scale == 1 &&
         params.zeroPoint == 0;
}

/// Returns the only operand of `op` that is not a constant scalar, or null.
static Value getSoleVariable(Operation *op) {
  Value variable;
  for (Value operand : op->getOperands()) {
    auto constant = operand.getDefiningOp<ConstantOp>();
    if (constant && constant.getType().getNumElements() == 1)
      continue;
    if (variable && variable != operand)
      return {};
    variable = operand;
  }
  return variable;
}

namespace {
/// `f(select(c, a, b))` is `select(c, f(a), f(b))`.
struct FoldIntoSelect : OpTraitRewritePattern<Pointwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    Value variable = getSoleVariable(op), result = op->getResult(0);
    auto input = variable ? TwoValues::match(variable) : std::nullopt;
    if (!input || getShape(variable) != getShape(result) ||
        !holdsPlainNumbers(result) ||
        (isa<SelectOp>(op) &&
         matchThreshold(op->getOperand(0)) == input->comparison))
      return failure();

    SmallVector<Tensor, 2> results;
    for (const Tensor &values : input->values) {
      FailureOr<Tensor> flat = evaluateFlat(
          op, llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
            return matchConstant(operand).value_or(values);
          }));
      if (failed(flat))
        return failure();
      results.push_back(flat->reshape(values.getShape()));
    }
    auto create = [&](const Tensor &values) -> Value {
      return ConstantOp::create(rewriter, op->getLoc(), values,
                                getElementType(result));
    };
    Value onTrue = create(results[0]), onFalse = create(results[1]);
    rewriter.replaceOpWithNewOp<SelectOp>(op, result.getType(),
                                          input->comparison, onTrue, onFalse);
    return success();
  }
};
} // namespace

/// `select(not(c), a, b)` is `select(c, b, a)`.
static LogicalResult selectByComparison(SelectOp op,
                                        PatternRewriter &rewriter) {
  std::optional<TwoValues> condition = TwoValues::match(op.getCondition());
  if (!condition || matchThreshold(op.getCondition()))
    return failure();
  auto [onTrue, onFalse] = condition->values;
  if (!onTrue.getShape().empty() || !onFalse.getShape().empty() ||
      onTrue.getBytes() == onFalse.getBytes())
    return failure();
  Value first = op.getOnTrue(), second = op.getOnFalse();
  if (!onTrue.getAs<bool>(0))
    std::swap(first, second);
  rewriter.replaceOpWithNewOp<SelectOp>(op, op.getType(), condition->comparison,
                                        first, second);
  return success();
}

/// Only a step between scalars can be packed, and `ones_like(x)` is no scalar.
template <typename Op>
static LogicalResult shrinkSplat(Op op, PatternRewriter &rewriter) {
  if (llvm::none_of(op->getOperands(), [&](Value operand) {
        return !operand.getDefiningOp<ConstantOp>() &&
               getShape(operand) == getShape(op);
      }))
    return failure();
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<Tensor> values = matchConstant(operand.get());
    if (!values || values->getShape().empty() || values->size() == 0)
      continue;
    StringRef bytes = values->getBytes();
    int64_t width = getElementSize(values->getKind());
    if (bytes.drop_front(width) != bytes.drop_back(width))
      continue;
    Value scalar =
        ConstantOp::create(rewriter, op.getLoc(),
                           Tensor::borrow(values->getKind(), {}, bytes.data()),
                           getElementType(operand.get()));
    rewriter.modifyOpInPlace(op, [&] { operand.set(scalar); });
    return success();
  }
  return failure();
}

static Value negate(OpBuilder &builder, Location loc, Value tensor) {
  if (std::optional<Tensor> values = matchConstant(tensor))
    return createFloats(
        builder, loc, values->getShape(),
        llvm::map_to_vector(values->getValues<float>(), std::negate()));
  return MulOp::create(builder, loc, tensor.getType(), tensor,
                       createFloats(builder, loc, {}, -1.F));
}

static LogicalResult formStep(SelectOp op, PatternRewriter &rewriter) {
  CompareOp comparison = matchThreshold(op.getCondition());
  if (!comparison || !isFloat(op))
    return failure();
  ComparePredicate predicate = comparison.getPredicate();
  Value greater = comparison.getLhs(), lesser = comparison.getRhs();
  if (predicate == ComparePredicate::Lt || predicate == ComparePredicate::Le)
    std::swap(greater, lesser);
  // Only a constant threshold can be packed. Swapping the two values instead
  // would not hold for NaN, which fails both `x < t` and `x >= t`.
  if (greater.getDefiningOp<ConstantOp>()) {
    Value threshold = negate(rewriter, comparison.getLoc(), greater);
    greater = negate(rewriter, comparison.getLoc(), lesser);
    lesser = threshold;
  }
  rewriter.replaceOpWithNewOp<StepOp>(
      op, op.getType(), greater, lesser, op.getOnTrue(), op.getOnFalse(),
      predicate == ComparePredicate::Ge || predicate == ComparePredicate::Le);
  return success();
}

/// `a - b` is `a + (-b)`. Where the negation is free, or the other operand is
/// constant, that is the form which folds into layers and thresholds.
static LogicalResult addNegation(SubOp op, PatternRewriter &rewriter) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  auto layer = rhs.getDefiningOp<WeightedOp>();
  if (!lhs.getDefiningOp<ConstantOp>() && !rhs.getDefiningOp<ConstantOp>() &&
      !(layer && rhs.hasOneUse()))
    return failure();
  rewriter.replaceOpWithNewOp<AddOp>(op, op.getType(), lhs,
                                     negate(rewriter, op.getLoc(), rhs));
  return success();
}

void qkit::populateFoldSelectPatterns(RewritePatternSet &patterns) {
  patterns.add<FoldIntoSelect>(patterns.getContext());
  patterns.add(selectByComparison);
  patterns.add(shrinkSplat<CompareOp>);
  patterns.add(shrinkSplat<SelectOp>);
}

void qkit::populateFormStepPatterns(RewritePatternSet &patterns) {
  patterns.add(formStep);
  patterns.add(addNegation);
}
