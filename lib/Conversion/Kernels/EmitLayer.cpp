//===- EmitLayer.cpp - Convolution and matmul -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "LayerResults.h"
#include "LayerTiles.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Emits the loops around the register tile:
///
///     for each block of output channels in the task
///       for each line in the task
///         for each tile of pixels in the task
///           compute the tile's sums, and take them through the epilogue
///
/// A matmul is a convolution with one tap, whose rows are the pixels.
class LayerEmitter {
public:
  LayerEmitter(KernelContext &context, LayerOp op);
  TaskCounter emit();

private:
  Indices findTask() const;
  Index countPixels(Index line) const;
  void emitLine(Index block, Index line, Index firstTile, Index tilesBefore);
  void emitTile(int64_t pixels, Index block, Indices start, Index ordinal);

  KernelContext &context;
  CodeBuilder &b;
  TilePlan plan;
  const Schedule &schedule;
  const PanelLayout &panels;
  Sizes shape;
  LayerResults results;
  TileFunction emitSums;
  /// The kernel has `used_rows`, which count the pixels of each line.
  bool skipsRows = context.kernel.getUsedRows() && shape.size() == 3;
  PanelPrefetch prefetch = {};
};
} // namespace

static TilePlan planTiles(KernelContext &context, LayerOp op) {
  Layer layer = describeLayer(op, context.sizes, context.chunk);
  Schedule schedule = context.kernel.getScheduleAttr().getValue();
  if (context.getForcedLines()) {
    schedule.taskTiles = llvm::divideCeilSigned(layer.width, schedule.pixels);
    schedule.taskBlocks = layer.getChannels();
  }
  return {context, layer, schedule,
          PanelLayout(layer, context.target, schedule),
          WindowWalk(context, op, layer.getRuns())};
}

LayerEmitter::LayerEmitter(KernelContext &context, LayerOp op)
    : context(context), b(context.b), plan(planTiles(context, op)),
      schedule(plan.schedule), panels(plan.panels),
      shape(context.getLoopShape(op->getResult(0))),
      results(context, op, plan.layer) {
  if (schedule.algorithm == Algorithm::ShortSums)
    emitSums = bindShortSums(plan);
  else if (getStepTraits(schedule.algorithm).groupsTaps())
    emitSums = bindTapGroups(plan);
  else
    emitSums = bindPanelTile(plan);
}

/// Returns the counts of tasks across the lines, the tiles and the blocks.
static Indices getTaskGrid(CodeBuilder &b, ArrayRef<Size> shape,
                           const Schedule &schedule, int64_t blocks) {
  Indices extents = b.indices(shape.drop_back());
  Index width = extents.pop_back_val();
  return {b.multiply(extents).divideUp(schedule.taskLines),
          width.divideUp(schedule.taskTiles * schedule.pixels),
          b.index(blocks).divideUp(schedule.taskBlocks)};
}

/// Neighbouring tasks share their input. But where a layer is cut up for many
/// cores, few cores would then fetch large weights again for each band.
Indices LayerEmitter::findTask() const {
  const Layer &layer = plan.layer;
  int64_t room = context.target.secondCache / 2;
  Indices grid = getTaskGrid(b, shape, schedule, panels.blocks);
  if (context.target.cores == 1 || panels.getSize() <= room ||
      layer.height * layer.width * layer.inputBytesPerPixel > room)
    return delinearize(context.task, grid);
  Indices task = delinearize(context.task, {grid[2], grid[0], grid[1]});
  return {task[1], task[2], task[0]};
}

TaskCounter LayerEmitter::emit() {
  Indices task = findTask();
  Index firstLine = task[0] * schedule.taskLines;
  Index firstTile = task[1] * schedule.taskTiles;
  Index firstBlock = task[2] * schedule.taskBlocks;
  Index lines = b.multiply(b.indices(ArrayRef(shape).drop_back(2)));
  Index endLine = (firstLine + schedule.taskLines).min(lines);
  Index endBlock = (firstBlock + schedule.taskBlocks).min(panels.blocks);

  if (auto forced = context.getForcedLines())
    std::tie(firstLine, endLine) = *forced;
  // It counts the tiles as it goes.
  auto forEachLine = [&](function_ref<void(Index, Index)> body) {
    return b.index(b.reduce(
        firstLine, endLine, 1, b.index(0).value,
        [&](Index line, ValueRange sofar) {
          Index before = b.index(sofar[0]),
                tiles = countPixels(line).divideUp(schedule.pixels) - firstTile;
          body(line, before);
          return Values{
              (before + tiles.max(0).min(schedule.taskTiles)).widen().value};
        })[0]);
  };
  // A task of whole samples may get only one, and a sequence may be short.
  prefetch = shape.end()[-2].isStatic() && plan.layer.window
                 ? PanelPrefetch::among(
                       b, std::min(schedule.taskLines, plan.layer.height) *
                              schedule.taskTiles)
                 : PanelPrefetch::among(forEachLine([](Index, Index) {}));
  b.loop(firstBlock, endBlock, 1, [&](Index block) {
    forEachLine([&](Index line, Index tilesBefore) {
      emitLine(block, line, firstTile, tilesBefore);
    });
  });
  return [shape = shape, schedule = schedule,
          blocks = panels.blocks](const Frame &frame) {
    CodeBuilder &b = *frame.batch.builder;
    return b.multiply(getTaskGrid(b, shape, schedule, blocks));
  };
}

Index LayerEmitter::countPixels(Index line) const {
  Index width = b.index(shape.end()[-2]);
  return skipsRows ? context.countUsedRows(line, width) : width;
}

void LayerEmitter::emitLine(Index block, Index line, Index firstTile,
                            Index tilesBefore) {
  Index width = countPixels(line);
  Indices coordinates =
      delinearize(line, b.indices(ArrayRef(shape).drop_back(2)));
  auto emitAt = [&](int64_t pixels, Index x, Index tileIndex) {
    Indices start = coordinates;
    start.push_back(x);
    emitTile(pixels, block, start, tilesBefore + (tileIndex - firstTile));
  };

  Index wholeTiles = width / schedule.pixels;
  Index endTile = firstTile + schedule.taskTiles;
  b.loop(firstTile, endTile.min(wholeTiles), 1, [&](Index tileIndex) {
    emitAt(schedule.pixels, tileIndex * schedule.pixels, tileIndex);
  });

  // What is left is one narrower tile, or if that varies at run time, one for
  // each bit of its width.
  Index done = wholeTiles * schedule.pixels,
        end = b.select(wholeTiles.isLess(firstTile), 0,
                       (endTile * schedule.pixels).min(width));
  auto emitTail = [&](int64_t pixels) {
    Value fits = (done + (pixels - 1)).isLess(end);
    b.branch(fits, [&] { emitAt(pixels, done, wholeTiles); });
    done = done + b.select(fits, pixels, 0);
  };
  if (const Size &known = shape.end()[-2]; !known.isStatic() || skipsRows)
    for (auto pixels = llvm::bit_floor<uint64_t>(schedule.pixels - 1); pixels;
         pixels /= 2)
      emitTail(static_cast<int64_t>(pixels));
  else if (int64_t tail = known.getStatic() % schedule.pixels)
    emitTail(tail);
}

void LayerEmitter::emitTile(int64_t pixels, Index block, Indices start,
                            Index ordinal) {
  Indices firstTap = start;
  if (getStepTraits(schedule.algorithm).isDepthwise)
    firstTap.push_back(block * panels.blockChannels);
  else if (plan.layer.groups > 1)
    firstTap.push_back(block / panels.groupBlocks * plan.layer.getRunLength());

  auto finish = [&](int64_t first, ArrayRef<Value> sums) {
    results.forBlock(panels, block, [&](Index channel, int64_t count) {
      for (int64_t i = 0; i < std::ssize(sums); i += schedule.vectors) {
        Indices at = start;
        at.back() = at.back() + (first + i / schedule.vectors);
        at.push_back(channel);
        results.emitPixel(at, sums.slice(i, schedule.vectors), count);
      }
    });
  };
  emitSums({pixels, plan.walk.corners.locate(b, firstTap),
            plan.layer.window ? std::optional(start[1]) : std::nullopt, block,
            ordinal, prefetch, finish});
}

TaskCounter codegen::emitLayer(KernelContext &context, LayerOp op) {
  return LayerEmitter(context, op).emit();
}
