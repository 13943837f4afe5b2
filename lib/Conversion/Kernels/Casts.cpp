//===- Casts.cpp - Conversions between plain types ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Casts.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using enum arith::CmpFPredicate;
using enum arith::CmpIPredicate;

namespace {
/// Converts between `f32` and a format that no instruction can be counted on to
/// know. Its codes are in the lanes of `i32`.
class NarrowFloat {
public:
  NarrowFloat(CodeBuilder &b, Type type, int64_t lanes)
      : b(b), format(cast<FloatType>(type).getFloatSemantics()),
        words(CodeBuilder::getVectorType(lanes, b.getI32Type())),
        floats(CodeBuilder::getVectorType(lanes, b.getF32Type())),
        mantissaBits(static_cast<int>(APFloat::semanticsPrecision(format)) - 1),
        leastExponent(APFloat::semanticsMinExponent(format)),
        signBit(1 << (APFloat::semanticsSizeInBits(format) - 1)) {}

  Value decode(Value codes);
  Value encode(Value values);

private:
  Value word(int64_t value) {
    return b.constant(words, static_cast<double>(value));
  }
  Value codeOf(const APFloat &value) {
    return word(static_cast<int64_t>(value.bitcastToAPInt().getZExtValue()));
  }
  template <typename Op>
  Value apply(Value lhs, int64_t rhs) {
    return b.emit<Op>(lhs, word(rhs));
  }
  /// What turns a normal code into the top bits of an `f32`.
  int64_t getRebias() const { return (126 + leastExponent) << mantissaBits; }
  bool hasSignedZero() const {
    return APFloat::getZero(format, /*Negative=*/true).isNegative();
  }

  CodeBuilder &b;
  const llvm::fltSemantics &format;
  VectorType words, floats;
  int mantissaBits, leastExponent, signBit;
};
} // namespace

Value NarrowFloat::decode(Value codes) {
  Value size = apply<arith::AndIOp>(codes, signBit - 1);
  Value normal = b.reinterpret(
      apply<arith::ShLIOp>(apply<arith::AddIOp>(size, getRebias()),
                           23 - mantissaBits),
      b.getF32Type());
  Value whole = b.emit<arith::SIToFPOp>(floats, size);
  Value subnormal = b.emit<arith::MulFOp>(
      whole, b.constant(floats, std::ldexp(1, leastExponent - mantissaBits)));
  Value values =
      b.selectIf(slt, size, word(1 << mantissaBits), subnormal, normal);
  Value nan = b.constant(floats, NAN);
  values =
      b.selectIf(sgt, size, codeOf(APFloat::getLargest(format)), nan, values);
  if (APFloat::semanticsHasInf(format)) {
    Value infinity = b.constant(floats, INFINITY);
    values =
        b.selectIf(eq, size, codeOf(APFloat::getInf(format)), infinity, values);
  }
  if (!hasSignedZero())
    values = b.selectIf(eq, codes, word(signBit), nan, values);
  Value negated = b.emit<arith::NegFOp>(values);
  return b.selectIf(sge, codes, word(signBit), negated, values);
}

Value NarrowFloat::encode(Value values) {
  Value size = b.emit<math::AbsFOp>(values),
        bits = b.reinterpret(size, b.getI32Type());
  // Half a unit, less one unless the kept bits are odd, rounds to even.
  int dropped = 23 - mantissaBits;
  Value isOdd = apply<arith::AndIOp>(apply<arith::ShRUIOp>(bits, dropped), 1);
  Value nudged = apply<arith::AddIOp>(b.emit<arith::AddIOp>(bits, isOdd),
                                      (1 << (dropped - 1)) - 1);
  Value normal =
      apply<arith::SubIOp>(apply<arith::ShRUIOp>(nudged, dropped), getRebias());
  // The last bit of this float is worth the least subnormal.
  float bias = std::ldexp(1.0F, leastExponent + dropped);
  Value subnormal = apply<arith::SubIOp>(
      b.reinterpret(b.emit<arith::AddFOp>(size, b.constant(floats, bias)),
                    b.getI32Type()),
      std::bit_cast<int32_t>(bias));
  Value codes =
      b.selectIf(OLT, size, b.constant(floats, std::ldexp(1, leastExponent)),
                 subnormal, normal);

  bool hasNaN = APFloat::semanticsHasNaN(format),
       hasInfinity = APFloat::semanticsHasInf(format);
  Value top = codeOf(hasInfinity ? APFloat::getInf(format)
                                 : APFloat::getLargest(format));
  Value nan = hasNaN ? codeOf(APFloat::getQNaN(format)) : word(0);
  Value limited = b.emit<arith::MinSIOp>(codes, top);
  Value negative = apply<arith::OrIOp>(limited, signBit);
  if (!hasSignedZero())
    negative = b.selectIf(eq, limited, word(0), limited, negative);
  Value zero = word(0);
  Value result = b.selectIf(slt, b.reinterpret(values, b.getI32Type()), zero,
                            negative, limited);
  if (hasNaN && !hasInfinity)
    result = b.selectIf(sgt, codes, top, nan, result);
  return b.selectIf(UNO, values, values, nan, result);
}

/// Returns the value of stored integers or codes, in at least 32 bits.
static Value widen(CodeBuilder &b, Value stored, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  if (width >= 32)
    return stored;
  Value words = b.convertIntegers(stored, 32, type.isSignlessInteger());
  if (width >= 8)
    return words;
  Value spare = b.constant(words.getType(), 32 - width);
  words = b.emit<arith::ShLIOp>(words, spare);
  return type.isSignlessInteger() ? b.emit<arith::ShRSIOp>(words, spare)
                                  : b.emit<arith::ShRUIOp>(words, spare);
}

static Value readAsFloats(CodeBuilder &b, Value stored, Type type) {
  if (isFloating(getElementKind(type)))
    return b.convertFloats(stored, ElementKind::F32);
  int64_t lanes = CodeBuilder::countLanes(stored);
  Value wide = widen(b, stored, type);
  if (type.isFloat())
    return NarrowFloat(b, type, lanes).decode(wide);
  Type floats = CodeBuilder::getVectorType(lanes, b.getF32Type());
  return type.isUnsignedInteger(32) || type.isUnsignedInteger(64)
             ? b.emit<arith::UIToFPOp>(floats, wide)
             : b.emit<arith::SIToFPOp>(floats, wide);
}

static Value readAsIntegers(CodeBuilder &b, Value stored, Type type) {
  if (!type.isF32())
    return widen(b, stored, type);
  Value zero = b.constant(stored.getType(), 0);
  Value limited = b.clampFloats(b.selectIf(ORD, stored, stored, stored, zero),
                                -0x1p63, 0x1p63 - 0x1p39);
  return b.emit<arith::FPToSIOp>(
      CodeBuilder::getVectorType(CodeBuilder::countLanes(stored),
                                 b.getI64Type()),
      limited);
}

Value codegen::emitCast(CodeBuilder &b, Value stored, Type from, Type to) {
  ElementKind kind = getElementKind(to);
  if (isFloating(kind))
    return b.convertFloats(readAsFloats(b, stored, from), kind);
  unsigned width = to.getIntOrFloatBitWidth();
  Value integers;
  if (to.isFloat()) {
    integers =
        NarrowFloat(b, to, CodeBuilder::countLanes(stored)).encode(stored);
  } else if (width == 1) {
    Value floats = readAsFloats(b, stored, from);
    integers =
        b.emit<arith::CmpFOp>(UNE, floats, b.constant(floats.getType(), 0));
  } else {
    integers = readAsIntegers(b, stored, from);
  }
  integers = b.convertIntegers(integers, countBits(kind),
                               width > 1 && !from.isUnsignedInteger());
  if (width >= 8)
    return integers;
  return b.emit<arith::AndIOp>(
      integers, b.constant(integers.getType(), (1 << width) - 1));
}

/// Which NaN an instruction gives depends on the target and on the order of its
/// operands. This works on the bits, which no optimizer may swap for others.
Value codegen::emitResultBits(CodeBuilder &b, Value floats) {
  auto type = cast<FloatType>(getElementTypeOrSelf(floats));
  APInt nan = APFloat::getQNaN(type.getFloatSemantics()).bitcastToAPInt();
  Value bits = b.reinterpret(floats, b.getIntegerType(type.getWidth()));
  return b.selectIf(UNO, floats, floats,
                    b.constant(bits.getType(), nan.roundToDouble()), bits);
}
