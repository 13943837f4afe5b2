//===- Text.h - Text from a user's model ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SUPPORT_TEXT_H
#define QKIT_SUPPORT_TEXT_H

#include "qkit/Support/LLVM.h"

namespace qkit {

/// Returns `text` with control characters and invalid UTF-8 written as `\xNN`,
/// so that a name can neither drive a terminal nor fail to decode.
std::string makePrintable(StringRef text);

} // namespace qkit

#endif // QKIT_SUPPORT_TEXT_H
