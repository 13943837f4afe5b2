//===- EmitTiles.cpp - A layer in matrix registers ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "BandTask.h"
#include "CpuKernel.h"

#include "../Kernels/LayerResults.h"
#include "../Kernels/LayerTiles.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Cuts each line into *strips* of pixels, and emits:
///
///     for each block of output channels in the task
///       for each two strips in the task
///         multiply them by the block's weights, into the thread's memory
///         take each pixel from there through the epilogue
class TilesEmitter {
public:
  TilesEmitter(CpuKernel &context, LayerOp op)
      : context(context), b(context.b), layer(describeLayer(op, context.chunk)),
        schedule(context.kernel.getScheduleAttr().getValue()),
        panels(layer, context.target, schedule), walk(context, op, layer),
        results(context, op, layer),
        shape(context.getLoopShape(op->getResult(0))),
        rows(std::min(schedule.pixels, layer.width)) {}
  TaskCounter emit();

private:
  void emitTile(Index block, Index firstStrip, Value panel,
                Value offsets) const;

  CpuKernel &context;
  CodeBuilder &b;
  Layer layer;
  Schedule schedule;
  PanelLayout panels;
  WindowWalk walk;
  LayerResults results;
  Shape shape;
  int64_t rows;
};
} // namespace

static Indices getStripGrid(ArrayRef<int64_t> shape, int64_t rows,
                            Index samples) {
  Indices grid = KernelContext::getExtents(shape.drop_back(), samples);
  grid.back() = grid.back().divideUp(rows);
  return grid;
}

void TilesEmitter::emitTile(Index block, Index firstStrip, Value panel,
                            Value offsets) const {
  Indices grid = getStripGrid(shape, rows, context.batch);
  Index strips = b.multiply(grid);
  // A line's last strip moves back, so that it reads nothing past the line.
  auto getFirstPixel = [&](Index strip) {
    return (strip * rows).min(layer.width - rows);
  };
  auto locateInput = [&](Index strip) {
    Indices at = delinearize(strip.min(strips - 1), grid);
    at.back() = getFirstPixel(at.back());
    at.push_back(block / panels.groupBlocks * layer.getRunLength());
    return walk.corners.locate(b, at);
  };
  int64_t pixelBytes = 4 * panels.blockChannels;
  Value sums = context.getThreadMemory(2 * rows * pixelBytes);
  Value first = locateInput(firstStrip), second = locateInput(firstStrip + 1);
  DotTilesOp::create(b, sums, first, second, offsets,
                     b.offset(panel, panels.headerBytes), rows,
                     layer.getRuns() * panels.runSteps / kTileSteps,
                     walk.getPixelStride());

  Type type = CodeBuilder::getVectorType(panels.blockChannels, b.getI32Type());
  Value firstSums = b.load(panel, type);
  Index width = KernelContext::getExtents(shape, context.batch).end()[-2];
  b.loop(firstStrip, (firstStrip + 2).min(strips), 1, [&](Index strip) {
    Indices at = delinearize(strip, grid);
    Index begin = at.back() * rows;
    Index toRow = (strip - firstStrip) * rows - getFirstPixel(at.back());
    results.forBlock(panels, block, [&](Index channel, int64_t count) {
      b.loop(begin, (begin + rows).min(width), 1, [&](Index x) {
        Value all = b.emit<arith::AddIOp>(
            firstSums, b.load(b.offset(sums, (x + toRow) * pixelBytes), type));
        Indices start = at;
        start.back() = x;
        start.push_back(channel);
        results.emit(Lanes::alongLastAxis(start, count),
                     b.takeLanes(all, 0, count));
      });
    });
  });
}

TaskCounter TilesEmitter::emit() {
  Value packed = addPanels(context, layer, schedule);
  Shape steps = walk.getOffsets(layer.getRunLength(), 4 * kTileSteps);
  Value offsets = context.addParameters(
      Tensor::borrow(ElementKind::I64, std::ssize(steps), steps.data())
          .getBytes());

  auto countStrips = [shape = shape, rows = rows](const Frame &frame) {
    return frame.batch.builder->multiply(
        getStripGrid(shape, rows, frame.batch));
  };
  BandTask task(context, schedule, panels, countStrips, 2 * schedule.taskTiles);
  task.forEachBlock(packed, [&](Index block, Value panel) {
    b.loop(task.begin, task.end, 2,
           [&](Index strip) { emitTile(block, strip, panel, offsets); });
  });
  return task.countTasks;
}

TaskCounter codegen::emitTiles(CpuKernel &context, LayerOp op) {
  return TilesEmitter(context, op).emit();
}
