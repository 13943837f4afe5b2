//===- FloatInstructions.cpp - Float arithmetic ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Everything is computed in double and then rounded to the instruction's type.
// A double has over twice the digits of an f32, so rounding twice gives the
// same result as rounding once, except in an f32 fma.
//
//===----------------------------------------------------------------------===//

#include "FloatFormat.h"
#include "Instructions.h"

using namespace emulator;

template <size_t Arity, typename Function>
static Action mapFloats(Statement &statement, Type type, Function function) {
  auto apply = [=](unsigned width, auto... words) {
    return encodeFloat(function(decodeFloat(words, width)...), width);
  };
  // By far the most common type gets a loop of its own.
  if (type.kind == Type::Float && type.width == 32)
    return mapLanes<Arity>(statement,
                           [=](auto... words) { return apply(32, words...); });
  return mapLanes<Arity>(statement, [=](auto... words) {
    if (type.kind == Type::HalfPair)
      return apply(16, words...) | apply(16, words >> 16 ...) << 16;
    return apply(type.width, words...);
  });
}

template <size_t Arity, typename Function>
static Action mapRounded(Statement &statement, Function function) {
  if (statement.takeAny({"rz", "rm", "rp"}))
    refuse(statement.getOpcode(), " is only emulated with .rn");
  if (!statement.take("rn"))
    refuse(statement.getOpcode(), " lacks .rn, so ptxas may contract it");
  return mapFloats<Arity>(statement, statement.takeType(), function);
}

static Action decodeFusedMultiplyAdd(Statement &statement) {
  if (Statement(statement).take("f32"))
    return mapRounded<3>(
        statement, [](float a, float b, float c) { return std::fma(a, b, c); });
  return mapRounded<3>(statement, [](double a, double b, double c) {
    return std::fma(a, b, c);
  });
}

static Action decodeMinOrMax(Statement &statement) {
  bool isMin = statement.is("min"), keepsNan = statement.take("NaN");
  return mapFloats<2>(statement, statement.takeType(), [=](double a, double b) {
    if (std::isnan(a) || std::isnan(b))
      return std::isnan(a) == keepsNan ? a : b;
    bool isLess = a == b ? std::signbit(a) : a < b;
    return isLess == isMin ? a : b;
  });
}

static Action decodeClassTest(Statement &statement) {
  enum { Finite, Infinite, Number, NotANumber, Normal, Subnormal };
  unsigned test = statement.requireAny(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  unsigned width = statement.takeType().width;
  double smallestNormal = width == 32 ? 0x1p-126 : 0x1p-1022;
  return mapLanes<1>(statement, [=](Word bits) {
    double value = decodeFloat(bits, width);
    bool isSubnormal = value != 0 && std::fabs(value) < smallestNormal;
    switch (test) {
    case Finite:
      return std::isfinite(value);
    case Infinite:
      return std::isinf(value);
    case Number:
      return !std::isnan(value);
    case NotANumber:
      return std::isnan(value);
    case Normal: // The manual counts zero as normal.
      return std::isfinite(value) && !isSubnormal;
    default:
      return isSubnormal;
    }
  });
}

Action emulator::decodeFloatArithmetic(Statement &statement) {
  if (statement.is("add"))
    return mapRounded<2>(statement, std::plus<>());
  if (statement.is("sub"))
    return mapRounded<2>(statement, std::minus<>());
  if (statement.is("mul"))
    return mapRounded<2>(statement, std::multiplies<>());
  if (statement.is("div"))
    return mapRounded<2>(statement, std::divides<>());
  if (statement.is("rcp"))
    return mapRounded<1>(statement, [](double a) { return 1 / a; });
  if (statement.is("sqrt"))
    return mapRounded<1>(statement, [](double a) { return std::sqrt(a); });
  if (statement.is("fma") || statement.is("mad"))
    return decodeFusedMultiplyAdd(statement);
  if (statement.is("min") || statement.is("max"))
    return decodeMinOrMax(statement);
  if (statement.is("testp"))
    return decodeClassTest(statement);
  // These two may change a NaN's payload, so here they do.
  if (statement.is("neg"))
    return mapFloats<1>(statement, statement.takeType(), std::negate<>());
  if (statement.is("abs"))
    return mapFloats<1>(statement, statement.takeType(),
                        [](double a) { return std::fabs(a); });
  if (statement.is("copysign")) {
    Word magnitudeMask = statement.takeType().mask >> 1;
    return mapLanes<2>(statement, [=](Word sign, Word magnitude) {
      return (sign & ~magnitudeMask) | (magnitude & magnitudeMask);
    });
  }
  return {};
}
