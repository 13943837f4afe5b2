//===- ClipByError.cpp - The range with the least squared error -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ClipSearch.h"

#include "qkit/Numerics/Reductions.h"

#include <cmath>

using namespace qkit;

/// The candidates for an end fall by this ratio, over about 16 octaves.
static constexpr float kCandidateRatio = 127.0F / 128;
static constexpr int kCandidateCount = 1400;
/// How often the two ends of an asymmetric range take turns.
static constexpr int kRounds = 3;

namespace {
/// Estimates the squared error of a range in logarithmic time.
///
/// Values that round to 0 or to the code at either end, as all clipped ones do,
/// count their true distance from it. Any other counts `step^2 / 12`, the mean
/// error of rounding. To round each bin instead would measure how the steps
/// happen to line up with the bins, which are about as wide.
class ErrorModel {
public:
  ErrorModel(ArrayRef<Mass> masses, int bits, bool symmetric);

  double estimate(Range range) const;

private:
  struct Sums {
    double count, values, squares;
  };

  /// Returns the sums over the values in `[begin, end)`.
  Sums sumBetween(double begin, double end) const;

  ArrayRef<Mass> masses;
  /// Entry `i` is about the first `i` masses.
  std::vector<Sums> prefixes;
  double stepCount;
};
} // namespace

ErrorModel::ErrorModel(ArrayRef<Mass> masses, int bits, bool symmetric)
    : masses(masses), prefixes(1),
      stepCount((1 << bits) - (symmetric ? 2 : 1)) {
  for (Mass mass : masses) {
    double value = mass.value, count = mass.count;
    Sums last = prefixes.back();
    prefixes.push_back({last.count + count, last.values + count * value,
                        last.squares + count * value * value});
  }
}

ErrorModel::Sums ErrorModel::sumBetween(double begin, double end) const {
  auto sumBelow = [&](double limit) {
    return prefixes[std::ranges::lower_bound(masses, limit, {}, &Mass::value) -
                    masses.begin()];
  };
  Sums low = sumBelow(begin), high = sumBelow(end);
  return {high.count - low.count, high.values - low.values,
          high.squares - low.squares};
}

double ErrorModel::estimate(Range range) const {
  double step = (static_cast<double>(range.max) - range.min) / stepCount;
  // The codes shift so that one of them stands for 0.
  double lowest = std::nearbyint(range.min / step);
  double highest = lowest + stepCount;

  double error = 0, others = prefixes.back().count;
  auto addCode = [&](double code) {
    Sums sums = sumBetween(code == lowest ? -HUGE_VAL : (code - 0.5) * step,
                           code == highest ? HUGE_VAL : (code + 0.5) * step);
    double value = code * step;
    error +=
        sums.squares - 2 * value * sums.values + value * value * sums.count;
    others -= sums.count;
  };
  addCode(lowest);
  addCode(highest);
  if (lowest < 0 && highest > 0)
    addCode(0);
  return error + others * step * step / 12;
}

Range qkit::minimizeSquaredError(ArrayRef<Mass> masses, Range bounds, int bits,
                                 bool symmetric) {
  ErrorModel model(masses, bits, symmetric);
  Range best = bounds;
  double leastError = model.estimate(best);
  auto sweep = [&](float end, llvm::function_ref<Range(float)> makeRange) {
    for (int i = 0; i < kCandidateCount && end != 0; ++i) {
      Range range = makeRange(end);
      end *= kCandidateRatio;
      if (double error = model.estimate(range); error < leastError) {
        best = range;
        leastError = error;
      }
    }
  };

  // Both ends move together first. With outliers on either side, moving one end
  // alone would clip them and yet leave the steps too coarse to gain anything.
  sweep(getMaxAbs(bounds),
        [&](float limit) { return limitMagnitude(bounds, limit); });
  if (symmetric || bounds.min == 0 || bounds.max == 0)
    return best;
  for (int round = 0; round < kRounds; ++round) {
    sweep(bounds.min, [&](float min) { return Range{min, best.max}; });
    sweep(bounds.max, [&](float max) { return Range{best.min, max}; });
  }
  return best;
}
