//===- StateSpace.cpp - From addresses to the host's bytes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StateSpace.h"

using namespace emulator;

static void checkBounds(const char *space, Word address, unsigned size,
                        uint64_t limit) {
  if (address > limit || size > limit - address)
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, space, " access of ", size, " bytes at ",
         static_cast<int64_t>(address), " is beyond the kernel's ", limit,
         " bytes");
}

static Space findSpace(Word generic) {
  for (Space space : {Space::Shared, Space::Local, Space::Param})
    if (generic - getWindow(space) <= UINT32_MAX)
      return space;
  return Space::Global;
}

static void checkOverlap(Warp &warp, Word address, unsigned size, Access kind) {
  auto [written, startsEarly] = warp.block.overlap;
  if (startsEarly &&
      !warp.block.ordering.follows(warp.index, EarlierKernels, 0)) {
    if (kind != Access::Read)
      fail(CUDA_ERROR_LAUNCH_FAILED, "global write before griddepcontrol.wait");
    if (written->containsAny(address, size))
      fail(CUDA_ERROR_LAUNCH_FAILED, "global read before griddepcontrol.wait "
                                     "of bytes that the graph wrote");
  }
  if (kind != Access::Read)
    written->add(address, size);
}

std::byte *emulator::accessGlobal(Warp &warp, Word address, unsigned size,
                                  Access kind) {
  if (warp.block.overlap.written)
    checkOverlap(warp, address, size, kind);
  if (Counter *counter = warp.block.counter) {
    counter->noteGlobal(address, size);
    if (kind != Access::Read)
      counter->noteWrite(warp.index);
  }
  return warp.block.global.access(address, size);
}

void emulator::countShared(Warp &warp, unsigned lane, Word address,
                           unsigned size, Access kind) {
  Counter *counter = warp.block.counter;
  if (!counter)
    return;
  counter->noteShared(lane, address, size);
  if (kind != Access::Read)
    counter->noteWrite(warp.index);
}

std::byte *emulator::access(Warp &warp, unsigned lane, Space space,
                            Word address, unsigned size, Access kind) {
  checkAlignment(address, size);
  if (space == Space::Generic) {
    space = findSpace(address);
    address -= getWindow(space);
  }
  Block &block = warp.block;
  switch (space) {
  case Space::Shared:
    countShared(warp, lane, address, size, kind);
    if (kind == Access::Read)
      return block.shared.read(address, size, warp.getThread(lane));
    if (kind == Access::Write)
      return block.shared.write(address, size, warp.getThread(lane));
    return block.shared.updateAtomically(address, size, warp.getThread(lane));
  case Space::Local:
    checkBounds("local", address, size, block.kernel.localBytes);
    return warp.getLocalMemory(lane) + address;
  case Space::Param:
    checkBounds("parameter", address, size, block.arguments.size());
    return &block.arguments[address];
  default:
    return accessGlobal(warp, address, size, kind);
  }
}
