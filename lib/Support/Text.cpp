//===- Text.cpp - Text from a user's model --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Support/Text.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

std::string qkit::makePrintable(StringRef text) {
  std::string printable;
  while (!text.empty()) {
    const llvm::UTF8 *end = text.bytes_begin();
    llvm::UTF32 character = 0;
    if (llvm::convertUTF8Sequence(&end, text.bytes_end(), &character,
                                  llvm::strictConversion) ==
            llvm::conversionOK &&
        llvm::sys::unicode::isPrintable(static_cast<int>(character))) {
      printable.append(text.bytes_begin(), end);
      text = text.drop_front(end - text.bytes_begin());
    } else {
      printable += llvm::formatv("\\x{0:x-2}", unsigned{*text.bytes_begin()});
      text = text.drop_front();
    }
  }
  return printable;
}
