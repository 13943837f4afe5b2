//===- FloatFormat.cpp - Floats of 16, 32 and 64 bits, as words -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "FloatFormat.h"

#include <algorithm>
#include <limits>

using namespace emulator;

static_assert(std::numeric_limits<long double>::digits >= 64);

double emulator::decodeHalf(Word bits) {
  unsigned exponent = (bits >> 10) & 31, fraction = bits & 1023;
  double magnitude = fraction * 0x1p-24;
  if (exponent == 31)
    magnitude = fraction ? NAN : INFINITY;
  else if (exponent > 0)
    magnitude = (1024 + fraction) * 0x1p-25 * (1U << exponent);
  return bits & 0x8000 ? -magnitude : magnitude;
}

Word emulator::encodeFloat(long double value, unsigned width,
                           Rounding rounding) {
  Word signBit = Word(1) << (width - 1);
  if (std::isnan(value))
    return width == 64 ? 0xFFF8000000000000 : signBit - 1;

  int fractionBits = width == 16 ? 10 : width == 32 ? 23 : 52;
  int bias = width == 16 ? 15 : width == 32 ? 127 : 1023;
  Word infinity = Word(2 * bias + 1) << fractionBits;
  Word sign = std::signbit(value) ? signBit : 0;
  if (std::isinf(value))
    return sign | infinity;
  if (value == 0)
    return sign;

  int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) {
    bool roundsAway = rounding == Rounding::NearestEven ||
                      rounding == (sign ? Rounding::Down : Rounding::Up);
    return sign | (roundsAway ? infinity : infinity - 1);
  }
  auto significand = static_cast<Word>(std::fabs(
      roundToIntegral(std::ldexp(value, fractionBits - exponent), rounding)));
  // The leading one, and any carry out of it, adds to the exponent field.
  return sign | ((Word(exponent + bias - 1) << fractionBits) + significand);
}
