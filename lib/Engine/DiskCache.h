//===- DiskCache.h - Compiled models that outlive a process ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_DISKCACHE_H
#define QKIT_ENGINE_DISKCACHE_H

#include "qkit/Engine/Compiler.h"

namespace qkit {

/// The place on disk for one compile's image. Nothing about the cache is ever
/// an error: whatever cannot be read or written is compiled again. Files appear
/// whole, by renaming, so processes need no lock.
class CacheEntry {
public:
  CacheEntry(const Model &model, const CompileRequest &request);

  /// Returns an image that takes `inputs`, which have the request's shapes.
  std::optional<ProgramImage> load(ArrayRef<Tensor> inputs);
  /// Also removes the least recently used entries that exceed the bound.
  void store(ProgramImage &image) const;

private:
  /// These are empty if there is no cache. `paths` has the places of images
  /// that serve fewer and fewer shapes, and `path` is the last that was tried.
  std::string folder, path;
  SmallVector<std::string, 3> paths;
};

} // namespace qkit

#endif // QKIT_ENGINE_DISKCACHE_H
