//===- EmitSelection.cpp - Slices, pads and takes -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Elements.h"
#include "Emitters.h"
#include "TableGather.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static Value loadZero(KernelContext &context, Value tensor) {
  CodeBuilder &b = context.b;
  Type type = b.getScalarType(getElementKind(tensor));
  if (!isActivationCode(getElementType(tensor)))
    return b.constant(type, 0);
  return b.emit<arith::TruncIOp>(
      type, context.addParameter(getQuantParams(tensor).zeroPoint));
}

/// Rearranges short rows in registers. This is the shuffle of channels.
static void emitShuffles(KernelContext &context, const TaskCounter &countTasks,
                         SelectionOp op, ArrayRef<int64_t> sources) {
  CodeBuilder &b = context.b;
  View input = context.getView(op->getOperand(0));
  int64_t length = getShape(op->getOperand(0)).back(),
          lanes = 4 * context.target.lanes;
  Epilogue epilogue(context);
  auto emitRow = [&](const Lanes &row) {
    for (int64_t first = 0; first < row.count; first += lanes) {
      Shape picks(sources.drop_front(first).take_front(lanes));
      // A load of whole registers takes no assembling from pieces.
      auto [least, greatest] = std::ranges::minmax(picks);
      int64_t span =
          std::min<int64_t>(llvm::alignTo(greatest - least + 1, 16), length);
      int64_t begin = std::min(least, length - span);
      for (int64_t &pick : picks)
        pick -= begin;
      Lanes from = {row.start, span, row.axis},
            to = {row.start, std::ssize(picks), row.axis};
      from.start.back() = b.index(begin);
      to.start.back() = b.index(first);
      epilogue.emit(to, b.shuffle(input.load(b, from), picks));
    }
  };
  context.forEachVector(countTasks, context.getLoopShape(context.kernel),
                        std::ssize(sources), emitRow);
}

/// Reads the indices from `first` on that are `step` apart.
static void emitStrided(KernelContext &context, const TaskCounter &countTasks,
                        SelectionOp op, const Size &first, int64_t step) {
  CodeBuilder &b = context.b;
  Epilogue epilogue(context);
  View input = context.getView(op->getOperand(0));
  Size &stride = input.strides[op.getAxis()];
  input.pointer = b.offset(input.pointer, b.index(first) * stride);
  stride = stride * step;
  forEachElement(context, countTasks, context.getLoopShape(context.kernel),
                 epilogue, &input,
                 [&](const Lanes &at) { return input.load(b, at); });
}

/// Returns the index of an axis of that `length` which stands in for `index`.
static Index foldIntoAxis(Border border, Index index, Index length) {
  CodeBuilder &b = *index.builder;
  auto wrap = [&](Index period) {
    return b.select(index.isLess(0),
                    period - 1 - (b.index(-1) - index) % period,
                    index % period);
  };
  if (border == Border::Wrap)
    return wrap(length);
  if (border == Border::Edge)
    return index.min(length - 1).max(0);
  Index period = (length * 2 - 2).max(1), turned = wrap(period);
  return turned.min(period - turned);
}

/// Pads an axis whose size is not static, so that no table can list its
/// sources.
static void emitPad(KernelContext &context, const TaskCounter &countTasks,
                    PadOp op) {
  CodeBuilder &b = context.b;
  Sizes shape = context.getLoopShape(op);
  Index length = b.index(context.getLoopShape(op.getInput())[op.getAxis()]),
        before = b.index(context.sizes.getSizeOperands(op).front());
  View input = context.getView(op.getInput()),
       position = View::ofCoordinate(op.getAxis(), shape.size());
  Size stride = std::exchange(input.strides[op.getAxis()], 0);
  Value zero = loadZero(context, op.getInput());

  auto loadAt = [&](const Lanes &at, Index index, bool isAlongAxis) -> Values {
    View moved = input;
    moved.pointer = b.offset(input.pointer, index * stride);
    Value first = moved.locate(b, at.start);
    if (!isAlongAxis)
      return {moved.load(b, at)};
    View line = {first, input.kind, {stride}};
    return {line.load(b, {{b.index(0)}, at.count, 0, at.valid})};
  };
  auto getType = [&](const Lanes &at) -> Type {
    return CodeBuilder::getVectorType(at.count, zero.getType());
  };
  auto loadOneIndex = [&](const Lanes &at) {
    Index index = position.getOffset(b, at.start) - before;
    auto loadBorder = [&]() -> Values {
      if (op.getBorder() == Border::Zero)
        return {b.splat(zero, at.count)};
      return loadAt(at, foldIntoAxis(op.getBorder(), index, length), false);
    };
    return b.choose(
        index.isWithin(length), getType(at),
        [&] { return loadAt(at, index, false); }, loadBorder)[0];
  };
  auto load = [&](const Lanes &at) {
    if (position.strides[at.axis] == 0)
      return loadOneIndex(at);
    Index first = position.getOffset(b, at.start) - before;
    return b.choose(
        first.isWithin((length - (at.count - 1)).max(0)), getType(at),
        [&] { return loadAt(at, first, true); },
        [&]() -> Values { return {at.gather(loadOneIndex)}; })[0];
  };
  Epilogue epilogue(context);
  forEachElement(context, countTasks, shape, epilogue, {&input, &position},
                 load);
}

TaskCounter codegen::emitSelection(KernelContext &context, SelectionOp op) {
  CodeBuilder &b = context.b;
  Value source = op->getOperand(0);
  Sizes shape = context.getLoopShape(context.kernel);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  size_t axis = op.getAxis();
  int64_t given = getShape(source)[axis],
          count = getShape(context.kernel)[axis];
  if (given == kDynamic || op->getNumOperands() > 1) {
    if (auto slice = dyn_cast<SliceOp>(*op)) {
      // A step past any size takes one index.
      int64_t step = slice.getStepAttr() ? slice.getStepAttr().getInt() : 1;
      emitStrided(context, countTasks, op, slice.resolve(context.sizes).first,
                  step > kMostElements || step < -kMostElements ? 1 : step);
      return countTasks;
    }
    if (auto pad = dyn_cast<PadOp>(*op)) {
      emitPad(context, countTasks, pad);
      return countTasks;
    }
  }
  Shape sources = llvm::map_to_vector<4>(
      llvm::seq(count), [&](int64_t i) { return op.getSource(i); });
  bool hasZeros = llvm::is_contained(sources, -1);
  int64_t step = sources.size() > 1 ? sources[1] - sources[0] : 1;
  bool isStrided = !hasZeros && llvm::all_of(llvm::seq(count), [&](int64_t i) {
    return sources[i] == sources[0] + i * step;
  });

  // Longer rows would be too much code, and a GPU cuts rows up at run time.
  constexpr int64_t kLongestShuffle = 1024;
  if (axis > 0 && axis + 1 == shape.size() && !hasZeros &&
      !(isStrided && step == 1) && given != kDynamic &&
      std::max(count, given) <= kLongestShuffle && !context.target.isGpu()) {
    emitShuffles(context, countTasks, op, sources);
    return countTasks;
  }

  if (isStrided) {
    emitStrided(context, countTasks, op, sources[0], step);
    return countTasks;
  }

  Epilogue epilogue(context);
  Tensor flags(ElementKind::U8, count);
  for (auto [isZero, index] :
       llvm::zip_equal(flags.getValues<uint8_t>(), sources)) {
    isZero = index < 0;
    index += isZero;
  }
  TableGather gather(context, op, sources, /*taps=*/1);
  View zeros = TableGather::addTable(context, op, flags, /*taps=*/1);
  Value zero = loadZero(context, source);
  forEachElement(
      context, countTasks, shape, epilogue,
      {&gather.input, &gather.offsets, &zeros}, [&](const Lanes &at) {
        Value values = gather.load(at, b.index(0));
        if (!hasZeros)
          return values;
        Value isZero = zeros.load(b, at), padding = b.splatLike(zero, values);
        return b.selectIf(arith::CmpIPredicate::ne, isZero,
                          b.constant(isZero.getType(), 0), padding, values);
      });
  return countTasks;
}
