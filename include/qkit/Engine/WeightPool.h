//===- WeightPool.h - Packed weights that programs share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_WEIGHTPOOL_H
#define QKIT_ENGINE_WEIGHTPOOL_H

#include "qkit/Engine/Compiler.h"

#include "llvm/ADT/DenseMap.h"

namespace qkit {

/// Finds, by their contents, the segments of weights that the programs of a
/// session hold. It keeps none alive. One thread may use it at a time.
class WeightPool {
public:
  /// Returns a block of bytes in the memory that kernels read, or null.
  using Place = function_ref<Memory(const Tensor &block)>;

  /// Returns each segment of `image`. Those that no program holds yet go into
  /// one block, in their order, as prefetching and huge pages need.
  Expected<std::vector<Memory>> intern(const ProgramImage &image, Place place);

private:
  /// The halves of a checksum of 128 bits.
  using Key = std::pair<uint64_t, uint64_t>;
  llvm::DenseMap<Key, std::weak_ptr<std::byte>> held;
};

} // namespace qkit

#endif // QKIT_ENGINE_WEIGHTPOOL_H
