//===- ProductTile.cpp - A register tile of a product ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Product.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

ProductTile::ProductTile(KernelContext &context)
    : ProductPhase(context), round(context, op, Rounder::kUnbounded) {
  if (hasCodes)
    ratio = context.addParameter(getRatio(getQuantParams(op.getLhs()).scale *
                                              getQuantParams(op.getRhs()).scale,
                                          op));
}

int64_t ProductTile::countRows(const Target &target, const Size &height) {
  // With two vectors in a row, six leave AVX2 room for operands.
  int64_t most = target.registers >= 32 ? 8 : 6;
  return height.isStatic() ? splitEvenly(height.getStatic(), most) : most;
}

/// Returns the `[row][vector]` sums of `count` steps.
Values ProductTile::addSteps(ArrayRef<Value> rows, Value panel, Index first,
                             const Index::Operand &count) {
  int64_t lanes = context.target.lanes, vectors = layout.blockColumns / lanes;
  Type word = hasCodes ? Type(b.getI32Type()) : b.getF32Type();
  VectorType type = CodeBuilder::getVectorType(lanes, word);
  auto addStep = [&](Index step, MutableArrayRef<Value> sums) {
    Values factors;
    for (int64_t i = 0; i < vectors; ++i)
      factors.push_back(
          b.load(b.offset(panel, (step * vectors + i) * (4 * lanes)), type));
    Value *sum = sums.data();
    for (Value row : rows) {
      Value inputs = b.splat(b.load(b.offset(row, step * 4), word), lanes);
      for (Value weights : factors) {
        if (hasCodes) {
          Value pairs = b.reinterpret(inputs, b.getI16Type());
          *sum = b.emit<DotOp>(type, *sum, pairs,
                               b.reinterpret(weights, b.getI16Type()),
                               /*pairSafe=*/false, /*signedLhs=*/false);
        } else {
          *sum = b.emit<math::FmaOp>(inputs, weights, *sum);
        }
        ++sum;
      }
    }
  };
  auto addFew = [&](Index start, int64_t steps, ValueRange sofar) {
    Values sums(sofar);
    for (int64_t i = 0; i < steps; ++i)
      addStep(first + start + i, sums);
    return sums;
  };
  constexpr int64_t kUnrollFactor = 2;
  Values zeros(rows.size() * vectors, b.constant(type, 0));
  Index all = b.index(count);
  if (std::optional<int64_t> known = getConstantIntValue(all.value))
    return b.reduceVectors(*known, kUnrollFactor, zeros, addFew);
  return b.reduceSpans(all, /*multiple=*/1, kUnrollFactor, zeros,
                       [&](const Span &span, ValueRange sofar) {
                         return addFew(span.start, span.valid ? 1 : span.count,
                                       sofar);
                       });
}

/// Doubles add parts that could not share 32 bits, and exactly so.
Values ProductTile::sumParts(ArrayRef<Value> rows, Value panel,
                             int64_t safeSteps) {
  Type type = CodeBuilder::getVectorType(context.target.lanes, b.getF64Type());
  auto addPart = [&](Index first, const Index::Operand &count,
                     ValueRange sofar) {
    Values sums = addSteps(rows, panel, first, count);
    for (auto [sum, total] : llvm::zip_equal(sums, sofar))
      sum = b.emit<arith::AddFOp>(total, b.emit<arith::SIToFPOp>(type, sum));
    return sums;
  };
  Values totals(rows.size() * layout.blockColumns / context.target.lanes,
                b.constant(type, 0));
  if (int64_t steps = layout.steps.getStaticOrDynamic(); steps != kDynamic)
    totals =
        b.reduceVectors(steps, splitEvenly(steps, safeSteps), totals, addPart);
  else
    totals = b.reduce(
        0, layout.steps, safeSteps, totals, [&](Index first, ValueRange sofar) {
          return addPart(first, (b.index(layout.steps) - first).min(safeSteps),
                         sofar);
        });
  for (Value &total : totals)
    total = b.convertFloats(total, ElementKind::F32);
  return totals;
}

/// Returns the whole sums, as floats.
Values ProductTile::sumTile(ArrayRef<Value> rows, Value panel) {
  if (!hasCodes)
    return addSteps(rows, panel, b.index(0), layout.steps);
  auto findLargestStep = [](Value tensor) -> int64_t {
    QuantParams params = getQuantParams(tensor);
    return std::max(
        {params.zeroPoint - params.min, params.max - params.zeroPoint, 1});
  };
  int64_t safeSteps = INT32_MAX / (2 * findLargestStep(op.getLhs()) *
                                   findLargestStep(op.getRhs()));
  Type type = CodeBuilder::getVectorType(context.target.lanes, b.getF32Type());
  auto sumAtOnce = [&] {
    Values sums = addSteps(rows, panel, b.index(0), layout.steps);
    for (Value &sum : sums)
      sum = b.emit<arith::SIToFPOp>(type, sum);
    return sums;
  };
  auto sumInParts = [&] { return sumParts(rows, panel, safeSteps); };
  if (layout.steps.isStatic())
    return layout.steps.isAtMost(safeSteps) ? sumAtOnce() : sumInParts();
  SmallVector<Type> types(
      rows.size() * layout.blockColumns / context.target.lanes, type);
  return b.choose(b.index(safeSteps).isLess(layout.steps), types, sumInParts,
                  sumAtOnce);
}

void ProductTile::emit(Indices first, Index block, Yield yield) {
  size_t rank = first.size() + 1;
  Size height = context.getLoopShape(op)[rank - 2];
  int64_t tileRows = countRows(context.target, height);
  // The last tile is sure to have this many.
  int64_t lastRows =
      height.isStatic() ? (height.getStatic() - 1) % tileRows + 1 : 1;
  int64_t width = layout.blockColumns, vectors = width / context.target.lanes;

  // Rows past the end repeat the last, and are not stored.
  View left = packedRows.value_or(lhs).broadcast(getShape(op.getLhs()), rank);
  Indices point = std::move(first);
  Index top = point.back();
  Values rows;
  for (int64_t i = 0; i < tileRows; ++i) {
    point.back() = i < lastRows ? top + i : (top + i).min(height - 1);
    rows.push_back(left.locate(b, point));
  }
  point.back() = block;
  Values sums =
      sumTile(rows, panels.broadcast(getStaticShape(layout.panels), rank + 1)
                        .locate(b, point));

  auto storeRow = [&](int64_t i, const Span &span) {
    point.back() = top + i;
    Value values =
        b.takeLanes(ArrayRef(sums).slice(i * vectors, vectors), 0, span.count);
    if (hasCodes)
      values = round(b.emit<arith::MulFOp>(values, b.splatLike(ratio, values)));
    yield(Lanes::after(point, span), values);
  };
  auto storeTile = [&](int64_t count, Value valid = nullptr) {
    Span span = {block * width, count, valid};
    for (int64_t i = 0; i < tileRows; ++i) {
      if (i >= lastRows)
        b.branch((top + i).isLess(height), [&] { storeRow(i, span); });
      else
        storeRow(i, span);
    }
  };
  auto storeLast = [&] {
    if (columns.isStatic())
      storeTile(columns.getStatic() % width);
    else
      storeTile(width, (b.index(columns) % width).value);
  };
  if (columns.divideExactly(width))
    return storeTile(width);
  if (columns.isAtMost(width - 1))
    return storeLast();
  b.branch(
      block.isLess(b.index(columns) / width), [&] { storeTile(width); },
      storeLast);
}
