//===- WeightGrid.cpp - The values that rounded weights can take ----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/WeightGrid.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace qkit;

static constexpr int kZero = PackedLayout::kNibbleZero,
                     kLargestFactor = PackedLayout::kLargestFactor;

/// Rounds to even by an addition, which takes vectors on any CPU.
static float roundNibble(float steps) {
  constexpr float kBias = 0x1.8p23F;
  steps = steps > -kZero ? steps : -kZero;
  return (steps < kZero - 1 ? steps : kZero - 1) + kBias - kBias;
}

using Group = std::array<float, PackedLayout::kGroup>;

/// `group` is in units of the channel's scale.
static float measureError(const Group &group, int factor) {
  auto step = static_cast<float>(factor);
  std::array<float, 4> sums = {};
  for (size_t i = 0; i < group.size(); i += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) {
      float error =
          group[i + lane] - step * roundNibble(group[i + lane] * (1 / step));
      sums[lane] += error * error;
    }
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static int chooseFactor(const Group &group) {
  auto [least, greatest] = std::ranges::minmax(group);
  auto middle = static_cast<int>(std::max(-least, greatest) / kZero);
  std::pair<float, int> best = {INFINITY, 1};
  for (int size = std::clamp(middle - 1, 1, kLargestFactor);
       size <= std::min(middle + 2, kLargestFactor); ++size)
    for (int factor : {size, -size})
      best = std::min(best, {measureError(group, factor), factor});
  return best.second;
}

WeightGrid WeightGrid::ofNibbles(const FloatLayer &layer, float inputScale,
                                 ThreadPool &pool) {
  PackedLayout layout(layer.weights.getShape());
  WeightGrid grid = {
      std::vector<QuantParams>(layout.channels), ElementKind::I8, Pairing::None,
      false, Tensor(ElementKind::I8, {layout.channels, layout.countGroups()})};
  for (int64_t tap = 0; tap < layout.taps; ++tap)
    for (int64_t input = 0; input < layout.inputs; ++input)
      grid.groups.push_back(static_cast<int32_t>(tap * layout.countTapGroups() +
                                                 input / PackedLayout::kGroup));

  pool.forEach(layout.channels, [&](int64_t channel) {
    ArrayRef<float> weights =
        layer.weights.slice(channel, 1).getValues<float>();
    float peak = 0;
    for (float weight : weights)
      peak = std::max(peak, std::abs(weight));

    // As in `chooseWeightScales`, the bias keeps within half of its integer.
    float scale = std::max(
        {peak / (kZero * kLargestFactor),
         std::abs(layer.bias.getAs<float>(channel)) / inputScale * 0x1p-30F,
         0x1p-60F});
    grid.params[channel] = {scale, 0, -INT8_MAX, INT8_MAX};
    int8_t *factor = grid.factors->slice(channel, 1).getValues<int8_t>().data();
    for (; !weights.empty(); weights = weights.drop_front(layout.inputs)) {
      for (int64_t first = 0; first < layout.inputs;
           first += PackedLayout::kGroup) {
        Group group = {};
        llvm::transform(weights.take_front(layout.inputs)
                            .drop_front(first)
                            .take_front(group.size()),
                        group.begin(),
                        [&](float weight) { return weight / scale; });
        *factor++ = static_cast<int8_t>(chooseFactor(group));
      }
    }
  });
  return grid;
}

/// These take a weight's position to those of the four in its lane.
static constexpr std::array<size_t, 4> kLaneMates = {0, 1, 4, 5};

/// Returns the sums of the negative and the positive ones of those.
template <typename T>
static Range addLane(ArrayRef<T> weights, size_t position) {
  Range sums = {0, 0};
  for (size_t mate : kLaneMates) {
    float weight =
        (position ^ mate) < weights.size() ? weights[position ^ mate] : 0;
    sums = {sums.min + std::min(weight, 0.F), sums.max + std::max(weight, 0.F)};
  }
  return sums;
}

WeightGrid WeightGrid::ofShortSums(const FloatLayer &layer) {
  WeightGrid grid = {{}, ElementKind::I8, Pairing::None, true};
  for (int64_t channel = 0; channel < layer.getOutputs(); ++channel) {
    ArrayRef<float> weights =
        layer.weights.slice(channel, 1).getValues<float>();
    float peak = 0;
    for (size_t i = 0; i < weights.size(); i += i & 2 ? 6 : 2) {
      Range sums = addLane(weights, i);
      peak = std::max({peak, -sums.min, sums.max});
    }
    grid.params.push_back(
        {std::max(peak / INT8_MAX, 0x1p-60F), 0, -INT8_MAX, INT8_MAX});
  }
  return grid;
}

int32_t WeightGrid::findNearest(int64_t channel, int64_t position, float value,
                                ArrayRef<int16_t> codes) const {
  QuantParams allowed = params[channel];
  if (factors) {
    auto factor = static_cast<float>(reinterpret_cast<const int8_t *>(
        factors->data())[channel * factors->getShape()[1] + groups[position]]);
    return static_cast<int32_t>(factor *
                                roundNibble(value / (allowed.scale * factor)));
  }
  if (hasShortSums) {
    Range taken = addLane(codes, position);
    allowed.min = std::max(allowed.min,
                           -kLargestPairSum - static_cast<int32_t>(taken.min));
    allowed.max = std::min(allowed.max,
                           kLargestPairSum - static_cast<int32_t>(taken.max));
  }
  for (int64_t other : {position - 1, position + 1}) {
    bool isPair = pairing == Pairing::Sliding ||
                  (pairing == Pairing::Aligned && other == (position ^ 1));
    if (!isPair || other < 0 || other >= std::ssize(codes))
      continue;
    allowed.min = std::max(allowed.min, -kLargestPairSum - codes[other]);
    allowed.max = std::min(allowed.max, kLargestPairSum - codes[other]);
  }
  return allowed.quantize(value);
}

void WeightGrid::store(ArrayRef<int16_t> codes, int64_t channel,
                       Tensor &all) const {
  visitKind(kind, [&]<typename T>(T) {
    llvm::transform(codes, all.slice(channel, 1).getValues<T>().begin(),
                    [](int16_t code) { return static_cast<T>(code); });
  });
}

Tensor WeightGrid::round(const FloatLayer &layer, ThreadPool &pool) const {
  Tensor all(kind, layer.weights.getShape());
  pool.forEach(layer.getOutputs(), [&](int64_t channel) {
    ArrayRef<float> weights =
        layer.weights.slice(channel, 1).getValues<float>();
    std::vector<int16_t> codes(weights.size());
    for (int64_t i = 0; i < std::ssize(codes); ++i)
      codes[i] =
          static_cast<int16_t>(findNearest(channel, i, weights[i], codes));
    store(codes, channel, all);
  });
  return all;
}

std::vector<float> WeightGrid::getScales() const {
  std::vector<float> scales;
  llvm::transform(params, std::back_inserter(scales),
                  std::mem_fn(&QuantParams::scale));
  return scales;
}
