//===- Nesting.cpp - Text that MLIR can parse safely ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace qkit;

static bool continuesName(char c) {
  return llvm::isAlnum(c) || StringRef("_$.").contains(c);
}

/// Returns the comment, string, name, arrow or character that starts `text`.
static StringRef peekToken(StringRef text) {
  if (text.starts_with("//"))
    return text.take_until([](char c) { return c == '\n' || c == '\r'; });
  if (text.starts_with("->"))
    return text.take_front(2);
  size_t length = 1;
  if (text.front() == '"') {
    for (; length < text.size() && text[length] != '"'; ++length)
      length += text[length] == '\\';
    ++length;
  } else if (llvm::isAlpha(text.front()) ||
             StringRef("#!%@").contains(text.front())) {
    length += text.drop_front().take_while(continuesName).size();
  }
  return text.take_front(length);
}

llvm::Error qkit::checkNesting(StringRef text, StringRef name) {
  constexpr int kDeepest = 100;
  // An alias brings in the brackets of its definition. That is taken to last
  // until the next one, or until its first use.
  llvm::StringMap<int> aliasDepths;
  StringRef defined;
  for (int depth = 0; !text.empty();) {
    StringRef token = peekToken(text);
    text = text.drop_front(token.size());
    // Their expressions nest without brackets.
    if (token == "affine_map" || token == "affine_set")
      return makeError("'{0}' has an {1}, which no model holds", name, token);

    int inside = 0;
    if (token.starts_with("#") || token.starts_with("!")) {
      if (depth == 0 && text.ltrim().starts_with("="))
        defined = token;
      else if (token == defined)
        defined = "";
      inside = aliasDepths.lookup(token);
    } else if (StringRef("([{<").contains(token.front())) {
      ++depth;
    } else if (StringRef(")]}>").contains(token.front()) && depth > 0) {
      --depth;
    } else {
      continue;
    }

    if (depth + inside > kDeepest)
      return makeError("'{0}' nests brackets more than {1} deep", name,
                       kDeepest);
    if (!defined.empty())
      aliasDepths[defined] = std::max(aliasDepths[defined], depth + inside);
  }
  return llvm::Error::success();
}
