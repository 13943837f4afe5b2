//===- WindowWalk.cpp - Where a layer finds its input ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "WindowWalk.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

WindowWalk::WindowWalk(KernelContext &context, LayerOp op, const Layer &layer)
    : corners(context.getView(op.getInput())) {
  auto windowed = dyn_cast<WindowOp>(*op);
  if (!windowed)
    return;
  auto [down, across] = windowed.getWindow();
  int64_t &rowBytes = corners.strides[1], &pixelBytes = corners.strides[2];
  rows = down.size;
  rowRuns = layer.getRuns() / rows;
  rowStride = down.dilation * rowBytes;
  runStride = across.dilation * pixelBytes;
  corners.pointer =
      context.b.offset(corners.pointer, -down.padBefore * rowBytes -
                                            across.padBefore * pixelBytes);
  rowBytes *= down.stride;
  pixelBytes *= across.stride;
}
