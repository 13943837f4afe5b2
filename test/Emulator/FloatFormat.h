//===- FloatFormat.h - Floats of 16, 32 and 64 bits, as words ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_FLOATFORMAT_H
#define QKIT_TEST_EMULATOR_FLOATFORMAT_H

#include "Type.h"

#include <bit>
#include <cmath>

namespace emulator {

/// In the order of the modifiers rn, rz, rm and rp.
enum class Rounding { NearestEven, TowardZero, Down, Up };

template <typename Real>
Real roundToIntegral(Real value, Rounding rounding) {
  switch (rounding) {
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::rint(value);
  }
}

double decodeHalf(Word bits);

inline double decodeFloat(Word bits, unsigned width) {
  if (width == 32)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return width == 64 ? std::bit_cast<double>(bits) : decodeHalf(bits);
}

/// Rounds once. A long double holds any 64-bit integer exactly.
Word encodeFloat(long double value, unsigned width, Rounding rounding);

/// Rounds to nearest. Every NaN becomes the GPU's canonical one.
inline Word encodeFloat(double value, unsigned width) {
  if (width == 16 || std::isnan(value))
    return encodeFloat(value, width, Rounding::NearestEven);
  return width == 64 ? std::bit_cast<Word>(value)
                     : std::bit_cast<uint32_t>(static_cast<float>(value));
}

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_FLOATFORMAT_H
