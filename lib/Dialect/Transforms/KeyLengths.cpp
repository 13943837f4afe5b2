//===- KeyLengths.cpp - How many keys the masks leave ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KeyLengths.h"

#include "Tokens.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Numerics/Statistics.h"

using namespace mlir;
using namespace qkit;

/// Old models mask with -10,000. No learned bias comes near that.
static constexpr float kMaskDepth = 8192;

/// Relative positions are looked up in a table of moderate values.
static bool mayMask(Value bias) {
  while (isa_and_present<GatherOp>(bias.getDefiningOp()) ||
         (hasAnyTrait<DataMovement>(bias.getDefiningOp()) &&
          getDataOperands(bias.getDefiningOp()).size() == 1))
    bias = bias.getDefiningOp()->getOperand(0);
  std::optional<Tensor> values = matchConstant(bias);
  std::optional<qkit::Range> range =
      values ? findRange(values->getValues<float>()) : std::nullopt;
  return !range || range->max - range->min > kMaskDepth / 8;
}

namespace {
/// Adds ops before another, and names them after it.
class LengthBuilder {
public:
  explicit LengthBuilder(Operation *next)
      : b(next), loc(addSuffix(next, ".lengths")) {}

  /// Returns null if no bias can be a mask.
  Value findKeyLengths(AttentionOp op);
  /// Extends `lengths` over the last token whose `[B, S]` mask is not 0.
  Value cover(Value lengths, Value mask);
  /// Returns `[B, S, C]` tokens with zeros past the `lengths`.
  Value clear(Value tokens, Value lengths);

private:
  Value getZero(Type element, ElementKind kind);
  Value countAlong(Value tensor, int64_t axis);
  Value findEnds(Value positions, Value isHidden);
  Value combine(Value lhs, Value rhs, IntegerOperation kind) {
    return createInferred<IntegerOp>(b, loc, i64, lhs, rhs, kind);
  }
  Value compare(Value lhs, Value rhs, ComparePredicate predicate) {
    return createInferred<CompareOp>(b, loc, b.getIntegerType(1, false), lhs,
                                     rhs, predicate);
  }

  OpBuilder b;
  Location loc;
  Type f32 = b.getF32Type(), i64 = b.getI64Type();
};
} // namespace

Value LengthBuilder::getZero(Type element, ElementKind kind) {
  static constexpr int64_t kZero = 0;
  return ConstantOp::create(b, loc, Tensor::borrow(kind, {}, &kZero), element);
}

Value LengthBuilder::countAlong(Value tensor, int64_t axis) {
  int64_t size = getShape(tensor)[axis];
  SmallVector<Value, 1> sizes;
  if (size == kDynamic)
    sizes.push_back(DimOp::create(b, loc, b.getIndexType(), tensor, axis));
  return createInferred<IotaOp>(b, loc, i64, sizes, size);
}

/// Returns the index after the last that is visible, along the last axis.
Value LengthBuilder::findEnds(Value positions, Value isHidden) {
  static constexpr int64_t kOne = 1;
  Value one = ConstantOp::create(
      b, loc, Tensor::borrow(ElementKind::I64, {}, &kOne), i64);
  Value ends = combine(positions, one, IntegerOperation::Add);
  ends = createInferred<SelectOp>(b, loc, i64, isHidden,
                                  getZero(i64, ElementKind::I64), ends);
  return createInferred<ReduceOp>(b, loc, i64, ends, getShape(ends).size() - 1,
                                  Combiner::Max);
}

Value LengthBuilder::findKeyLengths(AttentionOp op) {
  // One mask may hide all the keys that another leaves, so their sum decides.
  Value sum;
  for (Value bias : op.getBiases())
    if (!getShape(bias).empty() && getShape(bias).back() != 1 && mayMask(bias))
      sum = sum ? createInferred<AddOp>(b, loc, f32, sum, bias) : bias;
  if (!sum)
    return {};
  Value limit = createInferred<ReduceOp>(
      b, loc, f32, sum, getShape(sum).size() - 1, Combiner::Max);
  limit = createInferred<AddOp>(b, loc, f32, limit,
                                createFloats(b, loc, {}, -kMaskDepth));
  Value positions = countAlong(op.getKey(), kTokenAxis);
  return findEnds(positions, compare(sum, limit, ComparePredicate::Lt));
}

Value LengthBuilder::cover(Value lengths, Value mask) {
  Value positions = countAlong(mask, kTokenAxis);
  Value zero = getZero(getElementType(mask), getElementKind(mask));
  Value ends = findEnds(positions, compare(mask, zero, ComparePredicate::Eq));
  ends = createInferred<ReshapeOp>(b, loc, i64, ends, Shape{0, 1, 1, 1});
  return combine(lengths, ends, IntegerOperation::Max);
}

Value LengthBuilder::clear(Value tokens, Value lengths) {
  Value positions = createInferred<ReshapeOp>(
      b, loc, i64, countAlong(tokens, kTokenAxis), Shape{0, 1});
  lengths = createInferred<ReshapeOp>(b, loc, i64, lengths, Shape{0, 1, 1});
  Value isUsed = compare(positions, lengths, ComparePredicate::Lt);
  return createInferred<SelectOp>(b, loc, f32, isUsed, tokens,
                                  getZero(f32, ElementKind::F32));
}

/// Returns the `[B, S]` input of the model whose zeros make whole tokens of
/// `weights` 0, or null.
static Value matchMask(Value weights, SizeAnalysis &analysis) {
  auto getTokens = [&](Value tensor) {
    return Sizes(ArrayRef(analysis.getSizes(tensor)).take_front(2));
  };
  Value mask = weights;
  while (
      isa_and_present<BroadcastOp, CastOp, ReshapeOp>(mask.getDefiningOp())) {
    Operation *op = mask.getDefiningOp();
    mask = op->getOperand(0);
    if (getTokens(mask) != getTokens(weights) ||
        (isa<BroadcastOp>(op) && getShape(mask).size() != 3))
      return {};
  }
  bool isPlain = isFloat(mask) || isa<IntegerType>(getElementType(mask));
  return isa<BlockArgument>(mask) && getShape(mask).size() == 2 &&
                 getShape(weights).size() == 3 && isPlain
             ? mask
             : Value();
}

/// Returns the sums over tokens that a mask has weighed, with those masks.
static SmallVector<std::pair<ReduceOp, Value>>
findPools(FuncOp function, SizeAnalysis &analysis) {
  SmallVector<std::pair<ReduceOp, Value>> pools;
  for (ReduceOp op : function.getOps<ReduceOp>()) {
    auto product = op.getInput().getDefiningOp<MulOp>();
    if (!product || op.getCombiner() != Combiner::Sum ||
        op.getAxis() != kTokenAxis || op.getType().getRank() != 3)
      continue;
    for (Value factor : product->getOperands())
      if (Value mask = matchMask(factor, analysis))
        pools.emplace_back(op, mask);
  }
  return pools;
}

void qkit::addKeyLengths(FuncOp function, ArrayRef<AttentionOp> ops) {
  if (ops.empty())
    return;
  SizeAnalysis analysis({.assumesEqual = true});
  for (Value tensor : getTensors(function))
    analysis.getSizes(tensor);
  auto pools = findPools(function, analysis);
  SmallVector<Value> poolLengths(pools.size());
  for (AttentionOp op : ops) {
    LengthBuilder builder(op);
    Value lengths = builder.findKeyLengths(op);
    if (!lengths)
      continue;
    Sizes tokens(ArrayRef(analysis.getSizes(op.getKey())).take_front(2));
    for (auto [pool, own] : llvm::zip_equal(pools, poolLengths))
      if (op->isBeforeInBlock(pool.first) &&
          countsTokens(lengths, op.getKey()) &&
          analysis.getSizes(pool.second) == tokens)
        own = lengths = builder.cover(lengths, pool.second);
    op.getLengthsMutable().assign(lengths);
  }
  for (auto [pool, lengths] : llvm::zip_equal(pools, poolLengths))
    if (ReduceOp sum = pool.first; lengths)
      sum.getInputMutable().assign(
          LengthBuilder(sum).clear(sum.getInput(), lengths));
}
