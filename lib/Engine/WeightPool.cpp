//===- WeightPool.cpp - Packed weights that programs share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/WeightPool.h"

#include "llvm/Support/xxhash.h"

using namespace qkit;

/// Takes some of the segments of `whole`.
static Expected<Tensor> join(ArrayRef<Tensor> segments, const Tensor &whole) {
  int64_t size = 0;
  for (const Tensor &segment : segments)
    size += segment.size();
  if (size == whole.size())
    return whole;
  Expected<Tensor> block = Tensor::tryCreate(ElementKind::U8, size);
  if (block) {
    char *next = block->getValues<char>().begin();
    for (const Tensor &segment : segments)
      next = llvm::copy(segment.getBytes(), next);
  }
  return block;
}

Expected<std::vector<Memory>> WeightPool::intern(const ProgramImage &image,
                                                 Place place) {
  for (auto &[key, segment] : llvm::make_early_inc_range(held))
    if (segment.expired())
      held.erase(key);

  SmallVector<Tensor, 0> segments = image.getSegments(), missing;
  SmallVector<Key> keys;
  std::vector<Memory> found;
  for (const Tensor &segment : segments) {
    auto [low, high] = llvm::xxh3_128bits(segment.getValues<uint8_t>());
    found.push_back(held.lookup(keys.emplace_back(low, high)).lock());
    if (!found.back())
      missing.push_back(segment);
  }

  Expected<Tensor> joined = join(missing, image.weights);
  if (!joined)
    return joined.takeError();
  Memory block = place(*joined);
  int64_t offset = 0;
  for (auto [segment, key, memory] : llvm::zip_equal(segments, keys, found)) {
    // An empty segment would keep its block alive for nothing.
    if (!block || memory || segment.size() == 0)
      continue;
    held[key] = memory = Memory(block, block.get() + offset);
    offset += segment.size();
  }
  return found;
}
