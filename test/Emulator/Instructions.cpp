//===- Instructions.cpp - Control flow, and the choice of a decoder -------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

using namespace emulator;
using Flow = Instruction::Flow;

static void decodeBarrier(Statement &statement, Instruction &instruction) {
  statement.require("sync");
  if (statement.take("warp")) {
    instruction.flow = Flow::Converge;
    instruction.selector = statement.takeSource();
    instruction.action = [](Warp &warp, LaneMask) {
      warp.block.ordering.synchronizeWarp(warp.index);
    };
    return;
  }
  statement.take("cta");
  statement.take("aligned");
  // All threads must reach the same instruction, so its number adds nothing.
  statement.takeLiteral();
  instruction.flow = Flow::Barrier;
}

static bool decodeControlFlow(Statement &statement, Instruction &instruction) {
  if (statement.is("bra") || statement.is("brx")) {
    statement.take("uni");
    instruction.flow = Flow::Branch;
    if (statement.is("brx")) {
      statement.require("idx");
      instruction.selector = statement.takeSource();
    }
  } else if (statement.is("ret") || statement.is("exit")) {
    instruction.flow = Flow::Exit;
  } else if (statement.is("bar") || statement.is("barrier")) {
    decodeBarrier(statement, instruction);
  } else if (statement.is("griddepcontrol")) {
    statement.requireTarget(90, 78);
    // Dependents are checked as if they had been launched at the very start.
    bool waits = statement.requireAny({"launch_dependents", "wait"});
    instruction.action = [=](Warp &warp, LaneMask) {
      if (waits)
        warp.block.ordering.waitFor(warp.index, EarlierKernels);
    };
  } else if (statement.is("trap")) {
    instruction.action = [](Warp &warp, LaneMask lanes) {
      warp.forEachLane(
          lanes, [](unsigned) { fail(CUDA_ERROR_LAUNCH_FAILED, "trap"); });
    };
  } else {
    return false;
  }
  return true;
}

void emulator::decode(Statement &statement, Instruction &instruction) {
  if (statement.takeAny({"approx", "full"}))
    refuse(statement.getOpcode(), " is approximate");
  if (statement.take("ftz"))
    refuse(statement.getOpcode(), " flushes subnormals");
  if (decodeControlFlow(statement, instruction))
    return;

  auto accept = [&](auto decoder) {
    instruction.action = decoder(statement);
    return instruction.action != nullptr;
  };
  if (accept(decodeMatrix)) {
    instruction.flow = Flow::Converge;
  } else if (accept(decodeWarpgroup)) {
    instruction.flow = Flow::Converge;
    // One wgmma may follow another in the same accumulators.
    instruction.registers.clear();
  } else if (accept(decodeExchange)) {
    instruction.flow = Flow::Converge;
    instruction.selector = statement.takeSource();
  } else if (!accept(decodeMbarrier) && !accept(decodeMemory) &&
             !accept(decodeConversion) && !accept(decodeComparison) &&
             !(statement.hasFloatType()
                   ? accept(decodeFloatArithmetic)
                   : accept(decodeInteger) || accept(decodeBits))) {
    refuse("unknown instruction ", statement.getOpcode());
  }
}
