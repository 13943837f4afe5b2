//===- EmitBatchMatMul.cpp - Products of computed matrices ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Emitters.h"
#include "Epilogue.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// The first phase packs the operands as `ProductLayout` describes. The second
/// keeps a tile of rows by one block of columns in registers.
class ProductEmitter {
public:
  ProductEmitter(KernelContext &context, BatchMatMulOp op);

  TaskCounter pack();
  TaskCounter multiply();

private:
  Value loadSteps(Value tensor, Value zeroPoint, const Lanes &at);
  Values addSteps(ArrayRef<Value> rows, Value panel, Index first,
                  const Index::Operand &count);
  Values sumParts(ArrayRef<Value> rows, Value panel, int64_t safeSteps);
  Values sumTile(ArrayRef<Value> rows, Value panel);

  KernelContext &context;
  CodeBuilder &b;
  BatchMatMulOp op;
  bool hasCodes;
  ProductLayout layout;
  Size depth, columns;
  View lhs, panels;
};
} // namespace

ProductEmitter::ProductEmitter(KernelContext &context, BatchMatMulOp op)
    : context(context), b(context.b), op(op), hasCodes(!isFloat(op.getLhs())),
      layout(op, context.sizes),
      depth(context.getLoopShape(op.getLhs()).back()),
      columns(context.getLoopShape(op).back()),
      lhs(context.getView(op.getLhs())),
      panels{context.frame.scratch, ElementKind::I32,
             getStrides(layout.panels, 4)} {
  if (!layout.rows.empty())
    lhs = {b.offset(panels.pointer, layout.getRowsOffset()), ElementKind::I16,
           getStrides(layout.rows, 2)};
}

/// Returns floats, or codes less their zero point as `i16`.
Value ProductEmitter::loadSteps(Value tensor, Value zeroPoint,
                                const Lanes &at) {
  Value values = context.getView(tensor).load(b, at);
  if (!hasCodes)
    return values;
  values =
      b.convertIntegers(values, 16, getElementKind(tensor) != ElementKind::U8);
  return b.emit<arith::SubIOp>(values, b.splatLike(zeroPoint, values));
}

TaskCounter ProductEmitter::pack() {
  auto loadZeroPoint = [&](Value tensor) {
    return hasCodes
               ? b.emit<arith::TruncIOp>(
                     b.getI16Type(),
                     context.addParameter(getQuantParams(tensor).zeroPoint))
               : Value();
  };
  Value lhsZeroPoint = loadZeroPoint(op.getLhs()),
        rhsZeroPoint = loadZeroPoint(op.getRhs());
  Sizes grid = context.getLoopShape(op.getRhs());
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/2);
  grid.pop_back();
  grid.back() = layout.steps;
  int64_t width = layout.blockColumns;
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices point) {
    Index step = point.pop_back_val();
    b.forEachSpan(columns, width, [&](const Span &span) {
      auto loadRow = [&](Index k) {
        Indices start = point;
        start.push_back(k);
        Value row =
            loadSteps(op.getRhs(), rhsZeroPoint, Lanes::after(start, span));
        return b.padLanes(row, width, b.constant(row.getType(), 0));
      };
      Value packed = loadRow(step * (hasCodes ? 2 : 1));
      if (hasCodes) {
        Index k = step * 2 + 1;
        Value second = loadRow(k.min(depth - 1)), exists = k.isLess(depth);
        if (!depth.divideExactly(2))
          second = b.emit<arith::SelectOp>(exists, second,
                                           b.constant(second.getType(), 0));
        Shape order;
        for (int64_t i = 0; i < width; ++i)
          order.append({i, width + i});
        packed = b.shuffle({packed, second}, order);
      }
      Indices place = point;
      place.append({span.start / width, step});
      b.store(panels.locate(b, place), packed);
    });
  });
  if (!layout.rows.empty())
    context.forEachVector(countTasks, context.getLoopShape(op.getLhs()),
                          2 * context.target.lanes, [&](const Lanes &at) {
                            lhs.store(b, at,
                                      loadSteps(op.getLhs(), lhsZeroPoint, at));
                          });
  return countTasks;
}

/// Returns the `[row][vector]` sums of `count` steps.
Values ProductEmitter::addSteps(ArrayRef<Value> rows, Value panel, Index first,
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
Values ProductEmitter::sumParts(ArrayRef<Value> rows, Value panel,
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
Values ProductEmitter::sumTile(ArrayRef<Value> rows, Value panel) {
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

TaskCounter ProductEmitter::multiply() {
  Value ratio;
  if (hasCodes)
    ratio = context.addParameter(getRatio(getQuantParams(op.getLhs()).scale *
                                              getQuantParams(op.getRhs()).scale,
                                          op));
  Rounder round(context, op, Rounder::kUnbounded);
  Epilogue epilogue(context);
  Sizes grid = context.getLoopShape(op);
  size_t rank = grid.size();
  TaskCounter countTasks =
      context.splitWork(grid, /*cost=*/KernelSizes::estimate(depth, 1) / 8 + 2);
  lhs = lhs.broadcast(getShape(op.getLhs()), rank);
  panels = panels.broadcast(getStaticShape(layout.panels), rank + 1);

  // With two vectors in a row, this many sums leave AVX2 room for operands.
  constexpr int64_t kMostRows = 6;
  Size height = grid[rank - 2];
  int64_t tileRows = height.isStatic()
                         ? splitEvenly(height.getStatic(), kMostRows)
                         : kMostRows;
  // The last tile is sure to have this many.
  int64_t lastRows =
      height.isStatic() ? (height.getStatic() - 1) % tileRows + 1 : 1;
  int64_t width = layout.blockColumns, vectors = width / context.target.lanes;
  grid[rank - 2] = height.ceilDiv(tileRows);
  grid.back() = columns.ceilDiv(width);
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices point) {
    Index block = point.pop_back_val(), top = point.back() * tileRows;
    // Rows past the end repeat the last, and are not stored.
    Values rows;
    for (int64_t i = 0; i < tileRows; ++i) {
      point.back() = i < lastRows ? top + i : (top + i).min(height - 1);
      rows.push_back(lhs.locate(b, point));
    }
    point.back() = block;
    Values sums = sumTile(rows, panels.locate(b, point));

    auto storeRow = [&](int64_t i, const Span &span) {
      point.back() = top + i;
      Value values = b.takeLanes(ArrayRef(sums).slice(i * vectors, vectors), 0,
                                 span.count);
      if (hasCodes)
        values =
            round(b.emit<arith::MulFOp>(values, b.splatLike(ratio, values)));
      epilogue.emit(Lanes::after(point, span), values);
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
  });
  return countTasks;
}

TaskCounter codegen::emitBatchMatMul(KernelContext &context, BatchMatMulOp op) {
  ProductEmitter emitter(context, op);
  return context.isSecondPhase ? emitter.multiply() : emitter.pack();
}
