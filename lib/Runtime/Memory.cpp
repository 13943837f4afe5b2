//===- Memory.cpp - Aligned memory ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Memory.h"

#include "qkit/Runtime/Abi.h"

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

static Memory mapHugePages(size_t size) {
  // The spare page lets the block start on a huge page's boundary.
  size_t length = roundUp(size, kHugePage) + kHugePage;
  void *mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  auto address = reinterpret_cast<uintptr_t>(mapping);
  std::byte *start = static_cast<std::byte *>(mapping) +
                     (roundUp(address, kHugePage) - address);
#if defined(MADV_HUGEPAGE)
  madvise(start, length - kHugePage, MADV_HUGEPAGE);
#endif
  return {start, [=](std::byte *) { munmap(mapping, length); }};
}

Memory qkit::allocateMemory(size_t size) {
  if (size >= kHugePage / 2)
    return mapHugePages(size);
  void *block =
      std::aligned_alloc(kBufferAlignment, roundUp(size + 1, kBufferAlignment));
  return {static_cast<std::byte *>(block), std::free};
}

void qkit::releaseFreedMemory() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}
