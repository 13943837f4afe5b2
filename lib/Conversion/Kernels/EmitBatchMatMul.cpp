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
                  int64_t count);
  Values sumTile(ArrayRef<Value> rows, Value panel);

  KernelContext &context;
  CodeBuilder &b;
  BatchMatMulOp op;
  bool hasCodes;
  ProductLayout layout;
  int64_t depth, columns;
  View lhs, panels;
};
} // namespace

ProductEmitter::ProductEmitter(KernelContext &context, BatchMatMulOp op)
    : context(context), b(context.b), op(op), hasCodes(!isFloat(op.getLhs())),
      layout(op), depth(getShape(op.getLhs()).back()),
      columns(getShape(op).back()), lhs(context.getView(op.getLhs())),
      panels{context.frame.scratch, ElementKind::I32,
             getDenseStrides(layout.panels, 4)} {
  if (!layout.rows.empty())
    lhs = {b.offset(panels.pointer, layout.getRowsOffset()), ElementKind::I16,
           getDenseStrides(layout.rows, 2)};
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
  Shape grid = context.getLoopShape(op.getRhs());
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/2);
  grid.pop_back();
  grid.back() = layout.steps;
  int64_t width = layout.blockColumns;
  context.forEachInShare(
      countTasks, KernelContext::getExtents(grid, context.batch),
      [&](Indices point) {
        Index step = point.pop_back_val();
        b.forEachVector(columns, width, [&](Index column, int64_t count) {
          auto loadRow = [&](Index k) {
            Indices start = point;
            start.append({k, column});
            Value row = loadSteps(op.getRhs(), rhsZeroPoint,
                                  Lanes::alongLastAxis(start, count));
            return b.padLanes(row, width, b.constant(row.getType(), 0));
          };
          Value packed = loadRow(step * (hasCodes ? 2 : 1));
          if (hasCodes) {
            Index k = step * 2 + 1;
            Value second = loadRow(k.min(depth - 1)), exists = k.isLess(depth);
            if (depth % 2 != 0)
              second = b.emit<arith::SelectOp>(exists, second,
                                               b.constant(second.getType(), 0));
            Shape order;
            for (int64_t i = 0; i < width; ++i)
              order.append({i, width + i});
            packed = b.shuffle({packed, second}, order);
          }
          Indices place = point;
          place.append({column / width, step});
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
                                int64_t count) {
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
  constexpr int64_t kUnrollFactor = 2;
  return b.reduceVectors(count, kUnrollFactor,
                         Values(rows.size() * vectors, b.constant(type, 0)),
                         [&](Index start, int64_t steps, ValueRange sofar) {
                           Values sums(sofar);
                           for (int64_t i = 0; i < steps; ++i)
                             addStep(first + start + i, sums);
                           return sums;
                         });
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
  // Doubles add parts that could not share 32 bits, and exactly so.
  bool isLong = layout.steps > safeSteps;
  Type type = CodeBuilder::getVectorType(
      context.target.lanes, isLong ? b.getF64Type() : b.getF32Type());
  auto sumPart = [&](Index first, int64_t count) {
    Values sums = addSteps(rows, panel, first, count);
    for (Value &sum : sums)
      sum = b.emit<arith::SIToFPOp>(type, sum);
    return sums;
  };
  if (!isLong)
    return sumPart(b.index(0), layout.steps);
  Values totals = b.reduceVectors(
      layout.steps, splitEvenly(layout.steps, safeSteps),
      Values(rows.size() * layout.blockColumns / context.target.lanes,
             b.constant(type, 0)),
      [&](Index first, int64_t count, ValueRange sofar) {
        Values sums = sumPart(first, count);
        for (auto [sum, total] : llvm::zip_equal(sums, sofar))
          sum = b.emit<arith::AddFOp>(total, sum);
        return sums;
      });
  for (Value &total : totals)
    total = b.convertFloats(total, ElementKind::F32);
  return totals;
}

TaskCounter ProductEmitter::multiply() {
  Value ratio;
  if (hasCodes)
    ratio = context.addParameter(getRatio(getQuantParams(op.getLhs()).scale *
                                              getQuantParams(op.getRhs()).scale,
                                          op));
  Rounder round(context, op, Rounder::kUnbounded);
  Epilogue epilogue(context);
  Shape grid = context.getLoopShape(op);
  size_t rank = grid.size();
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/depth / 8 + 2);
  lhs = lhs.broadcast(getShape(op.getLhs()), rank);
  panels = panels.broadcast(layout.panels, rank + 1);

  // With two vectors in a row, this many sums leave AVX2 room for operands.
  constexpr int64_t kMostRows = 6;
  int64_t height = grid[rank - 2], tileRows = splitEvenly(height, kMostRows);
  int64_t width = layout.blockColumns, vectors = width / context.target.lanes;
  grid[rank - 2] = llvm::divideCeilSigned(height, tileRows);
  grid.back() = llvm::divideCeilSigned(columns, width);
  context.forEachInShare(
      countTasks, KernelContext::getExtents(grid, context.batch),
      [&](Indices point) {
        Index block = point.pop_back_val(), top = point.back() * tileRows;
        // Rows past the end repeat the last, and are not stored.
        bool overhangs = height % tileRows != 0;
        Values rows;
        for (int64_t i = 0; i < tileRows; ++i) {
          point.back() = overhangs ? (top + i).min(height - 1) : top + i;
          rows.push_back(lhs.locate(b, point));
        }
        point.back() = block;
        Values sums = sumTile(rows, panels.locate(b, point));

        auto storeRow = [&](int64_t i, int64_t count) {
          Indices start = point;
          start.back() = top + i;
          start.push_back(block * width);
          Value values =
              b.takeLanes(ArrayRef(sums).slice(i * vectors, vectors), 0, count);
          if (hasCodes)
            values = round(
                b.emit<arith::MulFOp>(values, b.splatLike(ratio, values)));
          epilogue.emit(Lanes::alongLastAxis(start, count), values);
        };
        auto storeTile = [&](int64_t count) {
          for (int64_t i = 0; i < tileRows; ++i) {
            if (overhangs && i >= height % tileRows)
              b.branch((top + i).isLess(height), [&] { storeRow(i, count); });
            else
              storeRow(i, count);
          }
        };
        if (columns % width == 0 || columns < width)
          return storeTile(std::min(columns, width));
        b.branch(
            block.isLess(columns / width), [&] { storeTile(width); },
            [&] { storeTile(columns % width); });
      });
  return countTasks;
}

TaskCounter codegen::emitBatchMatMul(KernelContext &context, BatchMatMulOp op) {
  ProductEmitter emitter(context, op);
  return context.isSecondPhase ? emitter.multiply() : emitter.pack();
}
