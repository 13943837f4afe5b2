//===- Halves.cpp - Converting f16 without instructions for it ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Code for baseline x86-64 calls these. They are no part of the C library, and
// GCC's runtime has them only since version 12, so each library has its own.
//
//===----------------------------------------------------------------------===//

#include <stdint.h>

/// The bits of fraction that an f32 has beyond an f16's.
static constexpr int kExtraBits = 13;
static constexpr uint32_t kHalfSign = 0x8000, kHalfInfinity = 0x7C00,
                          kHalfQuiet = 0x200, kFloatInfinity = 0x7F800000;

static uint32_t toBits(float value) {
  return __builtin_bit_cast(uint32_t, value);
}

static uint32_t roundToHalf(float magnitude) {
  uint32_t bits = toBits(magnitude);
  if (bits > kFloatInfinity)
    return kHalfInfinity | kHalfQuiet | (bits >> kExtraBits & (kHalfQuiet - 1));
  if (magnitude >= 0x1p16F)
    return kHalfInfinity;
  // The last place of 0.5 is that of a subnormal, so the addition rounds.
  if (magnitude < 0x1p-14F)
    return toBits(magnitude + 0.5F) - toBits(0.5F);
  uint32_t rebiased = bits - toBits(0x1p-15F), isOdd = bits >> kExtraBits & 1;
  return (rebiased + (1 << (kExtraBits - 1)) - 1 + isOdd) >> kExtraBits;
}

// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming)
extern "C" _Float16 __truncsfhf2(float value) {
  uint16_t bits =
      (toBits(value) >> 16 & kHalfSign) | roundToHalf(__builtin_fabsf(value));
  return __builtin_bit_cast(_Float16, bits);
}

extern "C" float __extendhfsf2(_Float16 value) {
  uint32_t half = __builtin_bit_cast(uint16_t, value);
  uint32_t bits = (half & kHalfSign) << 16 | (half & ~kHalfSign) << kExtraBits;
  if ((half & kHalfInfinity) == kHalfInfinity)
    bits |= kFloatInfinity;
  // This moves the exponent's bias from 15 to 127, and makes a NaN quiet.
  return __builtin_bit_cast(float, bits) * 0x1p112F;
}
// NOLINTEND(*-reserved-identifier, readability-identifier-naming)
