//===- TransformerOps.cpp - Ops on sequences of tokens --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

using namespace mlir;
using namespace qkit;

FailureOr<Sizes> NormalizeOp::inferSizes(SizeAnalysis &analysis) {
  // normalize (C1)
  return qkit::detail::getSizesWithAxis(*this, getAxis(), analysis);
}

FailureOr<Sizes> HadamardOp::inferSizes(SizeAnalysis &analysis) {
  // hadamard (C1)
  int64_t block = getBlockAttr().getInt();
  if (block < 2 || block > 64 || !llvm::isPowerOf2_64(block))
    return emitOpError("expects a block of 2, 4, 8, 16, 32 or 64, but got ")
           << block;
  // hadamard (C2)
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.empty() || shape.back() == kDynamic || shape.back() % block != 0)
    return emitOpError("expects a last axis that ")
           << block << " divides, but got " << formatShape(shape);
  return analysis.getSizes(getInput());
}

bool HadamardOp::mixesAxis(OpOperand &, int64_t axis) {
  return axis + 1 == getType().getRank();
}

FailureOr<Sizes> RoundRowsOp::inferSizes(SizeAnalysis &analysis) {
  // round_rows (C1)
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.empty() || shape.back() < 1 || shape.back() > kWidestRow)
    return emitOpError("expects rows of 1 to 256 elements, but got ")
           << formatShape(shape);
  Sizes sizes = analysis.getSizes(getInput());
  sizes.back() = shape.back() + kStepBytes;
  return sizes;
}

bool RoundRowsOp::mixesAxis(OpOperand &, int64_t axis) {
  return axis + 1 == getType().getRank();
}

Shape AttentionOp::getHeadsShape(Role role) {
  Shape shape(getShape(getOperand(role)));
  if (!isFloat(getOperand(role))) {
    std::swap(shape[0], shape[1]);
    shape[3] =
        std::max(shape[3], RoundRowsOp::kStepBytes) - RoundRowsOp::kStepBytes;
  }
  return shape;
}

Sizes AttentionOp::toHeadsSizes(Role role, Sizes stored) {
  if (!isFloat(getOperand(role))) {
    std::swap(stored[0], stored[1]);
    stored[3] = stored[3] - RoundRowsOp::kStepBytes;
  }
  return stored;
}

int64_t AttentionOp::getFirstHead(Role role) {
  return getHeads() ? (*getHeads())[size_t{2} * role] : 0;
}

int64_t AttentionOp::countHeads(Role role) {
  return getHeads() ? (*getHeads())[size_t{2} * role + 1]
                    : getShape(getOperand(role))[2];
}

static LogicalResult verifyHeads(AttentionOp op, AttentionOp::Role role) {
  // attention (C1)
  Shape shape = op.getHeadsShape(role);
  int64_t count = op.countHeads(role),
          heads = op.countHeads(AttentionOp::Queries);
  if (shape[2] < 1 || count < 1 || shape[3] < 1 ||
      shape[3] > AttentionOp::kWidestHead)
    return op.emitOpError("expects some heads of 1 to 256 channels, but got ")
           << formatShape(shape);
  if (heads % count != 0)
    return op.emitOpError("cannot share ")
           << count << " heads among " << heads << " heads of queries";
  // attention (C4)
  if (int64_t end = op.getFirstHead(role) + count; end > shape[2])
    return op.emitOpError("expects at least ")
           << end << " heads, but got " << formatShape(shape);
  return success();
}

// attention (C3)
static LogicalResult verifyBroadcast(AttentionOp op, Value tensor,
                                     const Sizes &sizes,
                                     SizeAnalysis &analysis) {
  Sizes own = analysis.getSizes(tensor), both = sizes;
  if (analysis.broadcast(both, own) && analysis.requireEqual(both, sizes))
    return success();
  return op.emitOpError("cannot broadcast ")
         << formatSizes(own) << " to " << formatSizes(sizes);
}

FailureOr<Sizes> AttentionOp::inferSizes(SizeAnalysis &analysis) {
  for (Role role : {Queries, Keys, Values})
    if (failed(verifyHeads(*this, role)))
      return failure();
  // attention (C2)
  auto getSizes = [&](Role role) {
    return toHeadsSizes(role, analysis.getSizes(getOperand(role)));
  };
  Sizes query = getSizes(Queries), key = getSizes(Keys),
        value = getSizes(Values), batch = {query[0]};
  if (query[3] != key[3] || !analysis.unify(key[1], value[1]) ||
      !analysis.broadcast(batch, key[0]) ||
      !analysis.broadcast(batch, value[0]))
    return emitOpError("expects shapes [B, M, H, D], [B, N, H', D] and "
                       "[B, N, H\", E], but got ")
           << formatSizes(query) << ", " << formatSizes(getSizes(Keys))
           << " and " << formatSizes(value);

  Sizes scores = {batch[0], countHeads(Queries), query[1], key[1]};
  for (mlir::Value bias : getBiases())
    if (failed(verifyBroadcast(*this, bias, scores, analysis)))
      return failure();
  scores.back() = 1;
  if (getLengths() &&
      failed(verifyBroadcast(*this, getLengths(), scores, analysis)))
    return failure();
  return Sizes{batch[0], query[1], scores[1], value[3]};
}

bool AttentionOp::mixesAxis(OpOperand &operand, int64_t axis) {
  int64_t rank = std::ssize(getShape(operand.get()));
  if (operand.getOperandNumber() > Values)
    return rank - axis != 4 && rank - axis != 2;
  if (operand.getOperandNumber() == Queries)
    return axis > 1;
  return readsCache() || axis > 0;
}

int64_t AttentionOp::getDepth() {
  Shape keys = getHeadsShape(Keys);
  int64_t width = getHeadsShape(Values)[3];
  return keys[1] == kDynamic ? kDynamic : keys[1] * (keys[3] + width) / width;
}

LogicalResult AttentionOp::verify() {
  // attention (C5)
  if (!getRounds() && (getLengths() || getHeads() || readsCache()))
    return emitOpError(
        "expects 'rounds', since it has lengths, heads or a cache");

  // attention (C6)
  if (isFloat(getKey()) != isFloat(getValue()))
    return emitOpError(
        "expects both keys and values to be rounded, or neither");
  return success();
}
