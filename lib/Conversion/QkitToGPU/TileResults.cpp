//===- TileResults.cpp - From a thread's sums to its stores ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TileResults.h"

#include "qkit/Schedule/MmaWeights.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using Task = ProductTasks::Task;

View codegen::getPartialSums(GpuKernel &context, Index split) {
  Sizes stored = context.getLoopShape(context.kernel);
  return {context.b.offset(context.frame.scratch,
                           split.widen() * (4 * multiply(stored))),
          ElementKind::I32, getStrides(stored, 4)};
}

/// Returns whether the result, and all that the epilogue reads, have one stride
/// from each pixel to the next.
static bool hasEvenPixels(GpuKernel &context, LayerOp op,
                          const ProductTasks &tasks) {
  Values operands;
  if (auto conv = dyn_cast<ConvOp>(*op); conv && conv.getResidual())
    operands.push_back(conv.getResidual());
  for (Operation *each : context.kernel.getChain())
    if (each != op)
      llvm::copy_if(each->getOperands(), std::back_inserter(operands),
                    llvm::IsaPred<BlockArgument>);
  // What a binary layer's padding adds depends on the row and the column.
  return !isa<BinaryOp>(*op) && tasks.hasEvenPixels(context.getResultView()) &&
         llvm::all_of(operands, [&](Value operand) {
           return tasks.hasEvenPixels(context.getView(operand).broadcast(
               getShape(operand), getShape(context.kernel).size()));
         });
}

TileResults::TileResults(GpuKernel &context, LayerOp op, const Layer &layer,
                         const MmaLayout &layout, const ProductTasks &tasks,
                         const MatrixTile &tile)
    : context(context), b(context.b), layout(layout), tasks(tasks), tile(tile),
      mergesPixels(hasEvenPixels(context, op, tasks)) {
  Tensor first = packFirstSums(layer, layout);
  firstSums = {context.addParameters(first.getBytes()),
               first.getKind(),
               {getElementSize(first.getKind())}};
  if (layout.stages == layout.splitStages)
    results.emplace(context, op, layer);
  // A strip is a thread's widest store.
  ElementKind kind =
      results ? getElementKind(context.kernel) : ElementKind::I32;
  int64_t columns = layout.tileChannels / MmaLayout::kQuadThreads;
  stripChannels =
      std::min(columns, MmaLayout::kChunkBytes / getElementSize(kind));
  strips = columns / stripChannels;
  wholeChannels = layout.groupChannels / stripChannels * stripChannels;
}

/// Returns a strip's first channel within the block.
Index TileResults::locateStrip(int64_t strip) const {
  constexpr int64_t kQuad = MmaLayout::kQuadThreads;
  return tile.firstChannel +
         context.function.thread.narrow() % kQuad * stripChannels +
         strip * kQuad * stripChannels;
}

Lanes TileResults::getLanes(const Task &task, Index pixel, Index inGroup,
                            int64_t count) const {
  Indices start = tasks.locate(pixel, mergesPixels);
  start.push_back(task.group * layout.groupChannels + inGroup);
  return Lanes::alongLastAxis(start, count);
}

/// Returns the lanes of a strip if it is whole, and else of one that is.
Lanes TileResults::getSafeLanes(const Task &task, Index pixel,
                                int64_t strip) const {
  Index inGroup = task.inGroup + locateStrip(strip);
  if (layout.groupChannels % layout.blockChannels != 0)
    inGroup = inGroup.min(wholeChannels - stripChannels);
  return getLanes(task, tasks.clamp(task.firstPixel + pixel), inGroup,
                  stripChannels);
}

Value TileResults::loadFirstSums(const Task &task) const {
  Values parts;
  for (int64_t strip = 0; strip < strips; ++strip)
    parts.push_back(firstSums.load(
        b, Lanes::alongLastAxis(task.block * layout.blockChannels +
                                    locateStrip(strip),
                                stripChannels)));
  Value all = b.takeLanes(parts, 0, strips * stripChannels);
  return results ? all
                 : b.emit<arith::SelectOp>(task.split.equals(0), all,
                                           b.constant(all.getType(), 0));
}

TileResults::Operands TileResults::loadOperands(const Task &task) const {
  Operands operands(strips * tile.pixels.size());
  // A residual takes a byte for each sum.
  int64_t spare = layout.planOccupancy(context.target).spareRegisters;
  spare -= getResidual() ? layout.countThreadSums() / 4 : 0;
  if (!results || wholeChannels == 0 || spare < 0)
    return operands;
  LayerResults::Operands *next = operands.data();
  for (int64_t strip = 0; strip < strips; ++strip) {
    Value ratios;
    if (strips * stripChannels <= spare)
      ratios = results->loadRatios(getSafeLanes(task, tile.pixels[0], strip));
    for (Index pixel : tile.pixels)
      *next++ = {ratios,
                 results->loadResidual(getSafeLanes(task, pixel, strip))};
  }
  return operands;
}

void TileResults::emit(const Task &task, ValueRange sums,
                       Operands operands) const {
  int64_t rest = layout.groupChannels - wholeChannels;
  // No load can pass a store, so those of short strips start some strips early.
  constexpr int64_t kElementsInFlight = 24;
  int64_t pixels = std::ssize(tile.pixels), loaded = 0,
          window = std::max<int64_t>(
              kElementsInFlight / (stripChannels * pixels), 1);
  auto loadStrip = [&](int64_t strip) {
    auto own = MutableArrayRef(operands).slice(strip * pixels, pixels);
    Value ratios = own.front().ratios;
    if (!ratios)
      ratios = results->loadRatios(getSafeLanes(task, tile.pixels[0], strip));
    for (auto [pixel, each] : llvm::zip_equal(tile.pixels, own)) {
      Lanes lanes = getSafeLanes(task, pixel, strip);
      each = {ratios,
              each.residual ? each.residual : results->loadResidual(lanes),
              results->loadOthers(lanes)};
    }
  };

  // `ptxas` would sink the multiplies into the branch around a bare store, and
  // spill. Without a producer, the pixels past the end repeat the last one.
  bool repeatsLastPixel = !results && !layout.hasProducer;
  const LayerResults::Operands *next = operands.data();
  for (int64_t strip = 0; strip < strips; ++strip) {
    Index inGroup = task.inGroup + locateStrip(strip);
    while (results && wholeChannels > 0 &&
           loaded < std::min(strip + window, strips))
      loadStrip(loaded++);

    for (auto [pixel, all] : llvm::zip_equal(tile.pixels, sums)) {
      auto store = [&](int64_t count, const LayerResults::Operands &known) {
        Index at = task.firstPixel + pixel;
        Lanes lanes = getLanes(task, repeatsLastPixel ? tasks.clamp(at) : at,
                               inGroup, count);
        Value own = b.takeLanes(all, strip * stripChannels, count);
        if (results)
          results->emit(lanes, own, known);
        else
          getPartialSums(context, task.split).store(b, lanes, own);
      };
      auto storeWhole = [&] { store(stripChannels, *next); };
      Value exists = repeatsLastPixel || tasks.hasWholeTasks()
                         ? b.constant(b.getI1Type(), 1)
                         : (task.firstPixel + pixel).isLess(tasks.pixels);
      b.branch(exists, [&] {
        if (layout.groupChannels % layout.blockChannels == 0)
          return storeWhole();
        if (wholeChannels > 0)
          b.branch(inGroup.isLess(wholeChannels), storeWhole);
        if (rest > 0)
          b.branch(inGroup.equals(wholeChannels), [&] { store(rest, {}); });
      });
      ++next;
    }
  }
}
