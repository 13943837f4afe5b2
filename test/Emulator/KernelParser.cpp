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
struct Labels {
  /// One target of a branch.
  struct Use {
    size_t instruction, target;
    std::string_view label;
  };

  std::map<std::string_view, unsigned> places;
  std::vector<Use> unresolved;
};

class KernelParser {
public:
  KernelParser(Lexer &lexer, const ModuleScope &module)
      : lexer(lexer), target(module.target), names(kernel, module) {}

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
  void addTargets(Instruction &branch, std::string_view name);

  Lexer &lexer;
  Target target;
  Kernel kernel;
  Names names;
  /// Those of the innermost open scope.
  Labels labels;
  std::map<std::string_view, std::vector<std::string_view>> branchTables;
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
    } else if (directive == ".minnctapersm") {
      kernel.residentBlocks = lexer.takeNumber();
    } else if (directive == ".maxnreg") {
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
  } else if (!labels.places.emplace(name, kernel.instructions.size()).second) {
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
    // A tensor map, and its coordinates.
    if (lexer.takeIf(",")) {
      for (Register coordinate : parseOperand().registers)
        address.registers.push_back(coordinate);
    }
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

void KernelParser::addTargets(Instruction &branch, std::string_view name) {
  for (std::string_view label :
       branch.selector ? branchTables[name] : std::vector{name}) {
    labels.unresolved.push_back(
        {kernel.instructions.size(), branch.targets.size(), label});
    branch.targets.push_back(0);
  }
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
    for (Register index : operands.back().registers)
      instruction.registers.push_back(index);
  }

  Statement statement(mnemonic, std::move(operands), target);
  instruction.mnemonic = mnemonic;
  decode(statement, instruction);
  if (instruction.flow == Flow::Branch)
    addTargets(instruction, statement.takeLabel());
  statement.finish();
  kernel.instructions.push_back(std::move(instruction));
}

/// Parses up to the brace that closes the scope.
void KernelParser::parseScope() {
  names.openScope();
  Labels outer = std::exchange(labels, {});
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
  for (const Labels::Use &use : labels.unresolved) {
    if (auto found = labels.places.find(use.label);
        found != labels.places.end())
      kernel.instructions[use.instruction].targets[use.target] = found->second;
    else
      outer.unresolved.push_back(use);
  }
  labels = std::move(outer);
  names.closeScope();
}

Kernel KernelParser::parse() {
  kernel.name = lexer.take();
  kernel.line = lexer.getLine();
  parseParameters();
  parseLaunchBounds();
  lexer.expect("{");
  parseScope();
  kernel.instructions.push_back({.flow = Flow::Exit, .line = lexer.getLine()});
  for (const Labels::Use &use : labels.unresolved)
    refuse("the branch in line ", kernel.instructions[use.instruction].line,
           " goes to unknown label ", use.label);
  names.finish();
  return std::move(kernel);
}

Kernel emulator::parseKernel(Lexer &lexer, const ModuleScope &module) {
  return KernelParser(lexer, module).parse();
}
