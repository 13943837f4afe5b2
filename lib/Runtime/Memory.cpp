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
#include <sys/mman.h>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

using namespace qkit;

static constexpr size_t kHugePage = size_t{2} << 20;

static size_t roundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// A freed mapping of each small number of huge pages. A model's results are
/// usually freed and allocated again for every run, and clearing fresh pages
/// can take longer than computing them.
static std::array<std::atomic<void *>, 8> spareMappings;

static std::atomic<void *> *getSpare(size_t pages) {
  return pages <= spareMappings.size() ? &spareMappings[pages - 1] : nullptr;
}

/// One more page lets a block start on a huge page's boundary.
static size_t getMappingLength(size_t pages) { return (pages + 1) * kHugePage; }

/// Makes `mapping`, which may be null, the spare of its size.
static void retire(void *mapping, size_t pages) {
  if (std::atomic<void *> *spare = getSpare(pages))
    mapping = spare->exchange(mapping);
  if (mapping)
    munmap(mapping, getMappingLength(pages));
}

static Memory mapHugePages(size_t size) {
  size_t pages = roundUp(size, kHugePage) / kHugePage;
  void *mapping =
      getSpare(pages) ? getSpare(pages)->exchange(nullptr) : nullptr;
  bool isFresh = !mapping;
  if (isFresh)
    mapping = mmap(nullptr, getMappingLength(pages), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  auto address = reinterpret_cast<uintptr_t>(mapping);
  std::byte *start = static_cast<std::byte *>(mapping) +
                     (roundUp(address, kHugePage) - address);
#if defined(MADV_HUGEPAGE)
  if (isFresh)
    madvise(start, pages * kHugePage, MADV_HUGEPAGE);
#endif
  return {start, [=](std::byte *) { retire(mapping, pages); }};
}

Memory qkit::allocateMemory(size_t size) {
  if (size >= kHugePage / 2)
    return mapHugePages(size);
  void *block =
      std::aligned_alloc(kBufferAlignment, roundUp(size + 1, kBufferAlignment));
  return {static_cast<std::byte *>(block), std::free};
}

void qkit::releaseFreedMemory() {
  for (size_t pages = 1; pages <= spareMappings.size(); ++pages)
    retire(nullptr, pages);
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}
