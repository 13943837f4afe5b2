//===- MbarrierInstructions.cpp - mbarrier and cp.async.bulk --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "StateSpace.h"

using namespace emulator;

namespace {
/// An operand that must point into the block's shared memory.
struct SharedAddress {
  SharedAddress(Statement &statement, Space space)
      : address(statement.takeAddress()),
        window(space == Space::Generic ? getWindow(Space::Shared) : 0) {
    if (space != Space::Generic && space != Space::Shared)
      refuse(statement.getOpcode(), " needs shared memory");
  }

  Word compute(Warp &warp, unsigned lane, unsigned alignment = 8) const {
    Word result = address.compute(warp[address.base][lane]) - window;
    checkAlignment(result, alignment);
    return result;
  }

  Address address;
  Word window;
};
} // namespace

/// Decodes `[mbarrier], count`.
static Action decodeUpdate(Statement &statement, Space space,
                           void (Mbarriers::*update)(Word, unsigned,
                                                     uint32_t)) {
  SharedAddress address(statement, space);
  Register count = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      (warp.block.mbarriers.*update)(address.compute(warp, lane),
                                     warp.getThread(lane), warp[count][lane]);
    });
  };
}

static Action decodeInvalidate(Statement &statement, Space space) {
  SharedAddress address(statement, space);
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      warp.block.mbarriers.invalidate(address.compute(warp, lane),
                                      warp.getThread(lane));
    });
  };
}

static Action decodeArrive(Statement &statement, Space space) {
  statement.take("release");
  statement.takeAny({"cta", "cluster"});
  bool expectsBytes = statement.take("expect_tx");
  Register state = statement.takeResult();
  SharedAddress address(statement, space);
  std::optional<Register> operand;
  if (expectsBytes || statement.countOperands()) {
    statement.requireTarget(90, expectsBytes ? 80 : 78);
    operand = statement.takeSource();
  }
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      Word object = address.compute(warp, lane);
      unsigned thread = warp.getThread(lane);
      uint32_t value = operand ? warp[*operand][lane] : 1;
      if (expectsBytes)
        warp.block.mbarriers.expectBytes(object, thread, value);
      warp.block.mbarriers.arrive(object, thread, expectsBytes ? 1 : value);
      // No instruction that reads the state is emulated.
      warp[state][lane] = unspecified;
    });
  };
}

static Action decodeWait(Statement &statement, Space space) {
  statement.requireTarget(90, 78);
  statement.require("parity");
  statement.take("acquire");
  statement.takeAny({"cta", "cluster"});
  Register result = statement.takeResult();
  SharedAddress address(statement, space);
  Register parity = statement.takeSource();
  if (statement.countOperands())
    statement.takeSource(); // The time limit is only a hint.
  return [=](Warp &warp, LaneMask lanes) {
    Mbarriers &mbarriers = warp.block.mbarriers;
    bool isDelayed = false;
    warp.forEachLane(lanes, [&](unsigned lane) {
      isDelayed |= mbarriers.takeDelay(address.compute(warp, lane),
                                       warp.getThread(lane));
    });
    warp.forEachLane(lanes, [&](unsigned lane) {
      uint32_t phase = warp[parity][lane];
      if (phase > 1)
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, phase, " is not a parity");
      bool isOver = !isDelayed && mbarriers.test(address.compute(warp, lane),
                                                 warp.getThread(lane), phase);
      warp[result][lane] = isOver;
      if (!isOver)
        warp.yield();
    });
  };
}

static Action decodeBulkCopy(Statement &statement) {
  bool namesBlock = statement.requireAny({"shared::cluster", "shared::cta"});
  statement.requireTarget(90, namesBlock ? 86 : 80);
  for (std::string_view modifier :
       {"async", "global", "mbarrier::complete_tx::bytes"})
    statement.require(modifier);
  SharedAddress to(statement, Space::Shared);
  Address from = statement.takeAddress();
  Register size = statement.takeSource();
  SharedAddress mbarrier(statement, Space::Shared);
  if (statement.take("L2::cache_hint"))
    statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      constexpr unsigned unit = SharedMemory::chunkSize;
      uint32_t count = warp[size][lane];
      if (count % unit)
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk copy of ", count,
             " bytes is not a multiple of ", unit);
      Word source = from.compute(warp[from.base][lane]);
      checkAlignment(source, unit);
      warp.block.mbarriers.copy(
          mbarrier.compute(warp, lane), warp.getThread(lane),
          to.compute(warp, lane, unit),
          accessGlobal(warp, source, count, Access::Read), count);
    });
  };
}

Action emulator::decodeMbarrier(Statement &statement) {
  if (statement.is("cp") && statement.take("bulk"))
    return decodeBulkCopy(statement);
  if (!statement.is("mbarrier"))
    return {};
  statement.require("b64");
  Space space = takeSpace(statement);
  if (statement.take("init"))
    return decodeUpdate(statement, space, &Mbarriers::initialize);
  if (statement.take("inval"))
    return decodeInvalidate(statement, space);
  if (statement.take("arrive"))
    return decodeArrive(statement, space);
  if (statement.take("try_wait"))
    return decodeWait(statement, space);
  statement.require("expect_tx");
  statement.requireTarget(90, 80);
  statement.take("relaxed");
  statement.takeAny({"cta", "cluster"});
  return decodeUpdate(statement, space, &Mbarriers::expectBytes);
}
