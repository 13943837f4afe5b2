//===- EmitBagLocator.cpp - Checking lengths and offsets on a GPU ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum Fault::Kind;

namespace {
/// Each thread takes a contiguous slice of the `bags + 1` boundaries. It may
/// report faults that only follow from an earlier one, since the record keeps
/// the first.
class BagLocator {
public:
  BagLocator(GpuFunction &function, const ModelEmitter::List &list,
             Value boundaries, Value faults)
      : function(function), b(function.b), list(list), boundaries(boundaries),
        faults(faults) {
    Index slice =
        list.bags / (function.getBlocks() * function.blockThreads) + 1;
    begin = function.getGridThread() * slice;
    end = (begin + slice).min(list.bags + 1);
  }
  void sumBlock();
  void locate();
  void clearAfterFault();

private:
  struct Check {
    Value fails;
    Fault::Kind kind;
    Index limit;
  };
  void reportFirst(ArrayRef<Check> checks, Index position, Index value);
  Check checkTotal(Index position, Index total);
  Index loadSegment(Index position, Index count, Index otherwise);
  void store(Index position, Index boundary) {
    b.store(b.offset(boundaries, position * 8), boundary.value);
  }
  Index loadLength(Index bag) {
    return loadSegment(bag, list.bags, b.index(0));
  }
  /// The limits keep wrong lengths from wrapping around.
  Values add(Value sum, Index length) {
    return {(length.max(0).min(list.indices) + sum).min(list.indices).value};
  }
  Value locateTotal(Index block) {
    return b.offset(boundaries, (list.bags + 1 + block) * 8);
  }
  Value sumSlice();
  Value sumBefore(Value own, Value common);
  void addUpLengths();
  void copyOffsets();

  GpuFunction &function;
  CodeBuilder &b;
  const ModelEmitter::List &list;
  Value boundaries, faults;
  Index begin, end;
};
} // namespace

void BagLocator::reportFirst(ArrayRef<Check> checks, Index position,
                             Index value) {
  if (checks.empty())
    return;
  const Check &check = checks.front();
  b.branch(
      check.fails,
      [&] {
        function.report(faults, check.kind, position, value, check.limit);
      },
      [&] { reportFirst(checks.drop_front(), position, value); });
}

/// `total` is known to be no more than the indices.
BagLocator::Check BagLocator::checkTotal(Index position, Index total) {
  Value isLast = position.equals(list.bags);
  return {b.emit<arith::AndIOp>(isLast, total.isLess(list.indices)),
          BagsFallShort, list.indices};
}

/// Returns one of `count` segments, or `otherwise` outside them.
Index BagLocator::loadSegment(Index position, Index count, Index otherwise) {
  return b.index(b.choose(
      position.isWithin(count), b.getI64Type(),
      [&]() -> Values {
        return {b.loadIndex(list.segments, position, list.kind).value};
      },
      [&]() -> Values { return {otherwise.value}; })[0]);
}

Value BagLocator::sumSlice() {
  return b.reduce(begin, end, 1, b.index(0).value,
                  [&](Index bag, ValueRange sum) {
                    return add(sum[0], loadLength(bag));
                  })[0];
}

/// Returns the sum of `own` over the block's earlier threads, and of `common`
/// over all of them.
Value BagLocator::sumBefore(Value own, Value common) {
  Value pairs = function.getSharedMemory(16 * function.blockThreads);
  Value pair = b.offset(pairs, function.thread * 16);
  b.store(pair, add(common, b.index(own))[0]);
  b.store(b.offset(pair, 8), common);
  function.synchronize();
  constexpr int64_t kUnrollFactor = 16;
  return b.reduce(
      0, function.blockThreads, kUnrollFactor, b.index(0).value,
      [&](Index first, ValueRange sofar) -> Values {
        Index sum = b.index(sofar[0]);
        for (int64_t i = 0; i < kUnrollFactor; ++i) {
          Index other = first + i;
          sum = sum +
                b.loadIndex(pairs,
                            other * 2 +
                                b.select(other.isLess(function.thread), 0, 1));
        }
        return {sum.min(list.indices).value};
      })[0];
}

void BagLocator::sumBlock() {
  Value own = sumSlice(), before = sumBefore(own, b.index(0).value);
  b.branch(function.thread.equals(function.blockThreads - 1), [&] {
    b.store(locateTotal(function.block), add(before, b.index(own))[0]);
  });
}

void BagLocator::addUpLengths() {
  // Thread `t` brings in the total of block `t`.
  Values total = b.choose(
      function.thread.isLess(function.block), b.getI64Type(),
      [&]() -> Values {
        return {b.load(locateTotal(function.thread), b.getI64Type())};
      },
      [&]() -> Values { return {b.index(0).value}; });
  Value start = sumBefore(sumSlice(), total[0]);
  b.reduce(begin, end, 1, start, [&](Index bag, ValueRange sum) {
    Index boundary = b.index(sum[0]), length = loadLength(bag);
    store(bag, boundary);
    reportFirst({{length.isLess(0), NegativeLength, list.indices},
                 {(list.indices - boundary).isLess(length), LengthTooLong,
                  list.indices}},
                bag, length);
    reportFirst(checkTotal(bag, boundary), bag, boundary);
    return add(sum[0], length);
  });
}

void BagLocator::copyOffsets() {
  Index zero = b.index(0);
  Index count = list.bags + int64_t{list.split == Split::Boundaries};
  Index last = b.select(list.bags.equals(0), zero, list.indices);
  b.loop(begin, end, 1, [&](Index position) {
    Index offset = loadSegment(position, count, last);
    Index previous = loadSegment(position - 1, count, zero);
    store(position, offset);
    Value startsWrongly = b.emit<arith::SelectOp>(
        offset.equals(0), b.constant(b.getI1Type(), 0), position.equals(0));
    reportFirst({{startsWrongly, FirstOffsetNotZero, zero},
                 {offset.isLess(previous), OffsetGoesBack, previous},
                 {list.indices.isLess(offset), OffsetTooLarge, list.indices},
                 checkTotal(position, offset)},
                position, offset);
  });
}

void BagLocator::locate() {
  b.branch(
      list.weights.equals(list.indices),
      [&] { list.split == Split::Lengths ? addUpLengths() : copyOffsets(); },
      [&] {
        function.report(faults, WeightsMiscounted, b.index(0), list.weights,
                        list.indices);
      });
  function.synchronize();
  clearAfterFault();
}

void BagLocator::clearAfterFault() {
  b.branch(
      b.loadIndex(faults, 0).equals(-1), [] {},
      [&] { b.loop(begin, end, 1, [&](Index at) { store(at, b.index(0)); }); });
}

void codegen::emitBagLocator(GpuFunction &function, LocatorPass pass,
                             const ModelEmitter::List &list, Value boundaries,
                             Value faults) {
  BagLocator locator(function, list, boundaries, faults);
  switch (pass) {
  case LocatorPass::Sum:
    return locator.sumBlock();
  case LocatorPass::Locate:
    return locator.locate();
  case LocatorPass::Clear:
    return locator.clearAfterFault();
  }
}
