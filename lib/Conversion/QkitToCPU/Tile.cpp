//===- Tile.cpp - The sums of one register tile ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Tile.h"

#include "qkit/Dialect/IR/QkitOps.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

namespace {
class TileEmitter {
public:
  TileEmitter(const Tile &tile, int64_t pixels, Value panel, Value prefetch)
      : tile(tile), b(tile.b), step(getStepTraits(tile.schedule.algorithm)),
        pixels(pixels), panel(panel), prefetch(prefetch) {}

  Values loadFirstSums() const;
  Values emitLoops(ArrayRef<TapLoop> loops, Value input, Index weights,
                   ValueRange sums) const;

private:
  Values loadVectors(Value pointer, VectorType type) const;
  Values emitStep(Value input, Index weights, ValueRange sums) const;
  Value loadInput(Value pointer) const;
  Value multiplyAdd(Value sums, Value inputs, Value weights) const;

  VectorType getVectorOf(int64_t perLane, int64_t bytes) const {
    return CodeBuilder::getVectorType(tile.panels.lanes * perLane,
                                      tile.isFloat
                                          ? Type(b.getF32Type())
                                          : b.getIntegerType(bytes * CHAR_BIT));
  }

  const Tile &tile;
  CodeBuilder &b;
  const StepTraits &step;
  int64_t pixels;
  Value panel, prefetch;
};
} // namespace

Values TileEmitter::loadVectors(Value pointer, VectorType type) const {
  int64_t bytes =
      type.getNumElements() * type.getElementTypeBitWidth() / CHAR_BIT;
  Values vectors;
  for (int64_t i = 0; i < tile.schedule.vectors; ++i)
    vectors.push_back(b.load(b.offset(pointer, i * bytes), type));
  return vectors;
}

Values TileEmitter::loadFirstSums() const {
  Values first = loadVectors(panel, getVectorOf(1, step.sumBytes)), sums;
  for (int64_t pixel = 0; pixel < pixels; ++pixel)
    sums.append(first);
  return sums;
}

/// Returns what one vector of weights is multiplied by.
Value TileEmitter::loadInput(Value pointer) const {
  int64_t lanes = tile.panels.lanes;
  auto loadWidened = [&](int64_t count, unsigned bits) {
    return b.emit<arith::ExtUIOp>(
        CodeBuilder::getVectorType(count, b.getIntegerType(bits)),
        b.load(pointer, CodeBuilder::getVectorType(count, b.getI8Type())));
  };
  auto repeat = [&](Value group) {
    int64_t count = CodeBuilder::countLanes(group);
    Shape mask;
    for (int64_t i = 0; i < lanes * count; ++i)
      mask.push_back(i % count);
    return b.emit<vector::ShuffleOp>(group, group, mask);
  };

  switch (tile.schedule.algorithm) {
  case Algorithm::Fma:
    return b.splat(b.load(pointer, b.getF32Type()), lanes);
  case Algorithm::Pairs:
    return b.reinterpret(b.splat(b.load(pointer, b.getI32Type()), lanes),
                         b.getI8Type());
  case Algorithm::Widened:
    return repeat(loadWidened(2, 16));
  case Algorithm::LongSums:
    return repeat(loadWidened(1, 64));
  case Algorithm::Depthwise:
    return tile.isFloat ? b.load(pointer, getVectorOf(1, 4))
                        : b.reinterpret(loadWidened(lanes, 32), b.getI16Type());
  }
  llvm_unreachable("unknown algorithm");
}

Value TileEmitter::multiplyAdd(Value sums, Value inputs, Value weights) const {
  if (tile.isFloat)
    return b.emit<math::FmaOp>(inputs, weights, sums);
  if (tile.schedule.algorithm != Algorithm::LongSums)
    return b.emit<DotOp>(sums.getType(), sums, inputs,
                         b.reinterpret(weights, getElementTypeOrSelf(inputs)));
  Value wide = b.emit<arith::ExtSIOp>(sums.getType(), weights);
  return b.emit<arith::AddIOp>(sums, b.emit<arith::MulIOp>(inputs, wide));
}

Values TileEmitter::emitStep(Value input, Index weights,
                             ValueRange sums) const {
  Values vectors = loadVectors(b.offset(panel, weights),
                               getVectorOf(step.depth, step.weightBytes));
  bool isDepthwise = tile.schedule.algorithm == Algorithm::Depthwise;
  int64_t vectorBytes = tile.panels.lanes * (tile.isFloat ? 4 : 1);
  Values next;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    Value inputs;
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if (i == 0 || isDepthwise)
        inputs = loadInput(
            b.offset(input, pixel * tile.pixelStride + i * vectorBytes));
      next.push_back(multiplyAdd(sums[next.size()], inputs, vectors[i]));
    }
  }
  return next;
}

/// `weights` is an offset into the panel.
Values TileEmitter::emitLoops(ArrayRef<TapLoop> loops, Value input,
                              Index weights, ValueRange sums) const {
  if (loops.empty())
    return emitStep(input, weights, sums);

  // Unrolling further would cost compile time and gain nothing.
  constexpr int64_t kUnrolledWhole = 6, kUnrollFactor = 4;
  TapLoop loop = loops.front();
  bool isInnermost = loops.size() == 1;
  int64_t unroll = 1;
  if (isInnermost)
    unroll = loop.count <= kUnrolledWhole ? loop.count : kUnrollFactor;

  return b.reduceVectors(
      loop.count, unroll, sums,
      [&](Index first, int64_t count, ValueRange sofar) {
        Value firstInput = b.offset(input, first * loop.inputStride);
        Index firstWeights = weights + first * loop.weightStride;
        if (isInnermost)
          LLVM::Prefetch::create(
              b, b.offset(prefetch, firstWeights / tile.sharers),
              /*rw=*/0, /*hint=*/2, /*cache=*/1);
        Values next(sofar);
        for (int64_t i = 0; i < count; ++i)
          next = emitLoops(loops.drop_front(),
                           b.offset(firstInput, i * loop.inputStride),
                           firstWeights + i * loop.weightStride, next);
        return next;
      });
}

Values Tile::emit(int64_t pixels, Value input, Value panel,
                  Value prefetch) const {
  TileEmitter emitter(*this, pixels, panel, prefetch);
  return emitter.emitLoops(loops, input, b.index(panels.headerBytes),
                           emitter.loadFirstSums());
}
