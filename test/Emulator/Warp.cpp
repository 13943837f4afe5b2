//===- Warp.cpp - 32 threads that run an instruction together -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Warp.h"

#include <algorithm>

using namespace emulator;
using Flow = Instruction::Flow;

Warp::Warp(Block &block, unsigned index)
    : block(block), index(index), products(block.shared, index),
      registers(block.kernel.registerCount),
      localMemory(block.kernel.localBytes * warpSize) {
  uint64_t laneCount =
      std::min<uint64_t>(warpSize, block.shape.count() - getThread(0));
  existingLanes = allLanes >> (warpSize - laneCount);

  fillWithGarbage(registers.data(), registers.size() * sizeof(Lanes));
  for (auto [constant, value] : block.kernel.constants)
    registers[constant].fill(value);
  setShape(BlockShape, block.shape);
  setShape(GridShape, block.grid);
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    Shape position = block.shape.locate(getThread(lane));
    registers[ThreadIndex][lane] = position.x;
    registers[ThreadIndex + 1][lane] = position.y;
    registers[ThreadIndex + 2][lane] = position.z;
    registers[LaneIndex][lane] = lane;
  }
}

void Warp::setShape(Register first, Shape shape) {
  registers[first].fill(shape.x);
  registers[first + 1].fill(shape.y);
  registers[first + 2].fill(shape.z);
}

void Warp::restart() {
  setShape(BlockIndex, block.position);
  fillWithGarbage(localMemory.data(), localMemory.size());
  products.reset(registers.size());
  paths = {{0, existingLanes}};
}

void Warp::fault(const Error &cause) const {
  fail(cause.code, "kernel ", block.kernel.name, ", line ", current->line,
       ", block ", block.position.describe(), ", thread ",
       block.shape.locate(getThread(currentLane)).describe(), ": ",
       cause.what());
}

LaneMask Warp::test(Register predicate) const {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= (registers[predicate][lane] & 1) << lane;
  return lanes;
}

void Warp::addPath(unsigned counter, LaneMask lanes, Status status) {
  if (!lanes)
    return;
  auto place = std::ranges::lower_bound(paths, counter, {}, &Path::counter);
  if (place != paths.end() && place->counter == counter)
    *place = {counter, place->lanes | lanes};
  else
    paths.insert(place, {counter, lanes, status});
}

bool Warp::areAllPresent(const Instruction &instruction, LaneMask lanes) {
  if (instruction.flow == Flow::Barrier)
    return lanes == existingLanes;
  if (!instruction.selector)
    return lanes == allLanes;
  LaneMask needed = 0;
  forEachLane(lanes, [&](unsigned lane) {
    LaneMask members = registers[*instruction.selector][lane];
    if (!(members >> lane & 1))
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "the member mask leaves out this thread");
    needed |= members;
  });
  return (needed & existingLanes & ~lanes) == 0;
}

void Warp::branch(const Instruction &instruction, LaneMask lanes) {
  if (!instruction.selector)
    return addPath(instruction.targets.front(), lanes);
  forEachLane(lanes, [&](unsigned lane) {
    uint32_t choice = registers[*instruction.selector][lane];
    if (choice >= instruction.targets.size())
      fail(CUDA_ERROR_INVALID_PC, "there is no branch target ", choice);
    addPath(instruction.targets[choice], LaneMask(1) << lane);
  });
}

/// Runs a path until it branches, waits, yields, ends, meets another, or passes
/// a barrier, which it then returns.
const Instruction *Warp::follow(Path path) {
  auto ahead =
      std::ranges::upper_bound(paths, path.counter, {}, &Path::counter);
  unsigned meeting = ahead == paths.end() ? ~0U : ahead->counter;
  for (; path.counter != meeting; ++path.counter) {
    const Instruction &instruction = block.kernel.instructions[path.counter];
    current = &instruction;
    LaneMask lanes = path.lanes;
    if (instruction.guard)
      lanes &= instruction.isGuardNegated ? ~test(*instruction.guard)
                                          : test(*instruction.guard);
    bool waits = lanes && instruction.flow != Flow::Next &&
                 instruction.flow != Flow::Branch &&
                 instruction.flow != Flow::Exit &&
                 !areAllPresent(instruction, lanes);
    if (waits) {
      addPath(path.counter, path.lanes, Status::Waiting);
      return nullptr;
    }
    if (block.counter)
      block.counter->noteIssue(path.counter, path.lanes);
    if (!lanes)
      continue;

    if (instruction.flow == Flow::Branch || instruction.flow == Flow::Exit) {
      if (instruction.flow == Flow::Branch)
        branch(instruction, lanes);
      addPath(path.counter + 1, path.lanes & ~lanes);
      return nullptr;
    }
    if (instruction.flow == Flow::Barrier) {
      currentLane = 0;
      addPath(path.counter + 1, lanes);
      return &instruction;
    }
    if (!products.isEmpty()) {
      currentLane = std::countr_zero(lanes);
      products.checkAccess(instruction.registers);
    }
    instruction.action(*this, lanes);
    if (block.counter)
      block.counter->endInstruction();
    if (isYielding) {
      isYielding = false;
      addPath(path.counter + 1, path.lanes, Status::Yielded);
      return nullptr;
    }
  }
  addPath(path.counter, path.lanes);
  return nullptr;
}

const Instruction *Warp::run() {
  for (Path &path : paths)
    if (path.status == Status::Yielded)
      path.status = Status::Ready;
  try {
    while (!paths.empty()) {
      auto ready = std::ranges::find(paths, Status::Ready, &Path::status);
      if (ready == paths.end()) {
        auto yielded = std::ranges::find(paths, Status::Yielded, &Path::status);
        if (yielded != paths.end()) {
          currentLane = std::countr_zero(yielded->lanes);
          return current = &block.kernel.instructions[yielded->counter - 1];
        }
        current = &block.kernel.instructions[paths.front().counter];
        currentLane = std::countr_zero(paths.front().lanes);
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             current->flow == Flow::Barrier ? "a barrier"
                                            : "a warp-wide instruction",
             " is reached by only part of the warp");
      }
      Path path = *ready;
      paths.erase(ready);
      if (const Instruction *barrier = follow(path))
        return barrier;
    }
    return nullptr;
  } catch (const Error &cause) {
    fault(cause);
  }
}
