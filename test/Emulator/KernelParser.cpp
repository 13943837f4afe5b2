//===- KernelParser.cpp - A kernel's parameters and body ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "Names.h"

using namespace emulator;
using Flow = Instruction::Flow;

namespace {
class KernelParser {
public:
  KernelParser(Lexer &lexer, const ModuleScope &module)
      : lexer(lexer), names(kernel, module) {}

  Kernel parse();

private:
  void parseParameters();
  void parseLaunchBounds();
  void parseScope();
  void parseDirective(std::string_view directive);
  void parseRegisters();
  void parseLabel(std::string_view name);
  void parseInstruction(std::string_view firstToken);
  Operand parseValue();
  Operand parseOperand();
  void resolveBranches();

  Lexer &lexer;
  Kernel kernel;
  Names names;
  std::map<std::string_view, unsigned> labels;
  std::map<std::string_view, std::vector<std::string_view>> branchTables;
  /// For each branch, its index and its label or table.
  std::vector<std::pair<size_t, std::string_view>> branches;
};
} // namespace

void KernelParser::parseParameters() {
  lexer.expect("(");
  if (lexer.takeIf(")"))
    return;
  do {
    lexer.expect(".param");
    Variable variable = Variable::parse(lexer);
    Word offset = variable.placeIn(kernel.parameterBytes);
    names.declareVariable(variable.name, offset);
    kernel.parameters.push_back({std::string(variable.name), offset,
                                 variable.size, variable.pointeeAlignment});
  } while (lexer.takeIf(","));
  lexer.expect(")");
  if (kernel.parameterBytes > 4096)
    refuse("the parameters take over 4096 bytes");
}

void KernelParser::parseLaunchBounds() {
  while (lexer.peek() != "{") {
    std::string_view directive = lexer.take();
    if (directive == ".maxntid" || directive == ".reqntid") {
      Shape shape;
      shape.x = lexer.takeNumber();
      shape.y = lexer.takeIf(",") ? lexer.takeNumber() : 1;
      shape.z = lexer.takeIf(",") ? lexer.takeNumber() : 1;
      (directive == ".maxntid" ? kernel.maxBlock : kernel.requiredBlock) =
          shape;
    } else if (directive == ".minnctapersm" || directive == ".maxnreg") {
      lexer.takeNumber();
    } else {
      refuse("unknown directive ", directive);
    }
  }
}

void KernelParser::parseRegisters() {
  std::string_view typeName = lexer.take();
  std::optional<Type> type = Type::parse(typeName.substr(1));
  if (!type)
    refuse("unknown type ", typeName);
  do {
    std::string_view name = lexer.take();
    if (lexer.takeIf("<")) {
      names.declareRegisters(name, lexer.takeNumber(), type->width);
      lexer.expect(">");
    } else {
      names.declareRegister(name, type->width);
    }
  } while (lexer.takeIf(","));
}

void KernelParser::parseDirective(std::string_view directive) {
  if (directive == ".reg") {
    parseRegisters();
  } else if (directive == ".local" || directive == ".shared") {
    Variable variable = Variable::parse(lexer);
    uint64_t &spaceSize =
        directive == ".local" ? kernel.localBytes : kernel.staticSharedBytes;
    names.declareVariable(variable.name, variable.placeIn(spaceSize));
  } else if (directive == ".pragma") {
    lexer.take();
  } else {
    refuse("unknown directive ", directive);
  }
  lexer.expect(";");
}

void KernelParser::parseLabel(std::string_view name) {
  if (lexer.takeIf(".branchtargets")) {
    do
      branchTables[name].push_back(lexer.take());
    while (lexer.takeIf(","));
    lexer.expect(";");
  } else if (!labels.emplace(name, kernel.instructions.size()).second) {
    refuse("label ", name, " is defined twice");
  }
}

/// Parses a number, or the name of a register or a variable.
Operand KernelParser::parseValue() {
  Operand value = lexer.isAtNumber() ? names.getLiteral(lexer.takeNumber())
                                     : names.lookUp(lexer.take());
  if (!value.label.empty())
    refuse("unknown name ", value.label);
  return value;
}

Operand KernelParser::parseOperand() {
  if (lexer.takeIf("[")) {
    Operand address = parseValue();
    address.isAddress = true;
    address.number = lexer.takeIf("+") ? lexer.takeNumber() : 0;
    lexer.expect("]");
    return address;
  }
  if (lexer.isAtNumber())
    return parseValue();

  bool isNegated = lexer.takeIf("!"), isVector = lexer.takeIf("{");
  Operand operand = isVector ? parseValue() : names.lookUp(lexer.take());
  operand.isNegated = isNegated;
  while (lexer.takeIf(isVector ? "," : "|")) {
    Operand element = parseValue();
    operand.registers.push_back(element.registers.front());
    operand.isWritable &= element.isWritable;
  }
  if (isVector)
    lexer.expect("}");
  return operand;
}

void KernelParser::parseInstruction(std::string_view firstToken) {
  Instruction instruction = {.line = lexer.getLine()};
  std::string_view mnemonic = firstToken;
  if (firstToken == "@") {
    instruction.isGuardNegated = lexer.takeIf("!");
    instruction.guard = parseValue().registers.front();
    mnemonic = lexer.take();
  }
  std::vector<Operand> operands;
  while (!lexer.takeIf(";")) {
    if (!operands.empty())
      lexer.expect(",");
    operands.push_back(parseOperand());
  }

  Statement statement(mnemonic, std::move(operands));
  decode(statement, instruction);
  if (instruction.flow == Flow::Branch)
    branches.emplace_back(kernel.instructions.size(), statement.takeLabel());
  statement.finish();
  kernel.instructions.push_back(std::move(instruction));
}

/// Parses up to the brace that closes the scope.
void KernelParser::parseScope() {
  names.openScope();
  while (!lexer.takeIf("}")) {
    std::string_view token = lexer.take();
    if (token == "{")
      parseScope();
    else if (token.starts_with('.'))
      parseDirective(token);
    else if (lexer.takeIf(":"))
      parseLabel(token);
    else
      parseInstruction(token);
  }
  names.closeScope();
}

void KernelParser::resolveBranches() {
  for (auto [index, name] : branches) {
    Instruction &branch = kernel.instructions[index];
    for (std::string_view label :
         branch.selector ? branchTables[name] : std::vector{name}) {
      if (!labels.contains(label))
        refuse("the branch in line ", branch.line, " goes to unknown label ",
               label);
      branch.targets.push_back(labels[label]);
    }
  }
}

Kernel KernelParser::parse() {
  kernel.name = lexer.take();
  kernel.line = lexer.getLine();
  parseParameters();
  parseLaunchBounds();
  lexer.expect("{");
  parseScope();
  kernel.instructions.push_back({.flow = Flow::Exit, .line = lexer.getLine()});
  resolveBranches();
  names.finish();
  return std::move(kernel);
}

Kernel emulator::parseKernel(Lexer &lexer, const ModuleScope &module) {
  return KernelParser(lexer, module).parse();
}
