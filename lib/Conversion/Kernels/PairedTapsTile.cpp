//===- PairedTapsTile.cpp - A depthwise tile that slides ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "LayerTiles.h"

#include "qkit/Schedule/PairedTaps.h"

#include <map>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// Goes through the columns under a tile once. Each pair of inputs is widened
/// and interleaved once for all the windows that hold it, and a pixel is
/// finished as soon as its last column has passed.
class PairedTapsTile {
public:
  explicit PairedTapsTile(const TilePlan &plan)
      : plan(plan), b(plan.context.b), lanes(plan.panels.lanes),
        pairs(pairTaps(*plan.layer.window)),
        arranged(arrangePairs(plan.layer, lanes)),
        panels(arranged, plan.context.target, plan.schedule),
        packed(addPanels(plan.context, arranged, plan.schedule)) {}
  void operator()(const TileSite &site) const;

private:
  Value interleave(Value first, Value second, int64_t vector) const;
  Values restoreOrder(ArrayRef<Value> sums) const;

  const TilePlan &plan;
  CodeBuilder &b;
  int64_t lanes;
  SmallVector<TapPair> pairs;
  Layer arranged;
  PanelLayout panels;
  Value packed;
};
} // namespace

Value PairedTapsTile::interleave(Value first, Value second,
                                 int64_t vector) const {
  Shape mask;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t channel = getInterleavedChannel(vector * lanes + lane, lanes);
    mask.append({channel, 2 * lanes + channel});
  }
  return b.emit<vector::ShuffleOp>(first, second, mask);
}

Values PairedTapsTile::restoreOrder(ArrayRef<Value> sums) const {
  Shape mask(2 * lanes);
  for (int64_t lane = 0; lane < 2 * lanes; ++lane)
    mask[getInterleavedChannel(lane, lanes)] = lane;
  return {b.shuffle(sums, ArrayRef(mask).take_front(lanes)),
          b.shuffle(sums, ArrayRef(mask).take_back(lanes))};
}

void PairedTapsTile::operator()(const TileSite &site) const {
  // The users of each pair of inputs, by the later column and then the offsets.
  struct Use {
    int64_t pixel, pair;
  };
  std::map<std::array<int64_t, 3>, SmallVector<Use>> uses;
  for (int64_t pixel = 0; pixel < site.pixels; ++pixel) {
    auto getColumn = [&](TapPair::Tap tap) {
      return pixel * plan.walk.getPixelStride() +
             tap.second * plan.walk.runStride;
    };
    auto getOffset = [&](TapPair::Tap tap) {
      return getColumn(tap) + tap.first * plan.walk.rowStride;
    };
    for (int64_t i = 0; i < std::ssize(pairs); ++i)
      uses[{getColumn(pairs[i].second), getOffset(pairs[i].first),
            getOffset(pairs[i].second)}]
          .push_back({pixel, i});
  }

  VectorType words = CodeBuilder::getVectorType(2 * lanes, b.getI16Type());
  VectorType sumType = CodeBuilder::getVectorType(lanes, b.getI32Type());
  std::map<int64_t, Value> inputs;
  auto loadInput = [&](int64_t offset) {
    Value &input = inputs[offset];
    if (!input)
      input = b.emit<arith::ExtUIOp>(words, b.load(b.offset(site.input, offset),
                                                   words.clone(b.getI8Type())));
    return input;
  };

  Value panel = b.offset(packed, site.block * panels.panelBytes);
  Values sums(2 * site.pixels);
  Shape pairsLeft(site.pixels, std::ssize(pairs));
  for (const auto &[key, users] : uses) {
    Value first = loadInput(key[1]), second = loadInput(key[2]);
    for (int64_t vector : {0, 1}) {
      Value both = interleave(first, second, vector);
      Value own = b.offset(panel, vector * lanes * 4);
      for (auto [pixel, pair] : users) {
        Value &sum = sums[2 * pixel + vector];
        Value weights = b.loadAgain(
            b.offset(own, panels.headerBytes + pair * panels.stepBytes), words);
        sum = b.emit<DotOp>(sumType, sum ? sum : b.load(own, sumType), both,
                            weights);
      }
    }
    for (auto [pixel, pair] : users) {
      pairsLeft[pixel] -= 1;
      if (pairsLeft[pixel] == 0)
        site.finish(pixel, restoreOrder(ArrayRef(sums).slice(2 * pixel, 2)));
    }
  }
}

TileFunction codegen::bindPairedTaps(const TilePlan &plan) {
  return PairedTapsTile(plan);
}
