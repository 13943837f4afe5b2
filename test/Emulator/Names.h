//===- Names.h - What a kernel can name -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_NAMES_H
#define QKIT_TEST_EMULATOR_NAMES_H

#include "Parser.h"
#include "Statement.h"

#include <unordered_map>

namespace emulator {

/// Hands out a kernel's registers, and lays out its variables.
class Names {
public:
  Names(Kernel &kernel, const ModuleScope &module);

  void openScope() { scopes.emplace_back(); }
  void closeScope() { scopes.pop_back(); }

  void declareRegister(std::string_view name, unsigned width);
  /// Declares `prefix<count>`. Only the registers in use take up room.
  void declareRegisters(std::string_view prefix, Word count, unsigned width);
  void declareVariable(std::string_view name, Word address);

  /// Returns a label if nothing has this name.
  Operand lookUp(std::string_view name);
  Operand getLiteral(Word value);

  /// Places dynamic shared memory, now that the static size is known.
  void finish();

private:
  struct Family {
    Word count;
    unsigned width;
  };
  struct Scope {
    std::unordered_map<std::string_view, Operand> names;
    std::map<std::string_view, Family> families;
  };

  Operand addRegister(unsigned width);
  std::optional<Operand> lookUpInModule(std::string_view name);

  Kernel &kernel;
  const ModuleScope &module;
  std::vector<Scope> scopes;
  std::unordered_map<Word, Register> constants;
  Register dynamicShared;
  uint64_t dynamicAlignment = 1;
};

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_NAMES_H
