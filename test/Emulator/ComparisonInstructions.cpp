//===- ComparisonInstructions.cpp - setp and selp -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "FloatFormat.h"
#include "Instructions.h"

using namespace emulator;

namespace {
/// A comparison is the set of outcomes for which it holds.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
} // namespace

static unsigned takeComparison(Statement &statement, Type type) {
  // Each name's position, counting from 1, is its set of outcomes.
  if (type.isFloat())
    return 1 + statement.requireAny({"lt", "eq", "le", "gt", "ne", "ge", "num",
                                     "nan", "ltu", "equ", "leu", "gtu", "neu",
                                     "geu"});
  if (type.kind == Type::Unsigned)
    if (std::optional<unsigned> index =
            statement.takeAny({"lo", "ls", "hi", "hs"}))
      return std::array<unsigned, 4>{Less, Less | Equal, Greater,
                                     Greater | Equal}[*index];
  return 1 + statement.requireAny({"lt", "eq", "le", "gt", "ne", "ge"});
}

template <typename Number>
static Outcome compare(Number a, Number b) {
  return a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
}

static Outcome compare(Type type, Word a, Word b) {
  if (!type.isFloat())
    return compare(type.getRank(a), type.getRank(b));
  unsigned width = type.kind == Type::HalfPair ? 16 : type.width;
  return compare(decodeFloat(a, width), decodeFloat(b, width));
}

static Action decodeSetPredicate(Statement &statement) {
  Type type = statement.takeType();
  unsigned accepted = takeComparison(statement, type);
  enum { And, Or, Xor };
  std::optional<unsigned> logic = statement.takeAny({"and", "or", "xor"});
  if (!logic && statement.peekOperand().registers.size() == 1)
    return mapLanes<2>(statement, [=](Word a, Word b) {
      return (compare(type, a, b) & accepted) != 0;
    });

  std::array<Register, 2> results = statement.takeResultPair();
  Register a = statement.takeSource(), b = statement.takeSource();
  std::pair<Register, bool> condition = {Sink, false};
  if (logic)
    condition = statement.takeCondition();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      Word x = warp[a][lane], y = warp[b][lane];
      bool first = compare(type, x, y) & accepted, second = !first;
      if (type.kind == Type::HalfPair)
        second = compare(type, x >> 16, y >> 16) & accepted;
      bool other = (warp[condition.first][lane] & 1) != condition.second;
      auto combine = [&](bool value) {
        if (!logic)
          return value;
        return *logic == And  ? value && other
               : *logic == Or ? value || other
                              : value != other;
      };
      warp[results[0]][lane] = combine(first);
      warp[results[1]][lane] = combine(second);
    });
  };
}

Action emulator::decodeComparison(Statement &statement) {
  if (statement.is("setp"))
    return decodeSetPredicate(statement);
  if (!statement.is("selp"))
    return {};
  statement.takeType();
  return mapLanes<3>(statement, [](Word a, Word b, Word condition) {
    return condition & 1 ? a : b;
  });
}
