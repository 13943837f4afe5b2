//===- WeightGrid.h - The values that rounded weights can take ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_WEIGHTGRID_H
#define QKIT_NUMERICS_WEIGHTGRID_H

#include "qkit/Numerics/PackedWeights.h"
#include "qkit/Numerics/Quantization.h"
#include "qkit/Runtime/ThreadPool.h"

namespace qkit {

/// The codes that each weight of a layer may be rounded to.
struct WeightGrid {
  /// Returns a grid of 4 bits: a code is from -8 to 7, times the factor of its
  /// group. Each group gets the factor that leaves the least error. It is
  /// negative where that lets a large positive weight have the -8.
  static WeightGrid ofNibbles(const FloatLayer &layer, float inputScale,
                              ThreadPool &pool);

  /// Returns a grid of 8 bits for a packed matmul. AVX2 adds weights `2j` and
  /// `2j
  /// + 1` of two neighbouring quads in one lane of 16 bits. That saves a sixth
  /// of its instructions, if the positive ones of those four add up to at most
  /// 128, and so do the negative ones.
  static WeightGrid ofShortSums(const FloatLayer &layer);

  /// Returns the code that is nearest to `value`, for the weight at `position`
  /// among those of a channel. `codes` has those that are decided, and else 0.
  int32_t findNearest(int64_t channel, int64_t position, float value,
                      ArrayRef<int16_t> codes) const;

  /// Returns the nearest codes, in the shape of the weights.
  Tensor round(const FloatLayer &layer, ThreadPool &pool) const;

  /// Copies a channel's codes into such a tensor.
  void store(ArrayRef<int16_t> codes, int64_t channel, Tensor &all) const;

  std::vector<float> getScales() const;

  /// One for each output channel.
  std::vector<QuantParams> params;
  ElementKind kind;
  Pairing pairing;
  bool hasShortSums = false;

  /// For 4 bits: i8 by channel and group, and the group of each position.
  std::optional<Tensor> factors = std::nullopt;
  std::vector<int32_t> groups = {};
};

} // namespace qkit

#endif // QKIT_NUMERICS_WEIGHTGRID_H
