//===- TileResults.cpp - From a thread's sums to its stores ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TileResults.h"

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
static bool hasEvenPixels(GpuKernel &context, LayerOp op) {
  Sizes shape = context.getLoopShape(context.kernel);
  auto isEven = [&](const View &view) {
    return llvm::all_of(
        llvm::seq<size_t>(1, shape.size() - 1), [&](size_t axis) {
          return view.strides[axis - 1] == view.strides[axis] * shape[axis];
        });
  };
  Values operands;
  if (auto conv = dyn_cast<ConvOp>(*op); conv && conv.getResidual())
    operands.push_back(conv.getResidual());
  for (Operation *each : context.kernel.getChain())
    if (each != op)
      llvm::copy_if(each->getOperands(), std::back_inserter(operands),
                    llvm::IsaPred<BlockArgument>);
  // What a binary layer's padding adds depends on the row and the column.
  return !isa<BinaryOp>(*op) && isEven(context.getResultView()) &&
         llvm::all_of(operands, [&](Value operand) {
           return isEven(context.getView(operand).broadcast(getShape(operand),
                                                            shape.size()));
         });
}

TileResults::TileResults(GpuKernel &context, LayerOp op, const Layer &layer,
                         const MmaLayout &layout, const ProductTasks &tasks,
                         const MatrixTile &tile)
    : context(context), b(context.b), layout(layout), tasks(tasks), tile(tile),
      firstSums(context.addParameters(packFirstSums(layer, layout).getBytes())),
      mergesPixels(hasEvenPixels(context, op)) {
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
  pixel = task.firstPixel + pixel;
  Indices start =
      mergesPixels ? tasks.locateInOneLine(pixel) : tasks.locate(pixel);
  start.push_back(task.group * layout.groupChannels + inGroup);
  return Lanes::alongLastAxis(start, count);
}

/// Returns the lanes of a strip if it is whole, and else of one that is.
Lanes TileResults::getSafeLanes(const Task &task, Index pixel,
                                int64_t strip) const {
  Index inGroup = task.inGroup + locateStrip(strip);
  if (layout.groupChannels % layout.blockChannels != 0)
    inGroup = inGroup.min(wholeChannels - stripChannels);
  return getLanes(task, pixel, inGroup, stripChannels);
}

Value TileResults::loadFirstSums(const Task &task) const {
  Type type = CodeBuilder::getVectorType(stripChannels, b.getI32Type());
  Value first = b.offset(
      firstSums,
      (task.block * layout.blockChannels + locateStrip(0)).widen() * 4);
  Values parts;
  for (int64_t strip = 0; strip < strips; ++strip)
    parts.push_back(b.load(
        b.offset(first, strip * MmaLayout::kQuadThreads * stripChannels * 4),
        type));
  Value all = b.takeLanes(parts, 0, strips * stripChannels);
  return results ? all
                 : b.emit<arith::SelectOp>(task.split.equals(0), all,
                                           b.constant(all.getType(), 0));
}

TileResults::Operands TileResults::loadOperands(const Task &task) const {
  Operands operands(strips * tile.pixels.size());
  // A residual takes a byte for each sum.
  int64_t spare = layout.planOccupancy(context.target).spareRegisters;
  if (layout.hasProducer)
    spare -= getResidual() ? layout.countThreadSums() / 4 : 0;
  else
    spare = std::max<int64_t>(spare, 0);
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

  const LayerResults::Operands *next = operands.data();
  for (int64_t strip = 0; strip < strips; ++strip) {
    Index inGroup = task.inGroup + locateStrip(strip);
    while (results && wholeChannels > 0 &&
           loaded < std::min(strip + window, strips))
      loadStrip(loaded++);

    for (auto [pixel, all] : llvm::zip_equal(tile.pixels, sums)) {
      auto store = [&](int64_t count, const LayerResults::Operands &known) {
        Lanes lanes = getLanes(task, pixel, inGroup, count);
        Value own = b.takeLanes(all, strip * stripChannels, count);
        if (results)
          results->emit(lanes, own, known);
        else
          getPartialSums(context, task.split).store(b, lanes, own);
      };
      auto storeWhole = [&] { store(stripChannels, *next); };
      b.branch((task.firstPixel + pixel).isLess(tasks.pixels), [&] {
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
