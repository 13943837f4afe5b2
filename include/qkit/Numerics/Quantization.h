//===- Quantization.h - Scales, zero points and codes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_QUANTIZATION_H
#define QKIT_NUMERICS_QUANTIZATION_H

#include "qkit/Support/LLVM.h"

#include <algorithm>
#include <vector>

namespace qkit {

/// A closed interval of real values.
struct Range {
  float min, max;

  Range unite(Range other) const {
    return {std::min(min, other.min), std::max(max, other.max)};
  }
};

/// Code `q` in `[min, max]` stands for `(q - zeroPoint) * scale`.
struct QuantParams {
  float scale;
  int32_t zeroPoint, min, max;

  /// Returns the code nearest to `value`, as `qkit.quantize` defines it.
  int32_t quantize(float value) const;
};

/// Returns the unsigned 8-bit parameters that cover `range` and hold 0 exactly.
QuantParams chooseActivationParams(Range range);

/// Which neighbouring weights of a channel must obey `|w0 + w1| <= 128`.
///
/// AVX2's fastest multiply adds two products of a u8 and an s8 in a saturating
/// 16-bit lane. As 255 * 128 fits that lane and 255 * 129 does not, this bound
/// makes it exact. Weights that obey it are called pair-safe.
enum class Pairing {
  None,
  /// Weights `2j` and `2j + 1`.
  Aligned,
  /// Any two neighbours, for kernels whose rows start at odd positions.
  Sliding
};

/// The float parameters of a layer. `weights` has one row for each output
/// channel, in the order of summation.
struct FloatLayer {
  ArrayRef<float> weights, bias;
  Pairing pairing;
};

/// Symmetric 8-bit weights, and a bias in units of `inputScale * scales[o]`.
struct QuantizedLayer {
  std::vector<int8_t> weights;
  std::vector<int32_t> bias;
  /// One for each output channel, even if they are all the same.
  std::vector<float> scales;
};

/// Quantizes finite parameters. A scale is widened where that is needed to keep
/// the weights pair-safe, or the bias within half of the 32-bit range.
QuantizedLayer quantizeLayer(const FloatLayer &layer, float inputScale,
                             bool perChannel);

} // namespace qkit

#endif // QKIT_NUMERICS_QUANTIZATION_H
