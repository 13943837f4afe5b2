//===- EmitTensorCores.cpp - A layer as an implicit matrix product --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StageLoader.h"
#include "TileResults.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns the layer as it finds its input in memory.
static Layer describeStoredLayer(GpuKernel &context, LayerOp op) {
  Layer layer = describeLayer(op, context.sizes, context.chunk);
  if (!copiesPixelsInWords(context.kernel))
    return layer;
  int64_t channels = getShape(op.getInput()).back();
  int64_t stored = context.getView(op.getInput()).strides.end()[-2].getStatic();
  return stored == channels ? layer : padInputChannels(layer, channels, stored);
}

/// Emits the work of one thread block, which stays for many tasks:
///
///     start the copies of the first few stages
///     for each task
///       for each stage
///         wait for it, and for all warps to be done with an earlier one
///         start to multiply
///         start the copies of a later stage, into that one's slot
///       take the sums through the epilogue
///
/// With splits, a task takes only part of the depth, and leaves its sums for a
/// second phase to add. Integer sums are the same in any order.
static TaskCounter emitProduct(GpuKernel &context, LayerOp op) {
  CodeBuilder &b = context.b;
  GpuFunction &function = context.function;
  Layer layer = describeStoredLayer(context, op);
  Schedule schedule = context.kernel.getScheduleAttr().getValue();
  MmaLayout layout(layer, schedule);
  function.blockThreads = layout.threads;
  function.residentBlocks = layout.countResidentBlocks(context.target);

  ProductTasks tasks(context, op, layout);
  std::unique_ptr<MatrixTile> tile =
      (layout.hasWarpgroups() ? makeWarpgroupTile : makeWarpTile)(
          schedule, layout, function.thread.narrow());
  TileResults results(context, op, layer, layout, tasks, *tile);
  Value weights = context.addWeights(
      layout.blocks * layout.getPanelBytes(), [&](MutableArrayRef<char> bytes) {
        packForMma(layer, layout, results.stripChannels, bytes);
      });
  Value masks;
  if (layer.isBinary())
    masks = context.addParameters(makeDepthMask(layer, layout));
  StageLoader loader(context, op, layer, layout, tasks, weights,
                     results.getResidual());

  // The loops carry the loader's cursor, the ring's turn and then the sums.
  Values state = loader.start();
  size_t cursorSize = state.size();
  Index zero = b.index(0).narrow();
  state.push_back(zero.value);
  if (context.ownsHalo())
    context.fillHalo(tasks.getThreadCounter());

  auto emitStage = [&](Index number, Index stage, ValueRange sofar) {
    Index turn = b.index(sofar[cursorSize]);
    Value slot = loader.await(turn);
    Value mask = masks ? b.offset(masks, stage * layout.rowBytes) : Value();
    Values next;
    auto load = [&] {
      next = loader.load({number, stage + layout.ahead, turn + layout.ahead},
                         sofar.take_front(cursorSize));
    };
    // Only `wgmma` leaves the threads free meanwhile.
    if (!layout.hasWarpgroups())
      load();
    Values sums = tile->multiply(slot, mask, sofar.drop_front(cursorSize + 1));
    if (layout.hasWarpgroups())
      load();
    tile->await(layout.lag);
    next.push_back(
        b.select(turn.equals(2 * layout.slots - 1), 0, turn + 1).value);
    next.append(sums);
    return next;
  };
  auto emitTask = [&](Index number, ValueRange before) {
    ProductTasks::Task task = tasks.get(number);
    Value firstSums = results.loadFirstSums(task);
    TileResults::Operands operands = results.loadOperands(task);
    Values after(before);
    after.append(tile->start(firstSums));
    after = b.reduce(zero, layout.splitStages, 1, after,
                     [&](Index stage, ValueRange sofar) {
                       return emitStage(number, stage, sofar);
                     });
    results.emit(
        task,
        tile->finish(ArrayRef(after).drop_front(before.size()), firstSums),
        operands);
    after.resize(before.size());
    return after;
  };
  b.reduce(function.block.narrow(), tasks.count, function.getBlocks().narrow(),
           state, emitTask);
  return tasks.getThreadCounter();
}

static TaskCounter emitSumOfSplits(GpuKernel &context, LayerOp op) {
  CodeBuilder &b = context.b;
  LayerResults results(context, op,
                       describeLayer(op, context.sizes, context.chunk));
  int64_t splits = context.kernel.getScheduleAttr().getSplits();
  Sizes shape = context.getLoopShape(op->getResult(0));
  TaskCounter countTasks = context.splitWork(shape, splits);
  context.awaitInputs();
  context.forEachVector(
      countTasks, shape, context.target.lanes, [&](const Lanes &lanes) {
        Value sums = getPartialSums(context, b.index(0)).load(b, lanes);
        for (int64_t split = 1; split < splits; ++split)
          sums = b.emit<arith::AddIOp>(
              sums, getPartialSums(context, b.index(split)).load(b, lanes));
        results.emit(lanes, sums);
      });
  return countTasks;
}

TaskCounter codegen::emitTensorCoreLayer(GpuKernel &context, LayerOp op) {
  return (context.isSecondPhase ? emitSumOfSplits : emitProduct)(context, op);
}
