//===- Quantization.cpp - Scales, zero points and codes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Quantization.h"

#include <cmath>

using namespace qkit;

/// The product of two such scales is still a normal float.
static constexpr double kSmallestScale = 0x1p-60;
static constexpr int32_t kLargestWeight = 127;
static constexpr double kLargestBias = 0x1p30;

int32_t QuantParams::quantize(float value) const {
  if (std::isnan(value))
    return zeroPoint;
  double code = static_cast<double>(std::nearbyint(value / scale)) + zeroPoint;
  return static_cast<int32_t>(std::clamp<double>(code, min, max));
}

/// Any scale suits a tensor of zeros.
static float toScale(double step) {
  return step == 0 ? 1.0F : static_cast<float>(std::max(step, kSmallestScale));
}

QuantParams qkit::chooseActivationParams(Range range) {
  range = range.unite({0, 0});
  QuantParams params = {
      toScale((static_cast<double>(range.max) - range.min) / UINT8_MAX), 0, 0,
      UINT8_MAX};
  params.zeroPoint = params.quantize(-range.min);
  return params;
}

/// Returns the largest magnitude of a weight or of the sum of a pair. With that
/// at 127 steps, the two roundings of a pair cannot take it past 128.
static double findPeak(ArrayRef<float> weights, Pairing pairing) {
  double peak = 0;
  for (double weight : weights)
    peak = std::max(peak, std::abs(weight));
  if (pairing == Pairing::None)
    return peak;
  size_t step = pairing == Pairing::Aligned ? 2 : 1;
  for (size_t i = 0; i + 1 < weights.size(); i += step)
    peak = std::max(peak,
                    std::abs(static_cast<double>(weights[i]) + weights[i + 1]));
  return peak;
}

QuantizedLayer qkit::quantizeLayer(const FloatLayer &layer, float inputScale,
                                   bool perChannel) {
  size_t channels = layer.bias.size();
  size_t depth = layer.weights.size() / channels;
  auto getRow = [&](size_t channel) {
    return layer.weights.slice(channel * depth, depth);
  };

  std::vector<double> steps;
  for (auto [channel, bias] : llvm::enumerate(layer.bias))
    steps.push_back(
        std::max(findPeak(getRow(channel), layer.pairing) / kLargestWeight,
                 std::abs(bias) / (inputScale * kLargestBias)));
  if (!perChannel)
    llvm::fill(steps, double{*llvm::max_element(steps)});

  QuantizedLayer result;
  result.weights.reserve(layer.weights.size());
  for (auto [channel, step] : llvm::enumerate(steps)) {
    float scale = toScale(step);
    result.scales.push_back(scale);
    QuantParams params = {scale, 0, -kLargestWeight, kLargestWeight};
    for (float weight : getRow(channel))
      result.weights.push_back(static_cast<int8_t>(params.quantize(weight)));
    QuantParams biasParams = {inputScale * scale, 0, INT32_MIN, INT32_MAX};
    result.bias.push_back(biasParams.quantize(layer.bias[channel]));
  }
  return result;
}
