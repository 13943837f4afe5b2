//===- EmitBags.cpp - Sums of a table's rows ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"
#include "RowReader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;
using Extra = Frame::Extra;

static constexpr int64_t kLanes = RowReader::kLanes;

namespace {
/// Emits a reduce:
///
///     for each bag in the task
///       for each strip of columns whose sums fit the registers
///         for each index of the bag
///           prefetch a later row, even one of another bag
///           add the strip of this row
///         take the sums through the epilogue
///
/// A bad index is skipped, and the task looks for it again afterwards. That
/// keeps calls, which would spill the sums, out of the loop.
class BagEmitter {
public:
  BagEmitter(KernelContext &context, BagOp op);
  TaskCounter emit();

private:
  struct Bag {
    Indices coordinates;
    /// Positions in the list of indices.
    Index begin, end;
  };
  struct Strip {
    Index column;
    int64_t count;
    /// What to prefetch: some bytes from a column on, of the row that is so
    /// many indices ahead.
    Index fetchedColumn;
    int64_t fetchedBytes, distance;
    /// With fewer rows in the table, it prefetches nothing.
    int64_t leastRows = 0;
  };

  Index getBoundary(Index bag) const;
  Index loadIndex(Index position) const;
  Index findRow(Index index) const;
  Value isRow(Index row) const {
    return b.emit<arith::CmpIOp>(arith::CmpIPredicate::ult, row.value,
                                 rows.value);
  }
  void prefetch(Index position, const Strip &strip) const;
  Values addRow(Value row, Value weight, const Strip &strip,
                ValueRange sums) const;
  Values sumStrip(const Bag &bag, const Strip &strip) const;
  void emitStrip(const Bag &bag, const Strip &strip) const;
  void emitBag(const Bag &bag) const;
  void reportBadIndices(Index begin, Index end);

  KernelContext &context;
  CodeBuilder &b;
  mutable BagOp op;
  RowReader reader;
  View indices;
  std::optional<View> weights;
  Epilogue epilogue;
  Shape shape;
  Index rows, indexCount;
  /// Null if the bags have one length.
  Value boundaries;
  /// Points at a word that a bad index sets.
  Value flag;
};
} // namespace

BagEmitter::BagEmitter(KernelContext &context, BagOp op)
    : context(context), b(context.b), op(op), reader(context, op),
      indices(context.getView(op.getIndices())), epilogue(context),
      shape(context.getLoopShape(op->getResult(0))),
      rows(context.frame.loadIndex(Extra::Rows)) {
  if (op.getWeights())
    weights = context.getView(op.getWeights());
  if (isa<SparseLengthsReduceOp>(op)) {
    boundaries = context.frame.loadPointer(Extra::Boundaries);
    indexCount = context.frame.loadIndex(Extra::Indices);
  } else {
    indexCount = b.multiply(KernelContext::getExtents(
        context.getLoopShape(op.getIndices()), context.batch));
  }
  flag = b.allocateWords(1);
  b.store(flag, b.index(0).value);
}

static Index loadBoundary(Value boundaries, Index bag) {
  CodeBuilder &b = *bag.builder;
  return b.index(b.load(b.offset(boundaries, bag * 8), b.getI64Type()));
}

Index BagEmitter::getBoundary(Index bag) const {
  return boundaries ? loadBoundary(boundaries, bag)
                    : bag * getShape(op.getIndices()).back();
}

Index BagEmitter::loadIndex(Index position) const {
  Value index =
      b.load(b.offset(indices.pointer, position * getElementSize(indices.kind)),
             b.getScalarType(indices.kind));
  if (indices.kind == ElementKind::I32)
    index = b.emit<arith::ExtSIOp>(b.getI64Type(), index);
  return b.index(index);
}

Index BagEmitter::findRow(Index index) const {
  if (!op.getWraps())
    return index;
  return b.select(index.isLess(0), index + rows, index);
}

/// A prefetch cannot fault, so this index needs no check.
void BagEmitter::prefetch(Index position, const Strip &strip) const {
  constexpr int64_t kLineBytes = 64;
  Value row = reader.locate(loadIndex(position + strip.distance));
  Value first = b.offset(row, reader.getOffset(strip.fetchedColumn));
  for (int64_t line = 0; line < strip.fetchedBytes; line += kLineBytes)
    b.prefetch(b.offset(first, line));
  // A row is not aligned, so its last byte may have a line of its own.
  b.prefetch(b.offset(row, reader.getRowBytes() - 1));
}

/// `weight` is null if it is 1.
Values BagEmitter::addRow(Value row, Value weight, const Strip &strip,
                          ValueRange sums) const {
  Value factor = weight, bias;
  if (reader.isFused()) {
    std::tie(factor, bias) = reader.loadScaleAndBias(row);
    if (weight) {
      factor = b.emit<arith::MulFOp>(weight, factor);
      bias = b.emit<arith::MulFOp>(weight, bias);
    }
  }
  Value first = b.offset(row, reader.getOffset(strip.column));
  Values next;
  for (Value sum : sums) {
    int64_t start = std::ssize(next) * kLanes;
    Value values =
        reader.load(b.offset(first, reader.getOffset(b.index(start))),
                    std::min(strip.count - start, kLanes));
    if (bias)
      sum = b.emit<arith::AddFOp>(sum, bias);
    next.push_back(factor ? b.emit<math::FmaOp>(factor, values, sum)
                          : b.emit<arith::AddFOp>(values, sum));
  }
  return next;
}

Values BagEmitter::sumStrip(const Bag &bag, const Strip &strip) const {
  Value bagWeights;
  if (weights)
    bagWeights = boundaries ? weights->pointer
                            : b.offset(weights->locate(b, bag.coordinates),
                                       bag.begin * -4);
  auto visit = [&](Index position, ValueRange sums) {
    Index row = findRow(loadIndex(position));
    return b.choose(
        isRow(row), sums.getTypes(),
        [&] {
          Value weight;
          if (weights)
            weight = b.splat(
                b.load(b.offset(bagWeights, position * 4), b.getF32Type()),
                kLanes);
          return addRow(reader.locate(row), weight, strip, sums);
        },
        [&] {
          b.store(flag, b.index(1).value);
          return Values(sums);
        });
  };

  Values sums(
      llvm::divideCeilSigned(strip.count, kLanes),
      b.constant(CodeBuilder::getVectorType(kLanes, b.getF32Type()), 0));
  // The end of the list has a loop of its own, with nothing left to prefetch.
  Index middle = bag.end.min(indexCount - strip.distance).max(bag.begin);
  if (strip.leastRows > 0)
    middle = b.select(rows.isLess(strip.leastRows), bag.begin, middle);
  sums = b.reduce(bag.begin, middle, 1, sums,
                  [&](Index position, ValueRange sofar) {
                    prefetch(position, strip);
                    return visit(position, sofar);
                  });
  return b.reduce(middle, bag.end, 1, sums, visit);
}

void BagEmitter::emitStrip(const Bag &bag, const Strip &strip) const {
  Values sums = sumStrip(bag, strip);
  Value inverse;
  if (op.getPooling() == Pooling::Mean) {
    Type f32 = b.getF32Type();
    Value length =
        b.emit<arith::SIToFPOp>(f32, (bag.end - bag.begin).max(1).value);
    inverse =
        b.splat(b.emit<arith::DivFOp>(b.constant(f32, 1), length), kLanes);
  }
  for (int64_t start = 0; start < strip.count; start += kLanes) {
    Value sum = sums[start / kLanes];
    if (inverse)
      sum = b.emit<arith::MulFOp>(sum, inverse);
    Indices at = bag.coordinates;
    at.push_back(strip.column + start);
    Lanes lanes =
        Lanes::alongLastAxis(at, std::min(strip.count - start, kLanes));
    epilogue.emit(lanes, b.takeLanes(sum, 0, lanes.count));
  }
}

void BagEmitter::emitBag(const Bag &bag) const {
  // These hold the scale, the bias, and what unpacks the codes.
  constexpr int64_t kSpareRegisters = 4;
  int64_t width = shape.back();
  int64_t strips = llvm::divideCeilSigned(
      width,
      (context.target.registers - kSpareRegisters) * context.target.lanes);
  int64_t columns = llvm::divideCeilSigned(width, strips * kLanes) * kLanes;

  // Memory must not idle during any strip. So of many, each fetches its own
  // part. Of two, the second fetches whole rows too, but further ahead, and
  // only if the table is too large for the caches.
  constexpr int64_t kNear = 24, kFar = 44, kCachedBytes = 8 << 20;
  if (strips > 2)
    return b.forEachVector(width, columns, [&](Index column, int64_t count) {
      emitStrip(bag, {column, count, column,
                      count * reader.getElementBits() / 8 + 1, kNear});
    });
  Index zero = b.index(0);
  int64_t bytes = reader.getRowBytes() - 1;
  emitStrip(bag, {zero, std::min(columns, width), zero, bytes, kNear});
  if (strips == 2)
    emitStrip(bag, {b.index(columns), width - columns, zero, bytes, kFar,
                    kCachedBytes / bytes});
}

void BagEmitter::reportBadIndices(Index begin, Index end) {
  Index chunkStart = b.index(0);
  if (ArrayRef<int64_t> list = getShape(op.getIndices());
      !boundaries && isBatch(list))
    chunkStart =
        context.frame.loadIndex(Extra::FirstSample) * countElements(list);
  b.loop(begin, end, 1, [&](Index position) {
    Index index = loadIndex(position);
    b.branch(
        isRow(findRow(index)), [] {},
        [&] {
          context.report(Fault::Kind::IndexOutOfRange, chunkStart + position,
                         index, rows);
        });
  });
}

/// Gives each task a few microseconds of rows, and at least one bag.
static TaskCounter splitBags(BagOp op, Shape bags) {
  int64_t width = bags.pop_back_val();
  std::optional<int64_t> length;
  if (isa<GatherReduceOp>(op))
    length = getShape(op.getIndices()).back();
  return [=](const Frame &frame) {
    constexpr int64_t kTaskElements = 1 << 16, kMostTasks = 1 << 12;
    CodeBuilder &b = *frame.batch.builder;
    Index count = b.multiply(KernelContext::getExtents(bags, frame.batch));
    Index reads = count * length.value_or(0);
    if (!length) {
      Value boundaries = frame.loadPointer(Extra::Boundaries);
      reads = loadBoundary(boundaries, count) -
              loadBoundary(boundaries, b.index(0));
    }
    return (reads + count)
        .divideUp(llvm::divideCeilSigned(kTaskElements, width))
        .min(count)
        .min(kMostTasks);
  };
}

TaskCounter BagEmitter::emit() {
  TaskCounter countTasks = splitBags(op, shape);
  Indices grid =
      KernelContext::getExtents(ArrayRef(shape).drop_back(), context.batch);
  auto [firstBag, endBag] = context.getShare(countTasks, b.multiply(grid));
  b.loop(firstBag, endBag, 1, [&](Index bag) {
    emitBag({delinearize(bag, grid), getBoundary(bag), getBoundary(bag + 1)});
  });
  b.branch(b.index(b.load(flag, b.getI64Type())).equals(1), [&] {
    reportBadIndices(getBoundary(firstBag), getBoundary(endBag));
  });
  return countTasks;
}

TaskCounter cpu::emitBags(KernelContext &context, BagOp op) {
  return BagEmitter(context, op).emit();
}
