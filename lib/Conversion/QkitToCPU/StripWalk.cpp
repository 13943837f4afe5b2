//===- StripWalk.cpp - From strips to pixels ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StripWalk.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static Strips planStrips(KernelContext &context, LayerOp op,
                         const View &corners, int64_t mostRows) {
  Sizes shape = context.getLoopShape(op->getResult(0));
  shape.front() = KernelSizes::withBatch(shape.front(), context.chunk);
  Shape extents = getStaticShape(shape),
        strides = getStaticShape(corners.strides);
  if (ShapedType::isStaticShape(extents) && ShapedType::isStaticShape(strides))
    return {ArrayRef(extents).drop_back(), ArrayRef(strides).drop_back(),
            mostRows};
  // A span is a line of any length. Its last strip cannot move back, and so may
  // read past the end of the input.
  Strips endless(kMostElements, 1, mostRows);
  endless.count = INT64_MAX;
  return endless;
}

StripWalk::StripWalk(KernelContext &context, LayerOp op, const View &corners,
                     int64_t mostRows)
    : Strips(planStrips(context, op, corners, mostRows)),
      shape(context.getLoopShape(op->getResult(0))) {
  shape.pop_back();
  SmallVector<View> views = {corners, context.getResultView()};
  for (Value operand : context.kernel.getBody()->getArguments())
    if (!operand.use_empty() &&
        (operand != op.getInput() || !operand.hasOneUse()))
      views.push_back(context.getView(operand).broadcast(getShape(operand),
                                                         shape.size() + 1));
  auto areInOrder = [&](size_t axes) {
    return llvm::all_of(
        views, [&](const View &view) { return hasPixelsInOrder(view, axes); });
  };
  isDense = areInOrder(pitches.size());
  // Lines without gaps between them are one.
  if (count == INT64_MAX && areInOrder(shape.size())) {
    Size pixels = multiply(shape);
    shape.assign(shape.size(), 1);
    shape.back() = pixels;
  }
}

/// Returns whether there is no gap between the pixels of the last `axes`.
bool StripWalk::hasPixelsInOrder(const View &view, size_t axes) const {
  for (size_t axis = shape.size() - axes + 1; axis < shape.size(); ++axis)
    if (view.strides[axis - 1] != shape[axis] * view.strides[axis])
      return false;
  return true;
}

/// Returns the positions of a span, for a chunk that may not be full.
Index StripWalk::getLength(CodeBuilder &b) const {
  Size positions = 1;
  for (auto [extent, pitch] :
       llvm::zip_equal(ArrayRef(shape).take_back(pitches.size()), pitches))
    positions = positions + (extent - 1) * pitch;
  return b.index(positions);
}

Indices StripWalk::getSpans(CodeBuilder &b) const {
  return b.indices(ArrayRef(shape).drop_back(pitches.size()));
}

Index StripWalk::countStrips(CodeBuilder &b) const {
  return b.multiply(getSpans(b)) * getLength(b).divideUp(rows);
}

Strip StripWalk::findStrip(Index number) const {
  CodeBuilder &b = *number.builder;
  Index last = countStrips(b) - 1, positions = getLength(b);
  Indices grid = getSpans(b), at(grid.size(), b.index(0));
  at.push_back(number.min(last));
  grid.push_back(positions.divideUp(rows));
  if (count > llvm::divideCeilSigned(length, rows))
    at = delinearize(at.back(), grid);
  Index begin = at.pop_back_val() * rows, first = begin.min(length - rows);
  return {at, first, begin - first,
          b.select(last.isLess(number), 0, (positions - begin).min(rows))};
}

Indices StripWalk::getStart(const Strip &strip) const {
  Indices at = strip.span;
  at.append(pitches.size() - 1, strip.first.builder->index(0));
  at.push_back(strip.first);
  return at;
}

std::pair<Indices, Value> StripWalk::findPixel(const Strip &strip,
                                               Index row) const {
  CodeBuilder &b = *row.builder;
  Value isOwn = (row - strip.skipped).isWithin(strip.count);
  Indices at = strip.span;
  Index rest = strip.first + row;
  for (auto [pitch, inner] :
       llvm::zip(pitches, ArrayRef(pitches).drop_front())) {
    at.push_back(isDense ? b.index(0) : rest / pitch);
    rest = rest - at.back() * pitch;
    if (int64_t filled = shape[at.size()].getStatic() * inner; filled < pitch)
      isOwn = b.emit<arith::AndIOp>(isOwn, rest.isLess(filled));
  }
  at.push_back(rest);
  return {at, isOwn};
}
