//===- EmitTensorCores.cpp - A layer as an implicit matrix product --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "EngineCopier.h"
#include "TileResults.h"

#include "qkit/Schedule/MmaWeights.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns the layer as it finds its input in memory.
static Layer describeStoredLayer(GpuKernel &context, LayerOp op) {
  Layer layer = describeLayer(op, context.sizes, context.chunk);
  if (!copiesPixelsInWords(context.kernel))
    return layer;
  int64_t channels = getShape(op.getInput()).back();
  int64_t stored =
      context.getView(op.getInput()).strides.end()[-2].getStatic() /
      getElementSize(layer.inputKind);
  return stored == channels ? layer : padInputChannels(layer, channels, stored);
}

/// Emits the work of one thread block. It takes a task through its stages, and
/// then its sums through the epilogue.
///
/// With splits, a task takes only part of the depth, and leaves its sums for a
/// second phase to add. Integer sums are the same in any order.
static TaskCounter emitProduct(GpuKernel &context, LayerOp op) {
  GpuFunction &function = context.function;
  Layer layer = describeStoredLayer(context, op);
  Schedule schedule = context.kernel.getScheduleAttr().getValue();
  MmaLayout layout(layer, schedule);
  std::optional<cuda::PixelMap> map =
      describePixels(context, op, layer, layout);
  layout.hasProducer = map.has_value();
  function.blockThreads = layout.threads;
  Occupancy occupancy = layout.planOccupancy(context.target);
  function.extraThreads = occupancy.producerThreads;
  function.expectedBlocks = occupancy.blocks;
  function.isPersistent = layout.hasProducer;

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
  StageLoader::Product product = {context, op,    layer,
                                  layout,  tasks, *tile,
                                  weights, masks, results.getResidual()};
  std::unique_ptr<StageLoader> loader =
      map ? loadByProducer(product, *map) : loadInLockstep(product);

  loader->run(
      [&](const ProductTasks::Task &task, StageLoader::Multiply multiply) {
        Value firstSums = results.loadFirstSums(task);
        TileResults::Operands operands = results.loadOperands(task);
        Values sums = multiply(tile->start(firstSums));
        results.emit(task, tile->finish(sums, firstSums), operands);
      });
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
