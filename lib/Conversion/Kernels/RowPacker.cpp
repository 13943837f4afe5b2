//===- RowPacker.cpp - The arithmetic of fusing a row ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "RowPacker.h"

#include "Codes.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Maps the bits of floats to keys, and back.
static Value flipNegatives(CodeBuilder &b, Value bits) {
  Value signs = b.emit<arith::ShRSIOp>(bits, b.constant(bits.getType(), 31));
  return b.emit<arith::XOrIOp>(
      bits, b.emit<arith::ShRUIOp>(signs, b.constant(bits.getType(), 1)));
}

static Value isFinite(CodeBuilder &b, Value value) {
  return b.emit<arith::CmpFOp>(
      arith::CmpFPredicate::OLT, b.emit<math::AbsFOp>(value),
      b.constant(value.getType(), Rounder::kUnbounded));
}

Value RowPacker::loadKeys(Index row, Index column, int64_t count) const {
  return flipNegatives(b,
                       b.reinterpret(load(row, column, count), b.getI32Type()));
}

/// Rounds `steps`, and returns the bytes that hold them.
Value RowPacker::packCodes(Value steps) const {
  auto keepIf = [&](arith::CmpFPredicate predicate, int64_t limit) {
    Value limits = b.constant(steps.getType(), limit);
    steps = b.selectIf(predicate, steps, limits, steps, limits);
  };
  // A rounded bias or scale may leave a value outside their range.
  if (format.bits < 8) {
    keepIf(arith::CmpFPredicate::OGT, 0);
    keepIf(arith::CmpFPredicate::OLT, format.getLargestCode());
  }
  auto toBytes = [&](Value wide) {
    return b.convertIntegers(wide, 8, /*isSigned=*/false);
  };
  Value bytes = toBytes(b.reinterpret(
      b.emit<arith::AddFOp>(steps, b.constant(steps.getType(), kRoundingBias)),
      b.getI32Type()));

  // Each round moves every other byte's bits next to those of the byte before.
  for (int64_t used = format.bits; used < 8; used *= 2) {
    int64_t even = (CodeBuilder::countLanes(bytes) + 1) / 2 * 2;
    Value pairs =
        b.reinterpret(b.padLanes(bytes, even, b.constant(bytes.getType(), 0)),
                      b.getI16Type());
    Value moved =
        b.emit<arith::ShRUIOp>(pairs, b.constant(pairs.getType(), 8 - used));
    bytes = toBytes(b.emit<arith::OrIOp>(pairs, moved));
  }
  return bytes;
}

void RowPacker::reportRow(Index row, Value min, Value max) {
  auto loadOne = [&](Index column) {
    return b.emit<vector::ExtractOp>(load(row, column, 1), 0);
  };
  auto getBits = [&](Value value) {
    return b.index(b.emit<arith::ExtUIOp>(
        b.getI64Type(), b.emit<arith::BitcastOp>(b.getI32Type(), value)));
  };
  Index firstBad =
      b.index(b.reduce(0, format.width, 1, b.index(format.width).value,
                       [&](Index column, ValueRange sofar) -> Values {
                         return {b.select(isFinite(b, loadOne(column)),
                                          sofar[0], column.min(sofar[0]))
                                     .value};
                       })[0]);
  Index position = row + context.countEarlier(rows);
  b.branch(
      firstBad.equals(format.width),
      [&] {
        Index low = getBits(min);
        context.report(Fault::Kind::RowTooWide, position, low, getBits(max));
      },
      [&] {
        context.report(Fault::Kind::NotFinite, position,
                       getBits(loadOne(firstBad)), firstBad);
      });
}

RowPacker::Grid RowPacker::writeHeader(Index row, Value least, Value greatest,
                                       Value writes) {
  auto toFloat = [&](Value key) {
    return b.emit<arith::BitcastOp>(b.getF32Type(), flipNegatives(b, key));
  };
  // If the row is not finite, then neither is one of these.
  Value min = toFloat(least), max = toFloat(greatest);
  ElementKind stored = format.getScaleKind();
  auto roundToStored = [&](Value value) {
    return b.convertFloats(b.convertFloats(value, stored), ElementKind::F32);
  };
  Value largest = constant(format.getLargestCode()), bias = roundToStored(min);
  Value range = b.emit<arith::SubFOp>(max, bias);
  Value scale = roundToStored(b.emit<arith::DivFOp>(range, largest)), inverse;
  if (format.bits == 8) {
    inverse = b.emit<arith::DivFOp>(
        largest, b.emit<arith::AddFOp>(range, constant(1e-8)));
  } else {
    Value isZero =
        b.emit<arith::CmpFOp>(arith::CmpFPredicate::OEQ, scale, constant(0));
    scale = b.emit<arith::SelectOp>(isZero, constant(1), scale);
    inverse = b.emit<arith::DivFOp>(constant(1), scale);
  }

  b.branch(writes, [&] {
    Value bytes = context.getResultView().locate(b, {row});
    int64_t offset = format.getCodeBytes();
    for (Value value : {scale, bias}) {
      Value narrow = b.convertFloats(value, stored);
      b.store(b.offset(bytes, offset), narrow);
      offset += getElementSize(stored);
    }

    // Whatever is not finite among the extremes and the bias reaches the scale.
    b.branch(isFinite(b, scale), [] {}, [&] { reportRow(row, min, max); });
  });
  return {bias, inverse};
}

void RowPacker::writeCodes(Index row, Index column, int64_t count,
                           Grid grid) const {
  Value values = load(row, column, count);
  values = b.emit<arith::SubFOp>(values, b.splat(grid.bias, count));
  values = b.emit<arith::MulFOp>(values, b.splat(grid.inverse, count));
  Value codes = packCodes(values);
  b.store(b.offset(context.getResultView().locate(b, {row}),
                   column * format.bits / 8),
          codes);
}
