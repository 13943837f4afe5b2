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
    Index slice = (list.bags + 1).divideUp(function.blockThreads);
    begin = function.thread * slice;
    end = (begin + slice).min(list.bags + 1);
  }
  void emit();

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

void BagLocator::addUpLengths() {
  auto loadLength = [&](Index bag) {
    return loadSegment(bag, list.bags, b.index(0));
  };
  // The limits keep wrong lengths from wrapping around.
  auto add = [&](Value sum, Index length) -> Values {
    return {(length.max(0).min(list.indices) + sum).min(list.indices).value};
  };
  Value zero = b.index(0).value;
  Value own = b.reduce(begin, end, 1, zero, [&](Index bag, ValueRange sum) {
    return add(sum[0], loadLength(bag));
  })[0];

  Value sums = function.getSharedMemory(8 * function.blockThreads);
  b.store(b.offset(sums, function.thread * 8), own);
  function.synchronize();
  Values start =
      b.reduce(0, function.thread, 1, zero, [&](Index other, ValueRange sum) {
        return add(sum[0], b.loadIndex(sums, other));
      });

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

void BagLocator::emit() {
  b.branch(
      list.weights.equals(list.indices),
      [&] { list.split == Split::Lengths ? addUpLengths() : copyOffsets(); },
      [&] {
        function.report(faults, WeightsMiscounted, b.index(0), list.weights,
                        list.indices);
      });
  function.synchronize();
  b.branch(
      b.loadIndex(faults, 0).equals(-1), [] {},
      [&] { b.loop(begin, end, 1, [&](Index at) { store(at, b.index(0)); }); });
}

void codegen::emitBagLocator(GpuFunction &function,
                             const ModelEmitter::List &list, Value boundaries,
                             Value faults) {
  BagLocator(function, list, boundaries, faults).emit();
}
