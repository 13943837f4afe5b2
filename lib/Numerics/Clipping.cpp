//===- Clipping.cpp - Choosing the range that codes cover -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Clipping.h"

#include "ClipSearch.h"

#include "qkit/Numerics/Reductions.h"
#include "qkit/Runtime/Host.h"

#include <cfloat>
#include <cmath>
#include <numbers>

using namespace qkit;

static constexpr float kDeviations = 3;
/// The percentile leaves out one value in so many.
static constexpr int64_t kOutlierRarity = 100'000;
static constexpr float kHeadroom = 2;

static constexpr std::array<llvm::StringLiteral, kClipMethods.size()>
    kMethodNames = {"minmax",     "average", "stddev", "gauss", "laplace",
                    "percentile", "entropy", "mse",    "auto"};

StringRef qkit::stringifyClipMethod(ClipMethod method) {
  return kMethodNames[static_cast<size_t>(method)];
}

std::optional<ClipMethod> qkit::symbolizeClipMethod(StringRef name) {
  const auto *found = llvm::find(kMethodNames, name);
  if (found == kMethodNames.end())
    return std::nullopt;
  return static_cast<ClipMethod>(found - kMethodNames.begin());
}

/// Returns the bins, with the outermost moved out to the observed extremes: a
/// range that ended at the mean of such a bin would seem to clip nothing.
static std::vector<Mass> getMasses(const Distribution &distribution,
                                   Range observed) {
  std::vector<Mass> masses;
  for (auto [value, count] :
       llvm::zip_equal(distribution.values, distribution.counts))
    masses.push_back({std::clamp(value, observed.min, observed.max), count});
  if (masses.size() > 1) {
    masses.front().value = observed.min;
    masses.back().value = observed.max;
  }
  return masses;
}

static int64_t countValues(ArrayRef<Mass> masses) {
  int64_t count = 0;
  for (Mass mass : masses)
    count += mass.count;
  return count;
}

static double findMeanDistance(ArrayRef<Mass> masses, double center) {
  double sum = 0;
  for (auto [value, count] : masses)
    sum += std::abs(value - center) * count;
  return sum / std::max<int64_t>(countValues(masses), 1);
}

namespace {
/// The best limits for 1 to 8 bits, in units of a distribution's spread.
struct AciqFactors {
  std::array<double, 8> whole, half;
};
} // namespace

static constexpr AciqFactors kGauss = {
    {1.24, 1.71, 2.15, 2.55, 2.93, 3.28, 3.61, 3.92},
    {1.71, 2.15, 2.55, 2.93, 3.28, 3.61, 3.92, 4.2}};
static constexpr AciqFactors kLaplace = {
    {1.86, 2.83, 3.89, 5.03, 6.2, 7.41, 8.64, 9.89},
    {2.83, 3.89, 5.02, 6.2, 7.41, 8.64, 9.89, 11.16}};

static Range makeFinite(double min, double max) {
  return {static_cast<float>(std::clamp<double>(min, -FLT_MAX, FLT_MAX)),
          static_cast<float>(std::clamp<double>(max, -FLT_MAX, FLT_MAX))};
}

static Range clipByAciq(const AciqFactors &factors, double spread,
                        Range observed, const Distribution &distribution,
                        int bits, bool symmetric) {
  if (bits > std::ssize(factors.whole))
    return observed;
  bool isHalf = !symmetric && observed.min >= 0;
  double alpha = spread * (isHalf ? factors.half : factors.whole)[bits - 1];
  double mean = distribution.mean;
  if (symmetric)
    return makeFinite(mean - alpha, mean + alpha);
  double min = std::max<double>(distribution.averageRange.min, mean - alpha);
  return makeFinite(min, min + (isHalf ? alpha : 2 * alpha));
}

/// Returns the value that comes after the first `outliers` values.
template <typename Masses>
static float skipOutliers(const Masses &masses, int64_t outliers) {
  for (auto [value, count] : masses) {
    outliers -= count;
    if (outliers < 0)
      return value;
  }
  return 0;
}

static Range clipByPercentile(std::vector<Mass> masses, bool symmetric) {
  int64_t outliers = countValues(masses) / kOutlierRarity;
  if (!symmetric)
    return {skipOutliers(masses, outliers / 2),
            skipOutliers(llvm::reverse(masses), outliers / 2)};
  for (Mass &mass : masses)
    mass.value = std::abs(mass.value);
  std::ranges::sort(masses, std::greater(), &Mass::value);
  float limit = skipOutliers(masses, outliers);
  return {-limit, limit};
}

/// Returns the least range that holds `range` and that codes can cover.
static Range widen(Range range, bool symmetric) {
  if (symmetric)
    return {-getMaxAbs(range), getMaxAbs(range)};
  return Range{0, 0}.unite(range);
}

/// Returns how far codes should reach beyond `last`, the bin at one end of the
/// values, if a sample's own end is on average at `usual`.
///
/// As many new values again would pass that end about once, by an amount whose
/// mean is the scale of the tail. Room for that costs every value a coarser
/// step, so it pays for a tensor with few values or a long tail.
static double estimateRoom(Mass last, double usual, double width,
                           int64_t nonzeros, int bits) {
  // Values that pile up at the end have met a limit.
  if (last.count > 1)
    return 0;
  // The largest of some tens or hundreds is that many scales above the mean.
  constexpr double kScales = 4;
  // A peak has neighbours, and a network leans on it more than its square says.
  constexpr double kPeakWeight = 4;
  double scale = std::abs(last.value - usual) / kScales;
  double gain = 12 * std::ldexp(kPeakWeight, 2 * bits) * scale /
                (static_cast<double>(nonzeros) * width);
  // Half of `ilogb(gain^2)` is near the logarithm, and the same on every host.
  return gain > 1 ? scale * std::ilogb(gain * gain) * std::numbers::ln2 / 2 : 0;
}

static Range clipCautiously(ArrayRef<Mass> masses, Range bounds, Range usual,
                            int bits, bool symmetric) {
  // A network leans on its rare, large activations more than their squares say.
  constexpr float kCaution = 1.4F;
  Range best = minimizeSquaredError(masses, bounds, bits, symmetric);
  if (masses.empty())
    return best;
  int64_t nonzeros = 0;
  for (auto [value, count] : masses)
    nonzeros += value != 0 ? count : 0;
  auto reach = [&](double least, double bound, Mass last, double usualEnd) {
    double room = estimateRoom(last, usualEnd, double{bounds.max} - bounds.min,
                               nonzeros, bits);
    return room > 0 ? std::min(bound + room, kHeadroom * bound)
                    : std::min(kCaution * least, bound);
  };
  return makeFinite(-reach(-best.min, -bounds.min, masses.front(), usual.min),
                    reach(best.max, bounds.max, masses.back(), usual.max));
}

static Range applyMethod(ClipMethod method, Range observed,
                         const Distribution &distribution, int bits,
                         bool symmetric) {
  std::vector<Mass> masses = getMasses(distribution, observed);
  Range bounds = widen(observed, symmetric);
  switch (method) {
  case ClipMethod::MinMax:
    return observed;
  case ClipMethod::Average:
    return distribution.averageRange;
  case ClipMethod::StdDev:
    return limitDeviations(
        observed, {distribution.mean, distribution.deviation}, kDeviations);
  case ClipMethod::Gauss:
    return clipByAciq(kGauss, distribution.deviation, observed, distribution,
                      bits, symmetric);
  case ClipMethod::Laplace:
    return clipByAciq(kLaplace, findMeanDistance(masses, distribution.mean),
                      observed, distribution, bits, symmetric);
  case ClipMethod::Percentile:
    return clipByPercentile(std::move(masses), symmetric);
  case ClipMethod::Entropy:
    return minimizeDivergence(masses, bounds, bits);
  case ClipMethod::MSE:
    return minimizeSquaredError(masses, bounds, bits, symmetric);
  case ClipMethod::Auto:
    if (bits <= 8)
      return clipCautiously(masses, bounds, distribution.averageRange, bits,
                            symmetric);
    return makeFinite(kHeadroom * bounds.min, kHeadroom * bounds.max);
  }
  llvm_unreachable("unknown clip method");
}

Range qkit::chooseRange(ClipMethod method, Range observed,
                        const Distribution &distribution, int bits,
                        bool symmetric) {
  assert(bits >= 2 && bits <= 16 && observed.min <= observed.max);
  DefaultFloatMode floatMode;
  if (getMaxAbs(observed) == 0)
    return {0, 0};
  Range range = widen(
      applyMethod(method, observed, distribution, bits, symmetric), symmetric);
  // A tensor that is nearly all zeros can look as if it held nothing else.
  return range.min < range.max ? range : widen(observed, symmetric);
}
