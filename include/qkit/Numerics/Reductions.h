//===- Reductions.h - Distiller's statistics of one tensor ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_REDUCTIONS_H
#define QKIT_NUMERICS_REDUCTIONS_H

#include "qkit/Numerics/Histogram.h"
#include "qkit/Numerics/Quantization.h"
#include "qkit/Numerics/Tensor.h"

#include <cmath>

namespace qkit {

/// Returns the largest magnitude in `range`. Each max-abs statistic is this of
/// a range below; so the average one is not the mean of the slices' own.
inline float getMaxAbs(Range range) {
  return std::max(std::abs(range.min), std::abs(range.max));
}

/// Returns the part of `range` within `count` deviations of the mean.
Range limitDeviations(Range range, Moments moments, double count);

// The rest take a float tensor, and fail if it is empty or not finite.

/// Returns the range of each slice, in row-major order. Axes 0 to
/// `lastKeptAxis` all index the slices, so 0 means "per channel". Without it,
/// there is one.
Expected<std::vector<Range>> findRanges(const Tensor &tensor,
                                        std::optional<int64_t> lastKeptAxis);

/// Returns the mean of the minima of those slices, and that of their maxima.
Expected<Range> findAverageRange(const Tensor &tensor,
                                 std::optional<int64_t> lastKeptAxis);

Expected<Moments> findMoments(const Tensor &tensor);

/// Returns the part of the tensor's range within `count` deviations of its
/// mean. `count` must be positive.
Expected<Range> findDeviationRange(const Tensor &tensor, double count);

} // namespace qkit

#endif // QKIT_NUMERICS_REDUCTIONS_H
