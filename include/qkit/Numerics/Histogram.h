//===- Histogram.h - Counts of floats that merge exactly ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_HISTOGRAM_H
#define QKIT_NUMERICS_HISTOGRAM_H

#include "qkit/Support/LLVM.h"

#include <optional>
#include <vector>

namespace qkit {

struct Moments {
  float mean;
  /// The sample deviation, whose divisor is one less than the count.
  float deviation;
};

/// Counts floats by their top 16 bits: the sign, the exponent and 7 bits of the
/// fraction. That makes 128 bins to an octave, with no range to know ahead.
///
/// The floats of a bin are evenly spaced, so integer sums of their low 16 bits
/// give their mean and variance. As a histogram holds nothing but integers, it
/// depends on the values alone, and not on their order or their batches.
class Histogram {
public:
  struct Bin {
    /// The top bits, with a negative value's flipped so that keys ascend with
    /// the values.
    int16_t key;
    uint64_t count;
    /// Both sums are of the low bits.
    uint64_t sum;
    __uint128_t sumOfSquares;

    float getMean() const;
  };

  /// With no more values than this, `count * sumOfSquares` fits 128 bits.
  static constexpr uint64_t kCapacity = uint64_t{1} << 47;

  /// Returns nothing if no values could have given `bins`.
  static std::optional<Histogram> fromBins(std::vector<Bin> bins);

  /// Returns the key of the bin that holds `value`.
  static int16_t getKey(float value);

  /// Returns the values nearest to and farthest from 0 in the bin of `value`.
  static std::pair<float, float> getEdges(float value);

  /// Counts -0 as +0.
  void add(ArrayRef<float> finiteValues);
  void merge(const Histogram &other) { mergeBins(other.bins); }

  /// Returns the occupied bins, in ascending order.
  ArrayRef<Bin> getBins() const { return bins; }
  bool empty() const { return bins.empty(); }
  uint64_t getCount() const;

  /// A moment that there are too few values for is 0.
  Moments getMoments() const;

private:
  void mergeBins(ArrayRef<Bin> others);

  std::vector<Bin> bins;
};

} // namespace qkit

#endif // QKIT_NUMERICS_HISTOGRAM_H
