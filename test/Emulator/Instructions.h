//===- Instructions.h - Turning statements into actions ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//
//
// Each family of instructions has a decoder, which returns an empty action for
// an opcode that is not its own. The semantics are those of the PTX ISA manual,
// chapter "Instruction Set".
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_INSTRUCTIONS_H
#define QKIT_TEST_EMULATOR_INSTRUCTIONS_H

#include "Error.h"
#include "Statement.h"
#include "Warp.h"

#include <utility>

namespace emulator {

/// Fills in the instruction. The label of a branch is left for the caller.
void decode(Statement &statement, Instruction &instruction);

Action decodeInteger(Statement &statement);
Action decodeBits(Statement &statement);
Action decodeFloatArithmetic(Statement &statement);
Action decodeComparison(Statement &statement);
Action decodeConversion(Statement &statement);
Action decodeMemory(Statement &statement);
Action decodeMbarrier(Statement &statement);

/// The instructions that need all 32 lanes.
Action decodeMatrix(Statement &statement);
Action decodeWarpgroup(Statement &statement);

/// The instructions whose last operand, left for the caller, is a member mask.
Action decodeExchange(Statement &statement);

/// The operation of an atomic or a reduction.
using Combiner = Word (*)(Type, Word, Word);
Combiner takeCombiner(Statement &statement);

/// The result where the manual leaves it open, as for a division by zero.
constexpr Word unspecified = 0xBAD0BAD0BAD0BAD0;

/// Decodes `result, source...`, where each lane computes `function` of its own
/// `Arity` words. Inactive lanes compute too, so `function` must never trap.
template <size_t Arity, typename Function>
Action mapLanes(Statement &statement, Function function) {
  Register result = statement.takeResult();
  std::array<Register, Arity> sources;
  for (Register &source : sources)
    source = statement.takeSource();
  return [=](Warp &warp, LaneMask lanes) {
    Lanes values;
    [&]<size_t... I>(std::index_sequence<I...>) {
      std::array<const Word *, Arity> inputs = {warp[sources[I]].data()...};
      for (unsigned lane = 0; lane < warpSize; ++lane)
        values[lane] = function(inputs[I][lane]...);
    }(std::make_index_sequence<Arity>());
    warp.write(result, values, lanes);
  };
}

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_INSTRUCTIONS_H
