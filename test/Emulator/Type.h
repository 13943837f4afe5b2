//===- Type.h - PTX's fundamental types -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Every value lives in the low bits of a 64-bit word, and the bits above it
// mean nothing. So an instruction needs one implementation for all widths.
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_TYPE_H
#define QKIT_TEST_EMULATOR_TYPE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace emulator {

using Word = uint64_t;

struct Type {
  enum Kind { Bits, Unsigned, Signed, Float, HalfPair, Predicate };

  constexpr Type(Kind kind, unsigned width)
      : kind(kind), width(width), mask(~Word(0) >> (64 - width)),
        signBit(kind == Signed ? Word(1) << (width - 1) : 0) {}

  /// Takes a name without its dot, such as "u32".
  static std::optional<Type> parse(std::string_view name);

  bool isFloat() const { return kind == Float || kind == HalfPair; }
  bool isSigned() const { return kind == Signed; }
  unsigned getSize() const { return width / 8; }

  /// Extends to 64 bits, with the sign if the type has one.
  Word extend(Word value) const { return getRank(value) - signBit; }

  /// Returns an unsigned number that orders as the integer does.
  Word getRank(Word value) const { return (value & mask) ^ signBit; }

  __int128 toInteger(Word value) const {
    return static_cast<__int128>(getRank(value)) - signBit;
  }

  /// Returns the integer of this type that is closest to `value`.
  Word saturate(__int128 value) const {
    __int128 min = toInteger(signBit), max = min + mask;
    return value < min ? min : value > max ? max : value;
  }

  Kind kind;
  unsigned width;
  Word mask;
  Word signBit;
};

inline constexpr Type u32(Type::Unsigned, 32), s32(Type::Signed, 32);

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_TYPE_H
