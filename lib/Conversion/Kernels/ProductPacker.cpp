//===- ProductPacker.cpp - The operands of a product in steps -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Product.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

ProductPhase::ProductPhase(KernelContext &context)
    : context(context), b(context.b),
      op(cast<BatchMatMulOp>(context.kernel.getAnchor())),
      hasCodes(!isFloat(op.getLhs())), layout(op, context.sizes),
      depth(context.getLoopShape(op.getLhs()).back()),
      columns(context.getLoopShape(op).back()),
      panels{context.frame.scratch, ElementKind::I32,
             getStrides(layout.panels, 4)} {
  lhs = context.getView(op.getLhs());
  rhs = context.getView(op.getRhs());
  if (!layout.rows.empty())
    packedRows = {b.offset(panels.pointer, layout.getRowsOffset()),
                  ElementKind::I16, getStrides(layout.rows, 2)};
}

ProductPacker::ProductPacker(KernelContext &context) : ProductPhase(context) {
  if (!hasCodes)
    return;
  auto loadZeroPoint = [&](Value tensor) {
    return b.emit<arith::TruncIOp>(
        b.getI16Type(), context.addParameter(getQuantParams(tensor).zeroPoint));
  };
  lhsZeroPoint = loadZeroPoint(op.getLhs());
  rhsZeroPoint = loadZeroPoint(op.getRhs());
}

/// Returns floats, or codes less their zero point as `i16`.
Value ProductPacker::loadSteps(const View &view, Value zeroPoint,
                               const Lanes &at) {
  Value values = view.load(b, at);
  if (!hasCodes)
    return values;
  values = b.convertIntegers(values, 16, view.kind != ElementKind::U8);
  return b.emit<arith::SubIOp>(values, b.splatLike(zeroPoint, values));
}

/// Takes turns between the lanes of two vectors, from lane `first` of each.
static Value interleave(CodeBuilder &b, Value even, Value odd, int64_t first,
                        int64_t count) {
  Shape order;
  for (int64_t lane = first; lane < first + count; ++lane)
    order.append({lane, CodeBuilder::countLanes(even) + lane});
  return b.shuffle({even, odd}, order);
}

/// Packs one step of all columns.
void ProductPacker::packStep(ArrayRef<Index> matrix, Index step) {
  int64_t width = layout.blockColumns;
  b.forEachSpan(columns, width, [&](const Span &span) {
    auto loadRow = [&](Index k) {
      Indices start(matrix);
      start.push_back(k);
      Value row = loadSteps(rhs, rhsZeroPoint, Lanes::after(start, span));
      return b.padLanes(row, width, b.constant(row.getType(), 0));
    };
    Value packed = loadRow(step * (hasCodes ? 2 : 1));
    if (hasCodes) {
      Index k = step * 2 + 1;
      Value second = loadRow(k.min(depth - 1)), exists = k.isLess(depth);
      if (!depth.divideExactly(2))
        second = b.emit<arith::SelectOp>(exists, second,
                                         b.constant(second.getType(), 0));
      packed = interleave(b, packed, second, 0, width);
    }
    Indices place(matrix);
    place.append({span.start / width, step});
    b.store(panels.locate(b, place), packed);
  });
}

/// Transposes a square of 2^n vectors, by interleaving its halves n times.
static Values transpose(CodeBuilder &b, Values rows) {
  int64_t half = std::ssize(rows) / 2;
  for (int64_t done = 1; done <= half; done *= 2) {
    Values next;
    for (int64_t i = 0; i < half; ++i)
      for (int64_t first : {int64_t{0}, half})
        next.push_back(interleave(b, rows[i], rows[half + i], first, half));
    rows = next;
  }
  return rows;
}

/// Packs all steps of one vector of columns, each of which is contiguous.
/// Columns past the end repeat the last.
void ProductPacker::packColumns(ArrayRef<Index> matrix, Index first) {
  int64_t lanes = context.target.lanes, stepSize = hasCodes ? 2 : 1;
  b.forEachVector(
      depth.getStatic(), lanes * stepSize, [&](Index k, int64_t count) {
        Values square;
        for (int64_t lane = 0; lane < lanes; ++lane) {
          Indices start(matrix);
          start.append({k, (first + lane).min(columns - 1)});
          Value column =
              loadSteps(rhs, rhsZeroPoint, {start, count, matrix.size()});
          column = b.padLanes(column, lanes * stepSize,
                              b.constant(column.getType(), 0));
          square.push_back(b.reinterpret(column, b.getI32Type()));
        }
        square = transpose(b, square);
        for (int64_t i = 0; i * stepSize < count; ++i) {
          Indices place(matrix);
          place.append({first / layout.blockColumns, k / stepSize + i,
                        first % layout.blockColumns});
          b.store(panels.locate(b, place), square[i]);
        }
      });
}

void ProductPacker::packRight(const TaskCounter &countTasks) {
  Sizes grid = context.getLoopShape(op.getRhs());
  grid.pop_back();
  auto forEach = [&](const Size &count,
                     function_ref<void(ArrayRef<Index>, Index)> body) {
    grid.back() = count;
    context.forEachInShare(countTasks, b.indices(grid), [&](Indices point) {
      Index last = point.pop_back_val();
      body(point, last);
    });
  };
  if (context.target.isGpu())
    return forEach(layout.steps, [&](ArrayRef<Index> matrix, Index step) {
      packStep(matrix, step);
    });

  int64_t lanes = context.target.lanes, size = getElementSize(rhs.kind);
  if (depth.isStatic() && rhs.strides.end()[-2] == size &&
      rhs.strides.back() != size)
    return forEach(columns.ceilDiv(layout.blockColumns) *
                       (layout.blockColumns / lanes),
                   [&](ArrayRef<Index> matrix, Index vector) {
                     packColumns(matrix, vector * lanes);
                   });
  // One step of a narrow matrix takes less time than finding its place.
  constexpr int64_t kSteps = 8;
  forEach(layout.steps.ceilDiv(kSteps), [&](ArrayRef<Index> matrix, Index i) {
    b.loop(i * kSteps, ((i + 1) * kSteps).min(layout.steps), 1,
           [&](Index step) { packStep(matrix, step); });
  });
}

void ProductPacker::packLeft(const TaskCounter &countTasks) {
  if (packedRows)
    context.forEachVector(countTasks, context.getLoopShape(op.getLhs()),
                          2 * context.target.lanes, [&](const Lanes &at) {
                            packedRows->store(b, at,
                                              loadSteps(lhs, lhsZeroPoint, at));
                          });
}

void ProductPacker::packRow(ArrayRef<Index> row) {
  if (packedRows)
    b.forEachSpan(depth, 2 * context.target.lanes, [&](const Span &span) {
      Lanes at = Lanes::after(row, span);
      packedRows->store(b, at, loadSteps(lhs, lhsZeroPoint, at));
    });
}
