//===- ModelFile.h - The container of a model -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_MODELFILE_H
#define QKIT_NUMERICS_MODELFILE_H

#include "qkit/Numerics/Tensor.h"

#include "llvm/Support/xxhash.h"

#include <map>

namespace qkit {

class MappedFile;

/// The bytes of one large constant. They never change, so copies share them.
struct Blob {
  /// `bytes` is a vector of u8 that owns its memory.
  explicit Blob(Tensor bytes, std::shared_ptr<MappedFile> file = nullptr);

  Tensor bytes;
  llvm::XXH128_hash_t checksum;
  /// Null unless the bytes are mapped from a file.
  std::shared_ptr<MappedFile> file;
};

/// By the names of their resources.
using Blobs = std::map<std::string, Blob, std::less<>>;

/// Fails if some of `blobs` are mapped from a file that has since been written
/// in place. From then on they read as zeros, rather than raise SIGBUS.
llvm::Error checkMappedFile(const Blobs &blobs);

/// What a `.qkit` file holds. docs/formats.md has its layout.
struct StoredModel {
  static constexpr uint64_t kVersion = 2;

  /// Maps the large blobs, and copies the others.
  static Expected<StoredModel> load(StringRef path);
  /// Copies all. Errors call the bytes `name`.
  static Expected<StoredModel> fromBytes(StringRef bytes, StringRef name);

  /// These need the current version.
  llvm::Error save(StringRef path) const;
  Expected<std::string> toBytes() const;
  /// Returns the names and checksums of the blobs, and then the bytecode. That
  /// tells one model from another without a read of the weights.
  std::string getPayload() const;

  Tensor bytecode;
  /// Version 1 has none, as it keeps them inside the bytecode.
  Blobs blobs;
  uint64_t version = kVersion;
};

} // namespace qkit

#endif // QKIT_NUMERICS_MODELFILE_H
