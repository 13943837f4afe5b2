//===- Lexer.h - The tokens of PTX text -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_LEXER_H
#define QKIT_TEST_EMULATOR_LEXER_H

#include "Type.h"

#include <string_view>

namespace emulator {

/// A token is a word, a quoted string or one mark. Dots are part of words, so
/// `ld.global.u8` and `%tid.x` are one token each.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { advance(); }

  /// Returns an empty token at the end.
  std::string_view peek() const { return upcoming; }
  std::string_view take();
  bool takeIf(std::string_view token);
  void expect(std::string_view token);

  bool isAtNumber() const;
  /// Takes an integer with an optional minus, or the bits of `0f3F800000`.
  Word takeNumber();

  /// The line of the last token taken.
  unsigned getLine() const { return takenLine; }

private:
  void skipBlanksAndComments();
  void advance();

  std::string_view rest, upcoming;
  unsigned line = 1, takenLine = 1;
};

/// Reads digits, all of which must belong to the number.
std::optional<Word> parseDigits(std::string_view digits, int base = 10);

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_LEXER_H
