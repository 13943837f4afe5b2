//===- Parameters.cpp - Distiller's quantization parameters ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Parameters.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace qkit;

static constexpr int kMostBits = 32;

/// `formatv` alone would write 1e-9 as 0.00.
static auto formatNumber(double number) { return llvm::format("%g", number); }

Expected<CodeRange> CodeRange::get(int bits, bool isSigned, bool isRestricted) {
  if (isRestricted && !isSigned)
    return makeError("only signed codes can be restricted");
  int fewestBits = isRestricted ? 2 : 1;
  if (bits < fewestBits || bits > kMostBits)
    return makeError("bits must be from {0} to {1}, but is {2}", fewestBits,
                     kMostBits, bits);
  if (!isSigned)
    return CodeRange{0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  return CodeRange{llvm::minIntN(bits) + isRestricted, llvm::maxIntN(bits)};
}

Expected<DistillerParams> DistillerParams::get(float scale, float zeroPoint) {
  if (!std::isfinite(scale) || scale <= 0)
    return makeError("a scale must be positive and finite, but is {0}",
                     formatNumber(scale));
  if (!std::isfinite(zeroPoint))
    return makeError("a zero point must be finite, but is {0}",
                     formatNumber(zeroPoint));
  return DistillerParams{scale, zeroPoint};
}

/// Returns the scale that makes `width` span `steps` steps.
static Expected<float> findScale(float steps, float width) {
  float scale = width == 0 ? 1 : steps / width;
  if (!std::isnormal(scale))
    return makeError("a range of width {0} has no scale in float32",
                     formatNumber(width));
  return scale;
}

Expected<DistillerParams>
DistillerParams::getSymmetric(int bits, float saturation, bool fullRange) {
  Expected<CodeRange> codes =
      CodeRange::get(bits, /*isSigned=*/true, /*isRestricted=*/!fullRange);
  if (!codes)
    return codes.takeError();
  if (!std::isfinite(saturation) || saturation < 0)
    return makeError("a saturation must be finite and not negative, but is {0}",
                     formatNumber(saturation));
  Expected<float> scale =
      findScale(static_cast<float>(codes->max - codes->min) / 2, saturation);
  if (!scale)
    return scale.takeError();
  return DistillerParams{*scale, 0};
}

Expected<DistillerParams>
DistillerParams::getAsymmetric(int bits, Range range, bool isSigned,
                               bool integralZeroPoint) {
  Expected<CodeRange> codes =
      CodeRange::get(bits, isSigned, /*isRestricted=*/false);
  if (!codes)
    return codes.takeError();
  if (!std::isfinite(range.min) || !std::isfinite(range.max))
    return makeError("a range must be finite, but is [{0}, {1}]",
                     formatNumber(range.min), formatNumber(range.max));
  if (range.min > range.max)
    return makeError("the minimum {0} is above the maximum {1}",
                     formatNumber(range.min), formatNumber(range.max));

  range = range.unite({0, 0});
  Expected<float> scale = findScale(static_cast<float>(codes->max - codes->min),
                                    range.max - range.min);
  if (!scale)
    return scale.takeError();
  float zeroPoint = *scale * range.min;
  if (integralZeroPoint)
    zeroPoint = std::nearbyint(zeroPoint);
  return DistillerParams{*scale, zeroPoint + static_cast<float>(-codes->min)};
}

int64_t DistillerParams::quantize(float value, CodeRange codes) const {
  float code =
      std::nearbyint((std::isnan(value) ? 0 : scale * value) - zeroPoint);
  return static_cast<int64_t>(std::clamp<double>(code, codes.min, codes.max));
}

Expected<std::pair<float, int64_t>> DistillerParams::toOnnx() const {
  if (zeroPoint != std::trunc(zeroPoint) || std::abs(zeroPoint) > 0x1p32F)
    return makeError("ONNX needs a zero point that is an integer of at most "
                     "32 bits, but got {0}",
                     formatNumber(zeroPoint));
  Expected<float> inverse = findScale(1, scale);
  if (!inverse)
    return inverse.takeError();
  return std::pair(*inverse, -static_cast<int64_t>(zeroPoint));
}
