//===- EmitRows.cpp - Packing and unpacking fused rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Epilogue.h"
#include "RowReader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

namespace {
class RowPacker {
public:
  RowPacker(KernelContext &context, RowwiseQuantizeOp op)
      : context(context), b(context.b), format(op.getFormat()),
        input(context.getView(op.getInput())),
        isBatched(isBatch(getShape(op))) {}

  /// Writes the scale and bias of a row, and returns its bias and the factor
  /// that turns its values into steps.
  Values writeHeader(Index row);
  void writeCodes(Index row, Value bias, Value inverse) const;

private:
  Value load(Index row, Index column, int64_t count) const {
    return b.convertFloats(
        input.load(b, Lanes::alongLastAxis({row, column}, count)),
        ElementKind::F32);
  }
  Value constant(double value) const {
    return b.constant(b.getF32Type(), value);
  }
  std::pair<Value, Value> findExtremes(Index row) const;
  Value packCodes(Value steps) const;
  void reportRow(Index row, Value min, Value max);

  KernelContext &context;
  CodeBuilder &b;
  RowFormat format;
  View input;
  bool isBatched;
};
} // namespace

/// Maps the bits of floats to integers in the same order, and back. -0 comes
/// before +0, and a NaN beyond the infinity of its sign.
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

/// If the row is not finite, then neither is one of these.
std::pair<Value, Value> RowPacker::findExtremes(Index row) const {
  // One cache line at a time. The processor alone does not fetch far enough
  // ahead.
  constexpr int64_t kPrefetchBytes = 4096;
  int64_t lanes = 16;
  Type integers = CodeBuilder::getVectorType(lanes, b.getI32Type());
  Values extremes = b.reduceVectors(
      format.width, lanes,
      {b.constant(integers, INT32_MAX), b.constant(integers, INT32_MIN)},
      [&](Index column, int64_t count, ValueRange sofar) -> Values {
        b.prefetch(b.offset(input.locate(b, {row, column}), kPrefetchBytes));
        Value keys = flipNegatives(
            b, b.reinterpret(load(row, column, count), b.getI32Type()));
        keys = b.padLanes(keys, lanes, keys);
        return {b.emit<arith::MinSIOp>(sofar[0], keys),
                b.emit<arith::MaxSIOp>(sofar[1], keys)};
      });
  auto finish = [&](vector::CombiningKind kind, Value keys) {
    return b.emit<arith::BitcastOp>(
        b.getF32Type(),
        flipNegatives(b, b.emit<vector::ReductionOp>(kind, keys)));
  };
  Value min = finish(vector::CombiningKind::MINSI, extremes[0]);
  return {min, finish(vector::CombiningKind::MAXSI, extremes[1])};
}

/// Rounds `steps`, and returns the bytes that hold them.
Value RowPacker::packCodes(Value steps) const {
  auto keepIf = [&](arith::CmpFPredicate predicate, int64_t limit) {
    Value limits = b.constant(steps.getType(), limit);
    steps = b.emit<arith::SelectOp>(
        b.emit<arith::CmpFOp>(predicate, steps, limits), steps, limits);
  };
  // A rounded bias or scale may leave a value outside their range.
  if (format.bits < 8) {
    keepIf(arith::CmpFPredicate::OGT, 0);
    keepIf(arith::CmpFPredicate::OLT, format.getLargestCode());
  }
  auto toBytes = [&](Value wide) {
    return b.emit<arith::TruncIOp>(
        CodeBuilder::getVectorType(CodeBuilder::countLanes(wide),
                                   b.getI8Type()),
        wide);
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
  Index position =
      isBatched ? row + context.frame.loadIndex(Frame::Extra::FirstSample)
                : row;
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

Values RowPacker::writeHeader(Index row) {
  auto [min, max] = findExtremes(row);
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

  Value bytes = context.getResultView().locate(b, {row});
  int64_t offset = format.getCodeBytes();
  for (Value value : {scale, bias}) {
    Value narrow = b.convertFloats(value, stored);
    b.store(b.offset(bytes, offset), narrow);
    offset += getElementSize(stored);
  }

  // Whatever is not finite among the extremes and the bias reaches the scale.
  b.branch(isFinite(b, scale), [] {}, [&] { reportRow(row, min, max); });
  return {bias, inverse};
}

void RowPacker::writeCodes(Index row, Value bias, Value inverse) const {
  Value bytes = context.getResultView().locate(b, {row});
  b.forEachVector(
      format.width, 4 * context.target.lanes, [&](Index column, int64_t count) {
        Value values = load(row, column, count);
        values = b.emit<arith::SubFOp>(values, b.splat(bias, count));
        values = b.emit<arith::MulFOp>(values, b.splat(inverse, count));
        Value codes = packCodes(values);
        b.store(b.offset(bytes, column * format.bits / 8), codes);
      });
}

TaskCounter cpu::emitPacking(KernelContext &context, RowwiseQuantizeOp op) {
  CodeBuilder &b = context.b;
  RowPacker packer(context, op);
  Shape shape = context.getLoopShape(op.getInput());
  TaskCounter countTasks = KernelContext::splitWork(shape, /*cost=*/2);
  auto [begin, end] = context.getShare(
      countTasks, KernelContext::getExtents(shape, context.batch).front());

  // A header is a long chain of dependent instructions, so the codes of the row
  // before are written while it is under way.
  Value none = b.constant(b.getF32Type(), 0);
  b.reduce(
      begin, end + 1, 1, {none, none}, [&](Index row, ValueRange previous) {
        Values header = b.choose(
            row.isLess(end), previous.getTypes(),
            [&] { return packer.writeHeader(row); },
            [&] { return Values(previous); });
        b.branch(begin.isLess(row),
                 [&] { packer.writeCodes(row - 1, previous[0], previous[1]); });
        return header;
      });
  return countTasks;
}

TaskCounter cpu::emitUnpacking(KernelContext &context, RowwiseDequantizeOp op) {
  CodeBuilder &b = context.b;
  RowReader reader(context, op);
  Epilogue epilogue(context);
  Shape shape = context.getLoopShape(op);
  TaskCounter countTasks = KernelContext::splitWork(shape, /*cost=*/2);
  Indices rows = KernelContext::getExtents(shape.front(), context.batch);
  context.forEachInShare(countTasks, rows, [&](Indices point) {
    Index row = point.front();
    Value bytes = reader.locate(row);
    auto [scale, bias] = reader.loadScaleAndBias(bytes);
    b.forEachVector(
        getShape(op).back(), RowReader::kLanes,
        [&](Index column, int64_t count) {
          Value codes =
              reader.load(b.offset(bytes, reader.getOffset(column)), count);
          Value values = b.emit<math::FmaOp>(codes, scale, bias);
          epilogue.emit(Lanes::alongLastAxis({row, column}, count),
                        b.convertFloats(b.takeLanes(values, 0, count),
                                        getElementKind(op)));
        });
  });
  return countTasks;
}
