//===- Kernel.h - PTX, decoded and ready to run -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_KERNEL_H
#define QKIT_TEST_EMULATOR_KERNEL_H

#include "Type.h"

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace emulator {

class Warp;

constexpr unsigned warpSize = 32;

/// One bit for each lane of a warp.
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

/// An index into a warp's registers. Constants and addresses of variables get
/// registers too, so that all operands are alike.
using Register = uint32_t;

/// The registers that every kernel has. Those with x, y and z take three.
enum : Register {
  ThreadIndex = 0,
  BlockShape = 3,
  BlockIndex = 6,
  GridShape = 9,
  LaneIndex = 12,
  CarryFlag,
  Sink,
  FirstFreeRegister
};

/// What an instruction does to the given lanes.
using Action = std::function<void(Warp &, LaneMask)>;

struct Instruction {
  enum class Flow {
    Next,
    /// Waits for the lanes in `selector`, and then acts.
    Converge,
    Barrier,
    /// Goes to `targets[selector]`, or to the first target without a selector.
    Branch,
    Exit
  };

  Flow flow = Flow::Next;
  bool isGuardNegated = false;
  std::optional<Register> guard;
  std::optional<Register> selector;
  unsigned line = 0;
  std::string mnemonic;
  Action action;
  /// Those of its operands, which no unfinished wgmma may be writing.
  std::vector<Register> registers;
  std::vector<unsigned> targets;
};

struct Shape {
  uint64_t count() const { return uint64_t(x) * y * z; }

  /// Returns the position with this linear index; x varies fastest.
  Shape locate(uint64_t index) const {
    return {unsigned(index % x), unsigned(index / x % y),
            unsigned(index / x / y)};
  }

  std::string describe() const {
    return "(" + std::to_string(x) + ", " + std::to_string(y) + ", " +
           std::to_string(z) + ")";
  }

  bool operator==(const Shape &) const = default;

  unsigned x = 1, y = 1, z = 1;
};

struct Parameter {
  std::string name;
  uint64_t offset;
  uint64_t size;
  /// What `.ptr .align` promises of the argument.
  uint64_t pointeeAlignment;
};

struct Kernel {
  std::string name;
  unsigned line = 0;
  std::vector<Parameter> parameters;
  std::optional<Shape> maxBlock, requiredBlock;
  /// What `.minnctapersm` asks for.
  unsigned residentBlocks = 0;
  uint64_t parameterBytes = 0, localBytes = 0;
  /// Includes the padding that aligns dynamic shared memory.
  uint64_t staticSharedBytes = 0;
  Register registerCount = FirstFreeRegister;
  std::vector<std::pair<Register, Word>> constants;
  std::vector<Instruction> instructions;
};

struct Target {
  /// Each is ten times the major number plus the minor one.
  unsigned version = 0, capability = 0;
  /// Whether it has the suffix `a`, which rules out later devices.
  bool isSpecific = false;
};

struct Module {
  Target target;
  std::map<std::string, Kernel> kernels;
  /// The allocations of its global and constant variables.
  std::vector<Word> variables;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_KERNEL_H
