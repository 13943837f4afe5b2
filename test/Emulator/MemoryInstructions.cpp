//===- MemoryInstructions.cpp - Loads, stores, atomics and copies ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "StateSpace.h"

#include <cstring>

using namespace emulator;

static_assert(std::endian::native == std::endian::little);

/// Calls `copy` with the size as a constant, so that a memcpy is one move.
template <typename Copy>
static void withConstantSize(Type type, Copy copy) {
  switch (type.width) {
  case 8:
    return copy(1);
  case 16:
    return copy(2);
  case 32:
    return copy(4);
  default:
    return copy(8);
  }
}

static Word load(const std::byte *bytes, Type type) {
  Word value = 0;
  withConstantSize(type,
                   [&](size_t size) { std::memcpy(&value, bytes, size); });
  return type.extend(value);
}

static void store(std::byte *bytes, Type type, Word value) {
  withConstantSize(type,
                   [&](size_t size) { std::memcpy(bytes, &value, size); });
}

/// One thread runs at a time and there are no caches, so these change nothing.
static void skipOrderingAndCacheHints(Statement &statement) {
  statement.takeAny(
      {"volatile", "weak", "relaxed", "acquire", "release", "acq_rel", "sc"});
  statement.takeAny({"cta", "gpu", "gl", "sys"});
  statement.takeAny({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  statement.takeAny({"L1::evict_normal", "L1::evict_unchanged",
                     "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
}

static Type takeStoredType(Statement &statement) {
  Type type = statement.takeType();
  if (type.kind == Type::Predicate)
    refuse("memory cannot hold a predicate");
  return type;
}

static unsigned takeVectorLength(Statement &statement) {
  return statement.take("v4") ? 4 : statement.take("v2") ? 2 : 1;
}

static Space takeWritableSpace(Statement &statement) {
  if (statement.takeAny({"param", "const"}))
    refuse(statement.getOpcode(), " writes to a read-only space");
  return takeSpace(statement);
}

static Action decodeLoad(Statement &statement) {
  skipOrderingAndCacheHints(statement);
  statement.take("nc");
  statement.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  Space space = takeSpace(statement);
  Type type = takeStoredType(statement);
  std::vector<Register> results =
      statement.takeResults(takeVectorLength(statement));
  Address address = statement.takeAddress();
  unsigned size = type.getSize() * results.size();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      const std::byte *bytes =
          access(warp, lane, space, address.compute(warp[address.base][lane]),
                 size, Access::Read);
      for (Register result : results) {
        warp[result][lane] = load(bytes, type);
        bytes += type.getSize();
      }
    });
  };
}

static Action decodeStore(Statement &statement) {
  skipOrderingAndCacheHints(statement);
  Space space = takeWritableSpace(statement);
  Type type = takeStoredType(statement);
  Address address = statement.takeAddress();
  std::vector<Register> values =
      statement.takeSources(takeVectorLength(statement));
  unsigned size = type.getSize() * values.size();
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      std::byte *bytes =
          access(warp, lane, space, address.compute(warp[address.base][lane]),
                 size, Access::Write);
      for (Register value : values) {
        store(bytes, type, warp[value][lane]);
        bytes += type.getSize();
      }
    });
  };
}

static Action decodeAtomic(Statement &statement) {
  skipOrderingAndCacheHints(statement);
  Space space = takeWritableSpace(statement);
  Type type = takeStoredType(statement);
  if (type.isFloat())
    refuse("a float atomic rounds in no fixed order");
  bool compares = statement.take("cas");
  Combiner combine = compares ? nullptr : takeCombiner(statement);
  Register result = statement.is("atom") ? statement.takeResult() : Sink;
  Address address = statement.takeAddress();
  Register operand = statement.takeSource();
  Register replacement = compares ? statement.takeSource() : Sink;
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      std::byte *bytes =
          access(warp, lane, space, address.compute(warp[address.base][lane]),
                 type.getSize(), Access::Atomic);
      Word old = load(bytes, type), value = type.extend(warp[operand][lane]);
      if (!compares)
        store(bytes, type, combine(type, old, value));
      else if (old == value)
        store(bytes, type, warp[replacement][lane]);
      warp[result][lane] = old;
    });
  };
}

static Action decodeStartCopy(Statement &statement) {
  bool bypassesCache = statement.requireAny({"ca", "cg"});
  statement.requireAny({"shared", "shared::cta"});
  statement.require("global");
  statement.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  Address to = statement.takeAddress(), from = statement.takeAddress();
  Word size = statement.takeLiteral();
  if (size != 16 && (bypassesCache || (size != 4 && size != 8)))
    refuse("this cp.async cannot copy ", size, " bytes");
  std::optional<Register> sourceSize;
  if (statement.countOperands()) {
    if (statement.peekOperand().width == 1)
      refuse("cp.async is not emulated with a predicate operand");
    sourceSize = statement.takeSource();
  }
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      Word target = to.compute(warp[to.base][lane]);
      Word source = from.compute(warp[from.base][lane]);
      uint32_t count = sourceSize ? warp[*sourceSize][lane] : size;
      if (count > size)
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "cp.async reads ", count,
             " bytes to copy ", size);
      checkAlignment(target, size);
      checkAlignment(source, size);
      countShared(warp, lane, target, size, Access::Write);
      std::byte *bytes =
          warp.block.shared.startCopy(target, size, warp.getThread(lane));
      if (count)
        std::memcpy(bytes, accessGlobal(warp, source, count, Access::Read),
                    count);
      std::fill(bytes + count, bytes + size, std::byte(0));
    });
  };
}

static Action decodeAsyncCopy(Statement &statement) {
  statement.require("async");
  enum { Commit, Wait, CommitAndWait };
  std::optional<unsigned> step =
      statement.takeAny({"commit_group", "wait_group", "wait_all"});
  if (!step)
    return decodeStartCopy(statement);
  Word keptGroups = *step == Wait ? statement.takeLiteral() : 0;
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(lanes, [&](unsigned lane) {
      if (*step != Wait)
        warp.block.shared.commitCopies(warp.getThread(lane));
      if (*step != Commit)
        warp.block.shared.waitForCopies(warp.getThread(lane), keptGroups);
    });
  };
}

static Action decodeAddressConversion(Statement &statement) {
  statement.require("u64");
  Word window = getWindow(takeSpace(statement));
  Word offset = statement.take("to") ? -window : window;
  return mapLanes<1>(statement, [=](Word address) { return address + offset; });
}

static Action decodeProxyFence(Statement &statement) {
  statement.requireTarget(90, 80);
  statement.require("async");
  statement.takeAny({"shared::cta", "shared::cluster"});
  bool coversShared = !statement.take("global");
  return [=](Warp &warp, LaneMask lanes) {
    warp.forEachLane(coversShared ? lanes : 0, [&](unsigned lane) {
      warp.block.shared.fenceProxy(warp.getThread(lane));
    });
  };
}

Action emulator::decodeMemory(Statement &statement) {
  if (statement.is("ld") || statement.is("ldu"))
    return decodeLoad(statement);
  if (statement.is("st"))
    return decodeStore(statement);
  if (statement.is("atom") || statement.is("red"))
    return decodeAtomic(statement);
  if (statement.is("cp"))
    return decodeAsyncCopy(statement);
  if (statement.is("cvta"))
    return decodeAddressConversion(statement);
  if (statement.is("fence") && statement.take("proxy"))
    return decodeProxyFence(statement);
  if (statement.is("prefetch")) {
    statement.takeAny({"global", "param"});
    statement.requireAny(
        {"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
    statement.takeAddress();
  } else if (statement.is("fence") && statement.take("mbarrier_init")) {
    statement.requireTarget(90, 80);
    statement.require("release");
    statement.require("cluster");
  } else if (statement.is("membar") || statement.is("fence")) {
    skipOrderingAndCacheHints(statement);
  } else {
    return {};
  }
  return [](Warp &, LaneMask) {};
}
