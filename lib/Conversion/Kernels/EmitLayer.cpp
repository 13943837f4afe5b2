//===- EmitLayer.cpp - Convolution and matmul -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Epilogue.h"
#include "LayerResults.h"
#include "Tile.h"
#include "WindowWalk.h"

#include "qkit/Schedule/Bits.h"

#include "llvm/ADT/bit.h"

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
  Tile planTile();
  void emitLine(Index block, Index line, Index firstTile, Index tilesBefore);
  void emitTile(int64_t pixels, Index block, Indices start, Index ordinal);

  KernelContext &context;
  CodeBuilder &b;
  LayerOp op;
  Layer layer;
  Schedule schedule;
  PanelLayout panels;
  Shape shape;
  WindowWalk walk;
  Tile tile;
  Value packed;
  Epilogue epilogue;
  Finisher finishSums;
};
} // namespace

LayerEmitter::LayerEmitter(KernelContext &context, LayerOp op)
    : context(context), b(context.b), op(op),
      layer(describeLayer(op, context.chunk)),
      schedule(context.kernel.getScheduleAttr().getValue()),
      panels(layer, context.target, schedule),
      shape(context.getLoopShape(op->getResult(0))), walk(context, op, layer),
      tile(planTile()), epilogue(context),
      finishSums(bindFinisher(context, op, layer)) {
  packed =
      context.addParameters(panels.getSize(), [&](MutableArrayRef<char> bytes) {
        packWeights(layer, context.target, schedule, bytes);
      });
}

Tile LayerEmitter::planTile() {
  const View &input = walk.corners;
  int64_t runBytes = panels.runSteps * panels.stepBytes;
  SmallVector<TapLoop> loops = {
      {walk.rows, walk.rowStride, walk.rowRuns * runBytes},
      {walk.rowRuns, walk.runStride, runBytes}};
  loops.push_back(
      {panels.runSteps,
       getStepTraits(schedule.algorithm).depth * getElementSize(input.kind),
       panels.stepBytes});
  llvm::erase_if(loops, [](TapLoop loop) { return loop.count == 1; });

  // A power of two, so that the inner loop divides by shifting.
  auto sharers = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(schedule.taskLines * schedule.taskTiles));
  int64_t sumBytes = getStepTraits(schedule.algorithm).sumBytes;
  if (layer.isBinary() && layer.getDepth() * 8 > UINT16_MAX)
    sumBytes = 4;
  Value tables;
  if (schedule.algorithm == Algorithm::Nibbles)
    tables = context.addParameters(makeNibbleTables());
  return {.b = b,
          .schedule = schedule,
          .panels = panels,
          .inputKind = input.kind,
          .sumBytes = sumBytes,
          .safeSteps = countSafeSteps(layer, schedule.algorithm),
          .pixelStride = input.strides[shape.size() - 2],
          .loops = loops,
          .sharers = sharers,
          .nibbleTables = tables};
}

/// Returns the counts of tasks across the lines, the tiles and the blocks.
static Indices getTaskGrid(ArrayRef<int64_t> shape, const Schedule &schedule,
                           int64_t blocks, Index samples) {
  CodeBuilder &b = *samples.builder;
  Indices extents = KernelContext::getExtents(shape.drop_back(), samples);
  Index width = extents.pop_back_val();
  return {b.multiply(extents).divideUp(schedule.taskLines),
          width.divideUp(schedule.taskTiles * schedule.pixels),
          b.index(blocks).divideUp(schedule.taskBlocks)};
}

TaskCounter LayerEmitter::emit() {
  Indices task = delinearize(
      context.task, getTaskGrid(shape, schedule, panels.blocks, context.batch));
  Index firstLine = task[0] * schedule.taskLines;
  Index firstTile = task[1] * schedule.taskTiles;
  Index firstBlock = task[2] * schedule.taskBlocks;
  Index lines = b.multiply(
      KernelContext::getExtents(ArrayRef(shape).drop_back(2), context.batch));
  Index endLine = (firstLine + schedule.taskLines).min(lines);
  Index endBlock = (firstBlock + schedule.taskBlocks).min(panels.blocks);

  b.loop(firstBlock, endBlock, 1, [&](Index block) {
    b.loop(firstLine, endLine, 1, [&](Index line) {
      emitLine(block, line, firstTile, (line - firstLine) * schedule.taskTiles);
    });
  });
  return [shape = shape, schedule = schedule,
          blocks = panels.blocks](const Frame &frame) {
    return frame.batch.builder->multiply(
        getTaskGrid(shape, schedule, blocks, frame.batch));
  };
}

void LayerEmitter::emitLine(Index block, Index line, Index firstTile,
                            Index tilesBefore) {
  Indices extents =
      KernelContext::getExtents(ArrayRef(shape).drop_back(), context.batch);
  Index width = extents.pop_back_val();
  Indices coordinates = delinearize(line, extents);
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

  // What is left is one narrower tile, or single pixels if it varies at run
  // time.
  int64_t staticWidth = shape[shape.size() - 2];
  int64_t tail = staticWidth == kDynamic ? 1 : staticWidth % schedule.pixels;
  if (tail != 0 && schedule.pixels > 1)
    b.loop(wholeTiles * schedule.pixels, (endTile * schedule.pixels).min(width),
           tail, [&](Index x) { emitAt(tail, x, wholeTiles); });
}

void LayerEmitter::emitTile(int64_t pixels, Index block, Indices start,
                            Index ordinal) {
  bool hasGroups = panels.blocks > panels.groupBlocks;
  Index group = hasGroups ? block / panels.groupBlocks : b.index(0);
  Index blockInGroup = hasGroups ? block % panels.groupBlocks : block;
  Index channel =
      group * panels.groupChannels + blockInGroup * panels.blockChannels;

  Indices firstTap = start;
  firstTap.push_back(getStepTraits(schedule.algorithm).isDepthwise
                         ? channel
                         : group * layer.getRunLength());
  Value panel = b.offset(packed, block * panels.panelBytes);
  Value prefetch;
  if (!context.target.isGpu())
    prefetch = b.offset(panel, ordinal * (panels.panelBytes / tile.sharers) +
                                   panels.panelBytes);
  Values sums =
      tile.emit(pixels, walk.corners.locate(b, firstTap), panel, prefetch);

  auto finish = [&](int64_t channels) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      Indices at = start;
      at.back() = at.back() + pixel;
      at.push_back(channel);
      Lanes lanes = Lanes::alongLastAxis(at, channels);
      Value values = b.takeLanes(
          ArrayRef(sums).slice(pixel * schedule.vectors, schedule.vectors), 0,
          channels);
      epilogue.emit(lanes, finishSums(lanes, values));
    }
  };
  int64_t lastChannels = panels.groupChannels % panels.blockChannels;
  if (lastChannels == 0 || panels.groupBlocks == 1)
    return finish(std::min(panels.groupChannels, panels.blockChannels));
  b.branch(
      blockInGroup.equals(panels.groupBlocks - 1),
      [&] { finish(lastChannels); }, [&] { finish(panels.blockChannels); });
}

TaskCounter codegen::emitLayer(KernelContext &context, LayerOp op) {
  return LayerEmitter(context, op).emit();
}
