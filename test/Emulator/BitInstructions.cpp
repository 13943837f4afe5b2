//===- BitInstructions.cpp - Logic, shifts and bit fields -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

#include <algorithm>

using namespace emulator;

static Word getLowBits(Word count) {
  return count >= 64 ? ~Word(0) : (Word(1) << count) - 1;
}

/// Shifts by any amount, filling with the sign if the type has one.
static Word shiftRight(Type type, Word value, Word amount) {
  if (type.isSigned())
    return static_cast<int64_t>(type.extend(value)) >>
           std::min<Word>(amount, 63);
  return amount < 64 ? (value & type.mask) >> amount : 0;
}

static Word concatenate(Word low, Word high) {
  return (low & u32.mask) | high << 32;
}

static Action decodeFunnelShift(Statement &statement, Type) {
  bool isLeft = statement.requireAny({"r", "l"});
  bool clamps = statement.requireAny({"wrap", "clamp"});
  return mapLanes<3>(statement, [=](Word low, Word high, uint32_t amount) {
    amount = clamps ? std::min(amount, 32U) : amount % 32;
    return concatenate(low, high) >> (isLeft ? 32 - amount : amount);
  });
}

static Action decodeExtract(Statement &statement, Type type) {
  return mapLanes<3>(statement,
                     [=](Word a, uint8_t position, uint8_t length) -> Word {
                       if (length == 0)
                         return 0;
                       return Type(type.kind, std::min<unsigned>(length, 64))
                           .extend(shiftRight(type, a, position));
                     });
}

static Action decodeInsert(Statement &statement, Type type) {
  return mapLanes<4>(
      statement, [=](Word field, Word base, uint8_t position, uint8_t length) {
        if (position >= type.width)
          return base;
        Word mask = getLowBits(length) << position;
        return (base & ~mask) | (field << position & mask);
      });
}

/// Each nibble of `selectors` picks a byte, or with its top bit the sign of
/// one.
static Word permute(Word a, Word b, Word selectors) {
  Word bytes = concatenate(a, b), result = 0;
  for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
    auto byte = static_cast<int8_t>(bytes >> 8 * (selectors & 7));
    result |= Word(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

static Action decodePermute(Statement &statement, Type) {
  std::optional<unsigned> mode =
      statement.takeAny({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (!mode)
    return mapLanes<3>(statement,
                       [](Word a, Word b, Word c) { return permute(a, b, c); });
  static constexpr uint16_t selectors[6][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  return mapLanes<3>(statement, [=](Word a, Word b, Word c) {
    return permute(a, b, selectors[*mode][c & 3]);
  });
}

static Action decodeTruthTable(Statement &statement, Type) {
  return mapLanes<4>(statement, [](Word a, Word b, Word c, Word table) {
    Word result = 0;
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

static Action decodeReverse(Statement &statement, Type type) {
  return mapLanes<1>(statement, [=](Word a) {
    Word result = 0;
    for (unsigned i = 0; i < type.width; ++i)
      result = result << 1 | (a >> i & 1);
    return result;
  });
}

static Action decodeFindBit(Statement &statement, Type type) {
  bool givesShift = statement.take("shiftamt");
  return mapLanes<1>(statement, [=](Word a) -> Word {
    Word length = std::bit_width((a & type.signBit ? ~a : a) & type.mask);
    return givesShift && length ? type.width - length : length - 1;
  });
}

static Action decodeShift(Statement &statement, Type type) {
  if (statement.is("shl"))
    return mapLanes<2>(statement, [](Word a, uint32_t amount) {
      return amount < 64 ? a << amount : 0;
    });
  return mapLanes<2>(statement, [=](Word a, uint32_t amount) {
    return shiftRight(type, a, amount);
  });
}

static Action decodeCount(Statement &statement, Type type) {
  if (statement.is("popc"))
    return mapLanes<1>(statement,
                       [=](Word a) { return std::popcount(a & type.mask); });
  return mapLanes<1>(statement, [=](Word a) {
    return type.width - std::bit_width(a & type.mask);
  });
}

template <size_t Arity, typename Function>
static Action decodeLogic(Statement &statement, Type) {
  return mapLanes<Arity>(statement, Function());
}

Action emulator::decodeBits(Statement &statement) {
  static const std::map<std::string_view, Action (*)(Statement &, Type)>
      decoders = {{"and", decodeLogic<2, std::bit_and<>>},
                  {"or", decodeLogic<2, std::bit_or<>>},
                  {"xor", decodeLogic<2, std::bit_xor<>>},
                  {"not", decodeLogic<1, std::bit_not<>>},
                  {"lop3", decodeTruthTable},
                  {"shl", decodeShift},
                  {"shr", decodeShift},
                  {"shf", decodeFunnelShift},
                  {"bfe", decodeExtract},
                  {"bfi", decodeInsert},
                  {"prmt", decodePermute},
                  {"popc", decodeCount},
                  {"clz", decodeCount},
                  {"brev", decodeReverse},
                  {"bfind", decodeFindBit}};
  auto found = decoders.find(statement.getOpcode());
  if (found == decoders.end())
    return {};
  return found->second(statement, statement.takeType());
}
