//===- MappedFile.h - A file that is read where it lies -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_MAPPEDFILE_H
#define QKIT_NUMERICS_MAPPEDFILE_H

#include "qkit/Support/LLVM.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <atomic>

namespace qkit {

/// A file that is mapped for reading. It may be removed or renamed over, as a
/// save does. But a write in place, as by `cp`, shows through the mapping, and
/// a read past a new end raises SIGBUS. So a job calls `check` first.
class MappedFile {
public:
  /// Returns null unless it is a regular file of `leastBytes` or more that can
  /// be mapped.
  static std::shared_ptr<MappedFile> open(StringRef path, size_t leastBytes);

  StringRef getBytes() const { return {region.const_data(), region.size()}; }

  /// Notes a part of the bytes that must stay as it is. Call it before the file
  /// is shared with other threads.
  void watch(StringRef part, llvm::XXH128_hash_t checksum) {
    watched.emplace_back(part, checksum);
  }

  /// Fails if such a part has changed, and then maps zeros over the whole.
  llvm::Error check();

private:
  bool isIntact();

  std::string path;
  llvm::sys::fs::UniqueID identity = {};
  llvm::sys::fs::mapped_file_region region;
  std::vector<std::pair<StringRef, llvm::XXH128_hash_t>> watched;
  /// The time of the last write that is known to have done no harm.
  std::atomic<llvm::sys::TimePoint<>> written;
  std::atomic<bool> isLost = false;
};

} // namespace qkit

#endif // QKIT_NUMERICS_MAPPEDFILE_H
