//===- WindowWalk.cpp - Where a layer finds its input ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WindowWalk.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

WindowWalk::WindowWalk(KernelContext &context, LayerOp op, int64_t runs)
    : corners(context.getView(op.getInput())) {
  auto windowed = dyn_cast<WindowOp>(*op);
  if (!windowed)
    return;
  auto [down, across] = windowed.getWindow();
  Size &rowBytes = corners.strides[1], &pixelBytes = corners.strides[2];
  rows = down.size;
  rowRuns = runs / rows;
  // The one row of a signal may have any length.
  rowStride = rows > 1 ? down.dilation * rowBytes.getStatic() : 0;
  runStride = across.dilation * pixelBytes.getStatic();
  corners.pointer = context.b.offset(
      corners.pointer, -down.padBefore * rowBytes -
                           context.getColumnPads(windowed).first * pixelBytes);
  rowBytes = rowBytes * down.stride;
  pixelBytes = pixelBytes * across.stride;
}

Shape WindowWalk::getOffsets(int64_t length, int64_t bytes) const {
  Shape offsets;
  for (int64_t run = 0; run < rows * rowRuns; ++run)
    for (int64_t byte = 0; byte < length; byte += bytes)
      offsets.push_back(run / rowRuns * rowStride + run % rowRuns * runStride +
                        byte);
  return offsets;
}
