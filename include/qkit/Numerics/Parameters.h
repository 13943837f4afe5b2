//===- Parameters.h - Distiller's quantization parameters -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_PARAMETERS_H
#define QKIT_NUMERICS_PARAMETERS_H

#include "qkit/Numerics/Quantization.h"

namespace qkit {

/// The least and the largest code.
struct CodeRange {
  int64_t min, max;

  /// Returns the codes of 1 to 32 bits. Restricted codes, which must be signed,
  /// lack the lowest, so that they are symmetric about 0.
  static Expected<CodeRange> get(int bits, bool isSigned, bool isRestricted);
};

/// Parameters in Distiller's convention, which is the inverse of that of ONNX
/// and of `QuantParams`: code `q` stands for `(q + zeroPoint) / scale`.
/// All arithmetic is in f32.
struct DistillerParams {
  float scale, zeroPoint;

  /// Checks that both are finite, and that the scale is positive.
  static Expected<DistillerParams> get(float scale, float zeroPoint);

  /// Maps `saturation` to `2^(bits-1) - 1`, or with `fullRange` to half a code
  /// more. A saturation of 0 gives the scale 1.
  static Expected<DistillerParams> getSymmetric(int bits, float saturation,
                                                bool fullRange);

  /// Widens `range` to hold 0, and maps it to all the codes. An empty range
  /// gives the scale 1. Only with an integral zero point does 0 have a code.
  static Expected<DistillerParams>
  getAsymmetric(int bits, Range range, bool isSigned, bool integralZeroPoint);

  /// Returns `clamp(rne(scale * value - zeroPoint))`, and for NaN the code of
  /// 0. At a tie this can differ by one from ONNX, which rounds before the
  /// offset.
  int64_t quantize(float value, CodeRange codes) const;
  float dequantize(float code) const { return (code + zeroPoint) / scale; }

  /// Returns ONNX's scale and zero point. The zero point must be integral.
  Expected<std::pair<float, int64_t>> toOnnx() const;
};

} // namespace qkit

#endif // QKIT_NUMERICS_PARAMETERS_H
