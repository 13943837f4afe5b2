//===- Statement.h - One instruction, as it was written ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_STATEMENT_H
#define QKIT_TEST_EMULATOR_STATEMENT_H

#include "Kernel.h"

#include <initializer_list>

namespace emulator {

struct Operand {
  /// One, or those of `{a, b}` or `a|b`. For an address, its base.
  std::vector<Register> registers;
  bool isWritable = true;
  bool isNegated = false;
  bool isAddress = false;
  /// The value of a literal, or the offset of an address.
  std::optional<Word> number;
  unsigned width = 64;
  /// Any name that is neither a register nor a variable.
  std::string_view label;
};

struct Address {
  Word compute(Word baseValue) const { return (baseValue + offset) & mask; }

  Register base;
  Word offset;
  Word mask;
};

/// A decoder takes the modifiers and operands that it understands, the operands
/// from left to right. Anything missing or left over refuses the module.
class Statement {
public:
  Statement(std::string_view mnemonic, std::vector<Operand> operands,
            Target target);

  bool is(std::string_view name) const { return opcode == name; }
  std::string_view getOpcode() const { return opcode; }
  bool hasFloatType() const;

  /// Refuses a module for an older device, or in an older version of PTX.
  void requireTarget(unsigned capability, unsigned version) const;
  void requireSpecificTarget(unsigned capability) const;

  bool take(std::string_view modifier);
  void require(std::string_view modifier);

  using Choices = std::initializer_list<std::string_view>;
  /// Returns the index of the choice that was there.
  std::optional<unsigned> takeAny(Choices choices);
  unsigned requireAny(Choices choices);

  /// Takes the leftmost type.
  Type takeType();

  size_t countOperands() const { return operands.size() - nextOperand; }
  const Operand &peekOperand() const;
  Register takeSource() { return takeSources(1).front(); }
  Register takeResult() { return takeResults(1).front(); }
  std::vector<Register> takeSources(size_t count);
  std::vector<Register> takeResults(size_t count);
  /// Takes `a` or `a|b`. Without a `b`, the second is the sink.
  std::array<Register, 2> takeResultPair();
  /// Takes `p` or `!p`, and returns whether it is negated too.
  std::pair<Register, bool> takeCondition();
  Address takeAddress();
  Word takeLiteral();
  std::string_view takeLabel();

  void finish() const;

private:
  std::string_view mnemonic, opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  size_t nextOperand = 0;
  Target target;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_STATEMENT_H
