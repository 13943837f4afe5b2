//===- ClipByEntropy.cpp - The range that loses least information ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// This is TensorRT's method. For each limit, the histogram of magnitudes with
// its tail clipped is compared with what the codes can tell of it, and the
// limit with the least Kullback-Leibler divergence wins.
//
//===----------------------------------------------------------------------===//

#include "ClipSearch.h"

#include "qkit/Numerics/Histogram.h"
#include "qkit/Numerics/Reductions.h"

#include <cmath>

using namespace qkit;

static constexpr size_t kBinCount = 2048;
static constexpr size_t kFewestBins = 128;

/// Returns the counts of magnitudes in equal bins over `[0, limit]`. Each mass
/// is spread over the bin that it came from, which may span 16 of these.
static std::vector<double> countMagnitudes(ArrayRef<Mass> masses, float limit) {
  std::vector<double> counts(kBinCount);
  auto locate = [&](double magnitude) {
    return std::min(magnitude / limit, 1.0) * kBinCount;
  };
  for (auto [value, count] : masses) {
    auto [inner, outer] = Histogram::getEdges(std::abs(value));
    double begin = locate(inner), end = locate(outer);
    size_t bin = std::min(static_cast<size_t>(begin), kBinCount - 1);
    if (begin == end) {
      counts[bin] += count;
      continue;
    }
    for (; bin < end; ++bin)
      counts[bin] +=
          count / (end - begin) *
          (std::min<double>(end, bin + 1) - std::max<double>(begin, bin));
  }
  // A spike at 0 has a code of its own at any limit. Left in, it would seem to
  // be smeared over the first step, and would push for the smallest steps.
  counts[0] = counts[1];
  return counts;
}

/// Returns `-sum(p * log(q))`, where `p` is `counts` with `tail` added to the
/// last, and `q` shares each level's count among its occupied bins.
///
/// Unlike TensorRT, this does not scale `q` up for the tail that it lacks. If
/// it did, clipping all values into one bin would count as losing nothing.
static double findCrossEntropy(ArrayRef<double> counts, double tail,
                               size_t levelCount) {
  levelCount = std::min(levelCount, counts.size());
  double entropy = 0;
  size_t bin = 0;
  for (size_t level = 1; level <= levelCount; ++level) {
    double total = 0;
    int occupied = 0;
    for (; bin * levelCount < level * counts.size(); ++bin) {
      total += counts[bin];
      occupied += counts[bin] > 0;
    }
    if (occupied != 0)
      entropy -= (level == levelCount ? total + tail : total) *
                 std::log(total / occupied);
  }
  return entropy;
}

static double findEntropyTerm(double count) { return -count * std::log(count); }

Range qkit::minimizeDivergence(ArrayRef<Mass> masses, Range bounds, int bits) {
  float largest = getMaxAbs(bounds);
  std::vector<double> counts = countMagnitudes(masses, largest);
  bool hasBothSigns = bounds.min < 0 && bounds.max > 0;
  size_t levelCount = size_t{1} << (hasBothSigns ? bits - 1 : bits);

  size_t bestSize = kBinCount;
  double leastDivergence = HUGE_VAL, innerEntropy = 0;
  for (size_t size = 1; size <= kBinCount; ++size) {
    // An empty last bin cannot account for the tail.
    double last = counts[size - 1];
    if (last == 0)
      continue;
    if (size >= kFewestBins) {
      double tail = llvm::sum_of(ArrayRef(counts).drop_front(size));
      double divergence = findCrossEntropy(ArrayRef(counts).take_front(size),
                                           tail, levelCount) -
                          innerEntropy - findEntropyTerm(last + tail);
      if (divergence <= leastDivergence) {
        bestSize = size;
        leastDivergence = divergence;
      }
    }
    innerEntropy += findEntropyTerm(last);
  }
  return limitMagnitude(bounds,
                        largest * (static_cast<float>(bestSize) / kBinCount));
}
