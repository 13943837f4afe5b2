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

/// A file that is written under a temporary name and then renamed, so that its
/// path is either whole or as it was. It takes the place of what a link points
/// to, and the mode and the owner of the file that it replaces.
class OutputFile {
public:
  /// A disposable file is not synced, so a loss of power may damage it.
  static Expected<std::unique_ptr<OutputFile>>
  create(StringRef path, bool isDisposable = false);
  OutputFile(const OutputFile &) = delete;
  OutputFile &operator=(const OutputFile &) = delete;
  ~OutputFile() { discard(); }

  llvm::Error append(StringRef bytes);
  /// Writes `header` over the first bytes, and gives the file its name.
  llvm::Error commit(StringRef header = "");
  /// Removes the file, unless it has been committed.
  void discard();

private:
  OutputFile() = default;
  llvm::Error check();

  /// Errors give `path`, which leads through any links to `destination`.
  std::string path, destination, temporary;
  int descriptor = -1;
  bool isDisposable = false;
  /// Empty once the file is committed or discarded.
  std::optional<llvm::raw_fd_ostream> stream;
};

struct FileToWrite {
  StringRef path, contents;
};

/// Replaces none of the files until all have been written.
llvm::Error writeFiles(ArrayRef<FileToWrite> files);

/// For a command to call before its work. Fails if an output cannot be written,
/// or is by any name one of the `inputs` or another output.
llvm::Error checkOutputPaths(ArrayRef<std::string> outputs,
                             ArrayRef<std::string> inputs);

/// A file format of qkit's own. Such a file has a header of 64 bytes and then a
/// payload. The header holds, in little-endian order: the 8 bytes of `magic`,
/// the version, the payload's length and its XXH3 checksum as 64-bit integers,
/// and zeros.
struct ContainerFormat {
  static constexpr size_t kHeaderBytes = 64;

  llvm::StringLiteral magic;
  uint64_t version;
  /// What to call such a file in an error.
  llvm::StringLiteral description;
  bool isDisposable = false;
  /// Whether more may follow the payload, for the caller to check.
  bool hasTrailer = false;

  /// Returns the contents of a file with this payload.
  std::string wrap(StringRef payload) const;

  /// Returns the payload within `bytes`, once they are known to be whole.
  /// Errors call them `name`.
  Expected<StringRef> unwrap(StringRef bytes, StringRef name) const;

  /// Returns the version of `bytes` that have been unwrapped.
  static uint64_t getVersion(StringRef bytes);

  llvm::Error write(StringRef path, StringRef payload) const;
};

} // namespace qkit

#endif // QKIT_SUPPORT_FILES_H
