//===- IntegerInstructions.cpp - Integer arithmetic -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

using namespace emulator;

/// add, sub, addc and subc, when they read or write the carry flag.
static Action decodeWithCarry(Statement &statement, bool writesCarry) {
  Type type(Type::Unsigned, statement.takeType().width);
  bool readsCarry = statement.is("addc") || statement.is("subc");
  bool subtracts = statement.is("sub") || statement.is("subc");
  Register result = statement.takeResult(), a = statement.takeSource(),
           b = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      __int128 term = type.toInteger(warp[b][lane]) +
                      (readsCarry ? warp[CarryFlag][lane] & 1 : 0);
      __int128 total =
          type.toInteger(warp[a][lane]) + (subtracts ? -term : term);
      warp[result][lane] = total;
      if (writesCarry)
        warp[CarryFlag][lane] = total >> type.width != 0;
    });
  };
}

static Action decodeAddOrSubtract(Statement &statement) {
  if (statement.take("cc"))
    return decodeWithCarry(statement, /*writesCarry=*/true);
  Type type = statement.takeType();
  if (statement.take("sat"))
    return mapLanes<2>(
        statement, [type, sign = statement.is("add") ? 1 : -1](Word a, Word b) {
          return type.saturate(type.toInteger(a) + sign * type.toInteger(b));
        });
  if (statement.is("add"))
    return mapLanes<2>(statement, std::plus<>());
  return mapLanes<2>(statement, std::minus<>());
}

template <typename Multiply>
static Action mapProduct(Statement &statement, Multiply multiply) {
  if (statement.is("mul"))
    return mapLanes<2>(statement, multiply);
  return mapLanes<3>(
      statement, [=](Word a, Word b, Word c) { return multiply(a, b) + c; });
}

static Action decodeMultiply(Statement &statement) {
  Type type = statement.takeType();
  if (statement.take("wide"))
    return mapProduct(statement, [=](Word a, Word b) {
      return type.extend(a) * type.extend(b);
    });
  if (statement.take("hi"))
    return mapProduct(statement, [=](Word a, Word b) -> Word {
      using Wide = unsigned __int128;
      return Wide(type.toInteger(a)) * Wide(type.toInteger(b)) >> type.width;
    });
  statement.require("lo");
  return mapProduct(statement, std::multiplies<>());
}

static Action decodeDivide(Statement &statement) {
  Type type = statement.takeType();
  return mapLanes<2>(
      statement,
      [type, isQuotient = statement.is("div")](Word a, Word b) -> Word {
        __int128 dividend = type.toInteger(a), divisor = type.toInteger(b);
        if (divisor == 0)
          return unspecified;
        return isQuotient ? dividend / divisor : dividend % divisor;
      });
}

static Action decodeMinOrMax(Statement &statement) {
  Type type = statement.takeType();
  return mapLanes<2>(
      statement, [type, isMin = statement.is("min")](Word a, Word b) {
        return (type.getRank(a) < type.getRank(b)) == isMin ? a : b;
      });
}

/// dp4a and dp2a: `a` has `Count` elements, which meet as many bytes of `b`.
template <unsigned Count>
static Action decodeDotProduct(Statement &statement) {
  Type aType(statement.takeType().kind, 32 / Count);
  Type bType(statement.takeType().kind, 8);
  unsigned bShift = Count == 2 ? 16 * statement.requireAny({"lo", "hi"}) : 0;
  return mapLanes<3>(statement, [=](Word a, Word b, Word sum) {
    for (unsigned i = 0; i < Count; ++i)
      sum += int32_t(aType.extend(a >> (32 / Count * i))) *
             int32_t(bType.extend(b >> (bShift + 8 * i)));
    return sum;
  });
}

/// add, min and max of the two halves of a word.
static Action decodePairs(Statement &statement, Type half) {
  statement.requireTarget(90, 80);
  bool adds = statement.is("add"), isMin = statement.is("min");
  bool rectifies = !adds && half.isSigned() && statement.take("relu");
  auto combine = [=](Word a, Word b) {
    Word chosen = (half.getRank(a) < half.getRank(b)) == isMin ? a : b;
    if (rectifies && chosen & half.signBit)
      chosen = 0;
    return (adds ? a + b : chosen) & half.mask;
  };
  return mapLanes<2>(statement, [=](Word a, Word b) {
    return combine(a, b) | combine(a >> 16, b >> 16) << 16;
  });
}

Action emulator::decodeInteger(Statement &statement) {
  if (statement.is("add") || statement.is("min") || statement.is("max"))
    if (std::optional<unsigned> isSigned =
            statement.takeAny({"u16x2", "s16x2"}))
      return decodePairs(statement,
                         Type(*isSigned ? Type::Signed : Type::Unsigned, 16));
  if (statement.is("add") || statement.is("sub"))
    return decodeAddOrSubtract(statement);
  if (statement.is("addc") || statement.is("subc"))
    return decodeWithCarry(statement, statement.take("cc"));
  if (statement.is("mul") || statement.is("mad"))
    return decodeMultiply(statement);
  if (statement.is("div") || statement.is("rem"))
    return decodeDivide(statement);
  if (statement.is("min") || statement.is("max"))
    return decodeMinOrMax(statement);
  if (statement.is("dp4a"))
    return decodeDotProduct<4>(statement);
  if (statement.is("dp2a"))
    return decodeDotProduct<2>(statement);
  if (statement.is("neg")) {
    statement.takeType();
    return mapLanes<1>(statement, std::negate<>());
  }
  if (statement.is("abs"))
    return mapLanes<1>(statement, [type = statement.takeType()](Word a) {
      return a & type.signBit ? -a : a;
    });
  return {};
}
