//===- Memory.h - Aligned memory ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_MEMORY_H
#define QKIT_RUNTIME_MEMORY_H

#include <cstddef>
#include <memory>

namespace qkit {

using Memory = std::shared_ptr<std::byte>;

/// Returns uninitialized memory aligned to `kBufferAlignment`, or null if there
/// is not enough. Large blocks ask for huge pages. They go back to the system
/// when they are freed, but for two of each size up to 16 MiB.
Memory allocateMemory(size_t size);

/// Gives the system the whole pages of memory that is still allocated, and
/// whose contents no one needs.
void discardPages(std::byte *data, size_t size);

/// Has the allocator give back what a large job, such as a compile, has freed.
void releaseFreedMemory();

} // namespace qkit

#endif // QKIT_RUNTIME_MEMORY_H
