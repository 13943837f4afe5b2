//===- EmitIndexing.cpp - Gather, scatter and running sums ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Elements.h"
#include "Emitters.h"
#include "PackedProduct.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static Indices getExtents(KernelContext &context, Value tensor) {
  return context.b.indices(context.getLoopShape(tensor));
}

/// Calls `body` for this task's share of the lines of the result along `axis`,
/// with the lanes at their start. Neighbouring lines share a vector.
static void forEachLine(KernelContext &context, const TaskCounter &countTasks,
                        size_t axis, function_ref<void(const Lanes &)> body) {
  Sizes shape = context.getLoopShape(context.kernel);
  shape[axis] = 1;
  if (axis + 1 < shape.size())
    return context.forEachVector(countTasks, shape, context.target.lanes, body);
  context.forEachInShare(
      countTasks, context.b.indices(shape),
      [&](const Indices &start) { body(Lanes::alongLastAxis(start, 1)); });
}

static Lanes moveTo(Lanes lanes, size_t axis, Index index) {
  lanes.start[axis] = index;
  return lanes;
}

static Value emitSum(CodeBuilder &b, ElementKind kind, Value lhs, Value rhs) {
  return isFloating(kind) ? b.emit<arith::AddFOp>(lhs, rhs)
                          : b.emit<arith::AddIOp>(lhs, rhs);
}

TaskCounter codegen::emitCumSum(KernelContext &context, CumSumOp op) {
  CodeBuilder &b = context.b;
  View input = context.getView(op.getInput());
  Index length = getExtents(context, op)[op.getAxis()];
  Epilogue epilogue(context);
  TaskCounter countTasks =
      context.splitWork(context.getLoopShape(op), /*cost=*/4);
  forEachLine(context, countTasks, op.getAxis(), [&](const Lanes &line) {
    Type type =
        CodeBuilder::getVectorType(line.count, b.getScalarType(input.kind));
    b.reduce(0, length, 1, b.constant(type, 0),
             [&](Index i, ValueRange before) -> Values {
               Lanes at = moveTo(line, op.getAxis(),
                                 op.getReverse() ? length - 1 - i : i);
               Value sum = emitSum(b, input.kind, before[0], input.load(b, at));
               epilogue.emit(at, op.getExclusive() ? before[0] : sum);
               return {sum};
             });
  });
  return countTasks;
}

namespace {
/// Reads the indices of an axis, which are data and so may lie outside it.
struct IndexReader {
  IndexReader(KernelContext &context, Value indices, Index size)
      : context(context), view(context.getView(indices)), size(size),
        firstPosition(
            context.countEarlier(multiply(context.sizes.getSizes(indices)))) {}

  /// Returns what `use` makes of the place that the index at `coordinates`
  /// names. If there is none, this reports a fault and returns zeros.
  Values read(ArrayRef<Index> coordinates, TypeRange types,
              function_ref<Values(Index)> use) const {
    CodeBuilder &b = context.b;
    Value address = view.locate(b, coordinates);
    Index index = b.loadIndex(address, 0, view.kind);
    Index place = b.select(index.isLess(0), index + size, index);
    return b.choose(
        place.isWithin(size), types, [&] { return use(place); },
        [&] {
          Index position =
              view.getOffset(b, coordinates) / getElementSize(view.kind);
          context.report(Fault::Kind::IndexOutsideAxis,
                         firstPosition + position, index, size);
          return llvm::map_to_vector(
              types, [&](Type type) { return b.constant(type, 0); });
        });
  }

  KernelContext &context;
  View view;
  Index size, firstPosition;
};
} // namespace

TaskCounter codegen::emitColumns(KernelContext &context, UnpackColumnsOp op) {
  CodeBuilder &b = context.b;
  PackedOperands weights(context, op);
  IndexReader indices(context, op.getIndices(), b.index(op.getShape()[1]));
  Epilogue epilogue(context);
  Sizes grid = context.getLoopShape(op);
  TaskCounter countTasks = context.splitWork(grid, /*cost=*/8);
  grid.back() = 1;
  context.forEachInShare(countTasks, b.indices(grid), [&](Indices at) {
    Index column = b.index(indices.read(
        ArrayRef(at).drop_back(), b.getI64Type(),
        [](Index place) -> Values { return {place.widen().value}; })[0]);
    b.forEachVector(op.getShape()[0], PackedLayout::kGroup,
                    [&](Index first, int64_t count) {
                      at.back() = first;
                      Value all = weights.loadColumn(column, first);
                      epilogue.emit(Lanes::alongLastAxis(at, count),
                                    b.takeLanes(all, 0, count));
                    });
  });
  return countTasks;
}

TaskCounter codegen::emitGather(KernelContext &context, GatherOp op) {
  CodeBuilder &b = context.b;
  Sizes shape = context.getLoopShape(op);
  IndexReader indices(context, op.getIndices(),
                      getExtents(context, op.getInput())[op.getAxis()]);
  indices.view =
      indices.view.broadcast(getShape(op.getIndices()), shape.size());
  View input = context.getView(op.getInput())
                   .broadcast(getShape(op.getInput()), shape.size());
  Size stride = std::exchange(input.strides[op.getAxis()], 0);

  auto loadByOneIndex = [&](const Lanes &at) {
    Type type =
        CodeBuilder::getVectorType(at.count, b.getScalarType(input.kind));
    return indices.read(at.start, type, [&](Index place) -> Values {
      View moved = input;
      moved.pointer = b.offset(input.pointer, place * stride);
      return {moved.load(b, at)};
    })[0];
  };
  auto load = [&](const Lanes &at) {
    return indices.view.strides[at.axis] == 0 ? loadByOneIndex(at)
                                              : at.gather(loadByOneIndex);
  };
  Epilogue epilogue(context);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/4);
  forEachElement(context, countTasks, shape, epilogue, {&input, &indices.view},
                 load);
  return countTasks;
}

static Value emitReduction(CodeBuilder &b, ScatterReduction reduction,
                           ElementKind kind, Value x, Value update) {
  auto takeIf = [&](arith::CmpFPredicate order) {
    Value ordered = b.selectIf(order, update, x, update, x);
    return b.selectIf(arith::CmpFPredicate::UNO, update, update, update,
                      ordered);
  };
  switch (reduction) {
  case ScatterReduction::None:
    return update;
  case ScatterReduction::Add:
    return emitSum(b, kind, x, update);
  case ScatterReduction::Mul:
    return isFloating(kind) ? b.emit<arith::MulFOp>(x, update)
                            : b.emit<arith::MulIOp>(x, update);
  case ScatterReduction::Min:
    return isFloating(kind) ? takeIf(arith::CmpFPredicate::OLT)
                            : b.emit<arith::MinSIOp>(x, update);
  case ScatterReduction::Max:
    return isFloating(kind) ? takeIf(arith::CmpFPredicate::OGT)
                            : b.emit<arith::MaxSIOp>(x, update);
  }
  llvm_unreachable("unknown reduction");
}

/// The first phase copies the input. In the second, each task applies all
/// updates to some columns, which keeps them in order.
TaskCounter codegen::emitScatter(KernelContext &context, ScatterOp op) {
  CodeBuilder &b = context.b;
  Epilogue epilogue(context);
  if (!context.isSecondPhase) {
    Sizes shape = context.getLoopShape(op);
    TaskCounter countTasks = context.splitWork(shape, /*cost=*/1);
    View input = context.getView(op.getInput());
    forEachElement(context, countTasks, shape, epilogue, &input,
                   [&](const Lanes &at) { return input.load(b, at); });
    return countTasks;
  }

  IndexReader indices(context, op.getIndices(),
                      getExtents(context, op).front());
  View updates = context.getView(op.getUpdates());
  Index count = getExtents(context, op.getUpdates()).front();
  TaskCounter countTasks =
      context.splitWork(context.getLoopShape(op.getUpdates()), /*cost=*/2);
  forEachLine(context, countTasks, /*axis=*/0, [&](const Lanes &columns) {
    b.loop(0, count, 1, [&](Index i) {
      indices.read(i, {}, [&](Index row) {
        Lanes at = moveTo(columns, 0, row);
        Value x = context.getResultView().load(b, at);
        Value update = updates.load(b, moveTo(columns, 0, i));
        epilogue.emit(
            at, emitReduction(b, op.getReduction(), updates.kind, x, update));
        return Values();
      });
    });
  });
  return countTasks;
}
