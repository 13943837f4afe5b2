//===- MbarrierInstructions.cpp - mbarrier and cp.async.bulk --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "StateSpace.h"
#include "TensorMap.h"

#include <cstring>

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

using Coordinates = std::array<int64_t, TensorMap::mostAxes>;

/// Returns the box that starts `at`, before its swizzle. What lies outside the
/// tensor is 0.
static std::vector<std::byte> gather(Warp &warp, const TensorMap &map,
                                     Coordinates at, const Coordinates &tap) {
  auto findEnd = [&](unsigned axis) {
    return static_cast<int64_t>(map.sizes[axis]) + map.upper[axis];
  };
  if (at[0] < 0 || at[0] % 16 != 0 ||
      (map.isIm2col && (at[1] < map.lower[1] || at[1] >= findEnd(1) ||
                        at[2] < map.lower[2] || at[2] >= findEnd(2))))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "a tensor copy starts off a chunk, or outside its box");
  std::vector<std::byte> box(size_t(map.rows) * map.rowBytes);
  for (size_t row = 0; row < map.rows; ++row) {
    Word source = map.address;
    bool isInside = true;
    for (unsigned axis = 0; axis < map.rank; ++axis) {
      Word coordinate = at[axis] + tap[axis];
      isInside &= coordinate < map.sizes[axis];
      source += coordinate * map.strides[axis];
    }
    if (isInside) {
      unsigned count = std::min<Word>(map.rowBytes, map.sizes[0] - at[0]);
      std::memcpy(&box[row * map.rowBytes],
                  accessGlobal(warp, source, count, Access::Read), count);
    }
    unsigned axis = 1;
    for (; axis + 1 < map.rank && at[axis] + map.steps[axis] >= findEnd(axis);
         ++axis)
      at[axis] = map.lower[axis]; // NOLINT(bugprone-signed-char-misuse)
    at[axis] += map.steps[axis];
  }
  return box;
}

static Action decodeTensorCopy(Statement &statement, const SharedAddress &to) {
  unsigned rank = statement.requireAny({"2d", "4d"}) == 0 ? 2 : 4;
  statement.take("tile");
  bool isIm2col = statement.take("im2col");
  std::vector<Register> start = statement.peekOperand().registers, offsets;
  if (start.size() != 1 + rank)
    refuse("a tensor copy needs ", rank, " coordinates");
  Address from = statement.takeAddress();
  SharedAddress mbarrier(statement, Space::Shared);
  if (isIm2col)
    offsets = statement.takeSources(rank - 2);
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      TensorMap map;
      Word address = from.compute(warp[from.base][lane]);
      for (size_t byte = 0; byte < sizeof(map); byte += 8)
        std::memcpy(
            reinterpret_cast<std::byte *>(&map) + byte,
            access(warp, lane, Space::Generic, address + byte, 8, Access::Read),
            8);
      if (address % 64 != 0 || map.tag != TensorMap::validTag ||
          map.rank != rank || map.isIm2col != isIm2col)
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "a tensor copy has no map of its kind");
      Coordinates at = {}, tap = {};
      for (unsigned axis = 0; axis < rank; ++axis)
        at[axis] = static_cast<int32_t>(warp[start[1 + axis]][lane]);
      for (size_t i = 0; i < offsets.size(); ++i)
        tap[1 + i] = static_cast<uint16_t>(warp[offsets[i]][lane]);

      // The swizzle takes bits 7 and up of an address into bits 4 and up.
      std::vector<std::byte> box = gather(warp, map, at, tap),
                             swizzled(box.size());
      for (size_t byte = 0; byte < box.size(); ++byte)
        swizzled[byte ^ (byte >> 3 & (map.rowBytes - 16))] = box[byte];
      warp.block.mbarriers.copy(mbarrier.compute(warp, lane),
                                warp.getThread(lane),
                                to.compute(warp, lane, 8 * map.rowBytes),
                                swizzled.data(), swizzled.size());
    });
  };
}

/// Returns the address and the size of the global memory that a bulk copy
/// reads.
static std::pair<Word, uint32_t>
locateBulk(Warp &warp, unsigned lane, const Address &from, Register size) {
  constexpr unsigned unit = SharedMemory::chunkSize;
  uint32_t count = warp[size][lane];
  if (count % unit)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk copy of ", count,
         " bytes is not a multiple of ", unit);
  Word source = from.compute(warp[from.base][lane]);
  checkAlignment(source, unit);
  return {source, count};
}

static Action decodeBulkPrefetch(Statement &statement) {
  statement.requireTarget(90, 80);
  for (std::string_view modifier : {"async", "L2", "global"})
    statement.require(modifier);
  Address from = statement.takeAddress();
  Register size = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      auto [source, count] = locateBulk(warp, lane, from, size);
      accessGlobal(warp, source, count, Access::Read);
    });
  };
}

static Action decodeBulkCopy(Statement &statement) {
  if (statement.take("prefetch"))
    return decodeBulkPrefetch(statement);
  bool namesBlock = statement.requireAny({"shared::cluster", "shared::cta"});
  statement.requireTarget(90, namesBlock ? 86 : 80);
  for (std::string_view modifier :
       {"async", "global", "mbarrier::complete_tx::bytes"})
    statement.require(modifier);
  SharedAddress to(statement, Space::Shared);
  if (statement.take("tensor"))
    return decodeTensorCopy(statement, to);
  Address from = statement.takeAddress();
  Register size = statement.takeSource();
  SharedAddress mbarrier(statement, Space::Shared);
  if (statement.take("L2::cache_hint"))
    statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      auto [source, count] = locateBulk(warp, lane, from, size);
      warp.block.mbarriers.copy(
          mbarrier.compute(warp, lane), warp.getThread(lane),
          to.compute(warp, lane, SharedMemory::chunkSize),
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
