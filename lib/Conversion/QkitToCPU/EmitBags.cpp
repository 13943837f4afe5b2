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

/// How many indices ahead a row is fetched. Less leaves memory idle between the
/// strips of a wide row.
static constexpr int64_t kPrefetchDistance = 48;

namespace {
/// Emits a reduce:
///
///     for each bag in the task
///       for each strip of columns whose sums fit the registers
///         for each index of the bag
///           prefetch that strip of a later row, even one of another bag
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

  Index getBoundary(Index bag) const;
  Index loadIndex(Index position) const;
  Index findRow(Index index) const;
  Value isRow(Index row) const {
    return b.emit<arith::CmpIOp>(arith::CmpIPredicate::ult, row.value,
                                 rows.value);
  }
  void prefetch(Index position, Index offset, int64_t count) const;
  Values addRow(Value row, Value weight, Index offset, int64_t count,
                ValueRange sums) const;
  Value emitStrip(const Bag &bag, Index column, int64_t count, Value lastBad);
  void reportBadIndices(Index begin, Index end);

  KernelContext &context;
  CodeBuilder &b;
  mutable BagOp op;
  RowReader reader;
  View indices;
  std::optional<View> weights;
  Epilogue epilogue;
  Shape shape;
  Index rows;
  /// Where the list has no row left to prefetch.
  Index prefetchEnd;
  /// Null if the bags have one length.
  Value boundaries;
};
} // namespace

BagEmitter::BagEmitter(KernelContext &context, BagOp op)
    : context(context), b(context.b), op(op), reader(context, op),
      indices(context.getView(op.getIndices())), epilogue(context),
      shape(context.getLoopShape(op->getResult(0))),
      rows(context.frame.loadIndex(Extra::Rows)) {
  if (op.getWeights())
    weights = context.getView(op.getWeights());
  Index indexCount;
  if (isa<SparseLengthsReduceOp>(op)) {
    boundaries = context.frame.loadPointer(Extra::Boundaries);
    indexCount = context.frame.loadIndex(Extra::Indices);
  } else {
    indexCount = b.multiply(KernelContext::getExtents(
        context.getLoopShape(op.getIndices()), context.batch));
  }
  prefetchEnd = indexCount - kPrefetchDistance;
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
void BagEmitter::prefetch(Index position, Index offset, int64_t count) const {
  constexpr int64_t kLineBytes = 64;
  Value row = reader.locate(loadIndex(position + kPrefetchDistance));
  auto touch = [&](Value address) {
    LLVM::Prefetch::create(b, address, /*rw=*/0, /*hint=*/3, /*cache=*/1);
  };
  // A row is not aligned, so its last byte may have a line of its own.
  int64_t bytes = count == shape.back()
                      ? reader.getRowBytes() - 1
                      : count * reader.getElementBits() / 8 + 1;
  Value first = b.offset(row, offset);
  for (int64_t line = 0; line < bytes; line += kLineBytes)
    touch(b.offset(first, line));
  touch(b.offset(row, reader.getRowBytes() - 1));
}

/// `weight` is null if it is 1.
Values BagEmitter::addRow(Value row, Value weight, Index offset, int64_t count,
                          ValueRange sums) const {
  Value factor = weight, bias;
  if (reader.isFused()) {
    std::tie(factor, bias) = reader.loadScaleAndBias(row);
    if (weight) {
      factor = b.emit<arith::MulFOp>(weight, factor);
      bias = b.emit<arith::MulFOp>(weight, bias);
    }
  }
  Value first = b.offset(row, offset);
  Values next;
  for (Value sum : sums) {
    int64_t start = std::ssize(next) * RowReader::kLanes;
    Value values =
        reader.load(b.offset(first, reader.getOffset(b.index(start))),
                    std::min(count - start, RowReader::kLanes));
    if (bias)
      sum = b.emit<arith::AddFOp>(sum, bias);
    next.push_back(factor ? b.emit<math::FmaOp>(factor, values, sum)
                          : b.emit<arith::AddFOp>(values, sum));
  }
  return next;
}

/// Returns the position of the last bad index, or else `lastBad`.
Value BagEmitter::emitStrip(const Bag &bag, Index column, int64_t count,
                            Value lastBad) {
  constexpr int64_t kLanes = RowReader::kLanes;
  Type f32 = b.getF32Type();
  Values carried(llvm::divideCeilSigned(count, kLanes),
                 b.constant(CodeBuilder::getVectorType(kLanes, f32), 0));
  carried.push_back(lastBad);
  Value bagWeights;
  if (weights)
    bagWeights = boundaries ? weights->pointer
                            : b.offset(weights->locate(b, bag.coordinates),
                                       bag.begin * -4);

  Index offset = reader.getOffset(column);
  carried = b.reduce(
      bag.begin, bag.end, 1, carried, [&](Index position, ValueRange sofar) {
        b.branch(position.isLess(prefetchEnd),
                 [&] { prefetch(position, offset, count); });
        Index row = findRow(loadIndex(position));
        Values skipped(sofar);
        skipped.back() = position.value;
        return b.computeIf(
            isRow(row),
            [&] {
              Value weight;
              if (weights)
                weight = b.splat(
                    b.load(b.offset(bagWeights, position * 4), f32), kLanes);
              Values next = addRow(reader.locate(row), weight, offset, count,
                                   sofar.drop_back());
              next.push_back(sofar.back());
              return next;
            },
            skipped);
      });
  lastBad = carried.pop_back_val();

  Value inverse;
  if (op.getPooling() == Pooling::Mean) {
    Value length =
        b.emit<arith::SIToFPOp>(f32, (bag.end - bag.begin).max(1).value);
    inverse =
        b.splat(b.emit<arith::DivFOp>(b.constant(f32, 1), length), kLanes);
  }
  for (int64_t start = 0; start < count; start += kLanes) {
    Value sums = carried[start / kLanes];
    if (inverse)
      sums = b.emit<arith::MulFOp>(sums, inverse);
    Indices at = bag.coordinates;
    at.push_back(column + start);
    Lanes lanes = Lanes::alongLastAxis(at, std::min(count - start, kLanes));
    epilogue.emit(lanes, b.takeLanes(sums, 0, lanes.count));
  }
  return lastBad;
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
  int64_t length =
      isa<GatherReduceOp>(op) ? getShape(op.getIndices()).back() : 0;
  return [=](const Frame &frame) {
    constexpr int64_t kTaskElements = 1 << 16, kMostTasks = 1 << 12;
    CodeBuilder &b = *frame.batch.builder;
    Index count = b.multiply(KernelContext::getExtents(bags, frame.batch));
    Index reads = count * length;
    if (length == 0) {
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
  // The rest hold the scale, the bias, and what unpacks the codes.
  constexpr int64_t kSpareRegisters = 4, kLanes = RowReader::kLanes;
  int64_t widest =
      (context.target.registers - kSpareRegisters) * context.target.lanes;
  int64_t strips = llvm::divideCeilSigned(shape.back(), widest);
  int64_t strip =
      llvm::divideCeilSigned(shape.back(), strips * kLanes) * kLanes;

  TaskCounter countTasks = splitBags(op, shape);
  Indices grid =
      KernelContext::getExtents(ArrayRef(shape).drop_back(), context.batch);
  auto [firstBag, endBag] = context.getShare(countTasks, b.multiply(grid));
  Value lastBad = b.reduce(
      firstBag, endBag, 1, b.index(-1).value,
      [&](Index number, ValueRange before) {
        Index begin = getBoundary(number);
        Bag bag = {delinearize(number, grid), begin, getBoundary(number + 1)};
        return b.reduceVectors(
            shape.back(), strip, before,
            [&](Index column, int64_t count, ValueRange sofar) -> Values {
              return {emitStrip(bag, column, count, sofar[0])};
            });
      })[0];
  b.branch(
      b.index(lastBad).equals(-1), [] {},
      [&] { reportBadIndices(getBoundary(firstBag), getBoundary(endBag)); });
  return countTasks;
}

TaskCounter cpu::emitBags(KernelContext &context, BagOp op) {
  return BagEmitter(context, op).emit();
}
