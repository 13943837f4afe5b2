//===- DeviceMemory.cpp - Memory that kernels can reach -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "DeviceMemory.h"

#include "Error.h"

#include <algorithm>
#include <cstring>

using namespace emulator;

/// The driver promises this much, so an allocation gets no more.
constexpr uint64_t alignment = 256;

/// Leaves gigabytes between allocations, so that no stray index lands in
/// another. The addresses are not canonical: the host traps on them.
static Word reserveDeviceAddress(uint64_t size) {
  constexpr Word gap = Word(1) << 36;
  static Word next = Word(1) << 62;
  Word address = next + alignment;
  next += (size / gap + 2) * gap;
  return address;
}

void emulator::fillWithGarbage(void *data, uint64_t size) {
  auto *bytes = static_cast<std::byte *>(data);
  Word garbage = 0xDEADBEEFBAADF00D;
  for (; size >= sizeof(Word); size -= sizeof(Word), bytes += sizeof(Word)) {
    std::memcpy(bytes, &garbage, sizeof(Word));
    garbage += 0x9E3779B97F4A7C15;
  }
  std::copy_n(reinterpret_cast<std::byte *>(&garbage), size, bytes);
}

Allocation &DeviceMemory::allocate(Allocation::Kind kind, uint64_t size) {
  auto storage = std::make_unique_for_overwrite<std::byte[]>(size + alignment);
  std::byte *data =
      storage.get() + -reinterpret_cast<Word>(storage.get()) % alignment;
  fillWithGarbage(data, size);
  Word address = kind == Allocation::Kind::Pinned ? reinterpret_cast<Word>(data)
                                                  : reserveDeviceAddress(size);
  return allocations[address] = {kind, address, size, data, std::move(storage)};
}

void DeviceMemory::release(Word address) {
  recent = nullptr;
  allocations.erase(address);
}

const Allocation *DeviceMemory::find(Word address) const {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  const Allocation &allocation = std::prev(after)->second;
  return allocation.contains(address, 1) ? &allocation : nullptr;
}

const Allocation &DeviceMemory::findOrFault(Word address, uint64_t size) const {
  if (const Allocation *found = find(address);
      found && found->contains(address, size))
    return *found;
  constexpr int64_t nearby = int64_t(1) << 34;
  for (const auto &[start, allocation] : allocations)
    if (auto offset = static_cast<int64_t>(address - start);
        isDeviceAddress(start) && -nearby < offset && offset < nearby)
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "global access of ", size,
           " bytes at offset ", offset, " is outside an allocation of ",
           allocation.size, " bytes");
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "global access of ", size, " bytes at 0x",
       std::hex, address, " is outside any live allocation");
}

uint64_t DeviceMemory::countAllocations(Allocation::Kind kind) const {
  return std::ranges::count_if(
      allocations, [&](auto &entry) { return entry.second.kind == kind; });
}

uint64_t DeviceMemory::countDeviceBytes() const {
  uint64_t total = 0;
  for (const auto &[address, allocation] : allocations)
    if (allocation.kind == Allocation::Kind::Device)
      total += allocation.size;
  return total;
}
