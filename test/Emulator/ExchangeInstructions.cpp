//===- ExchangeInstructions.cpp - Values that cross between lanes ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

using namespace emulator;

Combiner emulator::takeCombiner(Statement &statement) {
  static constexpr std::array<Combiner, 7> combiners = {
      [](Type, Word a, Word b) { return a + b; },
      [](Type type, Word a, Word b) {
        return type.getRank(a) < type.getRank(b) ? a : b;
      },
      [](Type type, Word a, Word b) {
        return type.getRank(a) > type.getRank(b) ? a : b;
      },
      [](Type, Word a, Word b) { return a & b; },
      [](Type, Word a, Word b) { return a | b; },
      [](Type, Word a, Word b) { return a ^ b; },
      [](Type, Word, Word b) { return b; }};
  return combiners[statement.requireAny(
      {"add", "min", "max", "and", "or", "xor", "exch"})];
}

/// The caller takes the member mask, but these instructions read it too.
static Register peekMembers(Statement statement) {
  return statement.takeSource();
}

namespace {
enum class Shuffle { Up, Down, Butterfly, Index };
} // namespace

/// Returns the lane to read, unless that is out of range.
static std::optional<unsigned> findSourceLane(Shuffle mode, int lane,
                                              Word distance, Word limits) {
  int b = distance & 31, clamp = limits & 31, segmentMask = limits >> 8 & 31;
  int minLane = lane & segmentMask, maxLane = minLane | (clamp & ~segmentMask);
  int source = mode == Shuffle::Up          ? lane - b
               : mode == Shuffle::Down      ? lane + b
               : mode == Shuffle::Butterfly ? lane ^ b
                                            : minLane | (b & ~segmentMask);
  if (mode == Shuffle::Up ? source < maxLane : source > maxLane)
    return std::nullopt;
  return source;
}

static Action decodeShuffle(Statement &statement) {
  statement.require("b32");
  auto mode = Shuffle(statement.requireAny({"up", "down", "bfly", "idx"}));
  std::array<Register, 2> results = statement.takeResultPair();
  Register value = statement.takeSource(), distance = statement.takeSource(),
           limits = statement.takeSource(), members = peekMembers(statement);
  return [=](Warp &warp, LaneMask lanes) {
    Lanes values = warp[value];
    warp.forEachLane(lanes, [&](unsigned lane) {
      std::optional<unsigned> inRange =
          findSourceLane(mode, lane, warp[distance][lane], warp[limits][lane]);
      unsigned source = inRange.value_or(lane);
      bool takesPart = (lanes & warp[members][lane]) >> source & 1;
      warp[results[0]][lane] = takesPart ? values[source] : unspecified;
      warp[results[1]][lane] = inRange.has_value();
    });
  };
}

static Action decodeReduction(Statement &statement) {
  Type type = statement.takeType();
  if (type.isFloat())
    refuse("redux is only emulated for integers");
  Combiner combine = takeCombiner(statement);
  Register result = statement.takeResult(), value = statement.takeSource(),
           members = peekMembers(statement);
  return [=](Warp &warp, LaneMask lanes) {
    Lanes values = warp[value];
    warp.forEachLane(lanes, [&](unsigned lane) {
      Word total = values[lane];
      warp.forEachLane(
          lanes & warp[members][lane] & ~(1U << lane),
          [&](unsigned other) { total = combine(type, total, values[other]); });
      warp[result][lane] = total;
    });
  };
}

static Action decodeVote(Statement &statement) {
  enum { All, Any, Uniform, Ballot };
  unsigned mode = statement.requireAny({"all", "any", "uni", "ballot"});
  statement.require(mode == Ballot ? "b32" : "pred");
  Register result = statement.takeResult();
  std::pair<Register, bool> condition = statement.takeCondition();
  Register members = peekMembers(statement);
  return [=](Warp &warp, LaneMask lanes) {
    LaneMask inFavor =
        warp.test(condition.first) ^ (condition.second ? allLanes : 0);
    warp.forEachLane(lanes, [&](unsigned lane) {
      LaneMask voters = lanes & warp[members][lane], votes = inFavor & voters;
      bool all = votes == voters, any = votes != 0;
      warp[result][lane] =
          std::array<Word, 4>{all, any, all || !any, votes}[mode];
    });
  };
}

/// The manual leaves the choice open, so this takes the least likely lane.
static Action decodeElection(Statement &statement) {
  statement.requireTarget(90, 80);
  std::array<Register, 2> results = statement.takeResultPair();
  Register members = peekMembers(statement);
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      unsigned leader = std::bit_width(lanes & warp[members][lane]) - 1;
      warp[results[0]][lane] = leader;
      warp[results[1]][lane] = lane == leader;
    });
  };
}

Action emulator::decodeExchange(Statement &statement) {
  auto *decoder = statement.is("shfl")    ? decodeShuffle
                  : statement.is("redux") ? decodeReduction
                  : statement.is("elect") ? decodeElection
                  : statement.is("vote")  ? decodeVote
                                          : nullptr;
  if (!decoder)
    return {};
  statement.require("sync");
  return decoder(statement);
}
