//===- Quantization.h - Scales, zero points and codes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_QUANTIZATION_H
#define QKIT_NUMERICS_QUANTIZATION_H

#include "qkit/Numerics/Tensor.h"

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

/// Returns the parameters of u8, i8 or i16 codes that cover `range` and hold 0
/// exactly. With `powerOfTwo`, they are a Q format: the zero point is 0.
QuantParams chooseActivationParams(Range range, ElementKind kind,
                                   bool powerOfTwo);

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

inline constexpr int32_t kLargestPairSum = 128;

/// The parameters of a float convolution or matmul.
struct FloatLayer {
  /// `[output channels, taps, input channels of a group]`, the order of
  /// summation.
  Tensor weights;
  Tensor bias;
  int64_t groups;

  int64_t getOutputs() const { return weights.getShape()[0]; }
  int64_t getTaps() const { return weights.getShape()[1]; }
  int64_t getGroupInputs() const { return weights.getShape()[2]; }

  /// Returns the first input channel that `output` reads.
  int64_t getFirstInput(int64_t output) const {
    return output / (getOutputs() / groups) * getGroupInputs();
  }

  /// Calls `visit(weight, output channel, input channel)` for every weight.
  template <typename Visitor>
  void forEachWeight(Visitor visit) const {
    float *weight = weights.getValues<float>().data();
    for (int64_t output = 0; output < getOutputs(); ++output) {
      int64_t first = getFirstInput(output), end = first + getGroupInputs();
      for (int64_t tap = 0; tap < getTaps(); ++tap)
        for (int64_t input = first; input < end; ++input)
          visit(*weight++, output, input);
    }
  }

  /// Returns what the kernels need of its weights at these widths.
  Pairing getPairing(int inputBits, int weightBits) const;
};

struct WeightFormat {
  int bits, inputBits;
  float inputScale;
  bool perChannel, powerOfTwo;
};

/// Returns a scale of symmetric codes for each output channel of a finite
/// layer. It is widened where that is needed to keep the nearest codes
/// pair-safe, or the bias within half the range of its integer.
std::vector<float> chooseWeightScales(const FloatLayer &layer,
                                      const WeightFormat &format);

} // namespace qkit

#endif // QKIT_NUMERICS_QUANTIZATION_H
