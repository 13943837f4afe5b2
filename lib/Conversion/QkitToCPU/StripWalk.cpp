//===- StripWalk.cpp - From strips to pixels ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StripWalk.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

StripWalk::StripWalk(KernelContext &context, LayerOp op, const View &corners,
                     int64_t mostRows)
    : Strips(
          ArrayRef(getStoredShape(op->getResult(0), context.chunk)).drop_back(),
          ArrayRef(corners.strides).drop_back(), mostRows),
      shape(ArrayRef(context.getLoopShape(op->getResult(0))).drop_back()),
      isDense(hasPixelsInOrder(corners) &&
              hasPixelsInOrder(context.getResultView())) {
  for (Value operand : context.kernel.getBody()->getArguments())
    if (operand != op.getInput() || !operand.hasOneUse())
      isDense &= hasPixelsInOrder(context.getView(operand).broadcast(
          getShape(operand), shape.size() + 1));
}

bool StripWalk::hasPixelsInOrder(const View &view) const {
  for (size_t axis = shape.size() - pitches.size() + 1; axis < shape.size();
       ++axis)
    if (view.strides[axis - 1] != shape[axis] * view.strides[axis])
      return false;
  return true;
}

/// Returns the positions of a span, for a chunk that may not be full.
Index StripWalk::getLength(Index samples) const {
  Indices extents = KernelContext::getExtents(
      ArrayRef(shape).take_back(pitches.size()), samples);
  Index positions = samples.builder->index(1);
  for (auto [extent, pitch] : llvm::zip_equal(extents, pitches))
    positions = positions + (extent - 1) * pitch;
  return positions;
}

Indices StripWalk::getSpans(Index samples) const {
  return KernelContext::getExtents(ArrayRef(shape).drop_back(pitches.size()),
                                   samples);
}

Index StripWalk::countStrips(Index samples) const {
  return samples.builder->multiply(getSpans(samples)) *
         getLength(samples).divideUp(rows);
}

Strip StripWalk::findStrip(Index number, Index samples) const {
  CodeBuilder &b = *samples.builder;
  Index last = countStrips(samples) - 1, positions = getLength(samples);
  Indices grid = getSpans(samples), at(grid.size(), b.index(0));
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
    if (int64_t filled = shape[at.size()] * inner; filled < pitch)
      isOwn = b.emit<arith::AndIOp>(isOwn, rest.isLess(filled));
  }
  at.push_back(rest);
  return {at, isOwn};
}
