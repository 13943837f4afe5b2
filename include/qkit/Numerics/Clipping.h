//===- Clipping.h - Choosing the range that codes cover -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_CLIPPING_H
#define QKIT_NUMERICS_CLIPPING_H

#include "qkit/Numerics/Quantization.h"

#include <array>
#include <optional>
#include <vector>

namespace qkit {

/// What clipping knows of a tensor's values.
struct Distribution {
  /// The mean of the samples' minima, and that of their maxima.
  Range averageRange;
  float mean, deviation;
  /// The mean of each occupied bin of a `Histogram`, in ascending order.
  std::vector<float> values;
  std::vector<int64_t> counts;
  /// As `TensorStatistics` has them, or none.
  std::vector<float> runnersUp = {};
};

/// A narrower range has finer steps but clips more. These strike the balance.
enum class ClipMethod {
  /// The observed range.
  MinMax,
  /// The average range of a sample.
  Average,
  /// The mean and 3 deviations to either side, within the observed range.
  StdDev,
  /// ACIQ: the best range for a normal distribution of this deviation, which
  /// may exceed the observed one. The asymmetric range of a tensor that is
  /// never negative takes the half form. Above 8 bits, this is `MinMax`.
  Gauss,
  /// Likewise for a Laplace distribution of this mean absolute deviation.
  Laplace,
  /// Holds 99.999% of the values. An asymmetric range leaves half of the others
  /// out at each end.
  Percentile,
  /// Loses the least information about a histogram of 2048 magnitudes.
  Entropy,
  /// Has the least squared error, from rounding and clipping together.
  MSE,
  /// Up to 8 bits, 1.4 times the range of `MSE`, within the observed one. A
  /// tensor with few values or a long tail gets up to twice the observed range,
  /// as room for values that calibration did not see. Above 8 bits, codes are
  /// plentiful, and every tensor gets that.
  Auto
};

inline constexpr std::array kClipMethods = {
    ClipMethod::MinMax,  ClipMethod::Average, ClipMethod::StdDev,
    ClipMethod::Gauss,   ClipMethod::Laplace, ClipMethod::Percentile,
    ClipMethod::Entropy, ClipMethod::MSE,     ClipMethod::Auto};

/// Converts to and from names in lower case, such as `stddev`.
StringRef stringifyClipMethod(ClipMethod method);
std::optional<ClipMethod> symbolizeClipMethod(StringRef name);

/// Returns the range for codes of 2 to 16 bits. It is finite and holds 0, and
/// is `[0, 0]` only if `observed` is. A symmetric range is `[-limit, limit]`.
Range chooseRange(ClipMethod method, Range observed,
                  const Distribution &distribution, int bits, bool symmetric);

} // namespace qkit

#endif // QKIT_NUMERICS_CLIPPING_H
