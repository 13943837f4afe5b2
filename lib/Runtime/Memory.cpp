//===- Memory.cpp - Aligned memory ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Memory.h"

#include "qkit/Runtime/Abi.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

using namespace qkit;

static constexpr size_t kHugePage = size_t{2} << 20;
/// Blocks from this size up to half a huge page come in multiples of it.
static constexpr size_t kMediumUnit = size_t{128} << 10;

static size_t countUnits(size_t size, size_t unit) {
  return (size + unit - 1) / unit;
}

static std::byte *alignUp(void *block, size_t alignment) {
  auto address = reinterpret_cast<uintptr_t>(block);
  return static_cast<std::byte *>(block) +
         (countUnits(address, alignment) * alignment - address);
}

namespace {
/// Keeps two freed blocks for each small number of units. A model's results are
/// freed and allocated again for every run, and having the system clear fresh
/// pages can take longer than computing them.
class Spares {
public:
  static constexpr size_t kMostUnits = 8;
  using Release = void (*)(void *block, size_t units);

  constexpr explicit Spares(Release release) noexcept : release(release) {}

  /// Returns null if there is none.
  void *take(size_t units) {
    for (std::atomic<void *> &slot : getSlots(units))
      if (void *block = slot.exchange(nullptr))
        return block;
    return nullptr;
  }

  void retire(void *block, size_t units) {
    for (std::atomic<void *> &slot : getSlots(units))
      if (block = slot.exchange(block); !block)
        return;
    release(block, units);
  }

  void clear() {
    for (size_t units = 1; units <= kMostUnits; ++units)
      while (void *block = take(units))
        release(block, units);
  }

private:
  std::span<std::atomic<void *>> getSlots(size_t units) {
    return units <= kMostUnits ? slots[units - 1]
                               : std::span<std::atomic<void *>>();
  }

  Release release;
  std::array<std::array<std::atomic<void *>, 2>, kMostUnits> slots = {};
};
} // namespace

/// One more page lets a block start on a huge page's boundary.
static size_t getMappingLength(size_t pages) { return (pages + 1) * kHugePage; }

static void freeBlock(void *block, size_t /*units*/) { std::free(block); }
static void unmap(void *mapping, size_t pages) {
  munmap(mapping, getMappingLength(pages));
}

static constinit Spares spareBlocks(freeBlock), spareMappings(unmap);

static Memory mapHugePages(size_t size) {
  size_t pages = countUnits(size, kHugePage);
  void *mapping = spareMappings.take(pages);
  bool isFresh = !mapping;
  if (isFresh)
    mapping = mmap(nullptr, getMappingLength(pages), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  std::byte *start = alignUp(mapping, kHugePage);
#if defined(MADV_HUGEPAGE)
  // A last huge page that would waste over an eighth is left as small ones.
  size_t huge = pages - (pages * kHugePage - size > size / 8 ? 1 : 0);
  if (isFresh) {
    madvise(start, huge * kHugePage, MADV_HUGEPAGE);
    madvise(start + huge * kHugePage, (pages - huge) * kHugePage,
            MADV_NOHUGEPAGE);
  }
#endif
  return {start, [=](std::byte *) { spareMappings.retire(mapping, pages); }};
}

static Memory allocateMedium(size_t size) {
  size_t units = countUnits(size, kMediumUnit);
  void *block = spareBlocks.take(units);
  if (!block)
    block = std::aligned_alloc(kBufferAlignment, units * kMediumUnit);
  if (!block)
    return nullptr;
  return {static_cast<std::byte *>(block),
          [=](std::byte *) { spareBlocks.retire(block, units); }};
}

Memory qkit::allocateMemory(size_t size) {
  if (size >= kHugePage / 2)
    return mapHugePages(size);
  if (size >= kMediumUnit)
    return allocateMedium(size);
  // glibc's `aligned_alloc` passes over a freed block of the very size asked
  // for, so a stream of equal tensors would grow the heap.
  void *block = std::malloc(size + kBufferAlignment);
  if (!block)
    return nullptr;
  return {alignUp(block, kBufferAlignment),
          [=](std::byte *) { std::free(block); }};
}

void qkit::discardPages(std::byte *data, size_t size) {
  auto page = static_cast<size_t>(getpagesize());
  std::byte *start = alignUp(data, page);
  if (start < data + size)
    madvise(start, (data + size - start) / page * page, MADV_DONTNEED);
}

void qkit::releaseFreedMemory() {
  spareBlocks.clear();
  spareMappings.clear();
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}
