//===- ConversionInstructions.cpp - mov and cvt ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "FloatFormat.h"
#include "Instructions.h"

#include <algorithm>

using namespace emulator;

static Action decodeUnpack(Statement &statement, Type type, size_t count) {
  std::vector<Register> parts = statement.takeResults(count);
  Register whole = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    Lanes values = warp[whole];
    for (Register part : parts) {
      warp.write(part, values, lanes);
      for (Word &value : values)
        value >>= type.width / count;
    }
  };
}

static Action decodeMove(Statement &statement) {
  Type type = statement.takeType();
  if (size_t count = statement.peekOperand().registers.size(); count > 1)
    return decodeUnpack(statement, type, count);

  Register whole = statement.takeResult();
  std::vector<Register> parts =
      statement.takeSources(statement.peekOperand().registers.size());
  if (parts.size() == 1)
    return [whole, source = parts[0]](Warp &warp, LaneMask lanes) {
      warp.write(whole, warp[source], lanes);
    };
  if (type.width < 8 * parts.size())
    refuse("mov packs too many values");
  Type partType(Type::Bits, type.width / parts.size());
  return [=](Warp &warp, LaneMask lanes) {
    Lanes values = {};
    for (size_t i = 0; i < parts.size(); ++i)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        values[lane] |= (warp[parts[i]][lane] & partType.mask)
                        << i * partType.width;
    warp.write(whole, values, lanes);
  };
}

static Rounding takeRounding(Statement &statement) {
  return Rounding(statement.requireAny({"rn", "rz", "rm", "rp"}));
}

static Rounding takeIntegralRounding(Statement &statement) {
  return Rounding(statement.requireAny({"rni", "rzi", "rmi", "rpi"}));
}

static Action decodeIntegerToInteger(Statement &statement, Type to, Type from) {
  if (statement.take("sat"))
    return mapLanes<1>(statement,
                       [=](Word a) { return to.saturate(from.toInteger(a)); });
  return mapLanes<1>(statement,
                     [=](Word a) { return to.extend(from.extend(a)); });
}

static Action decodeIntegerToFloat(Statement &statement, Type to, Type from) {
  Rounding rounding = takeRounding(statement);
  if (rounding == Rounding::NearestEven && from.width <= 32)
    return mapLanes<1>(statement, [=](Word a) {
      return encodeFloat(static_cast<int64_t>(from.extend(a)), to.width);
    });
  return mapLanes<1>(statement, [=](Word a) {
    return encodeFloat(from.toInteger(a), to.width, rounding);
  });
}

static Action decodeFloatToInteger(Statement &statement, Type to, Type from) {
  Rounding rounding = takeIntegralRounding(statement);
  statement.take("sat"); // It saturates either way.
  Word nanResult = from.width == 64 || to.width == 64
                       ? to.extend(Word(1) << (to.width - 1))
                       : 0;
  return mapLanes<1>(statement, [=](Word a) {
    double value = roundToIntegral(decodeFloat(a, from.width), rounding);
    if (std::fabs(value) < 0x1p63)
      return to.saturate(static_cast<int64_t>(value));
    if (std::isnan(value))
      return nanResult;
    return to.saturate(
        static_cast<__int128>(std::clamp(value, -0x1p64, 0x1p64)));
  });
}

static Action decodeFloatToFloat(Statement &statement, Type to, Type from) {
  if (to.kind == Type::HalfPair)
    return mapLanes<2>(
        statement, [rounding = takeRounding(statement)](Word high, Word low) {
          return encodeFloat(decodeFloat(high, 32), 16, rounding) << 16 |
                 encodeFloat(decodeFloat(low, 32), 16, rounding);
        });
  if (to.width < from.width)
    return mapLanes<1>(
        statement, [=, rounding = takeRounding(statement)](Word a) {
          return encodeFloat(decodeFloat(a, from.width), to.width, rounding);
        });
  if (to.width == from.width)
    return mapLanes<1>(
        statement, [=, rounding = takeIntegralRounding(statement)](Word a) {
          return encodeFloat(
              roundToIntegral(decodeFloat(a, from.width), rounding), to.width);
        });
  return mapLanes<1>(statement, [=](Word a) {
    return encodeFloat(decodeFloat(a, from.width), to.width);
  });
}

/// cvt.pack saturates two values, and shifts them in below a third if they fit.
static Action decodePack(Statement &statement, Type to) {
  statement.require("sat");
  auto pack = [=](Word high, Word low, Word rest = 0) {
    for (Word value : {high, low})
      rest = rest << to.width | (to.saturate(s32.toInteger(value)) & to.mask);
    return rest;
  };
  return statement.take("b32") ? mapLanes<3>(statement, pack)
                               : mapLanes<2>(statement, pack);
}

Action emulator::decodeConversion(Statement &statement) {
  if (statement.is("mov"))
    return decodeMove(statement);
  if (!statement.is("cvt"))
    return {};
  Type to = statement.takeType(), from = statement.takeType();
  if (statement.take("pack"))
    return decodePack(statement, to);
  if (from.isFloat())
    return to.isFloat() ? decodeFloatToFloat(statement, to, from)
                        : decodeFloatToInteger(statement, to, from);
  return to.isFloat() ? decodeIntegerToFloat(statement, to, from)
                      : decodeIntegerToInteger(statement, to, from);
}
