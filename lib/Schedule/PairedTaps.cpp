//===- PairedTaps.cpp - Depthwise filters, two taps at a time -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/PairedTaps.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace qkit;

SmallVector<TapPair> qkit::pairTaps(const Window &window) {
  int64_t rows = window.rows.size, columns = window.columns.size;
  SmallVector<TapPair> pairs;
  for (int64_t x = 0; x < columns; ++x) {
    for (int64_t y = 0; y + 1 < rows; y += 2)
      pairs.push_back({{y, x}, {y + 1, x}});
    bool isOddOneOut = x % 2 == 0 && x + 1 == columns;
    if (rows % 2 == 1 && (x % 2 == 1 || isOddOneOut))
      pairs.push_back({{rows - 1, std::max<int64_t>(x - 1, 0)},
                       {rows - 1, x},
                       isOddOneOut});
  }
  return pairs;
}

int64_t qkit::getInterleavedChannel(int64_t lane, int64_t lanes) {
  auto [vector, inVector] = std::div(lane, lanes);
  return inVector / 4 * 8 + vector * 4 + inVector % 4;
}

Layer qkit::arrangePairs(const Layer &layer, int64_t lanes) {
  SmallVector<TapPair> pairs = pairTaps(*layer.window);
  int64_t block = 2 * lanes,
          channels = llvm::alignTo(layer.getChannels(), block);
  Tensor weights(ElementKind::I16, {channels, std::ssize(pairs), 2});
  Tensor firstSums(ElementKind::I32, channels);
  llvm::fill(weights.getValues<int16_t>(), 0);
  llvm::fill(firstSums.getValues<int32_t>(), 0);
  for (int64_t place = 0; place < channels; ++place) {
    int64_t channel =
        place / block * block + getInterleavedChannel(place % block, lanes);
    if (channel >= layer.getChannels())
      continue;
    ArrayRef<int16_t> filter =
        layer.weights.slice(channel, 1).getValues<int16_t>();
    auto getWeight = [&](TapPair::Tap tap) {
      return filter[tap.first * layer.window->columns.size + tap.second];
    };
    int16_t *next = weights.slice(place, 1).getValues<int16_t>().data();
    for (const TapPair &pair : pairs) {
      *next++ = pair.repeatsFirst ? int16_t{0} : getWeight(pair.first);
      *next++ = getWeight(pair.second);
    }
    firstSums.getValues<int32_t>()[place] =
        static_cast<int32_t>(layer.getFirstSum(channel));
  }
  Layer result = layer;
  result.weights = weights;
  result.bias = firstSums;
  result.input.zeroPoint = 0;
  return result;
}
