//===- Parser.h - From PTX text to kernels ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_PARSER_H
#define QKIT_TEST_EMULATOR_PARSER_H

#include "DeviceMemory.h"
#include "Kernel.h"
#include "Lexer.h"

namespace emulator {

/// Allocates the module's variables in `memory`. An error names the line.
Module parseModule(std::string_view text, DeviceMemory &memory);

/// What follows the state space in a declaration: `.align 16 .b8 tile[256]`.
struct Variable {
  static Variable parse(Lexer &lexer);

  /// Appends the variable to a space of `spaceSize` bytes. Returns its offset.
  Word placeIn(uint64_t &spaceSize) const;

  std::string_view name;
  uint64_t elementSize = 0;
  /// Zero for the `name[]` of dynamic shared memory.
  uint64_t size = 0;
  uint64_t alignment = 1;
  uint64_t pointeeAlignment = 1;
};

/// What is declared outside any kernel.
struct ModuleScope {
  Target target;
  std::map<std::string_view, Word> addresses;
  std::map<std::string_view, Variable> shared;
};

/// Parses what follows `.entry`.
Kernel parseKernel(Lexer &lexer, const ModuleScope &module);

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_PARSER_H
