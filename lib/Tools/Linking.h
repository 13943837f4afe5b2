//===- Linking.h - From an object to a library ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TOOLS_LINKING_H
#define QKIT_TOOLS_LINKING_H

#include "qkit/Support/LLVM.h"

namespace qkit {

/// Returns a static library that holds `object` as `name`.
Expected<std::string> archiveObject(StringRef object, StringRef name);

/// Returns the shared library `name`, as the C compiler `driver` links it.
Expected<std::string> linkShared(StringRef object, StringRef name,
                                 StringRef driver);

} // namespace qkit

#endif // QKIT_TOOLS_LINKING_H
