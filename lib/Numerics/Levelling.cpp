//===- Levelling.cpp - Making tokens easy to round ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Levelling.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

using namespace qkit;

static void mixBlocks(MutableArrayRef<float> values, size_t block) {
  for (size_t distance = 1; distance < block; distance *= 2)
    for (size_t first = 0; first < values.size(); first += 2 * distance)
      for (size_t i = first; i < first + distance; ++i)
        std::tie(values[i], values[i + distance]) = std::pair(
            values[i] + values[i + distance], values[i] - values[i + distance]);
}

void Levelling::apply(MutableArrayRef<float> token) const {
  for (size_t i = 0; i < centres.size(); ++i)
    token[i] -= centres[i];
  for (size_t i = 0; i < gains.size(); ++i)
    token[i] *= gains[i];
  mixBlocks(token, block);
}

void Levelling::undoIn(FloatLayer &layer, float factor) const {
  for (int64_t output = 0; output < layer.getOutputs(); ++output) {
    auto weights = layer.weights.slice(output, 1).getValues<float>();
    float &bias = layer.bias.getValues<float>()[output];
    double sum = bias;
    for (size_t i = 0; i < centres.size(); ++i)
      sum += double{weights[i]} * centres[i];
    bias = static_cast<float>(sum);

    for (size_t i = 0; i < gains.size(); ++i)
      weights[i] /= gains[i];
    // The transform is its own inverse, but for a factor of `block`.
    mixBlocks(weights, block);
    for (float &weight : weights)
      weight /= factor * static_cast<float>(block);
  }
}

static double square(double x) { return x * x; }

namespace {
/// A rounding error is taken to be uniform, and independent of all else.
class NoiseModel {
public:
  NoiseModel(const Tensor &tokens, ArrayRef<FloatLayer> readers,
             int weightBits);

  /// Each of the `roots` halves the share of a channel's imbalance that moves
  /// into the weights. With 0, none does.
  Levelling propose(int roots, int64_t block) const;

  /// These return the noise in the results, over their variance. Without a
  /// `step`, each token has its own.
  double estimate(const Levelling &levelling,
                  std::optional<double> step = std::nullopt) const;
  double estimateStatic(ArrayRef<Range> ranges) const;

private:
  const Tensor &tokens;
  int weightBits;
  int64_t count, channels;
  /// Some of the readers' outputs, which stand for all.
  FloatLayer layer;
  /// By channel. `energies` sums the squares of the weights that read it.
  std::vector<double> means, variances, energies;
};
} // namespace

static FloatLayer sampleOutputs(ArrayRef<FloatLayer> readers) {
  constexpr int64_t kEach = 64;
  int64_t channels = readers.front().getGroupInputs();
  int64_t count = kEach * std::ssize(readers);
  FloatLayer layer = {Tensor(ElementKind::F32, {count, 1, channels}),
                      Tensor(ElementKind::F32, count), 1};
  llvm::fill(layer.bias.getValues<float>(), 0);
  float *next = layer.weights.getValues<float>().data();
  for (const FloatLayer &reader : readers)
    for (int64_t i = 0; i < kEach; ++i)
      next = llvm::copy(reader.weights.slice(i * reader.getOutputs() / kEach, 1)
                            .getValues<float>(),
                        next);
  return layer;
}

NoiseModel::NoiseModel(const Tensor &tokens, ArrayRef<FloatLayer> readers,
                       int weightBits)
    : tokens(tokens), weightBits(weightBits), count(tokens.getShape()[0]),
      channels(tokens.getShape()[1]), layer(sampleOutputs(readers)),
      means(channels), variances(channels), energies(channels) {
  auto share = 1 / static_cast<double>(count);
  for (auto [i, value] : llvm::enumerate(tokens.getValues<float>()))
    means[i % channels] += share * value;
  for (auto [i, value] : llvm::enumerate(tokens.getValues<float>()))
    variances[i % channels] += share * square(value - means[i % channels]);
  layer.forEachWeight([&](float weight, int64_t, int64_t input) {
    energies[input] += square(weight);
  });
}

/// Returns the values over their median, but none far below 1. A channel that
/// was quiet in the samples may wake up.
static std::vector<double> compareWithMedian(std::vector<double> values) {
  constexpr double kFloor = 0.25, kCeiling = 0x1p40;
  std::vector<double> sorted = values;
  llvm::sort(sorted);
  double median = sorted[sorted.size() / 2];
  for (double &value : values)
    value = median > 0 ? std::min(value / median + kFloor, kCeiling) : 1;
  return values;
}

Levelling NoiseModel::propose(int roots, int64_t block) const {
  Levelling levelling = {{means.begin(), means.end()}, {}, block};
  if (roots == 0 && block == 1)
    return levelling;

  // Without signs, channels that rise together would all meet in one. The
  // standard fixes this engine's numbers.
  std::minstd_rand random; // NOLINT(*-random-generator-seed)
  for (auto [energy, variance] : llvm::zip_equal(
           compareWithMedian(energies), compareWithMedian(variances))) {
    // Square roots, unlike powers, have the same bits on every host.
    double gain = roots ? std::sqrt(energy / variance) : 1;
    for (int i = 0; i < roots; ++i)
      gain = std::sqrt(gain);
    levelling.gains.push_back(
        static_cast<float>(block > 1 && random() % 2 ? -gain : gain));
  }
  return levelling;
}

double NoiseModel::estimate(const Levelling &levelling,
                            std::optional<double> step) const {
  // Bias correction takes away the error of the mean, if the scale is static.
  std::vector<float> token, mean(means.begin(), means.end());
  levelling.apply(mean);
  double inputSteps = 0, inputs = 0;
  for (int64_t row = 0; row < count; ++row) {
    token = tokens.slice(row, 1).getValues<float>().vec();
    levelling.apply(token);
    float peak = 0;
    for (auto [value, centre] : llvm::zip_equal(token, mean)) {
      peak = std::max(peak, std::abs(value));
      inputs += square(step ? value - centre : value);
    }
    inputSteps += square(step.value_or(double{peak} / INT8_MAX));
  }

  FloatLayer levelled = {layer.weights.transpose({0, 1, 2}),
                         layer.bias.transpose({0}), 1};
  levelling.undoIn(levelled, 1);
  llvm::fill(levelled.bias.getValues<float>(), 0);
  double weightSteps = 0, weights = 0;
  for (float scale : chooseWeightScales(levelled, {8, 8, 1, true, false}))
    weightSteps += square(scale);
  for (float weight : levelled.weights.getValues<float>())
    weights += square(weight);

  // A group's steps are 16 times as large, less what its own range saves.
  if (constexpr double kCoarser = 8; weightBits == 4)
    weightSteps *= square(kCoarser);

  // Error feedback cancels about half of the weights' noise.
  double noise = (inputSteps * weights + weightSteps * inputs / 2) /
                 static_cast<double>(12 * count);
  return noise / std::inner_product(variances.begin(), variances.end(),
                                    energies.begin(), 0x1p-200);
}

/// `qkit-smooth` takes each channel halfway to the whole range.
double NoiseModel::estimateStatic(ArrayRef<Range> ranges) const {
  constexpr float kLeastShare = 1e-4F;
  Range whole = {0, 0};
  for (Range range : ranges)
    whole = whole.unite(range);
  Levelling smoothing;
  for (Range range : ranges)
    smoothing.gains.push_back(
        1 / std::sqrt(std::max({range.max > 0 ? range.max / whole.max : 0,
                                range.min < 0 ? range.min / whole.min : 0,
                                kLeastShare})));
  return estimate(smoothing, (double{whole.max} - whole.min) / UINT8_MAX);
}

std::optional<Levelling> qkit::chooseLevelling(const Tensor &tokens,
                                               ArrayRef<FloatLayer> readers,
                                               ArrayRef<Range> ranges,
                                               int weightBits) {
  NoiseModel model(tokens, readers, weightBits);
  std::optional<Levelling> best;
  double least = ranges.empty() ? INFINITY : model.estimateStatic(ranges);
  auto consider = [&](Levelling levelling) {
    // Each step costs time, and the estimates are rough.
    constexpr double kMargin = 0.9;
    if (double noise = model.estimate(levelling);
        noise < kMargin * least || (!best && ranges.empty())) {
      best = std::move(levelling);
      least = noise;
    }
  };

  consider({});
  constexpr int64_t kFewestTokens = 64, kLargestBlock = 64;
  bool knowsChannels = tokens.getShape()[0] >= kFewestTokens;
  for (int64_t block :
       {int64_t{1}, std::gcd(tokens.getShape()[1], kLargestBlock)})
    for (int roots : {0, 2, 1})
      if (roots == 0 || knowsChannels)
        consider(model.propose(roots, block));
  return best;
}
