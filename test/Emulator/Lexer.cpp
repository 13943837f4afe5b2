//===- Lexer.cpp - The tokens of PTX text ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lexer.h"

#include "Error.h"

#include <algorithm>
#include <cctype>
#include <charconv>

using namespace emulator;

static bool isWordCharacter(unsigned char c) {
  return std::isalnum(c) || c == '_' || c == '.' || c == '$' || c == '%';
}

std::optional<Word> emulator::parseDigits(std::string_view digits, int base) {
  Word value = 0;
  auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end())
    return std::nullopt;
  return value;
}

void Lexer::skipBlanksAndComments() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//"))
      length = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    else if (!std::isspace(static_cast<unsigned char>(rest.front())))
      return;
    line += std::ranges::count(rest.substr(0, length), '\n');
    rest.remove_prefix(length);
  }
}

void Lexer::advance() {
  skipBlanksAndComments();
  size_t length = 0;
  // A modifier such as `.shared::cta` is one word, but a label's colon is not.
  while (length < rest.size()) {
    if (isWordCharacter(rest[length]))
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  if (rest.starts_with('"'))
    length = rest.find('"', 1) + 1;
  upcoming = rest.substr(0, std::max<size_t>(length, 1));
  rest.remove_prefix(upcoming.size());
}

std::string_view Lexer::take() {
  std::string_view token = upcoming;
  if (token.empty())
    refuse("the text ends too soon");
  takenLine = line;
  advance();
  return token;
}

bool Lexer::takeIf(std::string_view token) {
  if (upcoming != token)
    return false;
  take();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (std::string_view found = take(); found != token)
    refuse("expected '", token, "', but found '", found, "'");
}

bool Lexer::isAtNumber() const {
  return upcoming == "-" ||
         (!upcoming.empty() && upcoming[0] >= '0' && upcoming[0] <= '9');
}

Word Lexer::takeNumber() {
  bool isNegative = takeIf("-");
  std::string_view token = take(), digits = token;
  if (digits.ends_with('U'))
    digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  for (std::string_view prefix : {"0x", "0X", "0f", "0F", "0d", "0D"})
    if (token.starts_with(prefix)) {
      base = 16;
      digits.remove_prefix(prefix.size());
    }
  std::optional<Word> value = parseDigits(digits, base);
  if (!value)
    refuse("expected a number, but found '", token, "'");
  return isNegative ? -*value : *value;
}
