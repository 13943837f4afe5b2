//===- Tile.cpp - The sums of one register tile ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Tile.h"
#include "LayerTiles.h"

#include "qkit/Schedule/Bits.h"

#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
class TileEmitter {
public:
  TileEmitter(const Tile &tile, int64_t pixels, Value panel,
              const PanelPrefetch &prefetch)
      : tile(tile), b(tile.b), step(getStepTraits(tile.schedule.algorithm)),
        pixels(pixels), panel(panel), prefetch(prefetch) {}

  Values loadFirstSums() const;
  Values emitLoops(ArrayRef<TapLoop> loops, Value input, Index weights,
                   ValueRange sums) const;

private:
  Values loadVectors(Value pointer, VectorType type) const;
  Values emitStep(Value input, Index weights, ValueRange sums) const;
  Values lookUpNibbles(Value input, Value weights, ValueRange sums) const;
  Value loadInput(Value pointer) const;
  Value multiplyAdd(Value sums, Value inputs, Value weights) const;
  Values addPartialSums(ArrayRef<TapLoop> loops, Value input, Index weights,
                        ValueRange totals) const;

  bool isFloat() const { return tile.inputKind == ElementKind::F32; }

  VectorType getVectorOf(int64_t perLane, int64_t bytes) const {
    return CodeBuilder::getVectorType(
        tile.panels.lanes * perLane,
        isFloat() ? Type(b.getF32Type()) : b.getIntegerType(bytes * CHAR_BIT));
  }

  const Tile &tile;
  CodeBuilder &b;
  const StepTraits &step;
  int64_t pixels;
  Value panel;
  const PanelPrefetch &prefetch;
};
} // namespace

static constexpr int64_t kFullPace = 1 << 12;

Index PanelPrefetch::findPace(Index sharers) {
  return sharers.builder->index(kFullPace) / sharers.max(1);
}

Index PanelPrefetch::findPace(CodeBuilder &b, int64_t sharers) {
  return findPace(
      b.index(static_cast<int64_t>(llvm::bit_floor<uint64_t>(sharers))));
}

PanelPrefetch PanelPrefetch::share(Value next, int64_t bytes,
                                   Index ordinal) const {
  return {pace, fewestSharers,
          pace.builder->offset(next, ordinal * bytes * pace / kFullPace)};
}

void PanelPrefetch::emit(Index first, int64_t count) const {
  if (!start)
    return;
  CodeBuilder &b = *first.builder;
  Value own = b.offset(start, first * pace / kFullPace);
  for (int64_t i = 0; i < count; i += kBufferAlignment * fewestSharers)
    b.prefetch(b.offset(own, pace * i / kFullPace), /*level=*/2);
}

Values TileEmitter::loadVectors(Value pointer, VectorType type) const {
  int64_t bytes =
      type.getNumElements() * type.getElementTypeBitWidth() / CHAR_BIT;
  Values vectors;
  for (int64_t i = 0; i < tile.schedule.vectors; ++i)
    vectors.push_back(b.load(b.offset(pointer, i * bytes), type));
  return vectors;
}

Values TileEmitter::loadFirstSums() const {
  VectorType type = getVectorOf(1, tile.sumBytes);
  Values first = step.isBinary || step.patchSide
                     ? Values(tile.schedule.vectors, b.constant(type, 0))
                     : loadVectors(panel, type),
         sums;
  for (int64_t pixel = 0; pixel < pixels; ++pixel)
    sums.append(first);
  return sums;
}

/// Returns what one vector of weights is multiplied by.
Value TileEmitter::loadInput(Value pointer) const {
  int64_t lanes = tile.panels.lanes;
  Type element = b.getScalarType(tile.inputKind), i16 = b.getI16Type();
  if (step.isDepthwise) {
    Value own = b.load(pointer, CodeBuilder::getVectorType(lanes, element));
    return isFloat() ? own
                     : b.reinterpret(
                           b.emit<arith::ExtUIOp>(getVectorOf(1, 4), own), i16);
  }
  if (step.isBinary)
    return b.splat(b.load(pointer, b.getIntegerType(step.laneBytes * CHAR_BIT)),
                   lanes);
  if (isFloat())
    return b.splat(b.load(pointer, element), lanes);
  if (step.depth * getElementSize(tile.inputKind) == 4) {
    Value all =
        b.reinterpret(b.splat(b.load(pointer, b.getI32Type()), lanes), element);
    if (tile.schedule.algorithm != Algorithm::SignedQuads)
      return all;
    return b.emit<arith::XOrIOp>(all, b.constant(all.getType(), INT8_MIN));
  }

  Value pair = b.emit<arith::ExtUIOp>(
      CodeBuilder::getVectorType(2, i16),
      b.load(pointer, CodeBuilder::getVectorType(2, element)));
  Shape mask;
  for (int64_t lane = 0; lane < lanes; ++lane)
    mask.append({0, 1});
  return b.emit<vector::ShuffleOp>(pair, pair, mask);
}

Value TileEmitter::multiplyAdd(Value sums, Value inputs, Value weights) const {
  if (isFloat())
    return b.emit<math::FmaOp>(inputs, weights, sums);
  weights = b.reinterpret(weights, getElementTypeOrSelf(inputs));
  if (step.isBinary)
    return b.emit<arith::AddIOp>(
        sums, b.emit<math::CtPopOp>(b.emit<arith::XOrIOp>(inputs, weights)));
  Algorithm algorithm = tile.schedule.algorithm;
  return b.emit<DotOp>(sums.getType(), sums, inputs, weights,
                       /*pairSafe=*/algorithm == Algorithm::Pairs,
                       /*signedLhs=*/algorithm == Algorithm::SignedQuads);
}

/// The table does the xor as well as the count, and picking it is scalar work.
/// That leaves two vector instructions for four bits of every channel.
Values TileEmitter::lookUpNibbles(Value input, Value weights,
                                  ValueRange sums) const {
  VectorType tableType = CodeBuilder::getVectorType(16, b.getI8Type());
  Values tables, next(sums);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    Value byte =
        b.load(b.offset(input, pixel * tile.pixelStride), b.getI8Type());
    tables.push_back(
        b.offset(tile.nibbleTables,
                 b.index(b.emit<arith::ExtUIOp>(b.getI64Type(), byte)) * 32));
  }
  for (int64_t half : {0, 1}) {
    Values vectors = loadVectors(
        b.offset(weights, half * tile.panels.blockChannels), getVectorOf(1, 1));
    Value *sum = next.data();
    for (Value pair : tables) {
      Value table = b.load(b.offset(pair, half * 16), tableType);
      for (Value nibbles : vectors) {
        // LLVM would regroup a chain of additions, and spill the sums.
        *sum = b.emit<arith::SubIOp>(
            *sum, b.emit<LookupOp>(nibbles.getType(), table, nibbles));
        ++sum;
      }
    }
  }
  return next;
}

Values TileEmitter::emitStep(Value input, Index weights,
                             ValueRange sums) const {
  if (tile.nibbleTables)
    return lookUpNibbles(input, b.offset(panel, weights), sums);
  Values vectors = loadVectors(b.offset(panel, weights),
                               getVectorOf(step.depth, step.weightBytes));
  int64_t vectorBytes = tile.panels.lanes * getElementSize(tile.inputKind);
  Values next;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    Value inputs;
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if (i == 0 || step.isDepthwise)
        inputs = loadInput(
            b.offset(input, pixel * tile.pixelStride + i * vectorBytes));
      next.push_back(multiplyAdd(sums[next.size()], inputs, vectors[i]));
    }
  }
  return next;
}

/// Adds the products of `loops`, which are few enough for a lane, to long
/// sums.
Values TileEmitter::addPartialSums(ArrayRef<TapLoop> loops, Value input,
                                   Index weights, ValueRange totals) const {
  Values sums = emitLoops(
      loops, input, weights,
      Values(totals.size(), b.constant(getVectorOf(1, step.laneBytes), 0)));
  for (auto [sum, total] : llvm::zip_equal(sums, totals))
    sum = b.emit<arith::AddIOp>(
        total, step.isBinary ? b.emit<arith::ExtUIOp>(total.getType(), sum)
                             : b.emit<arith::ExtSIOp>(total.getType(), sum));
  return sums;
}

/// `weights` is an offset into the panel.
Values TileEmitter::emitLoops(ArrayRef<TapLoop> loops, Value input,
                              Index weights, ValueRange sums) const {
  bool areLong = getElementTypeOrSelf(sums.front()).getIntOrFloatBitWidth() >
                 step.laneBytes * CHAR_BIT;
  int64_t steps = 1;
  for (TapLoop loop : loops)
    steps *= loop.count;
  if (areLong && steps <= tile.safeSteps)
    return addPartialSums(loops, input, weights, sums);
  if (loops.empty())
    return emitStep(input, weights, sums);

  // Unrolling further would cost compile time and gain nothing.
  constexpr int64_t kUnrolledWhole = 8, kUnrollFactor = 4;
  TapLoop loop = loops.front();
  bool isInnermost = loops.size() == 1;
  int64_t unroll = 1;
  if (isInnermost && areLong)
    unroll = tile.safeSteps;
  else if (isInnermost)
    unroll = loop.count <= kUnrolledWhole ? loop.count : kUnrollFactor;

  return b.reduceVectors(
      loop.count, unroll, sums,
      [&](Index first, int64_t count, ValueRange sofar) {
        Value firstInput = b.offset(input, first * loop.inputStride);
        Index firstWeights = weights + first * loop.weightStride;
        if (isInnermost && areLong)
          return addPartialSums(
              TapLoop{count, loop.inputStride, loop.weightStride}, firstInput,
              firstWeights, sofar);
        if (isInnermost)
          prefetch.emit(firstWeights, count * loop.weightStride);
        Values next(sofar);
        for (int64_t i = 0; i < count; ++i)
          next = emitLoops(loops.drop_front(),
                           b.offset(firstInput, i * loop.inputStride),
                           firstWeights + i * loop.weightStride, next);
        return next;
      });
}

Tile::Tile(KernelContext &context, const Layer &layer, const Schedule &schedule,
           const PanelLayout &panels, ElementKind inputKind,
           int64_t pixelStride, SmallVector<TapLoop> loops)
    : b(context.b), schedule(schedule), panels(panels), inputKind(inputKind),
      sumBytes(getStepTraits(schedule.algorithm).sumBytes),
      safeSteps(countSafeSteps(layer, schedule.algorithm)),
      pixelStride(pixelStride), loops(std::move(loops)) {
  llvm::erase_if(this->loops, [](TapLoop loop) { return loop.count == 1; });
  if (layer.isBinary() && layer.getDepth() * 8 > UINT16_MAX)
    sumBytes = 4;
  if (schedule.algorithm == Algorithm::Nibbles)
    nibbleTables = context.addParameters(makeNibbleTables());
}

Values Tile::emit(int64_t pixels, Value input, Value panel,
                  const PanelPrefetch &prefetch) const {
  TileEmitter emitter(*this, pixels, panel, prefetch);
  return emitter.emitLoops(loops, input, b.index(panels.headerBytes),
                           emitter.loadFirstSums());
}

Value codegen::addPanels(KernelContext &context, const Layer &layer,
                         const Schedule &schedule) {
  return context.addWeights(
      PanelLayout(layer, context.target, schedule).getSize(),
      [&](MutableArrayRef<char> bytes) {
        packWeights(layer, context.target, schedule, bytes);
      });
}

TileFunction codegen::bindPanelTile(const TilePlan &plan) {
  const auto &[context, layer, schedule, panels, walk] = plan;
  ElementKind kind = walk.corners.kind;
  int64_t runBytes = panels.runSteps * panels.stepBytes;
  int64_t stepBytes =
      getStepTraits(schedule.algorithm).depth * getElementSize(kind);
  Tile tile(context, layer, schedule, panels, kind, walk.getPixelStride(),
            {{walk.rows, walk.rowStride, walk.rowRuns * runBytes},
             {walk.rowRuns, walk.runStride, runBytes},
             {panels.runSteps, stepBytes, panels.stepBytes}});
  return [tile, packed = addPanels(context, layer, schedule),
          prefetches = !context.target.isGpu()](const TileSite &site) {
    int64_t bytes = tile.panels.panelBytes;
    Value panel = tile.b.offset(packed, site.block * bytes);
    PanelPrefetch prefetch = site.prefetch;
    if (prefetches)
      prefetch =
          prefetch.share(tile.b.offset(panel, bytes), bytes, site.ordinal);
    site.finish(0, tile.emit(site.pixels, site.input, panel, prefetch));
  };
}
