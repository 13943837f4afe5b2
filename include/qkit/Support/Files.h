//===- Files.h - Reading and writing whole files --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_SUPPORT_FILES_H
#define QKIT_SUPPORT_FILES_H

#include "qkit/Support/LLVM.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qkit {

using FileContents = std::unique_ptr<llvm::MemoryBuffer>;

/// Reads a file into aligned memory that ends in a null byte.
Expected<FileContents> readFile(StringRef path);

/// Writes `pieces` under a temporary name and renames it, so that `path` is
/// either whole or as it was.
llvm::Error writeFile(StringRef path, ArrayRef<StringRef> pieces);

/// A file format of qkit's own. Such a file has a header of 64 bytes and then a
/// payload. The header holds, in little-endian order: the 8 bytes of `magic`,
/// the version, the payload's length and its XXH3 checksum as 64-bit integers,
/// and zeros.
struct ContainerFormat {
  llvm::StringLiteral magic;
  uint64_t version;
  /// What to call such a file in an error.
  llvm::StringLiteral description;

  /// Returns the contents of a file with this payload.
  std::string wrap(StringRef payload) const;

  /// Returns the payload within `bytes`, once they are known to be whole.
  /// Errors call them `name`.
  Expected<StringRef> unwrap(StringRef bytes, StringRef name) const;

  llvm::Error write(StringRef path, StringRef payload) const;
};

} // namespace qkit

#endif // QKIT_SUPPORT_FILES_H
