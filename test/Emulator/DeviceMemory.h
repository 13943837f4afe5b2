//===- DeviceMemory.h - Memory that kernels can reach -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_DEVICEMEMORY_H
#define QKIT_TEST_EMULATOR_DEVICEMEMORY_H

#include "Type.h"

#include <cstddef>
#include <map>
#include <memory>

namespace emulator {

struct Allocation {
  enum class Kind { Device, Pinned, Variable };

  bool contains(Word start, uint64_t count) const {
    return start - address < size && count <= size - (start - address);
  }

  Kind kind;
  Word address;
  uint64_t size;
  std::byte *data;
  std::unique_ptr<std::byte[]> storage;
};

/// Addressing is unified: a kernel can reach pinned memory at its host address.
class DeviceMemory {
public:
  /// The bytes hold garbage. A device address is never used again.
  Allocation &allocate(Allocation::Kind kind, uint64_t size);
  void release(Word address);

  /// Returns the allocation that holds this byte, or null.
  const Allocation *find(Word address) const;

  /// Returns where the host keeps these bytes, or faults.
  std::byte *access(Word address, uint64_t size) {
    if (!recent || !recent->contains(address, size))
      recent = &findOrFault(address, size);
    return recent->data + (address - recent->address);
  }

  bool isEmpty() const { return allocations.empty(); }
  uint64_t countAllocations(Allocation::Kind kind) const;
  uint64_t countDeviceBytes() const;

private:
  const Allocation &findOrFault(Word address, uint64_t size) const;

  std::map<Word, Allocation> allocations;
  const Allocation *recent = nullptr;
};

/// Whether the address is in the range that device allocations come from.
inline bool isDeviceAddress(Word address) { return address >> 62 == 1; }

/// Fills with bytes that look random, and are the same on every run.
void fillWithGarbage(void *data, uint64_t size);

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_DEVICEMEMORY_H
