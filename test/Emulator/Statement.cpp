//===- Statement.cpp - One instruction, as it was written -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Statement.h"

#include "Error.h"

#include <algorithm>

using namespace emulator;

Statement::Statement(std::string_view mnemonic, std::vector<Operand> operands,
                     Target target)
    : mnemonic(mnemonic), opcode(mnemonic.substr(0, mnemonic.find('.'))),
      operands(std::move(operands)), target(target) {
  std::string_view rest = mnemonic.substr(opcode.size());
  while (!rest.empty()) {
    rest.remove_prefix(1);
    modifiers.push_back(rest.substr(0, rest.find('.')));
    rest.remove_prefix(modifiers.back().size());
  }
}

bool Statement::hasFloatType() const {
  return std::ranges::any_of(modifiers, [](std::string_view modifier) {
    std::optional<Type> type = Type::parse(modifier);
    return type && type->isFloat();
  });
}

void Statement::requireTarget(unsigned capability, unsigned version) const {
  if (target.capability < capability)
    refuse(mnemonic, " needs sm_", capability);
  if (target.version < version)
    refuse(mnemonic, " needs PTX ", version / 10, ".", version % 10);
}

void Statement::requireSpecificTarget(unsigned capability) const {
  if (target.capability != capability || !target.isSpecific)
    refuse(mnemonic, " needs sm_", capability, "a");
}

bool Statement::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

void Statement::require(std::string_view modifier) { requireAny({modifier}); }

std::optional<unsigned> Statement::takeAny(Choices choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return std::nullopt;
}

unsigned Statement::requireAny(Choices choices) {
  if (std::optional<unsigned> index = takeAny(choices))
    return *index;
  refuse(mnemonic, " lacks a known modifier such as .", *choices.begin());
}

Type Statement::takeType() {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier)) {
      take(modifier);
      return *type;
    }
  refuse(mnemonic, " lacks a known type");
}

const Operand &Statement::peekOperand() const {
  if (!countOperands())
    refuse(mnemonic, " has too few operands");
  return operands[nextOperand];
}

std::vector<Register> Statement::takeSources(size_t count) {
  const Operand &operand = peekOperand();
  ++nextOperand;
  if (!operand.label.empty())
    refuse("unknown name ", operand.label);
  if (operand.isAddress || operand.isNegated ||
      operand.registers.size() != count)
    refuse("operand ", nextOperand, " of ", mnemonic, " must be ", count,
           " plain values");
  return operand.registers;
}

std::vector<Register> Statement::takeResults(size_t count) {
  if (!peekOperand().isWritable)
    refuse("the result of ", mnemonic, " must be a register");
  return takeSources(count);
}

std::array<Register, 2> Statement::takeResultPair() {
  if (peekOperand().registers.size() != 2)
    return {takeResult(), Sink};
  std::vector<Register> both = takeResults(2);
  return {both[0], both[1]};
}

std::pair<Register, bool> Statement::takeCondition() {
  bool isNegated = peekOperand().isNegated;
  operands[nextOperand].isNegated = false;
  return {takeSource(), isNegated};
}

Address Statement::takeAddress() {
  const Operand &operand = peekOperand();
  ++nextOperand;
  if (!operand.isAddress)
    refuse("operand ", nextOperand, " of ", mnemonic, " must be an address");
  return {operand.registers.front(), *operand.number,
          Type(Type::Bits, operand.width).mask};
}

Word Statement::takeLiteral() {
  std::optional<Word> number = peekOperand().number;
  takeSource();
  if (!number)
    refuse("operand ", nextOperand, " of ", mnemonic, " must be a number");
  return *number;
}

std::string_view Statement::takeLabel() {
  const Operand &operand = peekOperand();
  ++nextOperand;
  if (operand.label.empty())
    refuse("operand ", nextOperand, " of ", mnemonic, " must be a label");
  return operand.label;
}

void Statement::finish() const {
  if (!modifiers.empty())
    refuse("unknown modifier .", modifiers.front(), " in ", mnemonic);
  if (countOperands())
    refuse(mnemonic, " has too many operands");
}
