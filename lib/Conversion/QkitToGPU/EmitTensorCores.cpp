//===- EmitTensorCores.cpp - A layer as an implicit matrix product --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StageLoader.h"
#include "WarpTile.h"

#include "../Kernels/LayerResults.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Emits the work of one thread block:
///
///     start the copies of the first two stages
///     for each stage
///       wait for it, and for all warps to be done with the one before
///       start the copies of the stage after next, into that one's slot
///       multiply
///     take the sums through the epilogue
///
/// With splits, a block takes only part of the depth, and leaves its sums for a
/// second phase to add. Integer sums are the same in any order.
class TensorCoreEmitter {
public:
  TensorCoreEmitter(GpuKernel &context, LayerOp op)
      : context(context), b(context.b), op(op),
        layer(describeLayer(op, context.chunk)),
        schedule(context.kernel.getScheduleAttr().getValue()),
        layout(layer, schedule), shape(context.getLoopShape(op->getResult(0))) {
  }
  TaskCounter emitProduct();
  TaskCounter emitSumOfSplits();

private:
  using Sink = std::function<void(const Lanes &, Value sums)>;
  Sink bindEpilogue();
  View getPartialSums(Index split) const;
  Values emitPipeline(const StageLoader &loader, const WarpTile &tile,
                      Index firstStage);
  void finishPixel(const Sink &sink, Index pixel, Index group, Index inGroup,
                   Value sums);

  GpuKernel &context;
  CodeBuilder &b;
  LayerOp op;
  Layer layer;
  Schedule schedule;
  MmaLayout layout;
  Shape shape;
};
} // namespace

static Indices getPixelExtents(ArrayRef<int64_t> shape, Index samples) {
  return KernelContext::getExtents(shape.drop_back(), samples);
}

TensorCoreEmitter::Sink TensorCoreEmitter::bindEpilogue() {
  return [results = LayerResults(context, op, layer)](
             const Lanes &lanes, Value sums) { results.emit(lanes, sums); };
}

View TensorCoreEmitter::getPartialSums(Index split) const {
  Shape stored = getStoredShape(LayerOp(op)->getResult(0), context.chunk);
  return {b.offset(context.frame.scratch, split * (4 * countElements(stored))),
          ElementKind::I32, getDenseStrides(stored, 4)};
}

Values TensorCoreEmitter::emitPipeline(const StageLoader &loader,
                                       const WarpTile &tile, Index firstStage) {
  constexpr int64_t kSlots = MmaLayout::kSlots;
  Value shared = context.function.getSharedMemory(
      std::min(kSlots, layout.splitStages) * layout.getSlotBytes());
  auto getSlot = [&](Index stage) {
    return b.offset(shared, stage % kSlots * layout.getSlotBytes());
  };
  // Past the end, an empty group keeps the count of those in flight.
  auto start = [&](Index stage) {
    b.branch(stage.isLess(layout.splitStages),
             [&] { loader.load(firstStage + stage, getSlot(stage)); });
    NVVM::CpAsyncCommitGroupOp::create(b);
  };
  Value masks;
  if (layer.isBinary())
    masks = context.addParameters(makeDepthMask(layer, layout));

  for (int64_t stage = 0; stage < kSlots - 1; ++stage)
    start(b.index(stage));
  return b.reduce(0, layout.splitStages, 1, tile.getZeros(),
                  [&](Index stage, ValueRange sums) {
                    NVVM::CpAsyncWaitGroupOp::create(b, kSlots - 2);
                    context.function.synchronize();
                    start(stage + (kSlots - 1));
                    Value mask;
                    if (masks)
                      mask = b.offset(masks, stage * MmaLayout::kRowBytes);
                    return tile.multiply(getSlot(stage), mask, sums);
                  });
}

/// Drops what lies past the last pixel, or past the channels of the group.
void TensorCoreEmitter::finishPixel(const Sink &sink, Index pixel, Index group,
                                    Index inGroup, Value sums) {
  Indices extents = getPixelExtents(shape, context.batch);
  auto finish = [&](int64_t count) {
    Indices start = delinearize(pixel, extents);
    start.push_back(group * layout.groupChannels + inGroup);
    sink(Lanes::alongLastAxis(start, count), b.takeLanes(sums, 0, count));
  };
  int64_t lanes = CodeBuilder::countLanes(sums);
  int64_t rest = layout.groupChannels % lanes;
  int64_t whole = layout.groupChannels - rest;
  b.branch(pixel.isLess(b.multiply(extents)), [&] {
    if (whole)
      b.branch(inGroup.isLess(whole), [&] { finish(lanes); });
    if (rest)
      b.branch(inGroup.equals(whole), [&] { finish(rest); });
  });
}

/// Blocks that share pixels are neighbours, and so find them in the cache.
static Indices getBlockGrid(ArrayRef<int64_t> shape, const MmaLayout &layout,
                            Index samples) {
  CodeBuilder &b = *samples.builder;
  return {
      b.multiply(getPixelExtents(shape, samples)).divideUp(layout.blockPixels),
      b.index(layout.stages / layout.splitStages), b.index(layout.blocks)};
}

TaskCounter TensorCoreEmitter::emitProduct() {
  GpuFunction &function = context.function;
  function.blockThreads = layout.threads;
  Indices task =
      delinearize(function.block, getBlockGrid(shape, layout, context.batch));
  Index firstPixel = task[0] * layout.blockPixels, split = task[1],
        block = task[2];
  Index group = layer.groups > 1 ? block / layout.groupBlocks : b.index(0);

  Value packed = context.addParameters(
      layout.blocks * layout.getPanelBytes(),
      [&](MutableArrayRef<char> bytes) { packForMma(layer, layout, bytes); });
  StageLoader loader(context, op, layer, layout, firstPixel, group,
                     b.offset(packed, block * layout.getPanelBytes()));
  Index warp = function.thread / MmaLayout::kWarpThreads;
  Index warpPixel = warp / schedule.taskBlocks * schedule.pixels;
  Index warpChannel = warp % schedule.taskBlocks * layout.warpChannels;
  WarpTile tile(schedule, function.thread % MmaLayout::kWarpThreads, warpPixel,
                warpChannel + layout.blockPixels);
  Values sums = emitPipeline(loader, tile, split * layout.splitStages);

  Index inBlock = warpChannel + tile.getFirstChannel();
  Type type = CodeBuilder::getVectorType(tile.countChannels(), b.getI32Type());
  Value firstSums = b.load(
      b.offset(context.addParameters(packFirstSums(layer, layout).getBytes()),
               (block * layout.blockChannels + inBlock) * 4),
      type);
  Sink sink;
  if (schedule.splits == 1) {
    sink = bindEpilogue();
  } else {
    firstSums = b.emit<arith::SelectOp>(split.equals(0), firstSums,
                                        b.constant(type, 0));
    sink = [&, partial = getPartialSums(split)](const Lanes &lanes,
                                                Value part) {
      partial.store(b, lanes, part);
    };
  }
  Index inGroup = block % layout.groupBlocks * layout.blockChannels + inBlock;
  for (int64_t pixel = 0; pixel < tile.countPixels(); ++pixel)
    finishPixel(sink, firstPixel + warpPixel + tile.getPixel(pixel), group,
                inGroup,
                b.emit<arith::AddIOp>(firstSums, tile.getSums(sums, pixel)));

  return [shape = shape, layout = layout](const Frame &frame) {
    return frame.batch.builder->multiply(
               getBlockGrid(shape, layout, frame.batch)) *
           layout.threads;
  };
}

TaskCounter TensorCoreEmitter::emitSumOfSplits() {
  Sink sink = bindEpilogue();
  TaskCounter countTasks = context.splitWork(shape, schedule.splits);
  context.forEachVector(
      countTasks, shape, context.target.lanes, [&](const Lanes &lanes) {
        Value sums = getPartialSums(b.index(0)).load(b, lanes);
        for (int64_t split = 1; split < schedule.splits; ++split)
          sums = b.emit<arith::AddIOp>(
              sums, getPartialSums(b.index(split)).load(b, lanes));
        sink(lanes, sums);
      });
  return countTasks;
}

TaskCounter codegen::emitTensorCoreLayer(GpuKernel &context, LayerOp op) {
  TensorCoreEmitter emitter(context, op);
  return context.isSecondPhase ? emitter.emitSumOfSplits()
                               : emitter.emitProduct();
}
