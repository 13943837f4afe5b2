//===- Names.cpp - What a kernel can name ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Names.h"

#include <ranges>

using namespace emulator;

static Operand makeReadOnly(Register index) {
  return {.registers = {index}, .isWritable = false};
}

Names::Names(Kernel &kernel, const ModuleScope &module)
    : kernel(kernel), module(module), scopes(1),
      dynamicShared(kernel.registerCount++) {
  // In the order of their indices.
  Register index = ThreadIndex;
  for (std::string_view name :
       {"%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z",
        "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y",
        "%nctaid.z", "%laneid"})
    scopes.front().names[name] = makeReadOnly(index++);
  scopes.front().names["_"] = {.registers = {Sink}};
  scopes.front().names["WARP_SZ"] = getLiteral(warpSize);
}

Operand Names::addRegister(unsigned width) {
  return {.registers = {kernel.registerCount++}, .width = width};
}

void Names::declareRegister(std::string_view name, unsigned width) {
  scopes.back().names[name] = addRegister(width);
}

void Names::declareRegisters(std::string_view prefix, Word count,
                             unsigned width) {
  scopes.back().families[prefix] = {count, width};
}

void Names::declareVariable(std::string_view name, Word address) {
  scopes.back().names[name] = getLiteral(address);
}

Operand Names::getLiteral(Word value) {
  auto [entry, isNew] = constants.emplace(value, kernel.registerCount);
  if (isNew)
    kernel.constants.emplace_back(kernel.registerCount++, value);
  Operand literal = makeReadOnly(entry->second);
  literal.number = value;
  return literal;
}

std::optional<Operand> Names::lookUpInModule(std::string_view name) {
  if (auto found = module.addresses.find(name); found != module.addresses.end())
    return getLiteral(found->second);
  auto found = module.shared.find(name);
  if (found == module.shared.end())
    return std::nullopt;
  const Variable &variable = found->second;
  if (variable.size)
    return getLiteral(variable.placeIn(kernel.staticSharedBytes));
  dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
  return makeReadOnly(dynamicShared);
}

Operand Names::lookUp(std::string_view name) {
  std::string_view prefix =
      name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::optional<Word> number = parseDigits(name.substr(prefix.size()));
  for (Scope &scope : std::views::reverse(scopes)) {
    if (auto found = scope.names.find(name); found != scope.names.end())
      return found->second;
    auto family = scope.families.find(prefix);
    if (family != scope.families.end() && number &&
        *number < family->second.count)
      return scope.names[name] = addRegister(family->second.width);
  }
  if (std::optional<Operand> variable = lookUpInModule(name))
    return scopes.front().names[name] = *variable;
  return {.label = name};
}

void Names::finish() {
  Variable dynamic = {.alignment = dynamicAlignment};
  kernel.constants.emplace_back(dynamicShared,
                                dynamic.placeIn(kernel.staticSharedBytes));
}
