//===- ProductTasks.cpp - A layer's work, cut up for thread blocks --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ProductTasks.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns how many blocks of channels share their pixels.
static int64_t countNeighbours(const MmaLayout &layout) {
  constexpr int64_t kCachedBytes = 16 << 20;
  int64_t count = std::clamp<int64_t>(kCachedBytes / layout.getPanelBytes(), 1,
                                      layout.blocks);
  while (layout.blocks % count != 0)
    ++count;
  return count;
}

static Indices getGrid(const MmaLayout &layout, Index pixels) {
  CodeBuilder &b = *pixels.builder;
  int64_t neighbours = countNeighbours(layout);
  return {b.index(layout.blocks / neighbours),
          pixels.divideUp(layout.blockPixels),
          b.index(layout.stages / layout.splitStages), b.index(neighbours)};
}

ProductTasks::ProductTasks(GpuKernel &context, LayerOp op,
                           const MmaLayout &layout)
    : layout(layout), shape(context.getLoopShape(op->getResult(0))) {
  CodeBuilder &b = context.b;
  shape.pop_back();
  // Where this is not static, the model's signature limits it.
  int64_t mostPixels =
      std::max<int64_t>(KernelSizes::withBatch(multiply(shape), context.chunk)
                            .getStaticOrDynamic(),
                        1);
  int64_t mostTasks = llvm::divideCeilSigned(mostPixels, layout.blockPixels) *
                      layout.blocks * (layout.stages / layout.splitStages);
  int64_t bound = std::max(mostPixels, mostTasks);
  extents = llvm::map_to_vector<4>(
      b.indices(shape), [&](Index extent) { return extent.narrow(bound); });
  pixels = b.multiply(extents).narrow(bound);
  grid = getGrid(layout, pixels);
  count = b.multiply(grid);
  isReversed =
      b.index(context.addParameter(static_cast<int32_t>(context.step % 2)))
          .equals(1);
}

ProductTasks::Task ProductTasks::get(Index number) const {
  CodeBuilder &b = *number.builder;
  number = b.select(isReversed, count - 1 - number, number);
  // The number of pixels is not constant, and so is slow to divide by.
  size_t first = countNeighbours(layout) == layout.blocks ? 1 : 0;
  Indices at = delinearize(number, ArrayRef(grid).drop_front(first));
  Index block = first == 1 ? at.back() : at.front() * grid.back() + at.back();
  return {at.end()[-3] * layout.blockPixels, at.end()[-2], block,
          layout.blocks > layout.groupBlocks ? block / layout.groupBlocks
                                             : b.index(0),
          block % layout.groupBlocks * layout.blockChannels};
}

bool ProductTasks::hasEvenPixels(const View &view) const {
  return llvm::all_of(llvm::seq<size_t>(1, shape.size()), [&](size_t axis) {
    return view.strides[axis - 1] == view.strides[axis] * shape[axis];
  });
}

Indices ProductTasks::locate(Index pixel, bool inOneLine) const {
  if (!inOneLine)
    return delinearize(pixel, extents);
  Indices at(extents.size(), pixel.builder->index(0));
  at.back() = pixel;
  return at;
}

TaskCounter ProductTasks::getThreadCounter() const {
  return [shape = shape, layout = layout](const Frame &frame) {
    CodeBuilder &b = *frame.batch.builder;
    Index all = b.index(multiply(shape));
    return b.multiply(getGrid(layout, all)) * layout.threads;
  };
}
