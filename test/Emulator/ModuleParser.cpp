//===- ModuleParser.cpp - The declarations outside kernels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Error.h"
#include "Parser.h"

#include <bit>
#include <cstring>

using namespace emulator;

Variable Variable::parse(Lexer &lexer) {
  Variable variable;
  bool isPointer = false;
  while (lexer.peek().starts_with('.')) {
    std::string_view word = lexer.take();
    if (word == ".ptr") {
      isPointer = true;
      variable.pointeeAlignment = 4;
      lexer.takeIf(".global");
    } else if (word == ".align") {
      Word alignment = lexer.takeNumber();
      if (!std::has_single_bit(alignment))
        refuse("alignment ", alignment, " is not a power of two");
      (isPointer ? variable.pointeeAlignment : variable.alignment) = alignment;
    } else if (std::optional<Type> type = Type::parse(word.substr(1))) {
      variable.elementSize = type->getSize();
    } else {
      refuse("unknown directive ", word);
    }
  }
  variable.name = lexer.take();
  if (!variable.elementSize)
    refuse(variable.name, " lacks a type");
  variable.alignment = std::max(variable.alignment, variable.elementSize);
  variable.size = variable.elementSize;
  while (lexer.takeIf("[")) {
    variable.size *= lexer.isAtNumber() ? lexer.takeNumber() : 0;
    lexer.expect("]");
  }
  return variable;
}

Word Variable::placeIn(uint64_t &spaceSize) const {
  Word offset = (spaceSize + alignment - 1) / alignment * alignment;
  spaceSize = offset + size;
  return offset;
}

namespace {
class ModuleParser {
public:
  ModuleParser(Lexer &lexer, DeviceMemory &memory, Module &module)
      : lexer(lexer), memory(memory), module(module) {}

  void parse();

private:
  void parseHeader();
  void parseGlobalVariable();

  Lexer &lexer;
  DeviceMemory &memory;
  Module &module;
  ModuleScope scope;
};
} // namespace

void ModuleParser::parseHeader() {
  lexer.expect(".version");
  std::string_view version = lexer.take();
  if (version.size() != 3 || version[1] != '.')
    refuse("unknown version ", version);
  Target &target = scope.target;
  target.version = 10 * (version[0] - '0') + (version[2] - '0');

  lexer.expect(".target");
  std::string_view name = lexer.take();
  target.isSpecific = name == "sm_90a";
  std::optional<Word> capability;
  if (name.starts_with("sm_"))
    capability = target.isSpecific ? 90 : parseDigits(name.substr(3));
  if (!capability)
    refuse("unknown target ", name);
  target.capability = *capability;
  if (target.capability >= 90 && target.version < (target.isSpecific ? 80 : 78))
    refuse("PTX ", version, " has no target ", name);
  module.target = target;

  lexer.expect(".address_size");
  lexer.expect("64");
}

void ModuleParser::parseGlobalVariable() {
  Variable variable = Variable::parse(lexer);
  Allocation &allocation =
      memory.allocate(Allocation::Kind::Variable, variable.size);
  module.variables.push_back(allocation.address);
  scope.addresses[variable.name] = allocation.address;
  std::memset(allocation.data, 0, variable.size);
  if (lexer.takeIf("=")) {
    bool isList = lexer.takeIf("{");
    uint64_t offset = 0;
    do {
      Word value = lexer.takeNumber();
      if (offset >= variable.size)
        refuse(variable.name, " has too many initial values");
      std::memcpy(allocation.data + offset, &value, variable.elementSize);
      offset += variable.elementSize;
    } while (isList && lexer.takeIf(","));
    if (isList)
      lexer.expect("}");
  }
  lexer.expect(";");
}

void ModuleParser::parse() {
  parseHeader();
  while (!lexer.peek().empty()) {
    std::string_view word = lexer.take();
    if (word == ".visible" || word == ".weak" ||
        (word == ".extern" && lexer.peek() == ".shared"))
      word = lexer.take();

    if (word == ".entry") {
      Kernel kernel = parseKernel(lexer, scope);
      std::string name = kernel.name;
      if (!module.kernels.emplace(name, std::move(kernel)).second)
        refuse("kernel ", name, " is defined twice");
    } else if (word == ".shared") {
      Variable variable = Variable::parse(lexer);
      scope.shared[variable.name] = variable;
      lexer.expect(";");
    } else if (word == ".global" || word == ".const") {
      parseGlobalVariable();
    } else {
      refuse("unknown directive ", word, " ", lexer.peek());
    }
  }
}

Module emulator::parseModule(std::string_view text, DeviceMemory &memory) {
  Lexer lexer(text);
  Module module;
  try {
    ModuleParser(lexer, memory, module).parse();
  } catch (const Error &error) {
    for (Word address : module.variables)
      memory.release(address);
    fail(error.code, "line ", lexer.getLine(), ": ", error.what());
  }
  return module;
}
