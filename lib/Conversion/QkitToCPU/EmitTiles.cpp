//===- EmitTiles.cpp - Layers in matrix registers -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"
#include "SplitWords.h"
#include "StripWalk.h"

#include "../Kernels/LayerResults.h"
#include "../Kernels/LayerTiles.h"
#include "../LowerTiles.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Those of a cache line, and of a register's row.
static constexpr int64_t kLineBytes = 64;

namespace {
/// Two strips of bytes, or one of words, by one block of channels.
struct StripTile {
  /// These let a loop carry it.
  SmallVector<Index *> getFields() {
    SmallVector<Index *> fields = {&block, &side};
    for (Strip &strip : strips) {
      llvm::append_range(fields, llvm::make_pointer_range(strip.span));
      fields.append({&strip.first, &strip.skipped, &strip.count});
    }
    return fields;
  }
  Values getValues() {
    return llvm::map_to_vector(getFields(), [](Index *i) { return i->value; });
  }
  StripTile withValues(ValueRange values) const {
    StripTile copy = *this;
    for (auto [field, value] : llvm::zip_equal(copy.getFields(), values))
      field->value = value;
    return copy;
  }

  Index block;
  /// Which of two places its sums wait in for the epilogue.
  Index side;
  SmallVector<Strip, 2> strips;
};

/// The weights that a tile prefetches: so many lines in each step.
struct Prefetch {
  Value start;
  Index lines;
};

/// Emits:
///
///     for each block of output channels and each tile in the task
///       for each two vectors of the block
///         for each step of the depth
///           multiply
///           take a few pixels of the tile before through the epilogue
///         store the sums in the thread's memory
///
/// So the matrix unit and the vector units work at the same time.
///
/// The thread's memory holds a line that counts its tasks, the
/// sums of two tiles, and the task's planes of split words.
class TilesEmitter {
public:
  TilesEmitter(CpuKernel &context, LayerOp op);
  TaskCounter emit();

private:
  /// Whether the epilogue adds the first sums. Loading them into the registers
  /// takes long if the core's other thread is busy, and so pays only where the
  /// epilogue is most of the work.
  bool startsFromZero() const { return words || steps >= 4; }
  Value locatePanel(const StripTile &tile) const {
    return b.offset(packed, tile.block * panels.panelBytes);
  }
  StripTile findTile(Index block, Index number, Index side) const;
  Value locateSums(const StripTile &tile, int64_t strip, Index row) const;
  Value locateInput(const StripTile &tile, int64_t strip) const;
  Value splitInput(const StripTile &tile, Index number) const;
  void finishRows(const StripTile &tile, Index begin, Index end,
                  ValueRange nextResults) const;
  void emitStep(ValueRange inputs, Value weights, int64_t halves) const;
  Prefetch planPrefetch(Index block, Index number) const;
  void emitTile(const StripTile &tile, const StripTile &before,
                ValueRange inputs, Prefetch prefetch) const;
  void findTask();

  CpuKernel &context;
  CodeBuilder &b;
  Layer layer;
  Schedule schedule;
  PanelLayout panels;
  WindowWalk walk;
  StripWalk strips;
  LayerResults results;
  std::optional<SplitWords> words;
  int64_t tileStrips = 2;
  /// The steps of a tile, the bytes of one pixel's sums, and the tasks of a
  /// band.
  int64_t steps, pixelBytes, parts;
  /// `offsets` has each step's offset in the input.
  Value packed, offsets, memory;

  /// Whether neighbouring tasks share their weights, rather than their input.
  bool sharesWeights = false;
  /// The tiles of the launch, and the task's part of those and of the blocks.
  Index tiles, firstTile, endTile, firstBlock, endBlock;
  /// The tasks that this thread has had in the launch.
  Index earlierTasks;
};
} // namespace

TilesEmitter::TilesEmitter(CpuKernel &context, LayerOp op)
    : context(context), b(context.b),
      layer(describeLayer(op, context.sizes, context.chunk)),
      schedule(context.kernel.getScheduleAttr().getValue()),
      panels(layer, context.target, schedule),
      walk(context, op, layer.getRuns()),
      strips(context, op, walk.corners, schedule.pixels),
      results(context, op, layer),
      steps(layer.getRuns() * panels.runSteps / panels.tileSteps),
      pixelBytes(4 * panels.blockChannels),
      parts(llvm::divideCeilSigned(panels.blocks, schedule.taskBlocks)),
      packed(addPanels(context, layer, schedule)),
      memory(
          context.getThreadMemory(kLineBytes + 4 * strips.rows * pixelBytes)) {
  int64_t size = getElementSize(layer.inputKind);
  Shape bytes =
      walk.getOffsets(layer.getRunLength() * size, 4 * panels.tileSteps * size);
  offsets = context.addParameters(
      Tensor::borrow(ElementKind::I64, steps, bytes.data()).getBytes());
  if (size == 2) {
    words.emplace(context, layer);
    tileStrips = 1;
  }
}

StripTile TilesEmitter::findTile(Index block, Index number, Index side) const {
  StripTile tile = {block, side, {}};
  for (int64_t i = 0; i < tileStrips; ++i)
    tile.strips.push_back(strips.findStrip(number * tileStrips + i));
  return tile;
}

Value TilesEmitter::locateSums(const StripTile &tile, int64_t strip,
                               Index row) const {
  Value side = b.offset(memory, tile.side * (2 * strips.rows * pixelBytes));
  return b.offset(side, (row + strip * strips.rows) * pixelBytes + kLineBytes);
}

Value TilesEmitter::locateInput(const StripTile &tile, int64_t strip) const {
  Indices at = strips.getStart(tile.strips[strip]);
  if (layer.groups > 1)
    at.push_back(tile.block / panels.groupBlocks * layer.getRunLength());
  return walk.corners.locate(b, at);
}

/// Returns the tile's bytes by step, plane and row. The first block of the task
/// or of a group leaves them there for the rest.
Value TilesEmitter::splitInput(const StripTile &tile, Index number) const {
  int64_t planeBytes = strips.rows * kLineBytes, bytes = 2 * steps * planeBytes;
  int64_t start = kLineBytes + 4 * strips.rows * pixelBytes;
  Value planes =
      b.offset(context.getThreadMemory(
                   start + bytes * std::min(schedule.taskTiles, strips.count)),
               (number - firstTile) * bytes + start);
  Index since = (tile.block % panels.groupBlocks).min(tile.block - firstBlock);
  b.branch(since.equals(0), [&] {
    Value input = locateInput(tile, 0);
    b.loop(0, strips.rows, 1, [&](Index row) {
      Value pixel = b.offset(input, row * walk.getPixelStride());
      b.loop(0, steps, 1, [&](Index step) {
        Value low =
            b.offset(planes, step * (2 * planeBytes) + row * kLineBytes);
        words->split(b.offset(pixel, b.loadIndex(offsets, step)), low,
                     b.offset(low, planeBytes));
      });
    });
  });
  return planes;
}

/// Also asks for the lines that the next tile will write. Stores complete in
/// order, so one that misses would hold up those of the matrix registers.
void TilesEmitter::finishRows(const StripTile &tile, Index begin, Index end,
                              ValueRange nextResults) const {
  Shape strides = getStaticShape(context.getResultView().strides);
  results.forBlock(panels, tile.block, [&](Index channel, int64_t count) {
    Type type = CodeBuilder::getVectorType(count, b.getI32Type());
    b.loop(begin, end, 1, [&](Index row) {
      for (Value first : nextResults)
        for (int64_t byte = 0; byte < panels.blockChannels * strides.back();
             byte += kLineBytes)
          LLVM::Prefetch::create(
              b, b.offset(first, row * strides.end()[-2] + byte), /*rw=*/1,
              /*hint=*/3, /*cache=*/1);
      for (int64_t i = 0; i < tileStrips; ++i) {
        auto [at, isOwn] = strips.findPixel(tile.strips[i], row);
        at.push_back(channel);
        b.branch(isOwn, [&] {
          Value sums = b.load(locateSums(tile, i, row), type);
          if (words)
            sums = words->join(channel, sums,
                               b.load(locateSums(tile, 1, row), type));
          else if (startsFromZero())
            sums = b.emit<arith::AddIOp>(sums, b.load(locatePanel(tile), type));
          results.emit(Lanes::alongLastAxis(at, count), sums);
        });
      }
    });
  });
}

/// Without `inputs`, their registers are loaded already. Each load comes as
/// late as it can, since it waits for the last multiply that read its register.
void TilesEmitter::emitStep(ValueRange inputs, Value weights,
                            int64_t halves) const {
  // Beside the inputs and the sums, such a panel would not stay in the first
  // cache, and only push those out.
  bool isLarge = panels.panelBytes > context.target.firstCache / 3;
  for (int64_t strip : {0, 1}) {
    if (!inputs.empty())
      LoadTileOp::create(b, kInputTiles + strip, inputs[strip],
                         words ? kLineBytes : walk.getPixelStride());
    for (int64_t half = 0; half < halves; ++half) {
      Value own = b.offset(weights, half * panels.getVectorBytes());
      if (strip == 0)
        LoadTileOp::create(b, kWeightTiles + half, own, kLineBytes,
                           /*once=*/isLarge);
      DotTilesOp::create(b, strip, half);
    }
  }
}

/// The tiles that read one panel each prefetch a part of another. That is one
/// of the next task's if tasks share their weights, and else the next block's,
/// until the thread has met them all. But a thread's first task is often its
/// only one, and looks no further.
Prefetch TilesEmitter::planPrefetch(Index block, Index number) const {
  if (panels.getSize() <= context.target.firstCache)
    return {Value(), b.index(0)};
  int64_t slots = steps * llvm::divideCeilSigned(schedule.vectors, 2);
  int64_t all = llvm::divideCeilSigned(panels.panelBytes, kLineBytes * slots);
  int64_t own = llvm::divideCeilSigned(all, schedule.taskTiles);
  Value isFirstTask = earlierTasks.equals(0);
  Index lines =
      b.select(isFirstTask, b.select((block + 1).isLess(endBlock), own, 0),
               sharesWeights ? (tiles + (all - 1)) / tiles
                             : b.select(earlierTasks.isLess(parts), own, 0));
  Index ahead =
      b.select(isFirstTask, 1, sharesWeights ? schedule.taskBlocks : 1);
  Index ordinal = number - b.select(isFirstTask, firstTile,
                                    sharesWeights ? b.index(0) : firstTile);
  return {b.offset(packed, (block + ahead) * panels.panelBytes +
                               ordinal * lines * (slots * kLineBytes)),
          lines};
}

void TilesEmitter::emitTile(const StripTile &tile, const StripTile &before,
                            ValueRange inputs, Prefetch prefetch) const {
  Value panel = locatePanel(tile);
  Values ownResults;
  for (const Strip &strip : tile.strips) {
    Indices at = strips.findPixel(strip, b.index(0)).first;
    at.push_back(tile.block * panels.blockChannels);
    ownResults.push_back(context.getResultView().locate(b, at));
  }

  for (int64_t vector = 0; vector < schedule.vectors; vector += 2) {
    int64_t halves = std::min<int64_t>(schedule.vectors - vector, 2);
    // The rows to finish. The last few give the stores time to complete.
    int64_t begin = strips.rows * vector / schedule.vectors;
    int64_t end = strips.rows * (vector + halves) / schedule.vectors;
    int64_t early = (end - begin) * 3 / 4;

    for (int64_t strip : {0, 1})
      for (int64_t half = 0; half < halves; ++half)
        LoadTileOp::create(b, 2 * strip + half,
                           startsFromZero()
                               ? Value()
                               : b.offset(panel, (vector + half) * kLineBytes),
                           /*stride=*/0);
    b.loop(0, steps, 1, [&](Index step) {
      Index offset = words ? step * (2 * strips.rows * kLineBytes)
                           : b.loadIndex(offsets, step);
      Values strided;
      if (steps > 1 || vector == 0)
        strided = {b.offset(inputs[0], offset), b.offset(inputs[1], offset)};
      int64_t start = panels.headerBytes + vector * panels.getVectorBytes();
      emitStep(strided,
               b.offset(panel, step * (panels.tileSteps * kLineBytes) + start),
               halves);
      Index line = (step + vector / 2 * steps) * prefetch.lines;
      if (prefetch.start)
        b.loop(line, line + prefetch.lines, 1, [&](Index next) {
          b.prefetch(b.offset(prefetch.start, next * kLineBytes), /*level=*/2);
        });
      finishRows(before, step * early / steps + begin,
                 (step + 1) * early / steps + begin, ownResults);
    });
    for (int64_t strip : {0, 1})
      for (int64_t half = 0; half < halves; ++half)
        StoreTileOp::create(b, 2 * strip + half,
                            b.offset(locateSums(tile, strip, b.index(0)),
                                     (vector + half) * kLineBytes),
                            pixelBytes);
    finishRows(before, b.index(begin + early), b.index(end), ownResults);
  }
}

/// If all input stays in the second cache, tasks can share their weights. Each
/// part of those is then fetched once, and all arithmetic with it hides the
/// fetching of the next. But threads would then split the channels, and a line
/// from another core takes as long as six of weights.
void TilesEmitter::findTask() {
  int64_t room = context.target.secondCache / 2, weights = panels.getSize();
  int64_t activations = layer.height * layer.width *
                        (layer.inputBytesPerPixel + layer.getChannels());
  sharesWeights =
      parts > 1 &&
      layer.lines * layer.width * layer.inputBytesPerPixel <= room &&
      weights >= std::clamp(6 * activations, room / 8, room);
  tiles = strips.countStrips(b).divideUp(tileStrips);
  Index task = context.task, bands = tiles.divideUp(schedule.taskTiles);
  firstTile =
      (sharesWeights ? task % bands : task / parts) * schedule.taskTiles;
  endTile = (firstTile + schedule.taskTiles).min(tiles);
  firstBlock =
      (sharesWeights ? task / bands : task % parts) * schedule.taskBlocks;
  endBlock = (firstBlock + schedule.taskBlocks).min(panels.blocks);
}

TaskCounter TilesEmitter::emit() {
  findTask();
  earlierTasks = b.loadIndex(memory, 0);
  b.store(memory, (earlierTasks + 1).value);
  auto scope = WithTilesOp::create(b, strips.rows, panels.tileSteps);
  b.setInsertionPointToStart(&scope.getRegion().emplaceBlock());

  // The tile before the first owns no row.
  StripTile none = findTile(firstBlock, firstTile, b.index(0));
  for (Strip &strip : none.strips)
    strip.count = b.index(0);
  auto visit = [&](Index block, Index number, ValueRange carried) {
    StripTile before = none.withValues(carried);
    StripTile tile = findTile(block, number, before.side ^ 1);
    Value first = words ? splitInput(tile, number) : locateInput(tile, 0);
    Value second = words ? b.offset(first, strips.rows * kLineBytes)
                         : locateInput(tile, 1);
    emitTile(tile, before, {first, second}, planPrefetch(block, number));
    return tile.getValues();
  };
  // If the task's weights stay in the first cache, it can write its results in
  // the order of memory.
  bool hasBlocksInside =
      std::min(schedule.taskBlocks, panels.blocks) * panels.panelBytes <=
      context.target.firstCache * 3 / 4;
  std::pair outer(firstBlock, endBlock), inner(firstTile, endTile);
  if (hasBlocksInside)
    std::swap(outer, inner);
  Values last = b.reduce(outer.first, outer.second, 1, none.getValues(),
                         [&](Index i, ValueRange sofar) {
                           return b.reduce(inner.first, inner.second, 1, sofar,
                                           [&](Index j, ValueRange carried) {
                                             return hasBlocksInside
                                                        ? visit(j, i, carried)
                                                        : visit(i, j, carried);
                                           });
                         });
  finishRows(none.withValues(last), b.index(0), b.index(strips.rows), {});
  b.setInsertionPointAfter(scope);

  return [strips = strips, bandStrips = tileStrips * schedule.taskTiles,
          parts = parts](const Frame &frame) {
    return strips.countStrips(*frame.batch.builder).divideUp(bandStrips) *
           parts;
  };
}

TaskCounter codegen::emitTiles(CpuKernel &context, LayerOp op) {
  return TilesEmitter(context, op).emit();
}
