//===- EmitSelection.cpp - Slices, pads, takes and resizes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Codes.h"
#include "Elements.h"
#include "Emitters.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Reads an input at the indices that a table lists for each index of an axis.
struct Gather {
  /// `sources` has `taps` indices for each index of the result.
  Gather(KernelContext &context, AxisOp op, Shape sources, int64_t taps)
      : b(context.b), input(context.getView(op->getOperand(0))) {
    int64_t stride = std::exchange(input.strides[op.getAxis()], 0);
    for (int64_t &source : sources)
      source *= stride;
    offsets = addTable(
        context, op,
        Tensor::borrow(ElementKind::I64, std::ssize(sources), sources.data()),
        taps);
  }

  /// Returns the view of the first tap's entries, with the result's axes.
  static View addTable(KernelContext &context, AxisOp op, const Tensor &entries,
                       int64_t taps) {
    View view = {context.addParameters(entries.getBytes()), entries.getKind(),
                 Shape(getShape(op->getResult(0)).size(), 0)};
    view.strides[op.getAxis()] = taps * getElementSize(view.kind);
    return view;
  }

  Value load(const Lanes &at, Index tap) const {
    auto loadFrom = [&](const Lanes &lanes) {
      View moved = input;
      moved.pointer = b.offset(
          input.pointer, b.loadIndex(offsets.locate(b, lanes.start), tap));
      return moved.load(b, lanes);
    };
    if (offsets.strides[at.axis] == 0)
      return loadFrom(at);
    Values elements;
    for (int64_t lane = 0; lane < at.count; ++lane) {
      Lanes one = {at.start, 1, at.axis};
      one.start[at.axis] = at.start[at.axis] + lane;
      elements.push_back(b.emit<vector::ExtractOp>(loadFrom(one), 0));
    }
    return b.emit<vector::FromElementsOp>(
        CodeBuilder::getVectorType(at.count, elements.front().getType()),
        elements);
  }

  CodeBuilder &b;
  View input, offsets;
};
} // namespace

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

TaskCounter codegen::emitSelection(KernelContext &context, SelectionOp op) {
  CodeBuilder &b = context.b;
  Value source = op->getOperand(0);
  Shape shape = context.getLoopShape(context.kernel);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  size_t axis = op.getAxis();
  Shape sources = llvm::map_to_vector<4>(
      llvm::seq(shape[axis]), [&](int64_t i) { return op.getSource(i); });
  bool hasZeros = llvm::is_contained(sources, -1);
  int64_t step = sources.size() > 1 ? sources[1] - sources[0] : 1;
  bool isStrided =
      !hasZeros && llvm::all_of(llvm::seq(shape[axis]), [&](int64_t i) {
        return sources[i] == sources[0] + i * step;
      });

  // Longer rows would be too much code, and a GPU cuts rows up at run time.
  constexpr int64_t kLongestShuffle = 1024;
  if (axis > 0 && axis + 1 == shape.size() && !hasZeros &&
      !(isStrided && step == 1) &&
      std::max(shape.back(), getShape(source).back()) <= kLongestShuffle &&
      !context.target.isGpu()) {
    emitShuffles(context, countTasks, op, sources);
    return countTasks;
  }

  Epilogue epilogue(context);
  if (isStrided) {
    View input = context.getView(source);
    input.pointer = b.offset(input.pointer, sources[0] * input.strides[axis]);
    input.strides[axis] *= step;
    forEachElement(context, countTasks, shape, epilogue, &input,
                   [&](const Lanes &at) { return input.load(b, at); });
    return countTasks;
  }

  Tensor flags(ElementKind::U8, shape[axis]);
  for (auto [isZero, index] :
       llvm::zip_equal(flags.getValues<uint8_t>(), sources)) {
    isZero = index < 0;
    index += isZero;
  }
  Gather gather(context, op, sources, /*taps=*/1);
  View zeros = Gather::addTable(context, op, flags, /*taps=*/1);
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

TaskCounter codegen::emitResize(KernelContext &context, ResizeOp op) {
  CodeBuilder &b = context.b;
  Shape shape = context.getLoopShape(op), sources;
  std::vector<float> factors;
  for (int64_t i = 0; i < shape[op.getAxis()]; ++i) {
    for (auto [source, weight] : op.getTaps(i)) {
      sources.push_back(source);
      factors.push_back(weight);
    }
  }
  int64_t taps = std::ssize(sources) / shape[op.getAxis()];
  Gather gather(context, op, sources, taps);
  View weights = Gather::addTable(
      context, op,
      Tensor::borrow(ElementKind::F32, std::ssize(factors), factors.data()),
      taps);
  Value zeroPoint, ratio;
  if (!isFloat(op.getInput())) {
    zeroPoint = context.addParameter(getQuantParams(op.getInput()).zeroPoint);
    ratio =
        context.addParameter(getRatio(getQuantParams(op.getInput()).scale, op));
  }
  Rounder round(context, op, Rounder::kUnbounded);
  Epilogue epilogue(context);

  TaskCounter countTasks = context.splitWork(shape, /*cost=*/4 * taps);
  forEachElement(
      context, countTasks, shape, epilogue,
      {&gather.input, &gather.offsets, &weights}, [&](const Lanes &at) {
        Type floats = CodeBuilder::getVectorType(at.count, b.getF32Type());
        auto addTap = [&](Index tap, ValueRange sofar) -> Values {
          Value steps = gather.load(at, tap);
          if (zeroPoint) {
            Value codes = widenCodes(b, steps, gather.input.kind);
            steps = b.emit<arith::SIToFPOp>(
                floats,
                b.emit<arith::SubIOp>(codes, b.splatLike(zeroPoint, codes)));
          }
          View own = weights;
          own.pointer = b.offset(own.pointer, tap * 4);
          return {b.emit<math::FmaOp>(own.load(b, at), steps, sofar[0])};
        };
        Value sums = b.reduce(0, taps, 1, b.constant(floats, -0.0), addTap)[0];
        return ratio ? round(b.emit<arith::MulFOp>(sums,
                                                   b.splatLike(ratio, sums)))
                     : sums;
      });
  return countTasks;
}
