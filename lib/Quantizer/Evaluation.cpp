//===- Evaluation.cpp - Whether errors are small enough -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Evaluation.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

using namespace qkit;

/// The most noise that is allowed: 20, 15 and 10 dB below the signal.
static constexpr double kPooledNoise = 0.01, kSampleNoise = 0.0316,
                        kExtremeNoise = 0.1;

/// The ranges of tensors have seen every sample, and will clip new ones more.
static constexpr double kLeastMargin = 1.2;

static double getNoise(double error, double signal) {
  return error == 0 ? 0 : error / signal;
}

static Energies pool(ArrayRef<Energies> samples) {
  Energies total = {};
  for (const Energies &sample : samples) {
    total.signal += sample.signal;
    total.error += sample.error;
  }
  return total;
}

static double getPooledNoise(ArrayRef<Energies> samples) {
  Energies total = pool(samples);
  return getNoise(total.error, total.signal);
}

/// Returns the noise of each sample, from the worst down, if each has at least
/// that much signal.
static SmallVector<double> sortNoises(ArrayRef<Energies> samples,
                                      double leastSignal) {
  auto noises = llvm::map_to_vector(samples, [&](const Energies &sample) {
    return getNoise(sample.error, std::max(sample.signal, leastSignal));
  });
  llvm::sort(noises, std::greater());
  return noises;
}

/// Returns a noise that at most one new input in ten should exceed.
///
/// Near a boundary between two classes there is next to no signal, so the worst
/// few samples are a matter of luck. This fits a power law to the worst third
/// (Hill's estimator), and follows it to a tenth, and a standard error further.
static double estimateTail(ArrayRef<double> noises, int64_t valuesPerSample) {
  size_t count = noises.size() / 3;
  double tenth = noises[noises.size() / 10], base = noises[count];
  if (count < 2 || base == 0 || std::isinf(tenth))
    return tenth;
  // One freak is not a tail, and none is longer than that of a single number.
  constexpr double kLargestRatio = 150, kSteepest = 1.6;
  double slope = 0;
  for (double noise : noises.take_front(count))
    slope += std::log(std::min(noise / base, kLargestRatio)) /
             static_cast<double>(count);
  // The fewer values, the likelier that all are near 0, though no sample was
  // yet.
  slope = std::max(slope, 2.0 / static_cast<double>(
                                    std::max<int64_t>(valuesPerSample - 1, 1)));
  double reach = std::log(10.0 / 3) + 1 / std::sqrt(count);
  return std::max(tenth, base * std::exp(std::min(slope, kSteepest) * reach));
}

static SmallVector<Energies> getHeldOut(ArrayRef<Energies> samples) {
  return llvm::filter_to_vector(
      samples, [](const Energies &sample) { return sample.role.isHeldOut; });
}

static SmallVector<Energies> getOrdinary(ArrayRef<Energies> samples) {
  return llvm::filter_to_vector(
      samples, [](const Energies &sample) { return sample.role.isOrdinary(); });
}

/// Returns the factor by which new inputs may be noisier: two standard errors
/// of the pooled noise.
static double estimateMargin(ArrayRef<Energies> samples) {
  constexpr double kMost = 4;
  // Where a few samples have most of the signal, their own errors are chance
  // too.
  constexpr double kOwnVariance = 0.7;
  Energies total = pool(samples);
  double variance = 0;
  for (const Energies &sample : samples) {
    double share = sample.signal / total.signal;
    double pull = sample.error / total.error - share;
    variance +=
        std::isnan(pull) ? 0 : pull * pull + kOwnVariance * share * share;
  }
  double deviation = 1 + std::sqrt(variance);
  return std::min(kLeastMargin * deviation * deviation, kMost);
}

PartEvaluation qkit::weighPart(ArrayRef<Energies> samples,
                               int64_t valuesPerSample) {
  SmallVector<Energies> ordinary = getOrdinary(samples);
  Energies total = pool(ordinary);
  double margin = estimateMargin(ordinary), noise = getPooledNoise(ordinary);
  double pooledExcess =
      std::max(margin * noise, getPooledNoise(getHeldOut(samples))) /
      kPooledNoise;

  auto signals = llvm::map_to_vector(
      ordinary, [](const Energies &sample) { return sample.signal; });
  llvm::sort(signals);
  double usual = signals[signals.size() / 2];
  if (usual == 0)
    usual = total.signal / static_cast<double>(ordinary.size());
  // No number of bits would give a silent sample a good ratio.
  constexpr double kSilence = 1e-3;
  SmallVector<double> noises = sortNoises(ordinary, kSilence * usual);
  double sampleExcess =
      kLeastMargin * estimateTail(noises, valuesPerSample) / kSampleNoise;

  PartEvaluation evaluation = {
      noise, std::max(pooledExcess, sampleExcess), {}, {}};
  for (auto [signal, error, role] : samples) {
    double blame = 0;
    if (role.isOrdinary()) {
      if (pooledExcess > 1 || sampleExcess <= 1)
        blame += std::isinf(error) ? 1 : getNoise(error, total.error);
      if (sampleExcess > 1 &&
          getNoise(error, std::max(signal, kSilence * usual)) >=
              noises[noises.size() / 3])
        blame += 3 / static_cast<double>(ordinary.size());
    }
    if (double excess =
            getNoise(error, std::max(signal, usual)) / kExtremeNoise;
        role.isExtreme) {
      evaluation.excess = std::max(evaluation.excess, excess);
      blame += excess > 1;
    }
    evaluation.errors.push_back(error);
    evaluation.blame.push_back(blame);
  }
  return evaluation;
}

Quality qkit::measureQuality(ArrayRef<Energies> samples) {
  SmallVector<Energies> all = getOrdinary(samples),
                        heldOut = getHeldOut(samples);
  ArrayRef<Energies> counted = heldOut.empty() ? all : heldOut;
  // Fitting only flatters a sample, so if the others do worse, these were
  // lucky.
  auto measure = [&](auto findNoise) {
    return -10 * std::log10(std::max(findNoise(counted), findNoise(all)));
  };
  double sqnr = measure(getPooledNoise);
  double sampleSqnr = measure([](ArrayRef<Energies> some) {
    return sortNoises(some, /*leastSignal=*/0)[some.size() / 10];
  });
  return {sqnr, sqnr, sampleSqnr, std::ssize(counted), heldOut.empty()};
}

bool Evaluation::isBelowFloor() const {
  return llvm::any_of(
      parts, [](const PartEvaluation &part) { return part.excess > 1; });
}
