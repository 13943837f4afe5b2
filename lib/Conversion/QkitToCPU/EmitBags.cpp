//===- EmitBags.cpp - Summing bags on a CPU -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "../Kernels/BagReader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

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
  BagEmitter(CpuKernel &context, BagOp op);
  TaskCounter emit();

private:
  using Bag = BagReader::Bag;
  using Strip = BagReader::Strip;
  /// Some bytes from a column on, of the row that is so many indices ahead.
  struct Fetch {
    Index column;
    int64_t bytes, distance;
    /// With fewer rows in the table, nothing is fetched.
    int64_t leastRows = 0;
  };

  void prefetch(Index position, const Fetch &fetch) const;
  void emitStrip(const Bag &bag, const Strip &strip, const Fetch &fetch) const;
  void emitBag(const Bag &bag) const;

  CpuKernel &context;
  CodeBuilder &b;
  BagOp op;
  BagReader reader;
  Index indexCount;
  /// Points at a word that a bad index sets.
  Value flag;
};
} // namespace

BagEmitter::BagEmitter(CpuKernel &context, BagOp op)
    : context(context), b(context.b), op(op), reader(context, op),
      indexCount(b.index(multiply(context.getLoopShape(op.getIndices())))),
      flag(b.storeWords(b.index(0).value)) {}

/// A prefetch cannot fault, so this index needs no check.
void BagEmitter::prefetch(Index position, const Fetch &fetch) const {
  constexpr int64_t kLineBytes = 64;
  const RowReader &table = reader.table;
  Value row = table.locate(reader.loadIndex(position + fetch.distance));
  Value first = b.offset(row, table.getOffset(fetch.column));
  for (int64_t line = 0; line < fetch.bytes; line += kLineBytes)
    b.prefetch(b.offset(first, line));
  // A row is not aligned, so its last byte may have a line of its own.
  b.prefetch(b.offset(row, table.getRowBytes() - 1));
}

void BagEmitter::emitStrip(const Bag &bag, const Strip &strip,
                           const Fetch &fetch) const {
  auto visit = [&](Index position, ValueRange sums) {
    Index row = reader.loadRow(position);
    return b.choose(
        row.isWithin(reader.rows), sums.getTypes(),
        [&] { return reader.addRow(bag, position, row, strip, sums); },
        [&] {
          b.store(flag, b.index(1).value);
          return Values(sums);
        });
  };

  // The end of the list has a loop of its own, with nothing left to prefetch.
  Index middle = bag.end.min(indexCount - fetch.distance).max(bag.begin);
  if (fetch.leastRows > 0)
    middle = b.select(reader.rows.isLess(fetch.leastRows), bag.begin, middle);
  Values sums = b.reduce(bag.begin, middle, 1, reader.getZeros(strip),
                         [&](Index position, ValueRange sofar) {
                           prefetch(position, fetch);
                           return visit(position, sofar);
                         });
  reader.finish(bag, strip, b.reduce(middle, bag.end, 1, sums, visit));
}

void BagEmitter::emitBag(const Bag &bag) const {
  // These hold the scale, the bias, and what unpacks the codes.
  constexpr int64_t kSpareRegisters = 4, kLanes = RowReader::kLanes;
  int64_t width = reader.width;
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
      emitStrip(bag, {column, count},
                {column, count * reader.table.getElementBits() / 8 + 1, kNear});
    });
  Index zero = b.index(0);
  int64_t bytes = reader.table.getRowBytes() - 1;
  emitStrip(bag, {zero, std::min(columns, width)}, {zero, bytes, kNear});
  if (strips == 2)
    emitStrip(bag, {b.index(columns), width - columns},
              {zero, bytes, kFar, kCachedBytes / bytes});
}

/// Gives each task a few microseconds of rows, and at least one bag.
static TaskCounter splitBags(const BagReader &reader) {
  return [bags = multiply(ArrayRef(reader.shape).drop_back()),
          length = reader.length, width = reader.width](const Frame &frame) {
    constexpr int64_t kTaskElements = 1 << 16, kMostTasks = 1 << 12;
    CodeBuilder &b = *frame.batch.builder;
    Index count = b.index(bags);
    Index reads = !frame.boundaries ? count * length
                                    : b.loadIndex(frame.boundaries, count) -
                                          b.loadIndex(frame.boundaries, 0);
    return (reads + count)
        .divideUp(llvm::divideCeilSigned(kTaskElements, width))
        .min(count)
        .min(kMostTasks);
  };
}

TaskCounter BagEmitter::emit() {
  TaskCounter countTasks = splitBags(reader);
  auto [first, end] = context.getShare(
      countTasks, b.multiply(b.indices(ArrayRef(reader.shape).drop_back())));
  b.loop(first, end, 1, [&](Index bag) { emitBag(reader.getBag(bag)); });

  b.branch(b.loadIndex(flag, 0).equals(1), [&] {
    b.loop(reader.getBoundary(first), reader.getBoundary(end), 1,
           [&](Index position) {
             b.branch(
                 reader.loadRow(position).isWithin(reader.rows), [] {},
                 [&] { reader.reportIndex(position); });
           });
  });
  return countTasks;
}

TaskCounter codegen::emitBags(CpuKernel &context, BagOp op) {
  return BagEmitter(context, op).emit();
}
