//===- Quantization.cpp - Scales, zero points and codes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Quantization.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace qkit;

int32_t QuantParams::quantize(float value) const {
  if (std::isnan(value))
    return zeroPoint;
  double code = static_cast<double>(std::nearbyint(value / scale)) + zeroPoint;
  return static_cast<int32_t>(std::clamp<double>(code, min, max));
}

/// Returns a scale of at least `step`. Any scale suits a tensor of zeros.
static float toScale(double step, bool powerOfTwo) {
  // The product of two such scales is still a normal float.
  constexpr double kSmallestScale = 0x1p-60;
  if (step == 0)
    return 1;
  step = std::max(step, kSmallestScale);
  double below = std::ldexp(1.0, std::ilogb(step));
  return static_cast<float>(powerOfTwo && below < step ? 2 * below : step);
}

QuantParams qkit::chooseActivationParams(Range range, ElementKind kind,
                                         bool powerOfTwo) {
  range = range.unite({0, 0});
  int bits = countBits(kind);
  auto min =
      static_cast<int32_t>(kind == ElementKind::U8 ? 0 : llvm::minIntN(bits));
  auto max = static_cast<int32_t>(min + llvm::maxUIntN(bits));
  if (powerOfTwo) {
    double step = std::max(double{range.min} / min, double{range.max} / max);
    return {toScale(step, powerOfTwo), 0, min, max};
  }
  QuantParams params = {
      toScale((double{range.max} - range.min) / (max - min), powerOfTwo), min,
      min, max};
  params.zeroPoint = params.quantize(-range.min);
  return params;
}

Pairing FloatLayer::getPairing(int inputBits, int weightBits) const {
  if (inputBits > 8 || weightBits > 8 || (groups > 1 && getGroupInputs() == 1))
    return Pairing::None;
  return getTaps() > 1 && getGroupInputs() % 2 != 0 ? Pairing::Sliding
                                                    : Pairing::Aligned;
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
    peak = std::max(peak, std::abs(double{weights[i]} + weights[i + 1]));
  return peak;
}

std::vector<float> qkit::chooseWeightScales(const FloatLayer &layer,
                                            const WeightFormat &format) {
  Pairing pairing = layer.getPairing(format.inputBits, format.bits);
  auto largestCode = static_cast<double>(llvm::maxIntN(format.bits));
  double largestBias =
      format.bits == 8 && format.inputBits == 8 ? 0x1p30 : 0x1p52;

  std::vector<double> steps;
  for (int64_t channel = 0; channel < layer.getOutputs(); ++channel) {
    double peak =
        findPeak(layer.weights.slice(channel, 1).getValues<float>(), pairing);
    double bias = std::abs(layer.bias.getAs<double>(channel));
    steps.push_back(
        std::max(peak / largestCode, bias / (format.inputScale * largestBias)));
  }
  if (!format.perChannel)
    llvm::fill(steps, double{*llvm::max_element(steps)});

  std::vector<float> scales;
  llvm::transform(steps, std::back_inserter(scales), [&](double step) {
    return toScale(step, format.powerOfTwo);
  });
  return scales;
}
